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
  if (scheme_.has_triangles()) {
    sorted_ = krylov::sort_pattern(block.owned);
    if (scheme_.sweeps(SorSweep::forward)) lower_ = plan_triangle(TriangularSolve::Side::lower, 0);
    first_upper_ = lower_ ? lower_->value_count() : 0;
    upper_ = plan_triangle(TriangularSolve::Side::upper, first_upper_);
    first_weight_ = first_upper_ + upper_->value_count();
    factors_ = {*device_, "sheaf::krylov::factors", std::size_t(first_weight_) + block.owned.rows};
  }
  inspected_ = true;
}

TriangularSolve WideFactors::plan_triangle(TriangularSolve::Side side, Index first_target) {
  const bool is_lower = side == TriangularSolve::Side::lower;
  // An upper triangle that is not swept is planned without entries, since its solve also applies the weights.
  const bool is_swept = is_lower || scheme_.sweeps(SorSweep::backward);
  const auto each_entry = [&](Index row, const auto& visit) {
    const Index middle = sorted_.diagonals[row];
    for (Index k = is_lower ? sorted_.starts[row] : sorted_.starts[row + 1] - 1; is_swept && k != middle;
         k += is_lower ? 1 : -1) {
      visit(sorted_.entries[k]);
    }
  };
  Csr pattern;
  pattern.columns = sorted_.rows();
  for (Index row = 0; row < sorted_.rows(); ++row) {
    each_entry(row, [&](const krylov::FactorEntry& entry) { pattern.column_indices.push_back(entry.column); });
    pattern.end_row();
  }
  std::vector<Index> places(pattern.column_indices.size());
  TriangularSolve plan(*device_, pattern, side, places);
  narrow(Offset{first_target} + plan.value_count(), "stored entries of a preconditioner");
  auto place = places.begin();
  for (Index row = 0; row < sorted_.rows(); ++row) {
    each_entry(row, [&](krylov::FactorEntry& entry) { entry.target = first_target + *place++; });
  }
  return plan;
}

void WideFactors::set_values(const RowBlockView& block, Scalar* scales) {
  if (block.owned.rows == 0) return;
  if (!inspected_) inspect(block);
  std::vector<Scalar> merged[2];
  const CsrView owned = owned_repeats_.merge(block.owned, merged[0]);
  if (scheme_.has_triangles()) make_triangles(owned);
  if (is_block_jacobi()) invert_blocks(owned);
  if (!scheme_.equilibrate) return;
  const std::vector<Scalar> made = scales_of(owned, remote_repeats_.merge(block.remote, merged[1]));
  device_->transfer(scales, made.data(), made.size() * sizeof(Scalar));
}

void WideFactors::make_triangles(const CsrView& matrix) {
  std::vector<Scalar> staged(device_->is_gpu() ? factors_.size() : 0);
  Scalar* factors = device_->is_gpu() ? staged.data() : factors_.data();
  std::vector<Scalar> work(matrix.rows);
  krylov::factor_triangles<dense::Serial, Scalar>({}, scheme_, sorted_.view(), matrix.values, factors,
                                                  factors + first_weight_, {work.data()});
  if (device_->is_gpu()) factors_.upload(factors);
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

void WideFactors::apply(const Scalar* from, Scalar* to) const {
  if (!inspected_) return;
  if (is_block_jacobi()) return inverses_.multiply(from, to);
  const Scalar* factors = factors_.data();
  if (lower_) lower_->solve({factors, from, to});
  if (upper_) upper_->solve({factors + first_upper_, lower_ ? to : from, to, factors + first_weight_});
}

std::size_t WideFactors::device_bytes() const {
  return (lower_ ? lower_->device_bytes() : 0) + (upper_ ? upper_->device_bytes() : 0) + factors_.bytes() +
         inverses_.device_bytes();
}

}  // namespace sheaf
