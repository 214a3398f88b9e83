// Products on a CPU, a row at a time.
#include <algorithm>

#include "kernels/product/engine.hpp"

namespace sheaf::product {
namespace {

/// The columns that a row of the first `count` factors' product reaches.
std::vector<Index> reach(Chain factors, std::size_t count, Index row) {
  std::vector<Index> rows{row};
  for (const Blocks& factor : factors.first(count)) {
    std::vector<Index> columns;
    for (const Index k : rows) {
      columns.insert(columns.end(), factor.column_indices + factor.row_starts[k],
                     factor.column_indices + factor.row_starts[k + 1]);
    }
    std::sort(columns.begin(), columns.end());
    columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
    rows = std::move(columns);
  }
  return rows;
}

void multiply_row(std::span<const Index> rows, const Scalar* left, int height, const Blocks& right,
                  std::span<const Index> columns, Scalar* sums) {
  const Offset stride = std::ssize(columns) * right.width;
  std::fill_n(sums, height * stride, 0.0);
  for (Offset p = 0; p < std::ssize(rows); ++p) {
    const Index k = rows[p];
    for (Index q = 0; q < right.length(k); ++q) {
      const Index column = right.column_indices[right.row_starts[k] + q];
      const Offset slot = std::lower_bound(columns.begin(), columns.end(), column) - columns.begin();
      if (slot == std::ssize(columns) || columns[slot] != column) continue;
      for (int i = 0; i < height; ++i) {
        for (int m = 0; m < right.height; ++m) {
          for (int j = 0; j < right.width; ++j) {
            sums[i * stride + slot * right.width + j] +=
                left[(i * std::ssize(rows) + p) * right.height + m] *
                right.values[right.first_value(k) + m * right.stride(k) + Offset{q} * right.width + j];
          }
        }
      }
    }
  }
}

std::span<const Index> columns_of(const Blocks& matrix, Index row) {
  return {matrix.column_indices + matrix.row_starts[row], static_cast<std::size_t>(matrix.length(row))};
}

class CpuEngine final : public Engine {
 public:
  void count(Chain factors, Index* lengths) override {
    for (Index row = 0; row < factors[0].rows; ++row) {
      lengths[row] = static_cast<Index>(reach(factors, factors.size(), row).size());
    }
  }
  void structure(Chain factors, const Index* row_starts, Index* columns) override {
    for (Index row = 0; row < factors[0].rows; ++row) {
      std::ranges::copy(reach(factors, factors.size(), row), columns + row_starts[row]);
    }
  }
  void prepare_values(Chain /*factors*/, const Blocks& /*result*/, bool /*is_masked*/) override {}
  void values(Chain factors, const Blocks& result, Scalar* values) override {
    const Blocks& first = factors[0];
    for (Index row = 0; row < first.rows; ++row) {
      std::span<const Index> rows = columns_of(first, row);
      const Scalar* left = first.values + first.first_value(row);
      std::vector<Index> middle;
      std::vector<Scalar> sums;
      if (factors.size() == 3) {
        middle = reach(factors, 2, row);
        sums.resize(middle.size() * first.height * factors[1].width);
        multiply_row(rows, left, first.height, factors[1], middle, sums.data());
        rows = middle;
        left = sums.data();
      }
      multiply_row(rows, left, first.height, factors.back(), columns_of(result, row), values + result.first_value(row));
    }
  }
  std::size_t bytes() const override { return 0; }
};

}  // namespace

std::unique_ptr<Engine> make_engine(Cpu, Device& /*device*/, std::size_t /*workspace_bytes*/) {
  return std::make_unique<CpuEngine>();
}

}  // namespace sheaf::product
