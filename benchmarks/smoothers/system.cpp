#include "benchmarks/smoothers/system.hpp"

#include <algorithm>
#include <cmath>

#include "benchmarks/problems.hpp"
#include "benchmarks/repeat.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::bench {
namespace {

using plugin::device;

Rows with_dominant_diagonal(const Rows& rows) {
  const CsrView view = rows.local;
  Rows changed{{view.columns, {0}, {}, {}}, rows.own_columns, rows.first_column, rows.block_size, rows.kind};
  for (Index row = 0; row < view.rows; ++row) {
    const Index own = rows.first_column + row;
    Scalar sum = 1;
    for (const Scalar value : view.values_of(row)) sum += std::fabs(value);
    Index k = view.row_starts[row];
    const Index end = view.row_starts[row + 1];
    for (; k < end && view.column_indices[k] < own; ++k) changed.local.add(view.column_indices[k], view.values[k]);
    changed.local.add(own, sum);
    for (; k < end; ++k) {
      if (view.column_indices[k] != own) changed.local.add(view.column_indices[k], view.values[k]);
    }
    changed.local.end_row();
  }
  return changed;
}

Csr in_own_columns(const Rows& rows) {
  const CsrView view = rows.local;
  Csr block{rows.own_columns, {0}, {}, {}};
  for (Index row = 0; row < view.rows; ++row) {
    for (Index k = view.row_starts[row]; k < view.row_starts[row + 1]; ++k) {
      const Index column = view.column_indices[k] - rows.first_column;
      if (column >= 0 && column < rows.own_columns) block.add(column, view.values[k]);
    }
    block.end_row();
  }
  return block;
}

}  // namespace

SquareSystem::SquareSystem(Rows& rows, std::string name) : name_(std::move(name)), rows_(&rows) {
  require_square(rows, name_);
  if (!has_diagonal(rows)) {
    changed_ = with_dominant_diagonal(rows);
    rows_ = &changed_;
    name_ += " with a dominant diagonal";
  }
  if (rank_count() > 1) own_columns_ = in_own_columns(*rows_);
  block_ = rank_count() > 1 ? own_columns_ : rows_->local;
  on_device_ = DeviceCsr(device(), block_);
  x_.resize(size());
  reserve_columns(1);
}

Owned<Mat> SquareSystem::matrix(MatType type, bool with_inodes) const {
  Rows blocks{own_columns_, rows_->own_columns, rows_->first_column};
  for (Index& column : blocks.local.column_indices) column += blocks.first_column;
  blocks.local.columns = rows_->local.columns;
  Owned<Mat> made = make_matrix(rank_count() > 1 ? blocks : *rows_, type);
  if (!with_inodes) must(MatSetOption(made.get(), MAT_USE_INODES, PETSC_FALSE));
  return made;
}

Case SquareSystem::empty_case(std::string work) const {
  return {std::move(work), name_, sum_over_ranks(size()), sum_over_ranks(block_.entries())};
}

void SquareSystem::reserve_columns(int columns) {
  b_.clear();
  for (int column = 0; column < columns; ++column) {
    const std::vector<Scalar> values = problems::random_vector(size(), 1 + column, rows_->first_column);
    b_.insert(b_.end(), values.begin(), values.end());
  }
  b_on_device_ = Array<Scalar>(device(), "sheaf::bench::b", std::span<const Scalar>(b_));
  x_on_device_ = Array<Scalar>(device(), "sheaf::bench::x", b_.size());
}

std::span<const Scalar> SquareSystem::b(int column) const {
  return std::span(b_).subspan(std::size_t(column) * size(), size());
}

void SquareSystem::wipe_x() const {
  wipe(device(), x_on_device_);
  device().fence();
}

std::span<const Scalar> SquareSystem::fetch_x(int column) {
  if (size() > 0) device().transfer(x_.data(), x_on_device() + Offset{column} * size(), x_.size() * sizeof(Scalar));
  return x_;
}

double SquareSystem::triangle_error(dense::Triangle side, bool transposed, std::span<const Scalar> x,
                                    int column) const {
  struct Sums {
    Scalar image = 0;
    Scalar magnitude = 0;
  };
  constexpr double rounding = 1e-12;
  const std::span<const Scalar> right = b(column);
  double worst = 0;
  const auto judge = [&](Index row, Sums sums) {
    const double error = std::fabs(right[row] - sums.image) / (std::fabs(right[row]) + sums.magnitude);
    worst = std::isfinite(error) ? std::max(worst, error) : INFINITY;
  };
  const bool is_lower = side == dense::Triangle::lower;
  std::vector<Sums> by_column(transposed ? size() : 0);
  for (Index row = 0; row < size(); ++row) {
    Sums of_row;
    for (Index k = block_.row_starts[row]; k < block_.row_starts[row + 1]; ++k) {
      const Index other = block_.column_indices[k];
      if (is_lower ? other > row : other < row) continue;
      const Scalar term = block_.values[k] * x[transposed ? row : other];
      Sums& sums = transposed ? by_column[other] : of_row;
      sums = {sums.image + term, sums.magnitude + std::fabs(term)};
    }
    if (!transposed) judge(row, of_row);
  }
  for (Index row = 0; row < std::ssize(by_column); ++row) judge(row, by_column[row]);
  return world().largest_magnitude(worst) / rounding;
}

}  // namespace sheaf::bench
