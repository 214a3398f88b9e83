#include "solvers/natural_sor.hpp"

#include <algorithm>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"

namespace sheaf {
namespace {

std::vector<RowRange> ranges_of_rows(std::span<const Index> block_starts, Index rows) {
  std::vector<RowRange> ranges;
  if (block_starts.empty()) return ranges;
  if (block_starts.front() != 0 || block_starts.back() != rows) reject("SOR's blocks do not cover the matrix's rows");
  ranges.reserve(rows);
  for (std::size_t k = 0; k + 1 < block_starts.size(); ++k) {
    const Offset size = Offset{block_starts[k + 1]} - block_starts[k];
    if (size < 1 || size > max_sor_block) {
      reject("SOR's block " + std::to_string(k) + " has " + std::to_string(size) + " rows, not 1 to " +
             std::to_string(max_sor_block));
    }
    ranges.insert(ranges.end(), size, {block_starts[k], static_cast<Index>(size)});
  }
  return ranges;
}

void require(bool condition, const char* what) {
  if (!condition) reject(std::string("this use of SOR needs ") + what);
}

}  // namespace

NaturalSor::NaturalSor(Device& device) : device_(device.shared_from_this()), vectors_(make_vector_kernels(device)) {}

void NaturalSor::set_pattern(const DeviceCsrView& pattern, std::span<const Index> block_starts) {
  Device& device = *device_;
  blocks_ = {};
  diagonal_ = {};
  weights_ = {};
  lower_ = {};
  upper_ = {};
  plain_upper_.reset();
  work_ = {};
  require(pattern.rows == pattern.columns, "a square matrix");
  const std::vector<RowRange> ranges = ranges_of_rows(block_starts, pattern.rows);
  ranges_ = {device, "sheaf::natural_sor::blocks", ranges};
  SorBlocks blocks{.rows = pattern.rows};
  if (!ranges.empty()) {
    blocks.ranges = ranges_.data();
    for (const RowRange& range : ranges) blocks.width = std::max(blocks.width, range.count);
    const Index unlike = on_backend(device, [&](auto tag) { return first_unlike_row(tag, device, pattern, blocks); });
    if (unlike >= 0) reject("row " + std::to_string(unlike) + " has other columns than the rest of its block for SOR");
  }
  diagonal_ = {device, "sheaf::natural_sor::diagonal", std::size_t(blocks.rows) * blocks.width};
  weights_ = {device, "sheaf::natural_sor::weights", diagonal_.size()};
  blocks_ = blocks;
}

SorFaults NaturalSor::set_values(const DeviceCsrView& matrix, const NaturalSorSettings& settings) {
  require(matrix.rows == blocks_.rows && (matrix.values != nullptr || matrix.entries == 0), "values for its pattern");
  settings_ = settings;
  lower_.is_current = false;
  upper_.is_current = false;
  plain_upper_.reset();
  const BlockInversion job{settings.omega, settings.shift, settings.least_pivot, diagonal_.data(), weights_.data()};
  return on_backend(*device_, [&](auto tag) { return invert_sor_blocks(tag, *device_, matrix, blocks_, job); });
}

void NaturalSor::prepare(const DeviceCsrView& matrix, Parts parts) {
  Device& device = *device_;
  const auto beside = [&](dense::Triangle side, const Scalar* weights) {
    return on_backend(device, [&](auto tag) { return beside_blocks(tag, device, matrix, blocks_, side, weights); });
  };
  const auto update = [&](Triangle& triangle, dense::Triangle side) {
    if (triangle.is_current) return;
    const DeviceCsr entries = beside(side, weights_.data());
    if (!triangle.plan) triangle.plan.emplace(device, entries, TriangleSettings{side, dense::Diagonal::unit});
    triangle.plan->set_values(entries);
    triangle.is_current = true;
  };
  if (parts.forward) update(lower_, dense::Triangle::lower);
  if (parts.backward) update(upper_, dense::Triangle::upper);
  if (parts.upper_product && !plain_upper_) plain_upper_ = beside(dense::Triangle::upper, nullptr);
}

bool NaturalSor::has(Parts parts) const {
  return (!parts.forward || lower_.is_current) && (!parts.backward || upper_.is_current) &&
         (!parts.upper_product || plain_upper_);
}

void NaturalSor::reserve_work() {
  for (int which = 0; which < work_count; ++which) work(static_cast<Work>(which));
}

Scalar* NaturalSor::work(Work which) {
  Array<Scalar>& vector = work_[which];
  if (vector.size() == 0 && blocks_.rows > 0)
    vector = {*device_, "sheaf::natural_sor::work", std::size_t(blocks_.rows)};
  return vector.data();
}

void NaturalSor::apply(const BlockProduct& operands) {
  on_backend(*device_, [&](auto tag) { multiply_sor_blocks(tag, *device_, blocks_, operands); });
}

void NaturalSor::sweep_from_zero(const Sweeps& sweeps, const VectorSum& input, Scalar* x) {
  const Scalar scale = sweeps.forward && sweeps.backward ? 2 - settings_.omega : 1;
  apply({.values = weights_.data(), .scale = scale, .input = input, .result = x});
  if (sweeps.forward && lower_.plan) lower_.plan->solve({.b = x, .x = x});
  if (sweeps.backward && upper_.plan) upper_.plan->solve({.b = x, .x = x});
}

void NaturalSor::correct(const Sweeps& sweeps, const Scalar* b, Scalar* x) {
  sweep_from_zero(sweeps, {b, work(product), settings_.shift, x}, work(correction));
  vectors_->combine(blocks_.rows, x, std::array<Term, 2>{{{1, x}, {1, work(correction)}}});
}

void NaturalSor::correct_locally(DistributedMatrix* whole, const Sweeps& sweeps, int count, const Scalar* off_rank,
                                 const Scalar* b, Scalar* x) {
  for (int sweep = 0; sweep < count; ++sweep) {
    whole->owned().multiply({.x = x, .y = work(product), .addend = off_rank});
    correct(sweeps, b, x);
  }
}

void NaturalSor::relax(DistributedMatrix* whole, const Sweeps& sweeps, const Scalar* b, Scalar* x) {
  require(sweeps.forward || sweeps.backward, "a direction");
  require(has({.forward = sweeps.forward, .backward = sweeps.backward}), "its triangles prepared");
  require(whole != nullptr || !sweeps.needs_products(), "the whole matrix");
  for (int round = 0; round < sweeps.count; ++round) {
    if (round == 0 && sweeps.from_zero) {
      sweep_from_zero(sweeps, {b}, x);
      correct_locally(whole, sweeps, sweeps.local_count - 1, nullptr, b, x);
    } else if (sweeps.local_count == 1) {
      whole->multiply(x, work(product));
      correct(sweeps, b, x);
    } else {
      vectors_->fill(blocks_.rows, work(right_side), 0);
      whole->add_off_rank_product(x, work(right_side));
      correct_locally(whole, sweeps, sweeps.local_count, work(right_side), b, x);
    }
  }
}

void NaturalSor::apply_eisenstat(DistributedMatrix* whole, int local_count, const Scalar* b, Scalar* x) {
  Sweeps sweeps{.forward = false, .from_zero = true, .local_count = local_count};
  relax(whole, sweeps, b, x);
  Scalar* const right = work(right_side);
  apply({.values = diagonal_.data(), .scale = 1 - 2 / settings_.omega, .input = {x}, .result = right, .addend = b});
  if (whole != nullptr) whole->add_off_rank_product(x, right);
  std::swap(sweeps.forward, sweeps.backward);
  relax(whole, sweeps, right, work(second_half));
  vectors_->combine(blocks_.rows, x, std::array<Term, 2>{{{1, x}, {1, work(second_half)}}});
}

void NaturalSor::multiply_upper(Scalar shift, const Scalar* b, Scalar* x) {
  if (!plain_upper_) return require(false, "its upper product prepared");
  const Scalar scale = 1 / settings_.omega;
  apply({.values = diagonal_.data(), .scale = scale, .input = {b}, .result = x, .extra = *plain_upper_});
  if (shift != 0) vectors_->combine(blocks_.rows, x, std::array<Term, 2>{{{1, x}, {shift * scale, b}}});
}

void NaturalSor::multiply_diagonal(const Scalar* b, Scalar* x) {
  apply({.values = diagonal_.data(), .input = {b}, .result = x});
}

std::size_t NaturalSor::device_bytes() const {
  std::size_t bytes = ranges_.bytes() + diagonal_.bytes() + weights_.bytes();
  for (const Triangle* triangle : {&lower_, &upper_}) bytes += triangle->plan ? triangle->plan->device_bytes() : 0;
  for (const Array<Scalar>& vector : work_) bytes += vector.bytes();
  return bytes + (plain_upper_ ? plain_upper_->device_bytes() : 0);
}

}  // namespace sheaf
