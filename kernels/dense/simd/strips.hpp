// Takes a strip of packs, or of lone members, through the shape of a kernel that suits their size.
#pragma once

#include "kernels/dense/simd/fixed_size.hpp"
#include "kernels/dense/simd/runner.hpp"

namespace sheaf::dense {

/// Calls work(matrices, pivots) for each pack, and records the status that it returns.
template <int Operands, class V, class Work>
SHEAF_INLINE void for_each_pack(const Strip<V>& strip, const Work& work) {
  static_assert(Operands <= most_operands);
  constexpr int lanes = lanes_of<V>;
  std::array<MatrixView<V>, Operands> matrices;
  SHEAF_UNROLL
  for (int k = 0; k < Operands; ++k) matrices[k] = copy_of(strip.matrices[k]);
  Pivots pivots = copy_of(strip.pivots);
  Index* status = strip.status;
  for (int left = strip.packs;;) {
    const Status<V> outcome = work(matrices, pivots);
    if constexpr (lanes == 1) {
      if (status != nullptr) *status++ = whole_in_lane(outcome, 0);
    } else if (status != nullptr) {
      const auto numbers = whole_numbers(outcome);
      memcpy(std::exchange(status, status + lanes), &numbers, sizeof(numbers));
    }
    if (--left == 0) return;
    SHEAF_UNROLL
    for (int k = 0; k < Operands; ++k) matrices[k].data += strip.strides[k];
    if (pivots.data != nullptr) pivots.data += Offset{lanes} * pivots.column_step;
  }
}

template <int N, class Kernel, class V>
[[gnu::noinline]] void run_fixed_strip(const Kernel kernel, Strip<V>& strip) {
  for_each_pack<Kernel::operands>(
      strip, [&](const auto& matrices, const Pivots& pivots) __attribute__((always_inline)) {
        strip.ahead.step();
        return run_fixed<N>(kernel, matrices, pivots);
      });
}

template <class Kernel, class V>
void run_strip(const Kernel kernel, Strip<V>& strip) {
  constexpr int largest = is_real_pack<V> ? largest_fixed_size<Kernel> : 0;
  if constexpr (largest > 0) {
    const int n = strip.matrices[0].columns;
    const auto is_plain = [&](const MatrixView<V>& a) { return a.rows == n && a.row_step == 1 && a.column_step == n; };
    if (n >= 2 && n <= largest && std::all_of(&strip.matrices[0], &strip.matrices[Kernel::operands], is_plain) &&
        has_fixed_form(kernel, strip.matrices[Kernel::operands - 1])) {
      return with_constant<2, largest>(n, [&]<int N>() { run_fixed_strip<N>(kernel, strip); });
    }
  }
  for_each_pack<Kernel::operands>(
      strip, [&](const auto& matrices, const Pivots& pivots) __attribute__((always_inline)) {
        if constexpr (lanes_of<V> == 1) {
          return apply(kernel, CpuWorker<V>{{strip.panel}}, matrices, pivots);
        } else {
          return apply(kernel, PackWorker{{strip.panel}, strip.ahead}, matrices, pivots);
        }
      });
}

template <class Kernel, class V>
void run_any_strip(const void* kernel, Strip<V>& strip) {
  run_strip(*static_cast<const Kernel*>(kernel), strip);
}

}  // namespace sheaf::dense
