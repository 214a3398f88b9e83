// The space of members that share a pattern, one in each SIMD lane; or, when Real is a scalar, of one member.
#pragma once

#include <bit>

#include "solvers/krylov/member_patterns.hpp"
#include "solvers/krylov/steps.hpp"

namespace sheaf::krylov {

template <class Method, class RealType>
class PackSpace {
 public:
  using Real = RealType;
  using State = typename Method::template State<Real>;
  using Mask = typename State::Mask;

  /// `values` holds the entries and then the preconditioner's diagonal; `vectors` has room for all the method's.
  PackSpace(const MemberPattern& pattern, const Real* values, Real* vectors, const KrylovSettings& settings)
      : pattern_(pattern), rows_(pattern.rows()), values_(values), vectors_(vectors), settings_(settings) {}

  const State& state() const { return state_; }
  Real* vector(int which) const { return vectors_ + Offset{which} * rows_; }

  bool any(Phase phase) const { return any_lane(state_.phase == int{phase}); }

  template <class List>
  SHEAF_INLINE void iterate(List steps) {
    while (any(running)) run_steps(*this, steps);
  }

  template <class S>
  SHEAF_INLINE void run(S /*step*/) {
    const Mask active = state_.phase == int{S::phase};
    if (!any_lane(active)) return;
    State next = state_;
    std::array<Real, S::sums> sums;
    sums.fill(0);
    if constexpr (is_product<S>) multiply(vector(S::product.from), vector(S::product.to));
    const Index rows = rows_;
    Row row{vectors_, values_ + pattern_.entries(), rows, active};
    for (Index i = 0; i < rows; ++i, ++row.vectors, ++row.weights) {
      std::array<Real, S::sums> terms;
      if constexpr (is_product<S>) {
        terms = measure_product<S>(row);
      } else {
        terms = visit<S>(row, next, settings_);
      }
      for (int k = 0; k < S::sums; ++k) sums[k] += terms[k];
    }
    if constexpr (S::finishes) {
      S::finish(next, sums, settings_);
      keep(active, next);
    }
  }

 private:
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

  SHEAF_INLINE void keep(const Mask& active, const State& next) {
    if constexpr (std::is_same_v<Real, Scalar>) {
      state_ = next;
    } else {
      // Every field of a pack's state is a pack.
      using Fields = std::array<Real, sizeof(State) / sizeof(Real)>;
      auto fields = std::bit_cast<Fields>(state_);
      const auto changed = std::bit_cast<Fields>(next);
      SHEAF_UNROLL
      for (std::size_t k = 0; k < fields.size(); ++k) assign_where(active, fields[k], changed[k]);
      state_ = std::bit_cast<State>(fields);
    }
  }

  [[gnu::noinline]] void multiply(const Real* from, Real* to) const {
    const Index* starts = pattern_.row_starts.data();
    const Index* columns = pattern_.columns.data();
    const Real* values = values_;
    for (Offset row = 0, k = 0; row < rows_; ++row) {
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
  Real* vectors_;
  KrylovSettings settings_;
  State state_;
};

}  // namespace sheaf::krylov
