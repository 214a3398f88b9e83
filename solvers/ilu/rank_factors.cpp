#include "solvers/ilu/rank_factors.hpp"

#include <algorithm>

#include "kernels/backend/dispatch.hpp"
#include "kernels/graph/device_colouring.hpp"
#include "kernels/sparse/device_blocks.hpp"
#include "solvers/ilu/kernels.hpp"
#include "solvers/ilu/level_fill.hpp"

namespace sheaf::ilu {
namespace {

DeviceCsrView without_values(DeviceCsrView matrix) {
  matrix.values = nullptr;
  return matrix;
}

}  // namespace

struct RankFactors::Permutation {
  Array<Index> new_rows;
  Order order;

  explicit Permutation(const RankFactors& factors)
      : new_rows(on_backend(factors.device_,
                            [&](auto tag) { return invert_order(tag, factors.device_, factors.old_rows_); })),
        order{factors.old_rows_.data(), new_rows.data()} {}
};

RankFactors::RankFactors(Device& device, const IluSettings& settings, const Given& given)
    : device_(device), settings_(settings), rows_(given.rows()), size_(given.block_size) {
  if (rows_ == 0) return;
  const bool has_points = given.tile < size_;
  const DeviceCsr found = has_points ? block_pattern(device, given.matrix, size_) : DeviceCsr();
  const DeviceCsrView blocks = has_points ? found.view() : without_values(given.matrix);
  if (settings.order == IluOrder::multicolour) colour(blocks);
  if (keeps_pattern() || old_rows_.size() > 0) pattern_ = reorder(blocks, Permutation(*this).order);
  if (settings.levels > 0) add_fill();
  const DeviceCsrView pattern = pattern_.view().rows > 0 ? pattern_.view() : blocks;
  on_backend(device, [&](auto tag) { schedule_ = schedule_rows(tag, device, pattern); });
  plan_triangles(pattern);
}

Index RankFactors::factor(const Given& given) {
  if (rows_ == 0) return -1;
  const Permutation permutation(*this);
  DeviceCsr remade = keeps_pattern() ? DeviceCsr() : std::exchange(pattern_, {});
  if (!keeps_pattern() && old_rows_.size() > 0 && remade.view().rows == 0)
    remade = reorder(without_values(given.matrix), permutation.order);
  const DeviceCsrView pattern = keeps_pattern() ? pattern_ : old_rows_.size() > 0 ? remade : given.matrix;
  const Array<Scalar> values(device_, "sheaf::ilu::factors", stored_entries_);
  const Array<bool> is_unsound(device_, "sheaf::ilu::is_unsound", pattern.rows);
  const FactorJob job{.matrix = given.matrix,
                      .tile = given.tile,
                      .block_size = size_,
                      .order = permutation.order,
                      .pattern = pattern,
                      .diagonal_only = settings_.diagonal_only,
                      .zero_counts_as_one = !settings_.checks_pivots,
                      .factor_starts = size_ > 1 ? point_starts_.data() : pattern.row_starts,
                      .factor_entries = stored_entries_,
                      .factors = values.data(),
                      .inverses = inverses_.data(),
                      .is_unsound = is_unsound.data()};
  on_backend(device_, [&](auto tag) { factor_rows(tag, device_, job, schedule_); });
  const DeviceCsrView both{rows_, rows_, stored_entries_, job.factor_starts, nullptr, values.data()};
  lower_->set_values(both);
  upper_->set_values(both);
  if (!settings_.checks_pivots) return -1;
  const Index failed = on_backend(device_, [&](auto tag) { return first_failure(tag, device_, job); });
  return failed < 0 ? -1 : failed * size_;
}

void RankFactors::apply(const IluOperands& operands, bool transposed) {
  if (rows_ == 0) return;
  TriangleOperands solve{operands.b, operands.x, transposed, operands.columns, operands.b_leading, operands.x_leading};
  const auto continue_in_x = [&] {
    solve.b = solve.x;
    solve.b_leading = solve.x_leading;
  };
  if (size_ > 1 && !transposed) {
    divide_by_pivots(solve);
    continue_in_x();
  }
  (transposed ? upper_ : lower_)->solve(solve);
  continue_in_x();
  (transposed ? lower_ : upper_)->solve(solve);
  if (size_ > 1 && transposed) divide_by_pivots(solve);
}

Offset RankFactors::entries() const { return stored_entries_ + static_cast<Offset>(inverses_.size()); }
Index RankFactors::colours() const { return std::max(0, static_cast<Index>(colour_starts_.size()) - 1); }

std::vector<Index> RankFactors::row_colours() const {
  const std::vector<Index> old_rows = old_rows_.to_host();
  const std::vector<Index> starts = colour_starts_.to_host();
  std::vector<Index> colour_of_row(old_rows.size());
  for (Index colour = 0; colour < colours(); ++colour) {
    for (Index row = starts[colour]; row < starts[colour + 1]; ++row) colour_of_row[old_rows[row]] = colour;
  }
  return colour_of_row;
}

std::size_t RankFactors::device_bytes() const {
  return old_rows_.bytes() + colour_starts_.bytes() + pattern_.device_bytes() + schedule_.rows.bytes() +
         point_starts_.bytes() + inverses_.bytes() + copied_.bytes() +
         (lower_ ? lower_->device_bytes() + upper_->device_bytes() : 0);
}

DeviceCsr RankFactors::reorder(const DeviceCsrView& pattern, Order order) const {
  return on_backend(device_, [&](auto tag) { return ilu::reorder(tag, device_, pattern, order); });
}

void RankFactors::colour(const DeviceCsrView& blocks) {
  const DeviceColouring colouring = colour_rows(device_, blocks);
  KeyGroups groups = on_backend(device_, [&](auto tag) {
    return group_by_key(tag, device_, colouring.colours.data(), blocks.rows, colouring.count);
  });
  old_rows_ = std::move(groups.items);
  colour_starts_ = std::move(groups.starts);
}

void RankFactors::add_fill() {
  const Csr filled = fill_to_level(to_host(device_, std::exchange(pattern_, {})), settings_.levels, size_);
  const DeviceCsr unsorted(filled.columns, {device_, "sheaf::ilu::starts", filled.row_starts},
                           {device_, "sheaf::ilu::columns", filled.column_indices});
  pattern_ = reorder(unsorted, {});
}

void RankFactors::plan_triangles(DeviceCsrView pattern) {
  PointPattern points;
  if (size_ > 1) {
    points = on_backend(
        device_, [&](auto tag) { return off_diagonal_points(tag, device_, pattern, size_, {old_rows_.data()}); });
    pattern = {rows_, rows_, static_cast<Index>(points.columns.size()), points.starts.data(), points.columns.data()};
    point_starts_ = std::move(points.starts);
    inverses_ = {device_, "sheaf::ilu::inverses", std::size_t(rows_) * size_};
    copied_ = {device_, "sheaf::ilu::copied", std::size_t(rows_)};
  }
  const Index* const vector_rows = size_ > 1 ? points.old_rows.data() : old_rows_.data();
  const auto diagonal = size_ > 1 ? dense::Diagonal::unit : dense::Diagonal::stored;
  lower_.emplace(device_, pattern, TriangleSettings{dense::Triangle::lower, diagonal}, vector_rows);
  upper_.emplace(device_, pattern, TriangleSettings{dense::Triangle::upper, dense::Diagonal::unit}, vector_rows);
  stored_entries_ = pattern.entries;
}

void RankFactors::divide_by_pivots(const TriangleOperands& operands) {
  const DiagonalBlocks blocks{rows_, size_, inverses_.data(), operands.transposed};
  for (int column = 0; column < operands.columns; ++column) {
    const Scalar* const b = operands.b + column * operands.b_leading;
    Scalar* const x = operands.x + column * operands.x_leading;
    if (b == x) device_.copy(copied_.data(), b, copied_.bytes());
    on_backend(device_, [&](auto tag) { multiply(tag, device_, blocks, b == x ? copied_.data() : b, x); });
  }
}

}  // namespace sheaf::ilu
