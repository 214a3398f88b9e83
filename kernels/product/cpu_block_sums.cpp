#include "kernels/backend/pack.hpp"
#include "kernels/product/cpu_sums.hpp"

namespace sheaf::product {
namespace {

constexpr int few_lanes = 4;
constexpr int many_lanes = 8;
static_assert(max_block_size <= many_lanes);

/// One row's products. `left` holds Inner vectors for each of `rows`, and `sums` a block for each slot from 1.
template <class Table>
struct Products {
  std::span<const Index> rows;
  const Scalar* left;
  const Blocks& right;
  const Table& table;
  const Index* slots;
  Scalar* sums;
};

/// Width is that of the right factor's blocks, or 0 for any.
template <int Lanes, int Inner, int Width, class Table>
[[gnu::noinline]] void add_blocks(const Products<Table>& job) {
  namespace stdx = std::experimental;
  constexpr int step = std::min(Lanes, pack_lanes);
  using Vector = stdx::simd<Scalar, stdx::simd_abi::deduce_t<Scalar, step>>;
  const Blocks right = job.right;
  const Table table = job.table;
  const Index* const slots = job.slots;
  Scalar* const sums = job.sums;
  const Offset width = Width > 0 ? Width : right.width;
  const Scalar* left = job.left;
  for (const Index row : job.rows) {
    std::array<Vector, Inner * Lanes / step> factors;
    SHEAF_UNROLL
    for (Vector& factor : factors) factor.copy_from(std::exchange(left, left + step), stdx::element_aligned);
    const Offset stride = right.length(row) * width;
    const Scalar* values = right.values + right.row_starts[row] * width * Inner;
    for (const Index column : columns_of(right, row)) {
      const Scalar* const block = std::exchange(values, values + width);
      const Offset slot = slots[table.find(column)];
      if (slot == 0) continue;
      Scalar* const to = sums + (slot - 1) * width * Lanes;
      for (Offset j = 0; j < width; ++j) {
        SHEAF_UNROLL
        for (int part = 0; part < Lanes / step; ++part) {
          Vector sum(to + j * Lanes + part * step, stdx::element_aligned);
          SHEAF_UNROLL
          for (int m = 0; m < Inner; ++m) sum += factors[m * Lanes / step + part] * block[m * stride + j];
          sum.copy_to(to + j * Lanes + part * step, stdx::element_aligned);
        }
      }
    }
  }
}

template <int Lanes, class Table>
void add_blocks(const Products<Table>& job) {
  const auto is = [&](int height, int width) { return job.right.height == height && job.right.width == width; };
  if constexpr (std::is_same_v<Table, DensePlaces>) {
    // Those of elasticity in three dimensions, and in two.
    if (is(3, 3)) return add_blocks<Lanes, 3, 3>(job);
    if (is(3, 6)) return add_blocks<Lanes, 3, 6>(job);
    if constexpr (Lanes == many_lanes) {
      if (is(6, 6)) return add_blocks<Lanes, 6, 6>(job);
    } else {
      if (is(2, 2)) return add_blocks<Lanes, 2, 2>(job);
      if (is(2, 3)) return add_blocks<Lanes, 2, 3>(job);
    }
  }
  with_constant<1, max_block_size>(job.right.height, [&]<int Inner>() { add_blocks<Lanes, Inner, 0>(job); });
}

}  // namespace

BlockSums::BlockSums(Carver& carver, const Shape& shape)
    : places_(carver, shape.table),
      slots_(carver.take_zeros<Index>(shape.table.places)),
      height_(shape.height),
      width_(shape.width),
      lanes_(shape.height <= few_lanes ? few_lanes : many_lanes),
      sums_(carver.take<Scalar>(Offset{shape.longest_row} * width_ * lanes_)) {}

void BlockSums::start(std::span<const Index> columns) {
  places_.visit([&](auto& table) {
    table.start_row();
    for (Index slot = 0; const Index column : columns) slots_[table.claim(column)] = ++slot;
  });
  columns_ = columns;
  std::fill_n(sums_, columns.size() * width_ * lanes_, 0.0);
}

void BlockSums::finish() {
  places_.visit([&](auto& table) {
    for (const Index column : std::exchange(columns_, {})) slots_[table.find(column)] = 0;
  });
}

void BlockSums::add(std::span<const Index> rows, const Scalar* left, const Blocks& right) {
  places_.visit([&]<class Table>(const Table& table) {
    const Products<Table> job{rows, left, right, table, slots_, sums_};
    lanes_ == few_lanes ? add_blocks<few_lanes>(job) : add_blocks<many_lanes>(job);
  });
}

void BlockSums::add(const Blocks& left, Index row, const Blocks& right) {
  constexpr std::size_t batch = 16;
  alignas(64) std::array<Scalar, batch * max_block_size * many_lanes> turned;
  const Scalar* values = left.values + left.first_value(row);
  const Offset stride = left.stride(row);
  std::span<const Index> rows = columns_of(left, row);
  std::fill_n(turned.data(), std::min(batch, rows.size()) * left.width * lanes_, 0.0);
  while (!rows.empty()) {
    const std::size_t count = std::min(batch, rows.size());
    with_constant<1, max_block_size>(height_, [&, lanes = lanes_]<int Height>() {
      for (std::size_t j = 0; j < count * left.width; ++j, ++values) {
        for (int i = 0; i < Height; ++i) turned[j * lanes + i] = values[i * stride];
      }
    });
    add(rows.first(count), turned.data(), right);
    rows = rows.subspan(count);
  }
}

void BlockSums::add(const BlockSums& left, const Blocks& right) { add(left.columns_, left.sums_, right); }

void BlockSums::write(Scalar* values) const {
  const Offset stride = std::ssize(columns_) * width_;
  with_constant<1, max_block_size>(height_, [&, lanes = lanes_]<int Height>() {
    for (Offset j = 0; j < stride; ++j) {
      for (int i = 0; i < Height; ++i) values[i * stride + j] = sums_[j * lanes + i];
    }
  });
}

}  // namespace sheaf::product
