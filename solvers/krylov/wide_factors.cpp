#include "solvers/krylov/wide_factors.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/backend/error.hpp"
#include "kernels/backend/host_threads.hpp"

namespace sheaf {
namespace {

constexpr Offset rows_per_task = 4096;

std::vector<Scalar> scales_of(const CsrView& owned, const CsrView& remote) {
  std::vector<Scalar> scales(owned.rows);
  for_each_range("sheaf::krylov::scales", owned.rows, rows_per_task, [&](Offset begin, Offset end) {
    for (Index row = begin; row < end; ++row) {
      Scalar largest = 0;
      for (const CsrView* part : {&owned, &remote}) {
        if (part->rows == 0) continue;
        for (const Scalar value : part->values_of(row)) largest = std::max(largest, std::fabs(value));
      }
      scales[row] = row_scale(largest);
    }
  });
  return scales;
}

Csr full_blocks(const std::vector<Index>& starts) {
  Csr pattern;
  pattern.columns = starts.back();
  for (std::size_t block = 1; block < starts.size(); ++block) {
    for (Index row = starts[block - 1]; row < starts[block]; ++row) {
      for (Index column = starts[block - 1]; column < starts[block]; ++column) pattern.column_indices.push_back(column);
      pattern.end_row();
    }
  }
  return pattern;
}

/// Adds a zero on the diagonal, as a repeat where there is one already.
Csr with_stored_diagonal(const CsrView& matrix) {
  Csr completed;
  completed.columns = matrix.columns;
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k)
      completed.add(matrix.column_indices[k], matrix.values[k]);
    completed.add(row, 0);
    completed.end_row();
  }
  return completed;
}

}  // namespace

WideFactors::Repeats::Repeats(const CsrView& matrix) {
  const std::vector<Index> firsts = krylov::first_of_repeats(matrix);
  for (Index k = 0; k < matrix.entries(); ++k) {
    if (firsts[k] != k) pairs_.emplace_back(k, firsts[k]);
  }
}

CsrView WideFactors::Repeats::merge(CsrView matrix, std::vector<Scalar>& storage) const {
  if (pairs_.empty()) return matrix;
  storage.assign(matrix.values, matrix.values + matrix.entries());
  for (const auto& [repeat, first] : pairs_) storage[first] += std::exchange(storage[repeat], 0);
  matrix.values = storage.data();
  return matrix;
}

WideFactors::WideFactors(Device& device, const Scheme& scheme, std::vector<Index> block_starts)
    : device_(device.shared_from_this()), scheme_(scheme), block_starts_(std::move(block_starts)), inverses_(device) {}

void WideFactors::inspect(const RowBlockView& block) {
  owned_repeats_ = Repeats(block.owned);
  if (scheme_.equilibrate) remote_repeats_ = Repeats(block.remote);
  if (is_block_jacobi()) block_pattern_ = full_blocks(block_starts_);
  if (scheme_.preconditioner == Preconditioner::sor) plan_triangles(block.owned);
  if (scheme_.preconditioner == Preconditioner::ilu) {
    ilu_ = std::make_unique<IluSolver>(*device_, Communicator(), IluSettings{.checks_pivots = false});
    for (Index row = 0; row < block.owned.rows; ++row)
      lacks_diagonal_ |= std::ranges::count(block.owned.columns_of(row), row) == 0;
  }
  inspected_ = true;
}

void WideFactors::plan_triangles(const CsrView& matrix) {
  sorted_ = krylov::sort_pattern(matrix);
  Csr pattern;
  pattern.columns = sorted_.rows();
  for (Index row = 0; row < sorted_.rows(); ++row) {
    for (krylov::FactorEntry& entry :
         std::span(sorted_.entries).subspan(sorted_.starts[row], sorted_.starts[row + 1] - sorted_.starts[row])) {
      if (entry.column != row) {
        if (!scheme_.sweeps(entry.column < row ? SorSweep::forward : SorSweep::backward)) continue;
        entry.target = narrow(pattern.column_indices.size(), "stored entries of a preconditioner");
      }
      pattern.column_indices.push_back(entry.column);
    }
    pattern.end_row();
  }
  const DeviceCsr on_device(*device_, pattern);
  if (scheme_.sweeps(SorSweep::forward))
    lower_.emplace(*device_, on_device, TriangleSettings{dense::Triangle::lower, dense::Diagonal::unit});
  // An upper triangle that is not swept still applies the weights.
  upper_.emplace(*device_, on_device, TriangleSettings{dense::Triangle::upper});
  factor_starts_ = std::move(pattern.row_starts);
}

void WideFactors::set_values(const RowBlockView& block, Scalar* scales) {
  if (block.owned.rows == 0) return;
  if (!inspected_) inspect(block);
  std::vector<Scalar> merged[2];
  const CsrView owned = owned_repeats_.merge(block.owned, merged[0]);
  if (upper_) make_triangles(owned);
  if (ilu_) factor(owned);
  if (is_block_jacobi()) invert_blocks(owned);
  if (!scheme_.equilibrate) return;
  const std::vector<Scalar> made = scales_of(owned, remote_repeats_.merge(block.remote, merged[1]));
  device_->transfer(scales, made.data(), made.size() * sizeof(Scalar));
}

void WideFactors::make_triangles(const CsrView& matrix) {
  std::vector<Scalar> factors(factor_starts_.back());
  std::vector<Scalar> weights(matrix.rows);
  std::vector<Scalar> work(matrix.rows);
  krylov::factor_triangles<dense::Serial, Scalar>({}, scheme_, sorted_.view(), matrix.values, factors.data(),
                                                  weights.data(), {work.data()});
  // The upper triangle is W^-1 (I + U).
  for (Index row = 0; row < matrix.rows; ++row) {
    Index k = factor_starts_[row] + (lower_ ? sorted_.diagonals[row] - sorted_.starts[row] : 0);
    const Scalar diagonal = factors[k] = 1 / weights[row];
    while (++k < factor_starts_[row + 1]) factors[k] *= diagonal;
  }
  const Array<Index> starts(*device_, "sheaf::krylov::factor_starts", factor_starts_);
  const Array<Scalar> values(*device_, "sheaf::krylov::factors", factors);
  const DeviceCsrView both{matrix.rows, matrix.rows, factor_starts_.back(), starts.data(), nullptr, values.data()};
  if (lower_) lower_->set_values(both);
  upper_->set_values(both);
}

void WideFactors::factor(const CsrView& matrix) {
  const Csr completed = lacks_diagonal_ ? with_stored_diagonal(matrix) : Csr();
  ilu_->set_matrix({{lacks_diagonal_ ? CsrView(completed) : matrix}});
}

void WideFactors::invert_blocks(const CsrView& matrix) {
  CsrView inverses = block_pattern_;
  std::vector<Scalar> values(inverses.entries());
  inverses.values = values.data();
  const Offset blocks = std::ssize(block_starts_) - 1;
  const Offset grain = divide_up<Offset>(rows_per_task, scheme_.block_size);
  for_each_range("sheaf::krylov::invert_blocks", blocks, grain, [&](Offset begin, Offset end) {
    for (Offset block = begin; block < end; ++block) {
      const Index first = block_starts_[block];
      const Index size = block_starts_[block + 1] - first;
      Scalar* entries = values.data() + inverses.row_starts[first];
      const auto at = [&](int i, int j) -> Scalar& { return entries[i * size + j]; };
      for (Index i = 0; i < size; ++i) {
        for (Index k = matrix.row_starts[first + i]; k < matrix.row_starts[first + i + 1]; ++k) {
          const Index j = matrix.column_indices[k] - first;
          if (j >= 0 && j < size) at(i, j) += matrix.values[k];
        }
      }
      krylov::invert_block(size, at);
    }
  });
  inverses_.assign(inverses);
}

void WideFactors::apply(const Scalar* from, Scalar* to) {
  if (!inspected_) return;
  if (is_block_jacobi()) return inverses_.multiply(from, to);
  if (ilu_) return ilu_->apply(from, to);
  if (lower_) lower_->solve({from, to});
  if (upper_) upper_->solve({lower_ ? to : from, to});
}

std::size_t WideFactors::device_bytes() const {
  return (lower_ ? lower_->device_bytes() : 0) + (upper_ ? upper_->device_bytes() : 0) + inverses_.device_bytes() +
         (ilu_ ? ilu_->device_bytes() : 0);
}

}  // namespace sheaf
