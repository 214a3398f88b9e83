// The sums of a slice's rows in SIMD packs, for products and sweeps on a CPU.
#pragma once

#include "kernels/backend/pack.hpp"
#include "kernels/sparse/slice_layout.hpp"

namespace sheaf {

inline constexpr int slice_packs = cpu_slice_height / pack_lanes;

template <int Block>
using SliceSums = std::array<std::array<Pack, slice_packs>, Block>;

/// load_x(step, pack, j) gives component j of x for the lanes of one pack.
template <int Block, bool SkipZeros, class Value, class LoadX>
SHEAF_INLINE SliceSums<Block> sum_steps(const Value* values, int steps, const LoadX& load_x) {
  constexpr Offset height = cpu_slice_height;
  // One core's hardware prefetcher keeps too few lines in flight to reach the memory's bandwidth.
  constexpr Offset prefetch_distance = 4096 / sizeof(Value);
  SliceSums<Block> sums;
  for (auto& component : sums) component.fill(0);
  for (int step = 0; step < steps; ++step, values += height * Block * Block) {
    SHEAF_UNROLL
    for (int j = 0; j < Block; ++j) {
      SHEAF_UNROLL
      for (int pack = 0; pack < slice_packs; ++pack) {
        const Pack x = load_x(step, pack, j);
        SHEAF_UNROLL
        for (int i = 0; i < Block; ++i) {
          const Value* at = values + (i * Block + j) * height + Offset{pack} * pack_lanes;
          if (pack == 0) __builtin_prefetch(at + prefetch_distance);
          const Pack value(at, std::experimental::element_aligned);
          Pack used = x;
          if constexpr (SkipZeros) where(value == 0, used) = 0;
          sums[i][pack] += value * used;
        }
      }
    }
  }
  return sums;
}

template <int Block>
SHEAF_INLINE bool has_nan(const SliceSums<Block>& sums) {
  Pack total = 0;
  for (int i = 0; i < Block * slice_packs; ++i) total += sums[i / slice_packs][i % slice_packs];
  return any_of(isnan(total));
}

}  // namespace sheaf
