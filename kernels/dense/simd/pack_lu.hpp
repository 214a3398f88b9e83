// LU of a pack of members, a block of columns at a time, with the subtractions in the order of the unblocked algorithm.
#pragma once

#include "kernels/dense/member/lu.hpp"
#include "kernels/dense/simd/pack_worker.hpp"

namespace sheaf::dense {

/// Watches the steps at little cost. Only if one may have failed does it look for the first, in the factors.
template <class V>
class StepWatch {
 public:
  using Real = RealOf<V>;

  SHEAF_INLINE void see_pivot(const V& pivot) { are_invertible_ = are_invertible_ && is_invertible(pivot); }
  SHEAF_INLINE void see_multipliers(const Real& sum_of_magnitudes) { multipliers_ += sum_of_magnitudes; }

  SHEAF_INLINE Status<V> status(const MatrixView<V>& factors) const {
    return all_of(are_invertible_ && multipliers_ <= largest_multiplier<V>) ? Real(0) : first_failure(factors);
  }

 private:
  [[gnu::noinline]] static Status<V> first_failure(const MatrixView<V> factors) {
    Status<V> status = 0;
    for (int k = 0; k < lesser(factors.rows, factors.columns); ++k) {
      const Real largest =
          largest_of(Serial{}, factors.rows - k - 1, [&](int i) { return magnitude(factors(k + 1 + i, k)); });
      note_failure(status, !is_invertible(factors(k, k)) || largest > largest_multiplier<V>, k);
    }
    return status;
  }

  Real multipliers_ = 0;
  typename Real::mask_type are_invertible_{true};
};

/// Factors `Width` columns without pivoting, in one pass down the rows.
template <int Width, class V>
SHEAF_INLINE void factor_in_order(Cursor<V> a, int rows, StepWatch<V>& watch) {
  // Steps wait for the top rows' multipliers, which a division gives soonest. It rounds as quotient() does.
  constexpr bool top_divides = packs_fuse && !is_complex<V> && !has_many_registers;
  Tile<V, Width, Width> top;
  V inverses[Width];
  const auto factor_row = [&](V(&row)[Width], int steps) __attribute__((always_inline)) {
    read_row(row, a);
    RealOf<V> sum = 0;
    SHEAF_UNROLL
    for (int k = 0; k < steps; ++k) {
      if constexpr (top_divides) {
        row[k] = steps < Width ? row[k] / top.at[k][k] : quotient(row[k], top.at[k][k], inverses[k]);
      } else {
        row[k] = quotient(row[k], top.at[k][k], inverses[k]);
      }
      sum = k == 0 ? magnitude(row[k]) : sum + magnitude(row[k]);
      SHEAF_UNROLL
      for (int j = k + 1; j < Width; ++j) row[j] = minus_product(row[j], row[k], top.at[k][j]);
    }
    if (steps > 0) watch.see_multipliers(sum);
    write_row(row, a);
  };
  SHEAF_UNROLL
  for (int k = 0; k < Width; ++k) {
    factor_row(top.at[k], k);
    watch.see_pivot(top.at[k][k]);
    inverses[k] = reciprocal(top.at[k][k]);
  }
  for (; rows > Width; --rows) {
    V row[Width];
    factor_row(row, Width);
  }
}

template <class Real>
SHEAF_INLINE void record_pivots(const Pivots& pivots, int k, const Real& rows) {
  const auto numbers = whole_numbers(rows);
  Index* const first = &pivots(k);
  const Offset step = pivots.column_step;
  SHEAF_UNROLL
  for (int lane = 0; lane < lanes_of<Real>; ++lane) first[lane * step] = numbers[lane];
}

/// Step k's rows go to `pivots`, and are exchanged in every column.
template <class V>
[[gnu::noinline]] void take_pivots(const MatrixView<V>& a, const Pivots& pivots, int k, const RealOf<V> rows) {
  record_pivots(pivots, k, rows);
  if (any_of(rows != spread<RealOf<V>>(k))) exchange_rows(Serial{}, a, pivots, k);
}

/// Factors `Width` columns from `first`. Each step's pass down the rows also finds the next pivot.
template <int Width, class V>
SHEAF_INLINE void factor_with_pivots(const MatrixView<V>& a, const Pivots& pivots, int first, StepWatch<V>& watch) {
  const int rows = a.rows;
  Cursor<V> corner = Cursor<V>(a).moved(first, first);
  PivotSearch<RealOf<V>> search(first);
  Cursor<V> at = corner;
  for (int i = first; i < rows; ++i, at.move(1)) search.consider(at[0], i);
  const auto steps = [&]<int Left>(const auto& next) __attribute__((always_inline)) {
    const int k = first + Width - Left;
    take_pivots(a, pivots, k, search.row);
    V top[Left];
    read_row(top, corner);
    watch.see_pivot(top[0]);
    const V inverse = reciprocal(top[0]);
    search = PivotSearch<RealOf<V>>(k + 1);
    at = corner.moved(1, 0);
    for (int i = k + 1; i < rows; ++i) {
      V row[Left];
      read_row(row, at);
      row[0] = quotient(row[0], top[0], inverse);
      SHEAF_UNROLL
      for (int j = 1; j < Left; ++j) row[j] = minus_product(row[j], row[0], top[j]);
      if constexpr (Left > 1) search.consider(row[1], i);
      write_row(row, at);
    }
    corner.move(1, 1);
    if constexpr (Left > 1) next.template operator()<Left - 1>(next);
  };
  steps.template operator()<Width>(steps);
}

template <class V>
[[gnu::noinline]] Status<V> factor_lu(const PackWorker& worker, const MatrixView<V>& a, const Pivots& pivots) {
  const int steps = lesser(a.rows, a.columns);
  constexpr int block = block_size<V>;
  Lookahead& ahead = worker.ahead;
  StepWatch<V> watch;
  for_each_block<block>(
      steps, [&]<int Width>(int first) __attribute__((always_inline)) {
        Cursor<const V> lower(a);
        Cursor<V> level = Cursor<V>(a).moved(0, first);
        int rows = a.rows;
        for (const int below = rows - first; rows > below; rows -= block, lower.move(block, block), level.move(block)) {
          ahead.step();
          eliminate_block<block, Width, V>(lower, nullptr, rows, level);
        }
        ahead.step();
        if (pivots.data != nullptr) return factor_with_pivots<Width>(a, pivots, first, watch);
        factor_in_order<Width>(level, rows, watch);
      });
  if (a.columns > steps)
    solve_small_lower<V>(worker, a.column_range(0, steps), Diagonal::unit, a.column_range(steps, a.columns));
  return watch.status(a);
}

}  // namespace sheaf::dense
