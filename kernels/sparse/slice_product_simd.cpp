// The product in its wide-SIMD shape: a slice is a few packs.
#include "kernels/backend/cpu_loops.hpp"
#include "kernels/sparse/slice_product.hpp"
#include "kernels/sparse/slice_sums.hpp"

namespace sheaf {
namespace {

constexpr Offset height = cpu_slice_height;
constexpr int packs = slice_packs;

template <int Block, bool SkipZeros, class Value>
SHEAF_INLINE SliceSums<Block> multiply_slice(const SlicedMatrix& matrix, const Value* values, const Slice& slice,
                                             const Scalar* x) {
  values += Offset{slice.first_value} * height;
  const auto gathered = [&](const auto* indices, const Scalar* from) __attribute__((always_inline)) {
    return sum_steps<Block, SkipZeros>(
        values, slice.steps, [=](int step, int pack, int j) __attribute__((always_inline)) {
          return gather_pack(from + j, indices + step * height + pack * pack_lanes, Block);
        });
  };
  if (Block == 1 && slice.kind == SliceKind::diagonals) {
    const Index* offsets = matrix.table + slice.first_index;
    const Scalar* from = x + slice.base;
    return sum_steps<Block, SkipZeros>(
        values, slice.steps, [=](int step, int pack, int /*j*/) __attribute__((always_inline)) {
          return load_pack(from + offsets[step] + pack * pack_lanes);
        });
  }
  if (slice.kind == SliceKind::short_columns) {
    return gathered(matrix.short_indices + slice.first_index, x + Offset{slice.base} * Block);
  }
  return gathered(matrix.indices + slice.first_index, x);
}

/// These stand in for a pointer to real values, in kernels for blocks of two rows.
struct ComplexValues {
  const Scalar* parts;
  /// Of the imaginary ones.
  Scalar sign;
};

/// Numbers stay whole in the packs until the end. load_x(step, first) gives x for the pack that starts at that one of
/// a step's values.
template <bool SkipZeros, class LoadX>
SHEAF_INLINE SliceSums<2> sum_complex_steps(const Scalar* values, Scalar sign, int steps, const LoadX& load_x) {
  static_assert(pack_lanes % 2 == 0);
  constexpr Offset prefetch_distance = 512;
  // Of like parts, and of unlike ones.
  std::array<std::array<Pack, std::size_t{2} * packs>, 2> products;
  for (auto& kind : products) kind.fill(0);
  for (int step = 0; step < steps; ++step, values += 2 * height) {
    __builtin_prefetch(values + prefetch_distance);
    __builtin_prefetch(values + prefetch_distance + height);
    SHEAF_UNROLL
    for (int pack = 0; pack < 2 * packs; ++pack) {
      const int first = pack * pack_lanes;
      const Pack value = load_pack(values + first);
      std::array<Pack, 2> x{load_x(step, first)};
      x[1] = Pack([&](auto l) { return x[0][l ^ 1]; });
      SHEAF_UNROLL
      for (int kind = 0; kind < 2; ++kind) {
        if constexpr (SkipZeros) where(value == 0, x[kind]) = 0;
        products[kind][pack] += value * x[kind];
      }
    }
  }
  SliceSums<2> sums;
  SHEAF_UNROLL
  for (int k = 0; k < 2 * packs; ++k) {
    const Pack* pair = &products[k / packs][k % packs * 2];
    const auto parts = [&](int part) __attribute__((always_inline)) {
      return Pack([&](auto l) { return pair[2 * l / pack_lanes][2 * l % pack_lanes + part]; });
    };
    sums[k / packs][k % packs] = parts(0) + (k < packs ? -sign : sign) * parts(1);
  }
  return sums;
}

template <int Block, bool SkipZeros>
SHEAF_INLINE SliceSums<Block> multiply_slice(const SlicedMatrix& matrix, ComplexValues values, const Slice& slice,
                                             const Scalar* x) {
  const auto sum = [&](const auto& load_x) __attribute__((always_inline)) {
    return sum_complex_steps<SkipZeros>(values.parts + 2 * height * slice.first_value, values.sign, slice.steps,
                                        load_x);
  };
  const auto gathered = [&](const auto* indices, const Scalar* from) __attribute__((always_inline)) {
    return sum([=](int step, int first) __attribute__((always_inline)) {
      const auto* own = indices + step * height + first / 2;
      return Pack([&](auto l) { return from[2 * Offset{own[l / 2]} + l % 2]; });
    });
  };
  if (slice.kind == SliceKind::diagonals) {
    const Index* offsets = matrix.table + slice.first_index;
    return sum([&](int step, int first) __attribute__((always_inline)) {
      return load_pack(x + 2 * (Offset{slice.base} + offsets[step]) + first);
    });
  }
  if (slice.kind == SliceKind::short_columns) {
    return gathered(matrix.short_indices + slice.first_index, x + Offset{slice.base} * 2);
  }
  return gathered(matrix.indices + slice.first_index, x);
}

template <int Block, class Values>
[[gnu::noinline, gnu::cold]] SliceSums<Block> multiply_skipping_zeros(const SlicedMatrix& matrix, Values values,
                                                                      Offset index, const Scalar* x) {
  return multiply_slice<Block, true>(matrix, values, matrix.slices[index], x);
}

/// Stores the results of a slice that has a row in every lane. `rows` is null if they follow on from `first`. If Plain,
/// they are the sums.
template <int Block, bool Plain = false>
SHEAF_INLINE void finish_slice(const SlicedMatrix& matrix, const Product& product, const Index* rows, Offset first,
                               const SliceSums<Block>& sums, std::array<Pack, 2>& dots) {
  SHEAF_UNROLL
  for (int k = 0; k < Block * packs; ++k) {
    const int i = k / packs;
    const int lane = k % packs * pack_lanes;
    const auto place = [&](int l) __attribute__((always_inline)) {
      return (rows != nullptr ? rows[lane + l] : first + lane + l) * Block + i;
    };
    const bool consecutive = Block == 1 && rows == nullptr;
    const auto load = [&](const Scalar* from) __attribute__((always_inline)) {
      return consecutive ? load_pack(from + place(0)) : Pack([&](auto l) { return from[place(l)]; });
    };
    const Pack sum =
        Plain ? sums[i][k % packs] : RowTerms<Pack>(product, load).result(matrix, product, sums[i][k % packs]);
    if (!Plain && product.dot_with != nullptr) {
      dots[0] += load(product.dot_with) * sum;
      dots[1] += sum * sum;
    }
    if (consecutive) {
      store_pack(product.y + place(0), sum);
    } else {
      SHEAF_UNROLL
      for (int l = 0; l < pack_lanes; ++l) product.y[place(l)] = sum[l];
    }
  }
}

template <int Block, class Values>
[[gnu::flatten]] void multiply_range(const SlicedMatrix& shared, Values values, const Product product, Offset begin,
                                     Offset end, Offset part) {
  const SlicedMatrix matrix = shared;
  std::array<Scalar, 2> dots{};
  std::array<Pack, 2> pack_dots{0, 0};
  // Rows of real blocks always lie in lanes.
  constexpr int row_width = std::is_pointer_v<Values> ? 1 : 2;
  const bool is_plain = Block == row_width && product.addend == nullptr && product.second == nullptr &&
                        product.scale == nullptr && product.dot_with == nullptr && product.alpha == 1;
  for (Offset index = begin; index < end; ++index) {
    const Slice slice = matrix.slices[index];
    SliceSums<Block> sums = multiply_slice<Block, false>(matrix, values, slice, product.x);
    // A zero can only have mattered by making a NaN.
    if (has_nan<Block>(sums)) sums = multiply_skipping_zeros<Block>(shared, values, index, product.x);
    const Offset first = index * height;
    if (slice.kind >= SliceKind::whole_row) {
      for (int i = 0; i < row_width; ++i) {
        const Offset place = Offset{slice.base} * row_width + i;
        Scalar sum = 0;
        for (const Pack& pack : sums[i]) sum += sum_lanes(pack);
        if (slice.kind == SliceKind::whole_row) finish_row(matrix, product, place, sum, dots);
        if (slice.kind == SliceKind::row_piece) matrix.piece_sums[place] = sum;
      }
    } else if (is_plain && first + height <= matrix.lane_rows) {
      finish_slice<Block, true>(matrix, product, matrix.rows != nullptr ? matrix.rows + first : nullptr, first, sums,
                                pack_dots);
    } else if (matrix.rows == nullptr && first + height <= matrix.lane_rows) {
      finish_slice<Block>(matrix, product, nullptr, first, sums, pack_dots);
    } else if (first + height <= matrix.lane_rows) {
      finish_slice<Block>(matrix, product, matrix.rows + first, first, sums, pack_dots);
    } else {
      std::array<Scalar, Block * height> lanes;
      for (int i = 0; i < Block * packs; ++i) store_pack(&lanes[i * pack_lanes], sums[i / packs][i % packs]);
      for (int lane = 0; first + lane < matrix.lane_rows; ++lane) {
        const Offset row = matrix.row_in_lane(first + lane);
        for (int i = 0; i < Block; ++i) finish_row(matrix, product, row * Block + i, lanes[i * height + lane], dots);
      }
    }
  }
  if (product.dot_with == nullptr) return;
  for (int k = 0; k < 2; ++k) product.dots[2 * part + k] = dots[k] + sum_lanes(pack_dots[k]);
}

template <int Block, class Values>
void multiply_parts(const SlicedMatrix& matrix, Values values, const Product& product) {
  for_each_range("sheaf::spmv::execute", matrix.parts, 1, [&](Offset part, Offset next) {
    multiply_range<Block>(matrix, values, product, part * matrix.slice_count / matrix.parts,
                          next * matrix.slice_count / matrix.parts, part);
  });
}

template <int LargestBlock, class Value>
void multiply_blocks(const SlicedMatrix& matrix, const Value* values, const Product& product) {
  with_constant<1, LargestBlock>(matrix.block_size,
                                 [&]<int Block>() { multiply_parts<Block>(matrix, values, product); });
}

}  // namespace

void multiply_slices(Cpu /*tag*/, Device& device, const SlicedMatrix& matrix, Product product) {
  if (product.is_skipped()) return;
  cpu::for_each(device, "sheaf::spmv::reorder", matrix.ordered_columns,
                [=](Offset column) { reorder_x(matrix, product.x, column); });
  if (matrix.ordered_columns > 0) product.x = matrix.ordered_x;
  if (matrix.is_complex) {
    multiply_parts<2>(matrix, ComplexValues{matrix.values.full, product.conjugated ? -1.0 : 1.0}, product);
  } else if (matrix.values.single != nullptr) {
    multiply_blocks<max_single_block_size>(matrix, matrix.values.single, product);
  } else {
    multiply_blocks<max_block_size>(matrix, matrix.values.full, product);
  }
  std::array<Scalar, 2> unused{};
  const Offset width = matrix.is_complex ? 2 : 1;
  for (Index split = 0; split < matrix.split_rows; ++split) {
    for (int i = 0; i < width; ++i) {
      Scalar sum = 0;
      for (Index k = matrix.piece_starts[split]; k < matrix.piece_starts[split + 1]; ++k) {
        sum += matrix.piece_sums[k * width + i];
      }
      finish_row<false>(matrix, product, matrix.row_at(matrix.lane_rows + split) * width + i, sum, unused);
    }
  }
}

}  // namespace sheaf
