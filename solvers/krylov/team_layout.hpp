// How a member is spread over a group of threads.
//
// A thread holds a few slots, and a slot holds up to `width` entries of one row. Slot i starts row i; rows that are
// longer go on in slots past the last row. A member's values are stored step by step, as values[step * slots + slot],
// followed by the preconditioner's diagonal.
#pragma once

#include <optional>

#include "solvers/krylov/member_patterns.hpp"

namespace sheaf {

enum class Holding {
  dense,     ///< in registers; the step is the column
  sparse,    ///< in registers, with 16-bit columns
  streamed,  ///< as sparse, but read from memory in each product, at any width
};

struct TeamKernel {
  Holding holding;
  /// Threads for each member, if no more than share shuffles; 0 for a whole team, sized to the member.
  int group;
  int slots_per_thread;
  int width;
  int max_threads;
  /// Teams that should fit on a processor; this caps the registers.
  int min_teams;

  constexpr int capacity() const { return (group > 0 ? group : max_threads) * slots_per_thread; }
};

/// Each is compiled for each method. A pattern takes the first that suits it.
inline constexpr TeamKernel team_kernels[] = {
#include "solvers/krylov/team_kernels.inc"
};
inline constexpr int team_kernel_count = static_cast<int>(std::size(team_kernels));
inline constexpr Index max_team_rows = team_kernels[team_kernel_count - 1].capacity();

struct TeamLayout {
  int kernel;
  Index rows;
  Index slots;
  Index steps;
  /// Where each of the pattern's entries goes among the member's values.
  std::vector<Index> places;
  /// Not for dense. First, for each row, its first further slot and their count, in the low and high half. Then
  /// the columns of steps 2k and 2k + 1, likewise, at [rows + k * slots + slot].
  std::vector<std::uint32_t> table;

  Offset value_count() const { return Offset{steps} * slots + rows; }
};

/// Nothing if the pattern is too large for a team.
std::optional<TeamLayout> lay_out_for_team(const MemberPattern& pattern);

}  // namespace sheaf
