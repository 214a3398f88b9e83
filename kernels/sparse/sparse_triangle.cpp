#include "kernels/sparse/sparse_triangle.hpp"

#include <algorithm>
#include <optional>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/sparse/triangle_plan.hpp"

namespace sheaf {
namespace {

void check_triangle(const DeviceCsrView& pattern, dense::Triangle side) {
  if (side == dense::Triangle::both) reject("a triangle is lower or upper");
  if (pattern.rows != pattern.columns) reject("a triangle needs a square matrix");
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
  TriangleTasks tasks;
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

  void solve(Cpu /*tag*/, const TriangleOperands& operands) const { substitute(plan.view, tasks, operands); }
  void solve(std::same_as<Gpu> auto tag, const TriangleOperands& operands) {
    walk_triangle(tag, *device, plan.view, walk, operands);
  }

  void prepare(Cpu tag, const DeviceCsrView& pattern, TriangleSettings settings, const Index* vector_rows) {
    plan = plan_triangle(tag, *device, pattern, settings, {}, vector_rows);
    tasks = plan_tasks(plan.view, pattern);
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
  return state_->plan.bytes() + state_->walk.bytes() + (state_->transpose ? state_->transpose->device_bytes() : 0);
}

}  // namespace sheaf
