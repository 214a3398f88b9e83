// The space of members that share a pattern, one in each SIMD lane; or, when Real is a scalar, of one member.
#pragma once

#include <algorithm>

#include "solvers/krylov/steps.hpp"
#include "solvers/member_patterns.hpp"

namespace sheaf::krylov {

/// A nearly full member is stored row by row with its zeros, so that products need no indices.
inline bool is_stored_dense(const MemberPattern& pattern) {
  return 5 * Offset{pattern.entries()} >= 4 * Offset{pattern.rows()} * pattern.rows();
}

inline Offset stored_entries(const MemberPattern& pattern) {
  return is_stored_dense(pattern) ? Offset{pattern.rows()} * pattern.rows() : pattern.entries();
}

template <class Method, class RealType>
class PackSpace {
 public:
  using Real = RealType;
  using State = typename Method::template State<Real>;
  using Mask = typename State::Mask;

  /// `values` holds the entries and then the preconditioner's diagonal; `vectors` has room for all the method's.
  SHEAF_INLINE PackSpace(const MemberPattern& pattern, const Real* values, const Scalar* values_end, Real* vectors,
                         const KrylovSettings& settings)
      : pattern_(pattern),
        rows_(pattern.rows()),
        values_(values),
        weights_(values + stored_entries(pattern)),
        vectors_(vectors),
        settings_(settings) {
    constexpr Offset passes = 6;
    const Offset bytes = (stored_entries(pattern) + rows_) * Offset{sizeof(Real)};
    ahead_ = reinterpret_cast<const char*>(values) + bytes;
    ahead_end_ = std::min(ahead_ + bytes, reinterpret_cast<const char*>(values_end));
    is_large_ = bytes > passes * 16 * cache_line;
    fetch_step_ = 1 + bytes / (is_large_ ? passes * rows_ : passes);
  }

  const State& state() const { return state_; }
  SHEAF_INLINE Real* vector(int which) const { return vectors_ + Offset{which} * rows_; }

  SHEAF_INLINE bool any(Phase phase) const { return any_lane(state_.phase == int{phase}); }

  template <class List>
  SHEAF_INLINE void iterate(List steps) {
    while (any(running)) run_steps(*this, steps);
  }

  template <class S>
  SHEAF_INLINE void run(S /*step*/) {
    const Mask active = state_.phase == int{S::phase};
    if (!any_lane(active)) return;
    std::array<Real, S::sums> sums;
    sums.fill(0);
    if constexpr (is_product<S>) multiply(pattern_, values_, vector(S::product.from), vector(S::product.to));
    const Index rows = rows_;
    Row row{vectors_, weights_, rows, active};
    for (Index i = 0; i < rows; ++i, ++row.vectors, ++row.weights) {
      std::array<Real, S::sums> terms;
      if constexpr (is_product<S>) {
        terms = measure_product<S>(row);
      } else {
        terms = visit<S>(row, state_, settings_);
      }
      for (int k = 0; k < S::sums; ++k) sums[k] += terms[k];
      if (is_large_) fetch_ahead();
    }
    if (!is_large_) fetch_ahead();
    if constexpr (S::finishes) finish<S>(active, sums);
  }

 private:
  static constexpr Offset cache_line = 64;

  struct Row {
    using Real = RealType;
    Real* vectors;
    const Real* weights;
    Offset rows;
    Mask active;
    SHEAF_INLINE Real operator[](int which) const { return vectors[which * rows]; }
    SHEAF_INLINE Real weight() const { return *weights; }
    SHEAF_INLINE void set(int which, const Real& value) { assign_where(active, vectors[which * rows], value); }
  };

  template <class S>
  SHEAF_INLINE void finish(const Mask& active, const std::array<Real, S::sums>& sums) {
    if constexpr (std::is_same_v<Real, Scalar>) {
      S::finish(state_, sums, settings_);
    } else {
      // Every field of a pack's state is a pack. Once unrolled, those that the step leaves alone cost nothing.
      constexpr int count = sizeof(State) / sizeof(Real);
      Real* fields = reinterpret_cast<Real*>(&state_);
      std::array<Real, count> before;
      SHEAF_UNROLL
      for (int k = 0; k < count; ++k) before[k] = fields[k];
      S::finish(state_, sums, settings_);
      SHEAF_UNROLL
      for (int k = 0; k < count; ++k) assign_where(!active, fields[k], before[k]);
    }
  }

  /// The next members' values lie after these. Fetching a little in each pass, or each row, hides their time behind
  /// this solve.
  SHEAF_INLINE void fetch_ahead() {
    const char* stop = std::min(ahead_ + fetch_step_, ahead_end_);
    for (; ahead_ < stop; ahead_ += cache_line) __builtin_prefetch(ahead_, 0, 2);
  }

  template <int Count>
  SHEAF_INLINE static void multiply_full_rows(const Real* values, Offset columns, const Real* from, Real* to) {
    std::array<Real, Count> sums;
    sums.fill(0);
    for (Offset column = 0; column < columns; ++column) {
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) sums[i] += values[i * columns + column] * from[column];
    }
    SHEAF_UNROLL
    for (int i = 0; i < Count; ++i) to[i] = sums[i];
  }

  [[gnu::noinline]] static void multiply(const MemberPattern& pattern, const Real* values, const Real* from, Real* to) {
    const Index* starts = pattern.row_starts.data();
    const Index* columns = pattern.columns.data();
    const Index rows = pattern.rows();
    if (is_stored_dense(pattern)) {
      Offset row = 0;
      for (; row + 5 <= rows; row += 5) multiply_full_rows<5>(values + row * rows, rows, from, to + row);
      for (; row + 2 <= rows; row += 2) multiply_full_rows<2>(values + row * rows, rows, from, to + row);
      if (row < rows) multiply_full_rows<1>(values + row * rows, rows, from, to + row);
      return;
    }
    for (Offset row = 0, k = 0; row < rows; ++row) {
      // Several sums, since one would wait on each multiply-add in turn.
      std::array<Real, 4> sums{0, 0, 0, 0};
      const Offset end = starts[row + 1];
      for (; k + 4 <= end; k += 4) {
        SHEAF_UNROLL
        for (int j = 0; j < 4; ++j) sums[j] += values[k + j] * from[columns[k + j]];
      }
      SHEAF_UNROLL
      for (int j = 0; j < 3; ++j) {
        if (k + j < end) sums[j] += values[k + j] * from[columns[k + j]];
      }
      k = end;
      to[row] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
  }

  const MemberPattern& pattern_;
  Index rows_;
  const Real* values_;
  const Real* weights_;
  Real* vectors_;
  KrylovSettings settings_;
  State state_;
  const char* ahead_;
  const char* ahead_end_;
  Offset fetch_step_;
  bool is_large_;
};

}  // namespace sheaf::krylov
