#include "kernels/sparse/sparse_triangle.hpp"

#include <algorithm>
#include <optional>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/backend/host_threads.hpp"
#include "kernels/sparse/triangle_plan.hpp"

namespace sheaf {
namespace {

void check_triangle(const DeviceCsrView& pattern, dense::Triangle side) {
  if (side == dense::Triangle::both) reject("a triangle is lower or upper");
  if (pattern.rows != pattern.columns) reject("a triangle needs a square matrix");
}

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

constexpr Index places_per_task = 4096;

/// For a CPU's threads: the first places of stretches that do not depend on each other, and the end.
std::vector<Index> find_stretches(const TriangleView& triangle, const DeviceCsrView& pattern) {
  std::vector<Index> stretches{triangle.rows};
  for (Index place = triangle.rows - 1, needed = place; place >= 0; --place) {
    const SideEntries side = side_entries(pattern, triangle.is_lower, triangle.natural(place),
                                          triangle.starts[place + 1] - triangle.starts[place]);
    needed = std::min(needed, side.count > 0 ? triangle.natural(pattern.column_indices[side[0]]) : place);
    if (place == 0 || (needed == place && stretches.back() - place >= places_per_task)) stretches.push_back(place);
  }
  std::ranges::reverse(stretches);
  return stretches;
}

/// The first places of runs whose rows need only earlier runs, as colours do, and the end. Empty if they are too short
/// to share among threads.
std::vector<Index> find_runs(const TriangleView& triangle, const DeviceCsrView& pattern) {
  const Index most = triangle.rows / (2 * places_per_task);
  std::vector<Index> runs{0};
  for (Index place = 0; place < triangle.rows; ++place) {
    const SideEntries side = side_entries(pattern, triangle.is_lower, triangle.natural(place),
                                          triangle.starts[place + 1] - triangle.starts[place]);
    if (side.count > 0 && triangle.natural(pattern.column_indices[side[side.count - 1]]) >= runs.back())
      runs.push_back(place);
    if (std::ssize(runs) > most) return {};
  }
  runs.push_back(triangle.rows);
  return runs;
}

template <int Columns>
void substitute(const TriangleView triangle, const TriangleOperands operands, Index first, Index end) {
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

KeyGroups group_by_level(Device& device, const DeviceCsrView& pattern, dense::Triangle side) {
  check_triangle(pattern, side);
  return on_backend(device, [&](auto tag) {
    const Array<Index> levels = find_levels(tag, device, pattern, side == dense::Triangle::lower);
    return group_by_key(tag, device, levels.data(), pattern.rows,
                        largest_key(tag, device, levels.data(), pattern.rows) + 1);
  });
}

struct SparseTriangle::State {
  std::shared_ptr<Device> device;
  TrianglePlan plan;
  Index matrix_entries = 0;
  bool has_values = false;
  /// A CPU uses the runs if there are any, and otherwise the stretches.
  std::vector<Index> runs;
  std::vector<Index> stretches;
  TriangleWalk walk;
  std::optional<SparseTriangle> transpose;
  bool is_transpose_current = false;

  SparseTriangle& current_transpose() {
    if (is_transpose_current) return *transpose;
    const auto [matrix, rows] = on_backend(*device, [&](auto tag) { return transpose_triangle(tag, *device, plan); });
    const auto diagonal = plan.view.weights != nullptr ? dense::Diagonal::stored : dense::Diagonal::unit;
    if (!transpose) transpose.emplace(*device, matrix, TriangleSettings{dense::Triangle::upper, diagonal}, rows.data());
    transpose->set_values(matrix);
    is_transpose_current = true;
    return *transpose;
  }

  void solve(Cpu /*tag*/, const TriangleOperands& operands) const {
    const auto solve_places = [&](Offset first, Offset end) {
      with_constant<1, columns_together>(
          operands.columns, [&]<int Columns>() { substitute<Columns>(plan.view, operands, Index(first), Index(end)); });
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
  void solve(std::same_as<Gpu> auto tag, const TriangleOperands& operands) {
    walk_triangle(tag, *device, plan.view, walk, operands);
  }

  void prepare(Cpu tag, const DeviceCsrView& pattern, TriangleSettings settings, const Index* vector_rows) {
    plan = plan_triangle(tag, *device, pattern, settings, {}, vector_rows);
    stretches = find_stretches(plan.view, pattern);
    if (std::ssize(stretches) <= host_thread_count()) runs = find_runs(plan.view, pattern);
  }
  void prepare(std::same_as<Gpu> auto tag, const DeviceCsrView& pattern, TriangleSettings settings,
               const Index* vector_rows) {
    KeyGroups levels = group_by_level(*device, pattern, settings.side);
    plan = plan_triangle(tag, *device, pattern, settings, std::move(levels.items), vector_rows);
    walk = plan_walk(tag, *device, plan, static_cast<Index>(levels.starts.size()) - 1);
  }
};

SparseTriangle::SparseTriangle(Device& device, const DeviceCsrView& pattern, TriangleSettings settings,
                               const Index* vector_rows)
    : state_(std::make_unique<State>()) {
  check_triangle(pattern, settings.side);
  state_->device = device.shared_from_this();
  state_->matrix_entries = pattern.entries;
  on_backend(device, [&](auto tag) { state_->prepare(tag, pattern, settings, vector_rows); });
}

SparseTriangle::SparseTriangle(SparseTriangle&&) noexcept = default;
SparseTriangle& SparseTriangle::operator=(SparseTriangle&&) noexcept = default;
SparseTriangle::~SparseTriangle() = default;

Index SparseTriangle::set_values(const DeviceCsrView& matrix) {
  State& state = *state_;
  if (matrix.rows != state.plan.view.rows || matrix.entries != state.matrix_entries)
    reject("the matrix does not have the pattern that the triangle was made for");
  if (matrix.entries > 0 && matrix.values == nullptr) reject("the matrix has no values");
  state.has_values = true;
  state.is_transpose_current = false;
  return on_backend(*state.device, [&](auto tag) { return fill_triangle(tag, *state.device, state.plan, matrix); });
}

void SparseTriangle::solve(const TriangleOperands& operands) {
  State& state = *state_;
  const Index rows = state.plan.view.rows;
  if (!state.has_values) reject("a triangle needs values before it is solved");
  if (operands.columns > 1 && std::min(operands.b_leading, operands.x_leading) < rows)
    reject("the columns of a triangular solve must be at least its rows apart");
  if (rows == 0) return;
  TriangleOperands part = operands;
  part.transposed = false;
  if (operands.transposed) return state.current_transpose().solve(part);
  for (int first = 0; first < operands.columns; first += columns_together) {
    part.b = operands.b + first * operands.b_leading;
    part.x = operands.x + first * operands.x_leading;
    part.columns = std::min(columns_together, operands.columns - first);
    on_backend(*state.device, [&](auto tag) { state.solve(tag, part); });
  }
}

std::size_t SparseTriangle::device_bytes() const {
  const TrianglePlan& plan = state_->plan;
  return plan.matrix_rows.bytes() + plan.vector_rows.bytes() + plan.starts.bytes() + plan.needs.bytes() +
         plan.values.bytes() + plan.weights.bytes() + plan.lacks_diagonal.bytes() + state_->walk.tickets.bytes() +
         state_->walk.solved.bytes() + state_->walk.outgrown.bytes() +
         (state_->transpose ? state_->transpose->device_bytes() : 0);
}

}  // namespace sheaf
