#include "solvers/krylov/team_layout.hpp"

#include <algorithm>
#include <cstdlib>

namespace sheaf {
namespace {

Index length(const MemberPattern& pattern, Index row) { return pattern.row_starts[row + 1] - pattern.row_starts[row]; }

Index longest_row(const MemberPattern& pattern) {
  Index longest = 0;
  for (Index row = 0; row < pattern.rows(); ++row) longest = std::max(longest, length(pattern, row));
  return longest;
}

Index count_slots(const MemberPattern& pattern, Index width) {
  Index slots = 0;
  for (Index row = 0; row < pattern.rows(); ++row) slots += std::max(1, divide_up(length(pattern, row), width));
  return slots;
}

TeamLayout dense_layout(const MemberPattern& pattern, int kernel) {
  const Index rows = pattern.rows();
  TeamLayout layout{kernel, rows, rows, rows, {}, {}};
  for (Index row = 0; row < rows; ++row) {
    for (Index k = pattern.row_starts[row]; k < pattern.row_starts[row + 1]; ++k) {
      layout.places.push_back(pattern.columns[k] * rows + row);
    }
  }
  return layout;
}

TeamLayout sparse_layout(const MemberPattern& pattern, int kernel, Index steps) {
  const Index rows = pattern.rows();
  const Index slots = count_slots(pattern, steps);
  TeamLayout layout{kernel, rows, slots, steps, {}, std::vector<std::uint32_t>(rows + divide_up(steps, 2) * slots)};
  for (Index row = 0, further = rows; row < rows; ++row) {
    const Index extra = std::max(1, divide_up(length(pattern, row), steps)) - 1;
    layout.table[row] = further | extra << 16;
    for (Index k = 0; k < length(pattern, row); ++k) {
      const Index slot = k < steps ? row : further + k / steps - 1;
      const Index step = k % steps;
      layout.places.push_back(step * slots + slot);
      layout.table[rows + step / 2 * slots + slot] |= pattern.columns[pattern.row_starts[row] + k] << step % 2 * 16;
    }
    further += extra;
  }
  return layout;
}

}  // namespace

std::optional<TeamLayout> lay_out_for_team(const MemberPattern& pattern) {
  const Index rows = pattern.rows();
  const Index longest = std::max(1, longest_row(pattern));
  // One team would stream a larger member more slowly than the whole device.
  constexpr Index max_entries = 65536;
  if (pattern.entries() > max_entries) return std::nullopt;
  const char* forced = std::getenv("SHEAF_TUNE_KERNEL");
  for (int index = forced ? std::atoi(forced) : 0; index < team_kernel_count; ++index) {
    const TeamKernel& kernel = team_kernels[index];
    if (rows > kernel.capacity()) continue;
    if (kernel.holding == Holding::dense) {
      const bool full_enough = rows <= 16 || 3 * pattern.entries() >= rows * rows;
      if (rows <= kernel.width && full_enough) return dense_layout(pattern, index);
      continue;
    }
    // Streamed slots are as narrow as the threads allow, since narrow slots pad least.
    Index steps = std::min(longest, kernel.holding == Holding::sparse ? kernel.width : 8);
    while (kernel.holding == Holding::streamed && count_slots(pattern, steps) > kernel.capacity()) steps += 2;
    if (count_slots(pattern, steps) > kernel.capacity()) continue;
    // A row's further slots are added up by one thread.
    constexpr Index max_slots_in_row = 8;
    if (kernel.holding == Holding::sparse && longest > max_slots_in_row * steps) continue;
    if (Offset{steps} * count_slots(pattern, steps) > 4 * Offset{pattern.entries() + 4 * rows}) continue;
    return sparse_layout(pattern, index, steps);
  }
  return std::nullopt;
}

}  // namespace sheaf
