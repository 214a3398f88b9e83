// What a Krylov solve says of its members, one by one and over all ranks.
#pragma once

#include <array>
#include <optional>

#include "mpi/members.hpp"
#include "solvers/krylov/settings.hpp"

namespace sheaf {

struct MemberReport : Member, MemberResult {
  /// If LU solved it: how the method had ended. The iterations are the method's; the rest is LU's.
  std::optional<Outcome> fell_back_from = {};
};

/// A member that Census names.
struct NamedMember : MemberReport {
  /// Its number among all members, in order of first row.
  Offset index;
  int column;
};

/// The last solve over all ranks and columns, for people to read.
struct Census {
  std::array<Offset, outcome_count> by_outcome = {};
  Offset fell_back = 0;
  int fewest_iterations = 0;
  int most_iterations = 0;
  double mean_iterations = 0;
  /// Worst first: those that failed, then those that fell back, then the others; within each, by iterations.
  std::vector<NamedMember> worst = {};
};

/// The same on every rank. A member counts once for each column.
struct SolveSummary {
  /// That of the failed member with the lowest first row, in the first column where it failed, if there is one.
  Outcome outcome = Outcome::converged_absolute;
  int most_iterations = 0;
  Scalar largest_residual = 0;
  Offset failed_members = 0;
  /// The first failed member, and its number among all members in order of first row.
  Member first_failed{-1, 0};
  Offset first_failed_index = -1;
  int first_failed_column = 0;
  /// Those that LU solved, which count as converged.
  Offset fell_back = 0;
};

/// `reports` are this rank's, column after column. Both are collective.
Census take_census(const Communicator& ranks, std::span<const MemberReport> reports, int columns, int worst);
/// Fills in all that `summary` says of members that failed or fell back.
void count_failures(const Communicator& ranks, std::span<const MemberReport> reports, int columns,
                    SolveSummary& summary);

}  // namespace sheaf
