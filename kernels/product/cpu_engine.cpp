// Products on a CPU, by Gustavson's method. No row's result depends on the thread that makes it, or on the workspace.
#include "kernels/backend/bit_lanes.hpp"
#include "kernels/product/cpu_pattern.hpp"
#include "kernels/product/cpu_sums.hpp"

namespace sheaf::product {
namespace {

KeyBounds bound_columns(const DeviceCsrView& matrix, bool is_masked) {
  // Products outside a mask may fall in any column.
  KeyBounds bounds{matrix.columns, is_masked ? matrix.columns : 0, longest_row(matrix)};
  for (Index row = 0; row < matrix.rows && bounds.span <= matrix.columns / 2; ++row) {
    const std::span<const Index> columns = columns_of(matrix, row);
    if (!columns.empty()) bounds.span = std::max(bounds.span, columns.back() - columns.front() + 1);
  }
  if (bounds.span > matrix.columns / 2) bounds.span = matrix.columns;
  return bounds;
}

/// The parts that a product does not need have empty shapes, and take no memory.
struct alignas(64) Worker {
  struct Shape {
    MiddleRow::Shape middle;
    Index middle_values = 0;
    /// For the products with the second factor, and with the third.
    std::array<ScalarSums::Shape, 2> scalars;
    std::array<BlockSums::Shape, 2> blocks;
  };

  Worker(Carver& carver, const Shape& shape)
      : middle(carver, shape.middle),
        middle_values(carver.take<Scalar>(shape.middle_values)),
        scalars{{{carver, shape.scalars[0]}, {carver, shape.scalars[1]}}},
        blocks{{{carver, shape.blocks[0]}, {carver, shape.blocks[1]}}} {}

  MiddleRow middle;
  Scalar* middle_values;
  std::array<ScalarSums, 2> scalars;
  std::array<BlockSums, 2> blocks;
};

class CpuEngine final : public Engine {
 public:
  CpuEngine(Device& device, std::size_t workspace_bytes) : device_(device), workspace_bytes_(workspace_bytes) {}

  void count(Chain factors, Index* lengths) override {
    schedule_.emplace(device_, factors, workspace_bytes_);
    middles_ = search_.emplace(*schedule_, factors, false).count(factors, lengths);
  }

  void structure(Chain factors, const Index* row_starts, Index* columns) override {
    search_->structure(factors, row_starts, columns);
    search_.reset();
  }

  void prepare_values(Chain factors, const Blocks& result, bool is_masked) override {
    if (is_masked) {
      schedule_.emplace(device_, factors, workspace_bytes_);
      if (factors.size() == 3) middles_ = PatternSearch(*schedule_, factors, true).count(factors, nullptr);
    }
    has_blocks_ = std::ranges::any_of(factors, [](const Blocks& factor) { return factor.height * factor.width > 1; });
    const KeyBounds bounds = bound_columns(result, is_masked);
    const auto shape_for = [&](Thrift thrift) { return shape_of_worker(factors, bounds, is_masked, thrift); };
    const auto workers_in = [&](std::size_t bytes) { return schedule_->fit<Worker>(shape_for, bytes).second; };
    if (middles_.kept && 2 * workers_in(workspace_bytes_ - bytes()) < workers_in(workspace_bytes_))
      middles_.kept.reset();
    if (workers_in(workspace_bytes_ - bytes()) == 0) middles_.kept.reset();
    crew_ = schedule_->hire<Worker>(shape_for, bytes());
    if (!has_blocks_) compress_dense_factors(factors);
  }

  void values(Chain factors, const Blocks& result, Scalar* values) override {
    crew_.run("sheaf::product::values", schedule_->pieces, [&](Worker& worker, const Piece& piece) {
      if (factors.size() == 2 && !has_blocks_) {
        return worker.scalars[0].multiply(piece.end - piece.first, rows_from(factors[0], piece.first), factors[1],
                                          octets_[0], {result.row_starts + piece.first, result.column_indices, values});
      }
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

  std::size_t bytes() const override {
    return (search_ ? search_->bytes() : 0) + middles_.bytes() + crew_.bytes() + octets_[0].bytes() +
           octets_[1].bytes();
  }

 private:
  static Rows<const Scalar> rows_from(const Blocks& matrix, Index row) {
    return {matrix.row_starts + row, matrix.column_indices, matrix.values};
  }

  Worker::Shape shape_of_worker(Chain factors, const KeyBounds& result, bool is_masked, Thrift thrift) const {
    Worker::Shape shape;
    if (factors.size() == 3) {
      if (!middles_.kept || !middles_.kept->is_complete()) shape.middle = {middles_.bounds, thrift};
      if (!has_blocks_) shape.middle_values = middles_.bounds.count;
    }
    for (std::size_t i = 0; i + 1 < factors.size(); ++i) {
      const bool is_last = i + 2 == factors.size();
      const KeyBounds& bounds = is_last ? result : middles_.bounds;
      if (has_blocks_) {
        shape.blocks[i] = {{bounds, sizeof(Index), thrift}, factors[0].height, factors[i + 1].width, bounds.count};
      } else {
        const RowSample& sample = schedule_->samples[i];
        const bool joins = sample.entries <= 2 * copied_at_once && sample.even < 0.8 && !has_full_octets(factors, i);
        shape.scalars[i] = {{bounds, sizeof(Scalar), thrift}, is_last && is_masked, joins};
      }
    }
    return shape;
  }

  /// Whether the products with factor i + 1 are best added a cache line at a time.
  bool has_full_octets(Chain factors, std::size_t i) const {
    const RowSample& sample = schedule_->samples[i];
    return spreads_in_one_step && factors[i + 1].columns <= Octet::most_columns &&
           schedule_->rows_read[i] * (sample.entries - 2 * sample.octets) > factors[i + 1].entries;
  }

  void compress_dense_factors(Chain factors) {
    for (std::size_t i = 0; i + 1 < factors.size(); ++i) {
      if (crew_.workers()[0].scalars[i].takes_octets() && has_full_octets(factors, i))
        octets_[i] = {device_, factors[i + 1], workspace_bytes_ - bytes()};
    }
  }

  void multiply_three(Worker& worker, Chain factors, Index row, std::span<const Index> middle, Rows<Scalar> result) {
    const std::array<Index, 2> starts{0, static_cast<Index>(middle.size())};
    worker.scalars[0].multiply(1, rows_from(factors[0], row), factors[1], octets_[0],
                               {starts.data(), middle.data(), worker.middle_values});
    worker.scalars[1].multiply(1, {starts.data(), middle.data(), worker.middle_values}, factors[2], octets_[1], result);
  }

  static void multiply_blocks(Worker& worker, Chain factors, Index row, std::span<const Index> middle,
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

  Device& device_;
  std::size_t workspace_bytes_;
  std::optional<Schedule> schedule_;
  std::optional<PatternSearch> search_;
  MiddleRows middles_;
  bool has_blocks_ = false;
  Crew<Worker> crew_;
  std::array<CompressedRows<Octet>, 2> octets_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(Cpu, Device& device, std::size_t workspace_bytes) {
  return std::make_unique<CpuEngine>(device, workspace_bytes);
}

}  // namespace sheaf::product
