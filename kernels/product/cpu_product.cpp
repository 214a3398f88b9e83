#include "kernels/product/cpu_product.hpp"

#include "kernels/backend/bit_lanes.hpp"

namespace sheaf::product {
namespace {

KeyBounds bound_columns(const DeviceCsrView& matrix, bool is_masked) {
  KeyBounds bounds{matrix.columns, matrix.columns, longest_row(matrix)};
  // Products outside a mask may fall in any column. A table of few columns is not worth a pass to make it smaller.
  if (is_masked || matrix.columns <= matrix.rows / 4) return bounds;
  Index span = 0;
  for (Index row = 0; row < matrix.rows; ++row) {
    const std::span<const Index> columns = columns_of(matrix, row);
    if (!columns.empty()) span = std::max(span, columns.back() - columns.front() + 1);
    if (span > matrix.columns / 2) return bounds;
  }
  bounds.span = span;
  return bounds;
}

Rows<const Scalar> rows_from(const Blocks& matrix, Index row) {
  return {matrix.row_starts + row, matrix.column_indices, matrix.values};
}

}  // namespace

RowProduct::Worker::Worker(Carver& carver, const Shape& shape)
    : middle(carver, shape.middle),
      middle_values(carver.take<Scalar>(shape.middle_values)),
      scalars{{{carver, shape.scalars[0]}, {carver, shape.scalars[1]}}},
      blocks{{{carver, shape.blocks[0]}, {carver, shape.blocks[1]}}} {}

Offset RowProduct::count(Chain factors, Index* row_starts) {
  const Workspace workspace = open();
  schedule_.emplace(workspace.device, factors);
  middles_ = search_.emplace(workspace, *schedule_, factors, false).count(workspace, factors, row_starts);
  Offset entries = 0;
  for (Index& item : std::span(row_starts, factors[0].rows)) entries += std::exchange(item, Index(entries));
  row_starts[factors[0].rows] = Index(entries);
  return entries;
}

void RowProduct::structure(Chain factors, const Index* row_starts, Index* columns) {
  search_->structure(factors, row_starts, columns);
  is_regular_ = search_->repeated_share() > 0.75;
  short_rows_ = search_->release_short_rows();
  search_.reset();
}

RowProduct::Worker::Shape RowProduct::shape_of_worker(Chain factors, const KeyBounds& result, bool is_masked,
                                                      Thrift thrift) const {
  constexpr Index entries_in_cache = 1 << 17;
  Worker::Shape shape;
  if (factors.size() == 3) {
    if (!middles_.kept || !middles_.kept->is_complete()) shape.middle = {middles_.bounds, thrift};
    if (!has_blocks_) shape.middle_values = middles_.bounds.count;
  }
  for (std::size_t i = 0; i + 1 < factors.size() && reads_columns(); ++i) {
    const bool is_last = i + 2 == factors.size();
    const KeyBounds& bounds = is_last ? result : middles_.bounds;
    if (has_blocks_) {
      shape.blocks[i] = {{bounds, sizeof(Index), thrift}, factors[0].height, factors[i + 1].width, bounds.count};
    } else {
      const bool fetches_ahead = factors[i + 1].entries > entries_in_cache && !is_regular_;
      shape.scalars[i] = {{bounds, sizeof(Scalar), thrift}, is_last && is_masked, fetches_ahead};
    }
  }
  return shape;
}

void RowProduct::compress_dense_factors(const Workspace& workspace, Chain factors) {
  for (std::size_t i = 0; i + 1 < factors.size(); ++i) {
    const RowSample& sample = schedule_->samples[i];
    const double saved = schedule_->rows_read[i] * (sample.entries - (2.5 + spread_cost) * sample.octets);
    if (workers_.all()[0].scalars[i].takes_octets() && factors[i + 1].columns <= Octet::most_columns &&
        saved > factors[i + 1].entries) {
      octets_[i] = {workspace.device, factors[i + 1], workspace.room()};
    }
  }
}

void RowProduct::prepare_values(Chain factors, const Blocks& result, bool is_masked) {
  const Workspace workspace = open();
  if (is_masked) {
    schedule_.emplace(workspace.device, factors);
    if (factors.size() == 3)
      middles_ = PatternSearch(workspace, *schedule_, factors, true).count(workspace, factors, nullptr);
  }
  has_blocks_ = has_blocks(factors);
  const KeyBounds bounds = reads_columns() ? bound_columns(result, is_masked) : KeyBounds{};
  const auto shape_for = [&](Thrift thrift) { return shape_of_worker(factors, bounds, is_masked, thrift); };
  const auto workers_in = [&](std::size_t bytes) { return schedule_->fit<Worker>(shape_for, bytes).second; };
  if (reads_columns() && 2 * workers_in(workspace.room()) < std::max(1, workers_in(workspace.allowed()))) {
    middles_.kept.reset();
    short_rows_.reset();
  }
  workers_ = schedule_->hire<Worker>(workspace, shape_for);
  if (!has_blocks_ && !short_rows_) compress_dense_factors(workspace, factors);
}

void RowProduct::multiply_two(Worker& worker, Chain factors, const Piece& piece, const Blocks& result,
                              Scalar* values) const {
  for (Index row = piece.first, end = row; row < piece.end; row = end) {
    if (short_rows_) row = short_rows_->multiply(factors, result.row_starts, row, piece.end, values);
    if (row == piece.end) break;
    end = short_rows_ ? row + 1 : piece.end;
    worker.scalars[0].multiply(end - row, rows_from(factors[0], row), factors[1], octets_[0],
                               {result.row_starts + row, result.column_indices, values});
  }
}

void RowProduct::multiply_three(Worker& worker, Chain factors, Index row, std::span<const Index> middle,
                                Rows<Scalar> result) const {
  const std::array<Index, 2> starts{0, static_cast<Index>(middle.size())};
  worker.scalars[0].multiply(1, rows_from(factors[0], row), factors[1], octets_[0],
                             {starts.data(), middle.data(), worker.middle_values});
  worker.scalars[1].multiply(1, {starts.data(), middle.data(), worker.middle_values}, factors[2], octets_[1], result);
}

void RowProduct::multiply_blocks(Worker& worker, Chain factors, Index row, std::span<const Index> middle,
                                 const Blocks& result, Scalar* values) {
  BlockSums& sums = worker.blocks[factors.size() - 2];
  sums.start(columns_of(result, row));
  if (factors.size() == 2) {
    sums.add(factors[0], row, factors[1]);
  } else {
    worker.blocks[0].start(middle);
    worker.blocks[0].add(factors[0], row, factors[1]);
    sums.add(worker.blocks[0], factors[2]);
    worker.blocks[0].finish();
  }
  sums.write(values + result.first_value(row));
  sums.finish();
}

void RowProduct::multiply(Chain factors, const Blocks& result, const Pieces& pieces, Scalar* values) {
  workers_.run("sheaf::product::values", pieces, [&](Worker& worker, const Piece& piece) {
    if (factors.size() == 2 && !has_blocks_) return multiply_two(worker, factors, piece, result, values);
    const Index* kept = middles_.kept ? (*middles_.kept)[piece].data() : nullptr;
    for (Index row = piece.first; row < piece.end; ++row) {
      std::span<const Index> middle;
      if (kept != nullptr) {
        middle = {kept + 1, static_cast<std::size_t>(*kept)};
        kept += 1 + middle.size();
      }
      if (result.length(row) == 0) continue;
      if (kept == nullptr && factors.size() == 3) middle = worker.middle.make(factors, {}, row);
      if (has_blocks_) {
        multiply_blocks(worker, factors, row, middle, result, values);
      } else {
        multiply_three(worker, factors, row, middle, {result.row_starts + row, result.column_indices, values});
      }
    }
  });
}

void RowProduct::values(Chain factors, const Blocks& result, Scalar* values) {
  multiply(factors, result, schedule_->pieces, values);
}

void RowProduct::values(Chain factors, const Blocks& result, Index first, Index end, Scalar* values) {
  if (first < end) multiply(factors, result, {first, end, schedule_->threads}, values);
}

std::size_t RowProduct::bytes() const {
  return (search_ ? search_->bytes() : 0) + middles_.bytes() + workers_.bytes() +
         (short_rows_ ? short_rows_->bytes() : 0) + octets_[0].bytes() + octets_[1].bytes();
}

}  // namespace sheaf::product
