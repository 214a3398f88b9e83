// The kernels that join the parts of split lines. A separator is a block row that is kept out of the segments, a part
// is the segment between two, and the reduced system is the Schur complement on the separators.
#pragma once

#include <memory>
#include <span>

#include "kernels/backend/device.hpp"
#include "kernels/lines/line_blocks.hpp"

namespace sheaf {

struct Part {
  struct End {
    Index row;
    /// Numbers the pair of blocks that couple this row and its separator. Negative at the end of an open line.
    Index joint = -1;
    Index separator_row = -1;
    Index separator_slot = -1;
  };
  /// The first and the last.
  End ends[2];
};

struct Separator {
  static constexpr Index another = -1;
  static constexpr Index nothing = -2;

  Index row;
  /// Its place in the reduced system's arrays.
  Index slot;
  /// What comes before and after it: the number of a part, `another` separator, or `nothing`.
  Index sides[2];
  /// The only separator of a periodic line is its own neighbour, so its three reduced blocks add up.
  bool is_folded;
};

/// Device arrays.
struct SplitView {
  int size;
  const Part* parts;
  const Separator* separators;
  /// For each joint, the block in the part's row and then the one in the separator's.
  Scalar* couplings;
  /// For the separators' diagonal blocks.
  Scalar growth_limit;
};

/// A reduced system's rows are judged against the users' rows that they stand for, since their own may have cancelled
/// to rounding. This many scalars hold the users' diagonal block, and then the largest magnitude of each entry
/// across the three blocks.
SHEAF_INLINE int given_width(int size) { return 2 * size * size; }

/// By slot.
struct ReducedBlocks {
  Scalar* bands[3];
  Scalar* given;
};

/// Pinned memory, which kernels write only on a fault.
struct FaultFlags {
  unsigned char* any;
  unsigned char* each;
  SHEAF_INLINE void raise(Offset k) const { *any = each[k] = 1; }
};

/// Some consecutive items of a list.
struct ItemRange {
  Index first = 0;
  Index count = 0;
};

/// The split lines of one colour.
struct SplitGroup {
  ItemRange parts;
  ItemRange separators;
  /// All their block rows, on the device.
  std::span<const Index> rows;
};

/// Each call queues one launch, unless it says otherwise.
class SeparatorKernels {
 public:
  virtual ~SeparatorKernels() = default;

  /// Two launches. Keeps the couplings, forms the reduced rows, and flags the separators whose diagonal has grown.
  /// `corners` are as LineFactors gives them, and `spare` is as large. `given` is null for the users' own system.
  virtual void form(const SplitView& view, Index parts, Index separators, const LineSource& source, const Scalar* given,
                    const Scalar* corners, Scalar* spare, const ReducedBlocks& reduced, const FaultFlags& grown) = 0;
  /// Flags the segments of a reduced system whose last row is singular beside what the users gave.
  virtual void judge(int size, std::span<const Index> last_rows, const Scalar* given, const Scalar* corners,
                     const FaultFlags& singular) = 0;

  /// sides = b - R old on those block rows.
  virtual void residual(int size, std::span<const Index> rows, const LineUpdate& update, Scalar* sides) = 0;
  /// Forms the reduced right-hand side from b and the parts' own solutions. Also copies b to `sides`, if it is apart.
  virtual void reduce(const SplitView& view, const SplitGroup& group, bool transposed, const Scalar* b,
                      const Scalar* solutions, Scalar* sides, Scalar* reduced) = 0;
  /// Takes the reduced solution out of the `sides` of the parts' ends, and updates the separators' rows of x with it.
  virtual void expand(const SplitView& view, const SplitGroup& group, const LineUpdate& update, const Scalar* reduced,
                      Scalar* sides) = 0;
  /// x = from on those block rows, or NaN if `from` is null.
  virtual void overwrite(int size, std::span<const Index> rows, const Scalar* from, Scalar* x) = 0;
};

std::unique_ptr<SeparatorKernels> make_separator_kernels(Cpu, Device& device);
std::unique_ptr<SeparatorKernels> make_separator_kernels(Gpu, Device& device);

}  // namespace sheaf
