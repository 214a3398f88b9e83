// Makes the batch solver's preconditioners from its packed values, on the device.
#pragma once

#include "kernels/backend/device.hpp"
#include "solvers/krylov/sweep_schedule.hpp"

namespace sheaf::krylov {

/// The rows of the diagonal block that a row is in.
struct alignas(4) RowRange {
  std::uint16_t first;
  std::uint16_t count;
};

/// One member's factors, or one pack's: `size` of them, and then a scale for each row if equilibrating.
///
/// For triangles, each update names its factor, and the lower solve's updates come first. For blocks, entry k of row
/// i of a block's inverse is number k rows + i, and there is a range for each row.
struct FactorPlace {
  Offset first_factor = 0;
  /// Among the updates or the ranges.
  Index first_item = 0;
  Index lower_updates = 0;
  Index updates = 0;
  Index size = 0;
};

struct FactorTables {
  const Scalar* factors;
  const Update* updates;
  const RowRange* ranges;
};

/// One Placement (see packed_values.hpp).
struct FactorRun {
  Offset first_value;
  Offset values_per_pack;
  /// The rest only if the scheme has factors.
  FactorPlace place = {};
  Offset factors_per_pack = 0;
  Index stored = 0;
  Index rows = 0;
  int lanes = 1;
  /// Of its RowBuffer.
  Index buffer_mask = -1;
  /// Its FactorPattern: the starts and then the diagonals, and the entries.
  Offset first_index = 0;
  Offset first_entry = 0;
};

struct FactorPack {
  Index run;
  Index number;
};

struct FactorWork {
  Scheme scheme;
  Index pack_count;
  Index largest_buffer;
  Offset value_count;
  const FactorPack* packs;
  const FactorRun* runs;
  const Index* indices;
  const FactorEntry* entries;
  const RowRange* ranges;
  /// The weights among them are written too.
  Scalar* values;
  Scalar* factors;
};

void make_factors(Cpu, Device& device, const FactorWork& work);
void make_factors(Gpu, Device& device, const FactorWork& work);

}  // namespace sheaf::krylov
