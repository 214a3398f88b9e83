// The space of members that share a pattern, one in each SIMD lane; or, when Real is a scalar, of one member.
#pragma once

#include <algorithm>

#include "kernels/dense/member/workers.hpp"
#include "solvers/krylov/pack_operators.hpp"
#include "solvers/krylov/steps.hpp"

namespace sheaf::krylov {

template <class Method, class RealType>
class PackSpace {
 public:
  using Real = RealType;
  using State = typename Method::template State<Real>;
  using Mask = typename State::Mask;
  static constexpr bool has_registers = false;
  static constexpr bool settles_often = false;

  static Offset work_size(const Method& method, Index rows) {
    return Offset{rows} * (Method::vectors + method.basis_vectors()) + method.table_size();
  }

  /// The values of the next members lie between these members' and `values_end`. If it `may_give_up`, see gave_up().
  SHEAF_INLINE PackSpace(const Method& method, const Scheme& scheme, const PackOperators<Real>& operators,
                         const Scalar* values_end, Real* work, bool may_give_up)
      : method_(method),
        operators_(operators),
        rows_(operators.pattern.rows()),
        weights_(operators.weights()),
        scales_(scheme.equilibrate ? operators.scales() : nullptr),
        vectors_(work),
        table_(vector(Method::vectors + method.basis_vectors()) + method.table_origin()),
        has_triangles_(scheme.has_triangles()),
        has_blocks_(scheme.preconditioner == Preconditioner::block_jacobi),
        may_give_up_(may_give_up) {
    constexpr Offset passes = 6;
    const Offset bytes = (stored_entries(operators.pattern) + rows_) * Offset{sizeof(Real)};
    ahead_ = reinterpret_cast<const char*>(operators.values) + bytes;
    ahead_end_ = std::min(ahead_ + bytes, reinterpret_cast<const char*>(values_end));
    // More would stall the solve until they had come.
    constexpr Offset most_at_once = 16 * cache_line;
    fetch_step_ = std::min(1 + bytes / passes, most_at_once);
  }

  State& state() { return state_; }
  SHEAF_INLINE Real* vector(int which) const { return vectors_ + Offset{which} * rows_; }
  /// The members that it left unsolved, since the other lanes would have idled for long.
  Mask gave_up() const { return state_.phase == int{starting}; }

  SHEAF_INLINE bool any(Phase phase) const { return any_lane(state_.phase == int{phase}); }
  SHEAF_INLINE bool is_weighted() const { return scales_ != nullptr; }

  SHEAF_INLINE int iterate() {
    return iterate_while_running(
        method_, *this, [&]() __attribute__((always_inline)) {
          if constexpr (std::is_same_v<Real, Pack>) {
            if (may_give_up_) give_up_on_stragglers();
          }
        });
  }

  template <class S>
  SHEAF_INLINE void run(const S& step) {
    const Mask active = state_.phase == int{S::phase};
    if (!any_lane(active)) return;
    // Members start together. With a constant mask the blends fall away, which is worth a second copy of short steps.
    constexpr bool is_always_whole = S::phase == starting || std::is_same_v<Real, Scalar>;
    constexpr bool is_short = !Method::has_basis && Method::max_sums <= 2;
    is_always_whole || (is_short && !any_lane(!active)) ? run_on(Mask(true), step) : run_on(active, step);
  }

 private:
  static constexpr Offset cache_line = 64;

  struct Row {
    using Real = RealType;
    Real* vectors;
    const Real* weights;
    const Real* scales;
    const Real* scalars;
    Offset rows;
    Mask active;
    Index index = 0;
    SHEAF_INLINE Real operator[](int which) const { return vectors[which * rows]; }
    SHEAF_INLINE void set(int which, const Real& value) { assign_where(active, vectors[which * rows], value); }
    SHEAF_INLINE Real weight() const { return weights[index]; }
    SHEAF_INLINE Real scale() const { return scales != nullptr ? scales[index] : Real(1); }
    SHEAF_INLINE std::uint32_t seed() const { return seed_of<std::uint32_t>(index); }
    SHEAF_INLINE Real table(int k) const { return scalars[k]; }
    SHEAF_INLINE Real basis(int k) const { return (*this)[Method::vectors + k]; }
    SHEAF_INLINE void set_basis(int k, const Real& value) { vectors[(Method::vectors + k) * rows] = value; }
    SHEAF_INLINE static void hold(int /*first*/, int /*i*/) {}
    SHEAF_INLINE Real held(int first, int i) const { return basis(first + i); }
  };

  template <class S>
  SHEAF_INLINE void run_on(const Mask& active, const S& step) {
    std::array<Real, S::sums> sums;
    sums.fill(0);
    if constexpr (is_product<S>) {
      operators_.multiply(vector(S::product.from), vector(S::product.to));
      pass(
          active, sums, [](const Row& row) __attribute__((always_inline)) { return measure_product<S>(row); });
    } else if constexpr (S::alone) {
      step.work(dense::Serial{}, state_, Table<Real>{table_});
    } else if (is_preconditioned<S> && (has_triangles_ || has_blocks_)) {
      std::array<Real, 0> none;
      pass(
          active, none, [&](Row & row) __attribute__((always_inline)) { return step.update(row, state_), none; });
      precondition(vector(S::precondition.from), vector(S::precondition.to));
      pass(
          active, sums, [&](const Row& row) __attribute__((always_inline)) { return step.measure(row); });
    } else {
      pass(
          active, sums, [&](Row & row) __attribute__((always_inline)) { return visit(step, row, state_); });
    }
    if constexpr (S::finishes) finish(step, active, sums);
  }

  template <std::size_t Count, class Visit>
  SHEAF_INLINE void pass(const Mask& active, std::array<Real, Count>& sums, const Visit& visit_row) {
    // Few sums would wait for each addition, so odd and even rows then have their own, which swap places.
    constexpr bool alternates = Count <= 2;
    std::array<Real, Count> others = sums;
    const Index rows = rows_;
    for (Row row{vectors_, weights_, scales_, table_, rows, active}; row.index < rows; ++row.index, ++row.vectors) {
      const std::array<Real, Count> terms = visit_row(row);
      SHEAF_UNROLL
      for (std::size_t k = 0; k != Count; ++k) {
        sums[k] += terms[k];
        if (alternates) std::swap(sums[k], others[k]);
      }
    }
    SHEAF_UNROLL
    for (std::size_t k = 0; alternates && k != Count; ++k) sums[k] += others[k];
    fetch_ahead();
  }

  SHEAF_INLINE void precondition(const Real* from, Real* to) const {
    has_triangles_ ? operators_.solve_triangles(from, to) : operators_.solve_blocks(from, to);
  }

  template <class S>
  SHEAF_INLINE void finish(const S& step, const Mask& active, const std::array<Real, S::sums>& sums) {
    if constexpr (std::is_same_v<Real, Scalar>) {
      step.finish(state_, sums, Table<Real>{table_});
    } else {
      // Every field of a pack's state is a pack. Once unrolled, those that the step leaves alone cost nothing.
      constexpr int count = sizeof(typename State::Lasting) / sizeof(Real);
      Real* fields = reinterpret_cast<Real*>(&state_);
      std::array<Real, count> before;
      SHEAF_UNROLL_BY(32)
      for (int k = 0; k < count; ++k) before[k] = fields[k];
      step.finish(state_, sums, Table<Real>{table_});
      SHEAF_UNROLL_BY(32)
      for (int k = 0; k < count; ++k) assign_where(!active, fields[k], before[k]);
    }
  }

  /// Gives up if a quarter of the lanes are idle, and every running member has gained under a third of the digits that
  /// it needs. Solving those afresh, packed with others like them, then costs less than going on.
  SHEAF_INLINE void give_up_on_stragglers() {
    constexpr int least_iterations = 3;
    if (++iterations_ == 1) first_residual_ = state_.best_verified;
    const Mask going = state_.phase == int{running};
    if (iterations_ < least_iterations || 4 * popcount(going) > 3 * pack_lanes) return;
    const Real gained = state_.residual / first_residual_;
    if (any_lane(going && gained * gained * gained * first_residual_ <= state_.target)) return;
    assign_where(going, state_.phase, Real(int{starting}));
  }

  /// The next members' values lie after these. Fetching a little after each pass hides their time behind this solve.
  SHEAF_INLINE void fetch_ahead() {
    const char* stop = std::min(ahead_ + fetch_step_, ahead_end_);
    for (; ahead_ < stop; ahead_ += cache_line) __builtin_prefetch(ahead_, 0, 2);
  }

  Method method_;
  const PackOperators<Real>& operators_;
  Index rows_;
  const Real* weights_;
  const Real* scales_;
  Real* vectors_;
  Real* table_;
  bool has_triangles_;
  bool has_blocks_;
  bool may_give_up_;
  int iterations_ = 0;
  Real first_residual_ = 0;
  State state_;
  const char* ahead_;
  const char* ahead_end_;
  Offset fetch_step_;
};

}  // namespace sheaf::krylov
