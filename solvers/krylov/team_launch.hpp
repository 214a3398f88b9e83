// One launch of the many-thread batch solver: members that take the same kernel and team size.
#pragma once

#include "kernels/backend/array.hpp"
#include "solvers/krylov/factor_kernels.hpp"
#include "solvers/krylov/team_layout.hpp"

namespace sheaf {

struct alignas(16) TeamMember {
  Offset first_value;
  Offset first_table_entry;
  /// Its place among the results.
  Index member;
  /// Its first row if its rows are consecutive; otherwise ~(where they start in the row list).
  Index first_row;
  std::uint16_t rows;
  std::uint16_t slots;
  Index steps;
};

/// A triangular solve loads this many rounds of updates ahead of its work.
inline constexpr int rounds_ahead = 4;

/// Where members keep what is not in registers. A team's scratch has a part for each member: its own, then its factors,
/// then its table. Basis vectors follow, for each group of lanes. What does not fit there is in the team's share of
/// `memory`, in the same order; so that this stays small, teams with a basis take one member after another.
struct MemoryPlan {
  /// These three count a member's scalars in scratch. Factors and the table are there whole, or not at all.
  int factors = 0;
  int table = 0;
  int member = 0;
  int table_in_memory = 0;
  int vectors_in_scratch = 0;
  int vectors_in_memory = 0;
  Offset memory_per_team = 0;
  Scalar* memory = nullptr;
  /// 0 between launches.
  unsigned* tickets = nullptr;
};

/// One thread's view of that.
struct MemberMemory {
  Scalar* scratch;
  Scalar* factors;
  Scalar* table = nullptr;
  /// Its first slot of vector 0, as if that were in scratch, and as if it were in memory.
  Scalar* near = nullptr;
  Scalar* far = nullptr;
};

struct TeamLaunch {
  int kernel;
  int threads;
  Index most_rows;
  Index most_factors;
  /// A job is a member with one column.
  Index jobs;
  const TeamMember* members;
  /// If set, the members in the order in which they should start.
  const Index* order;
  /// For each member, if the kernel has factors.
  const krylov::FactorPlace* factor_places;
  const Scalar* values;
  const std::uint32_t* tables;
  const Index* row_list;
  krylov::FactorTables factors;
  Scheme scheme;
  SolveTask task;
  MemoryPlan plan = {};
};

/// Lasts from solve to solve, and grows as needed.
struct TeamWorkspace {
  Array<Scalar> memory;
  Array<unsigned> tickets;
};

/// Otherwise the method has only the kernels with factors, which hold no matrix.
template <class Method>
inline constexpr bool fits_beside_matrix = Method::vectors <= 16;

/// Each method's kernels are compiled in a file of their own.
template <class Method>
void launch_team_solves(Device& device, const Method& method, TeamLaunch launch, TeamWorkspace& workspace);

}  // namespace sheaf
