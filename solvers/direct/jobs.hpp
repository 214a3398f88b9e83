// The jobs that the direct solver adds to those of kernels/dense/batched.hpp.
#pragma once

#include "kernels/dense/batched.hpp"
#include "kernels/sparse/elimination.hpp"
#include "solvers/direct/sparse_kernels.hpp"

namespace sheaf::dense {

/// Spreads a member's values over dense or band storage, the second operand.
struct ExpandKernel {
  static constexpr const char* name = "expand";
  static constexpr int operands = 2;
  /// Null for values that are dense and column-major.
  const Place* places;
  bool is_band;
  Bands bands;
  /// For Cholesky: a member that is not symmetric gets a negative diagonal entry, so that it fails.
  bool must_be_symmetric;

  Effort effort(const auto& m) const { return {m[1].rows, entries_of(m[1]) / 4, 1}; }

  template <class V>
  SHEAF_INLINE void operator()(const auto& workers, const std::array<MatrixView<V>, 2>& m,
                               const Pivots& /*pivots*/) const {
    const MatrixView<V> values = m[0];
    const MatrixView<V> a = is_band ? bands.square(m[1]) : m[1];
    if (places == nullptr) {
      assign(workers, a, [&](int i, int j) { return values(i + j * a.rows); });
    } else {
      assign(workers, m[1], [](int, int) { return V(0); });
      share(workers, values.rows, [&, list = places](int e) {
        const Place place = list[e];
        if (place.row != Place::unused) a(place.row, place.column) = values(e);
      });
      workers.barrier();
    }
    if (!must_be_symmetric) return;
    const V misfits = sum_of(workers, a.rows, [&](int i) {
      V count = 0;
      for (int j = 0; j < i; ++j) count += choose(is_rounding(V(a(i, j) - a(j, i)), a(i, i), a(j, j)), V(0), V(1));
      return count;
    });
    workers.barrier();
    share(workers, 1, [&](int) { a(0, 0) = choose(misfits == 0, a(0, 0), V(-1)); });
  }
};

/// Judges dense or band factors that were made without pivoting: operands as for `layout`, which expanded them. A step
/// fails if it adds terms so much larger than the matrix that half the digits may be lost.
struct GrowthKernel {
  static constexpr const char* name = "expand";
  static constexpr int operands = 2;
  ExpandKernel layout;

  Effort effort(const auto& m) const { return {m[1].rows, m[1].columns, 3}; }

  template <class V>
  SHEAF_INLINE V operator()(const auto& workers, const std::array<MatrixView<V>, 2>& m,
                            const Pivots& /*pivots*/) const {
    constexpr Scalar limit = largest_multiplier<V>;
    const MatrixView<V> a = layout.is_band ? layout.bands.square(m[1]) : m[1];
    const int n = a.rows;
    const Bands bands = layout.is_band ? layout.bands : Bands{n, n};
    const V size = largest_of(workers, m[0].rows, [&](int e) {
      return layout.places == nullptr || layout.places[e].row != Place::unused ? magnitude(m[0](e)) : V(0);
    });
    const V last_steps = largest_of(workers, n, [&](int k) {
      const V left =
          largest_of(Serial{}, lesser(bands.lower, n - k - 1), [&](int i) { return magnitude(a(k + 1 + i, k)); });
      const V right =
          largest_of(Serial{}, lesser(bands.upper + 1, n - k), [&](int j) { return magnitude(a(k, k + j)); });
      return choose(larger(V(1), left) * right > limit * size, spread<V>(n - k), V(0));
    });
    return choose(last_steps > 0, n + 1 - last_steps, V(0));
  }
};

using DirectJobs = JobsOf<Scalar, ExpandKernel, GrowthKernel, SparseFactorKernel, SparseSolveKernel>;

}  // namespace sheaf::dense
