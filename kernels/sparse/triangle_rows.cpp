// Goes through a triangle on a CPU: row by row, with threads where parts of it are independent.
#include <algorithm>

#include "kernels/backend/host_threads.hpp"
#include "kernels/sparse/triangle_plan.hpp"

namespace sheaf {
namespace {

constexpr Index places_per_task = 4096;

std::vector<Index> find_stretches(const TriangleView& triangle, const DeviceCsrView& pattern) {
  std::vector<Index> stretches{triangle.rows};
  for (Index place = triangle.rows - 1, needed = place; place >= 0; --place) {
    const SideEntries side = triangle.side(pattern, place);
    needed = std::min(needed, side.count > 0 ? triangle.natural(pattern.column_indices[side[0]]) : place);
    if (place == 0 || (needed == place && stretches.back() - place >= places_per_task)) stretches.push_back(place);
  }
  std::ranges::reverse(stretches);
  return stretches;
}

/// Empty if they are too short to share among threads.
std::vector<Index> find_runs(const TriangleView& triangle, const DeviceCsrView& pattern) {
  const Index most = triangle.rows / (2 * places_per_task);
  std::vector<Index> runs{0};
  for (Index place = 0; place < triangle.rows; ++place) {
    const SideEntries side = triangle.side(pattern, place);
    if (side.count > 0 && triangle.natural(pattern.column_indices[side[side.count - 1]]) >= runs.back())
      runs.push_back(place);
    if (std::ssize(runs) > most) return {};
  }
  runs.push_back(triangle.rows);
  return runs;
}

template <int Columns>
void substitute_places(const TriangleView triangle, const TriangleOperands operands, Index first, Index end) {
  for (Index place = first, k = triangle.starts[first]; place < end; ++place) {
    const Index row = triangle.vector_row(place);
    const Scalar weight = triangle.weights != nullptr ? triangle.weights[place] : 1;
    Scalar sums[Columns];
    for (int j = 0; j < Columns; ++j) sums[j] = weight * operands.b[row + j * operands.b_leading];
    for (const Index last = triangle.starts[place + 1]; k < last; ++k) {
      for (int j = 0; j < Columns; ++j)
        sums[j] -= triangle.values[k] * operands.x[triangle.needs[k] + j * operands.x_leading];
    }
    for (int j = 0; j < Columns; ++j) operands.x[row + j * operands.x_leading] = sums[j];
  }
}

}  // namespace

Array<Index> find_levels(Cpu /*tag*/, Device& device, const DeviceCsrView& pattern, bool is_lower) {
  Array<Index> levels(device, "sheaf::triangle::levels", pattern.rows);
  for (Index place = 0; place < pattern.rows; ++place) {
    const Index row = is_lower ? place : pattern.rows - 1 - place;
    const SideEntries side = side_entries(pattern, is_lower, row, count_on_side(pattern, is_lower, row));
    Index level = 0;
    for (Index k = 0; k < side.count; ++k) level = std::max(level, levels.data()[pattern.column_indices[side[k]]] + 1);
    levels.data()[row] = level;
  }
  return levels;
}

TriangleTasks plan_tasks(const TriangleView& triangle, const DeviceCsrView& pattern) {
  TriangleTasks tasks{{}, find_stretches(triangle, pattern)};
  if (std::ssize(tasks.stretches) <= host_thread_count()) tasks.runs = find_runs(triangle, pattern);
  return tasks;
}

void substitute(const TriangleView& triangle, const TriangleTasks& tasks, const TriangleOperands& operands) {
  const std::vector<Index>& runs = tasks.runs;
  const std::vector<Index>& stretches = tasks.stretches;
  const auto solve_places = [&](Offset first, Offset end) {
    with_constant<1, columns_together>(operands.columns, [&]<int Columns>() {
      substitute_places<Columns>(triangle, operands, Index(first), Index(end));
    });
  };
  if (runs.empty()) {
    for_each_range("sheaf::triangle::solve", std::ssize(stretches) - 1, 1,
                   [&](Offset first, Offset end) { solve_places(stretches[first], stretches[end]); });
  }
  for (std::size_t k = 1; k < runs.size(); ++k) {
    for_each_range("sheaf::triangle::solve", runs[k] - runs[k - 1], places_per_task,
                   [&](Offset first, Offset end) { solve_places(runs[k - 1] + first, runs[k - 1] + end); });
  }
}

}  // namespace sheaf
