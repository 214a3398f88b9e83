// Sparse times dense in its wide-SIMD shape: a row's sums for a panel of columns stay in registers.
#include <ranges>

#include "kernels/backend/cpu_loops.hpp"
#include "kernels/sparse/dense_product.hpp"

namespace sheaf {
namespace {

/// If Adjacent, the columns of X are side by side.
template <int Width, bool Adjacent>
[[gnu::noinline]] void multiply_panel(const DeviceCsrView matrix, const StridedProduct product, Index begin,
                                      Index end) {
  namespace stdx = std::experimental;
  constexpr int lanes = Adjacent ? std::min(Width, pack_lanes) : 1;
  using Lanes = stdx::simd<Scalar, stdx::simd_abi::deduce_t<Scalar, lanes>>;
  constexpr int packs = Width / lanes;
  for (Index row = begin; row < end; ++row) {
    Index k = matrix.row_starts[row];
    const Index stop = matrix.row_starts[row + 1];
    if (k == stop && product.beta == 1) continue;
    // One core's hardware prefetcher keeps too few lines in flight.
    __builtin_prefetch(matrix.values + k + 256);
    __builtin_prefetch(matrix.column_indices + k + 256);
    std::array<Lanes, packs> sums{};
    const auto add = [&](std::array<Lanes, packs> & to, Index entry) __attribute__((always_inline)) {
      const Scalar* x = product.x.data + matrix.column_indices[entry] * (Adjacent ? product.x.row_step : 1);
      SHEAF_UNROLL
      for (int p = 0; p < packs; ++p) {
        to[p] +=
            matrix.values[entry] * Lanes(x + p * (Adjacent ? lanes : product.x.column_step), stdx::element_aligned);
      }
    };
    if (packs <= 2 && stop - k >= 12) {
      // More sums hide the latency of each addition.
      std::array<std::array<Lanes, packs>, 3> others{};
      for (; k < stop - 3; k += 4) {
        add(sums, k);
        SHEAF_UNROLL
        for (int set = 0; set < 3; ++set) add(others[set], k + 1 + set);
      }
      SHEAF_UNROLL
      for (int p = 0; p < packs; ++p) sums[p] = (sums[p] + others[0][p]) + (others[1][p] + others[2][p]);
    }
    SHEAF_UNROLL_BY(1)
    for (; k < stop; ++k) add(sums, k);
    if (lanes > 1 && product.y.column_step == 1) {
      SHEAF_UNROLL
      for (int p = 0; p < packs; ++p) {
        Scalar* y = product.y.data + row * product.y.row_step + p * lanes;
        Lanes result = product.alpha * sums[p];
        if (product.beta != 0) result += product.beta * Lanes(y, stdx::element_aligned);
        result.copy_to(y, stdx::element_aligned);
      }
    } else {
      SHEAF_UNROLL
      for (int column = 0; column < Width; ++column) product.store(row, column, sums[column / lanes][column % lanes]);
    }
  }
}

void multiply_rows(const DeviceCsrView& matrix, const StridedProduct& product, Index begin, Index end) {
  for (Index first = 0, width = 0; first < product.columns; first += width) {
    const auto left = unsigned(product.columns - first);
    if (product.x.row_step == 1) {
      // More columns at a time could crowd one set of the cache.
      width = static_cast<Index>(std::min(left, 4U));
      with_constant<1, 4>(
          width, [&]<int Width>() { multiply_panel<Width, false>(matrix, product.part(first, Width), begin, end); });
    } else {
      width = static_cast<Index>(std::min(std::bit_floor(left), 32U));
      with_constant<0, 5>(std::countr_zero(unsigned(width)), [&]<int Power>() {
        multiply_panel<1 << Power, true>(matrix, product.part(first, width), begin, end);
      });
    }
  }
}

}  // namespace

void multiply_dense(Cpu /*tag*/, Device& /*device*/, const DeviceCsrView& matrix, const StridedProduct& product,
                    Scalar* /*run_sums*/) {
  const auto row_at = [&](Offset work) {
    return *std::ranges::partition_point(std::views::iota(0, matrix.rows),
                                         [&](Index row) { return Offset{row} + matrix.row_starts[row] < work; });
  };
  // Tasks have like shares of the rows and entries, few enough to stay in cache from one panel to the next.
  for_each_range("sheaf::spmm::execute", Offset{matrix.rows} + matrix.entries, 8192,
                 [&](Offset begin, Offset end) { multiply_rows(matrix, product, row_at(begin), row_at(end)); });
}

void copy_to_rows(Cpu /*tag*/, Device& /*device*/, Strided<const Scalar> x, Index rows, Index columns, Scalar* copy) {
  for_each_range("sheaf::spmm::transpose", rows, 2048, [=](Offset begin, Offset end) {
    for (Offset row = begin; row < end; ++row) {
      for (Index column = 0; column < columns; ++column) copy[row * columns + column] = x(row, column);
    }
  });
}

}  // namespace sheaf
