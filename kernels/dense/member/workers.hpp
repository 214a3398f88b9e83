// Who works on one member: a thread alone, or a team whose threads all make the same calls. A call reads what was
// written before the last barrier, and ends with a barrier if it writes.
//
// Workers have `is_serial`; `tile_rows` and `tile_columns`, the sums that a thread keeps in registers; `panel`, the
// block size; barrier(); and unless serial, rank() and size(). They may have combine(value, merge).
#pragma once

#include "kernels/dense/member/matrix_view.hpp"

namespace sheaf::dense {

struct Serial {
  static constexpr bool is_serial = true;
  static constexpr int tile_rows = 2;
  static constexpr int tile_columns = 2;
  int panel = 8;
  SHEAF_INLINE void barrier() const {}
};

/// The threads of a Kokkos::TeamPolicy's member, with a vector length of 1.
template <class Member>
struct TeamOf {
  static constexpr bool is_serial = false;
  static constexpr int tile_rows = 2;
  static constexpr int tile_columns = 2;
  const Member& member;
  int panel = 16;

  SHEAF_INLINE explicit TeamOf(const Member& team) : member(team) {}
  SHEAF_INLINE int rank() const { return member.team_rank(); }
  SHEAF_INLINE int size() const { return member.team_size(); }
  SHEAF_INLINE void barrier() const { member.team_barrier(); }
};

/// The loops here and below end without a barrier.
template <class Workers, class Body>
SHEAF_INLINE void share([[maybe_unused]] const Workers& workers, int count, const Body& body) {
  if constexpr (Workers::is_serial) {
    for (int i = 0; i < count; ++i) body(i);
  } else {
    for (int i = workers.rank(); i < count; i += workers.size()) body(i);
  }
}

/// Calls body(i, j, step) for a thread's rows i; its columns are j, j + step, and so on.
template <class Workers, class Body>
SHEAF_INLINE void share_rows(const Workers& workers, int rows, const Body& body) {
  if (rows <= 0) return;
  const unsigned height = lesser(rows, workers.size());
  const int column = workers.rank() / height;
  const int step = workers.size() / height;
  if (column >= step) return;
  for (int i = workers.rank() - column * height; i < rows; i += height) body(i, column, step);
}

template <class Workers, class Body>
SHEAF_INLINE void share(const Workers& workers, int rows, int columns, const Body& body) {
  if constexpr (Workers::is_serial) {
    for (int j = 0; j < columns; ++j) {
      for (int i = 0; i < rows; ++i) body(i, j);
    }
  } else {
    share_rows(workers, rows, [&](int i, int first, int step) {
      for (int j = first; j < columns; j += step) body(i, j);
    });
  }
}

/// target(i, j) -= left(i) right(j), where no target is among the factors.
template <class Workers, class Target, class Left, class Right>
SHEAF_INLINE void subtract_outer(const Workers& workers, int rows, int columns, const Target& target, const Left& left,
                                 const Right& right) {
  using V = decltype(left(0));
  if constexpr (Workers::is_serial) {
    for (int j = 0; j < columns; ++j) {
      const V factor = right(j);
      for (int i = 0; i < rows; ++i) target(i, j) = minus_product(target(i, j), left(i), factor);
    }
  } else if (columns == 1) {
    share(workers, rows, [&](int i) { target(i, 0) = minus_product(target(i, 0), left(i), right(0)); });
  } else {
    share_rows(workers, rows, [&](int i, int j, int step) {
      const V factor = left(i);
      // Stores come last, so that several loads are in flight.
      constexpr int together = 4;
      for (; j < columns; j += together * step) {
        V* places[together];
        V results[together];
        SHEAF_UNROLL
        for (int k = 0; k < together; ++k) {
          if (j + k * step >= columns) continue;
          places[k] = &target(i, j + k * step);
          results[k] = minus_product(*places[k], factor, right(j + k * step));
        }
        SHEAF_UNROLL
        for (int k = 0; k < together; ++k) {
          if (j + k * step < columns) *places[k] = results[k];
        }
      }
    });
  }
}

/// Every thread gets the result of fold(result, i) over all i. `start` must be neutral to `merge`.
template <class Workers, class Result, class Fold, class Merge>
SHEAF_INLINE Result reduce([[maybe_unused]] const Workers& workers, int count, Result start, const Fold& fold,
                           [[maybe_unused]] const Merge& merge) {
  if constexpr (requires { workers.combine(start, merge); }) {
    share(workers, count, [&](int i) { fold(start, i); });
    return workers.combine(start, merge);
  } else {
    for (int i = 0; i < count; ++i) fold(start, i);
    return start;
  }
}

template <class Workers, class Term>
SHEAF_INLINE auto sum_of(const Workers& workers, int count, const Term& term) {
  using V = decltype(term(0));
  return reduce(
      workers, count, spread<V>(0), [&](V& sum, int i) { sum = sum + term(i); },
      [](const V& a, const V& b) { return a + b; });
}

/// The largest term, or 0. NaN is ignored.
template <class Workers, class Term>
SHEAF_INLINE auto largest_of(const Workers& workers, int count, const Term& term) {
  using Real = decltype(term(0));
  return reduce(
      workers, count, Real(0), [&](Real& most, int i) { most = larger(most, term(i)); },
      [](const Real& a, const Real& b) { return larger(a, b); });
}

/// Sets each entry of `a` to value(i, j), and ends with a barrier.
template <class Workers, class V, class Value>
SHEAF_INLINE void assign(const Workers& workers, const MatrixView<V>& a, const Value& value) {
  share(workers, a.rows, a.columns, [&](int i, int j) { a(i, j) = value(i, j); });
  workers.barrier();
}

}  // namespace sheaf::dense
