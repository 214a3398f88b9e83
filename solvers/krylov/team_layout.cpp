#include "solvers/krylov/team_layout.hpp"

#include <algorithm>
#include <array>
#include <numeric>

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

/// Scratch memory serves this many neighbouring threads at once, if their columns are equal or differ modulo it.
constexpr Index banks = 16;

/// Gives each entry of some neighbouring slots a step, so that few of those read in one step share a bank.
void schedule(const MemberPattern& pattern, std::span<std::vector<Index>> waiting, Index first_slot,
              TeamLayout& layout) {
  std::vector<Index> lanes(waiting.size());
  std::iota(lanes.begin(), lanes.end(), 0);
  for (Index step = 0; step < layout.steps; ++step) {
    std::ranges::sort(lanes, std::greater(), [&](Index lane) { return std::pair(waiting[lane].size(), -lane); });
    std::array<Index, banks> in_bank;
    std::array<Index, banks> column_of;
    in_bank.fill(-1);
    column_of.fill(-1);
    for (const Index lane : lanes) {
      std::vector<Index>& entries = waiting[lane];
      auto chosen = std::ranges::find_if(entries, [&](Index k) {
        const Index holder = in_bank[pattern.columns[k] % banks];
        return holder < 0 || holder == pattern.columns[k];
      });
      if (chosen == entries.end() && std::ssize(entries) < layout.steps - step) continue;
      if (chosen == entries.end()) chosen = entries.begin();
      column_of[lane] = in_bank[pattern.columns[*chosen] % banks] = pattern.columns[*chosen];
      layout.places[*chosen] = step * layout.slots + first_slot + lane;
      entries.erase(chosen);
    }
    const Index already_read = std::max(0, std::ranges::max(column_of));
    for (const Index lane : lanes) {
      const Index column = column_of[lane] < 0 ? already_read : column_of[lane];
      layout.table[layout.rows + step / 2 * layout.slots + first_slot + lane] |= column << step % 2 * 16;
    }
  }
}

TeamLayout sparse_layout(const MemberPattern& pattern, int kernel, Index steps) {
  const Index rows = pattern.rows();
  const Index slots = count_slots(pattern, steps);
  TeamLayout layout{kernel,
                    rows,
                    slots,
                    steps,
                    std::vector<Index>(pattern.entries()),
                    std::vector<std::uint32_t>(rows + divide_up(steps, 2) * slots)};
  std::vector<std::vector<Index>> entries_of(slots);
  for (Index row = 0, further = rows; row < rows; ++row) {
    const Index extra = std::max(1, divide_up(length(pattern, row), steps)) - 1;
    layout.table[row] = further | extra << 16;
    for (Index k = 0; k < length(pattern, row); ++k) {
      entries_of[k < steps ? row : further + k / steps - 1].push_back(pattern.row_starts[row] + k);
    }
    further += extra;
  }
  for (Index first = 0; first < slots; first += banks) {
    schedule(pattern, std::span(entries_of).subspan(first, std::min(banks, slots - first)), first, layout);
  }
  return layout;
}

}  // namespace

std::optional<TeamLayout> lay_out_for_team(const MemberPattern& pattern, bool with_factors) {
  const Index rows = pattern.rows();
  const Index longest = std::max(1, longest_row(pattern));
  if (pattern.entries() > max_team_entries) return std::nullopt;
  for (int index = 0; index < team_kernel_count; ++index) {
    const TeamKernel& kernel = team_kernels[index];
    if (rows > kernel.capacity() || kernel.has_factors != with_factors) continue;
    if (kernel.holding == Holding::dense) {
      const bool full_enough = rows <= 16 || 3 * pattern.entries() >= rows * rows;
      if (rows <= kernel.width && full_enough) return dense_layout(pattern, index);
      continue;
    }
    // Streamed slots are as narrow as the threads allow, since narrow slots pad least.
    Index steps = std::min(longest, kernel.holding == Holding::sparse ? kernel.width : 8);
    // One group of lanes does a triangular solve, so further threads would mostly idle.
    constexpr Index slots_of_group = 128;
    const Index wanted =
        with_factors ? std::min(kernel.capacity(), round_up(rows + rows / 8, slots_of_group)) : kernel.capacity();
    while (kernel.holding == Holding::streamed && count_slots(pattern, steps) > wanted) ++steps;
    if (count_slots(pattern, steps) > kernel.capacity()) continue;
    // Whole teams come in several widths; a narrow one is for patterns whose rows nearly all fit it.
    if (kernel.holding == Holding::sparse && steps < longest && steps <= 10 &&
        2 * count_slots(pattern, steps) > 3 * rows && kernel.group == 0) {
      continue;
    }
    // A row's further slots are added up by one thread.
    constexpr Index max_slots_in_row = 8;
    if (kernel.holding == Holding::sparse && longest > max_slots_in_row * steps) continue;
    if (Offset{steps} * count_slots(pattern, steps) > 4 * Offset{pattern.entries() + 4 * rows}) continue;
    return sparse_layout(pattern, index, steps);
  }
  return std::nullopt;
}

}  // namespace sheaf
