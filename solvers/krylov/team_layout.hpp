// How a member is spread over a group of threads.
//
// A thread holds a few slots, and a slot holds up to `width` entries of one row. Slot i starts row i; rows that are
// longer go on in slots past the last row. A member's values are stored step by step, as values[step * slots + slot],
// followed by the preconditioner's diagonal.
#pragma once

#include <optional>

#include "solvers/member_patterns.hpp"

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
  /// Whether it applies factors (see packed_factors.hpp). Those solves wait on memory, so they hold no matrix, and more
  /// members run at once.
  bool has_factors = false;

  constexpr int capacity() const { return (group > 0 ? group : max_threads) * slots_per_thread; }
};

/// A pattern takes the first that suits it.
inline constexpr TeamKernel team_kernels[] = {
    {Holding::dense, 2, 2, 4, 128, 4},          {Holding::dense, 4, 2, 8, 128, 4},
    {Holding::dense, 4, 3, 12, 128, 2},         {Holding::dense, 8, 2, 16, 128, 3},
    {Holding::dense, 32, 1, 24, 64, 8},         {Holding::dense, 32, 1, 32, 64, 7},
    {Holding::dense, 0, 1, 44, 64, 6},          {Holding::dense, 0, 1, 56, 64, 6},
    {Holding::dense, 0, 1, 64, 64, 4},          {Holding::sparse, 16, 2, 8, 128, 3},
    {Holding::sparse, 32, 2, 8, 128, 4},        {Holding::sparse, 0, 4, 8, 256, 1},
    {Holding::sparse, 0, 4, 10, 256, 1},        {Holding::sparse, 0, 2, 24, 256, 1},
    {Holding::sparse, 0, 1, 32, 384, 1},        {Holding::streamed, 0, 4, 0, 512, 1},
    {Holding::streamed, 8, 2, 0, 128, 4, true}, {Holding::streamed, 32, 2, 0, 64, 8, true},
    {Holding::streamed, 0, 4, 0, 512, 1, true},
};
inline constexpr int team_kernel_count = static_cast<int>(std::size(team_kernels));
inline constexpr Index max_team_rows = team_kernels[team_kernel_count - 1].capacity();
/// One team would stream a larger member more slowly than the whole device.
inline constexpr Index max_team_entries = 65536;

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
std::optional<TeamLayout> lay_out_for_team(const MemberPattern& pattern, bool with_factors);

}  // namespace sheaf
