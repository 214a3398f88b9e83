// A product on a CPU by Gustavson's method, a row at a time. Three factors are fused. No row's result depends on the
// thread that makes it.
#pragma once

#include "kernels/product/cpu_pattern.hpp"
#include "kernels/product/cpu_sums.hpp"

namespace sheaf::product {

class RowProduct final : public Engine {
 public:
  using Engine::Engine;

  Offset count(Chain factors, Index* row_starts) override;
  void structure(Chain factors, const Index* row_starts, Index* columns) override;
  void prepare_values(Chain factors, const Blocks& result, bool is_masked) override;
  void values(Chain factors, const Blocks& result, Scalar* values) override;
  std::size_t bytes() const override;

  /// For two factors, the values of the rows from `first` to `end`.
  void values(Chain factors, const Blocks& result, Index first, Index end, Scalar* values);
  /// After prepare_values(), whether values() reads the columns of the last factor and of the result.
  bool reads_columns() const { return !short_rows_ || !short_rows_->is_complete(); }

 private:
  /// The parts that a product does not need have empty shapes, and take no memory.
  struct alignas(64) Worker {
    struct Shape {
      MiddleRow::Shape middle;
      Index middle_values = 0;
      /// For the products with the second factor, and with the third.
      std::array<ScalarSums::Shape, 2> scalars;
      std::array<BlockSums::Shape, 2> blocks;
    };
    Worker(Carver& carver, const Shape& shape);

    MiddleRow middle;
    Scalar* middle_values;
    std::array<ScalarSums, 2> scalars;
    std::array<BlockSums, 2> blocks;
  };

  Worker::Shape shape_of_worker(Chain factors, const KeyBounds& result, bool is_masked, Thrift thrift) const;
  void compress_dense_factors(const Workspace& workspace, Chain factors);
  void multiply_two(Worker& worker, Chain factors, const Piece& piece, const Blocks& result, Scalar* values) const;
  void multiply_three(Worker& worker, Chain factors, Index row, std::span<const Index> middle,
                      Rows<Scalar> result) const;
  static void multiply_blocks(Worker& worker, Chain factors, Index row, std::span<const Index> middle,
                              const Blocks& result, Scalar* values);
  void multiply(Chain factors, const Blocks& result, const Pieces& pieces, Scalar* values);

  std::optional<Schedule> schedule_;
  std::optional<PatternSearch> search_;
  bool is_regular_ = false;
  MiddleRows middles_;
  bool has_blocks_ = false;
  Workers<Worker> workers_;
  std::unique_ptr<ShortRows> short_rows_;
  std::array<CompressedRows<Octet>, 2> octets_;
};

}  // namespace sheaf::product
