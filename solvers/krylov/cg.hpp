// Preconditioned conjugate gradients (Hestenes and Stiefel), for definite matrices of either sign.
// Besides the product, an iteration moves ten vectors: x takes its step one pass late, when p is read anyway.
#pragma once

#include "solvers/krylov/steps.hpp"

namespace sheaf::krylov {

struct Cg : Recurrence {
  /// A p is used up before M^-1 r is formed, so they share a vector.
  static constexpr int q = scratch;
  static constexpr int z = scratch;
  static constexpr int p = common_vectors;
  static constexpr int vectors = p + 1;

  template <class Real>
  struct State : Progress<Real> {
    using Lasting = State;
    Real rho = 0;
    Real alpha = 0;
    Real beta = 0;
    /// The multiple of p that x is still owed.
    Real owed = 0;
  };

  struct First : Step {
    static constexpr Route precondition{r, z};
    static constexpr int sums = 1;
    SHEAF_INLINE static void update(auto& row, const auto& /*state*/) { row.set(p, 0); }
    SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[r] * row[z]}; }
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const auto& /*table*/) {
      state.rho = sums[0];
      state.alpha = state.beta = state.owed = 0;
      state.stop(!is_finite(sums[0]), Outcome::not_finite);
      state.stop(sums[0] == 0, Outcome::indefinite_preconditioner);
    }
  };

  struct Direction : Step {
    static constexpr bool finishes = false;
    SHEAF_INLINE static void update(auto& row, const auto& state) {
      const auto direction = row[p];
      const auto solution = row[x] + state.owed * direction;
      row.set(p, row[z] + state.beta * direction);
      row.set(x, solution);
    }
  };

  struct StepLength : Step {
    static constexpr Route product{p, q, p};
    static constexpr int sums = 1;
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const auto& /*table*/) {
      const auto alpha = state.rho / sums[0];
      state.stop(sums[0] == 0 || alpha * state.alpha < 0, Outcome::indefinite_matrix);
      state.stop(!is_finite(alpha) || !is_finite(sums[0]), Outcome::not_finite);
      state.alpha = alpha;
      state.owed = 0;
    }
  };

  struct Residual : Step {
    static constexpr Route precondition{r, z};
    static constexpr int sums = 2;
    SHEAF_INLINE static void update(auto& row, const auto& state) { row.set(r, row[r] - state.alpha * row[q]); }
    SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[r] * row[r], row[r] * row[z]}; }
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const auto& /*table*/) {
      state.owed = state.alpha * state.unscale();
      state.beta = sums[1] / state.rho;
      state.rho = sums[1];
      state.iterations += 1;
      state.estimate(sums[0]);
      state.stop(!is_finite(state.beta), Outcome::not_finite);
      state.stop(state.beta <= 0, Outcome::indefinite_preconditioner);
      state.end_iteration();
    }
  };

  template <Phase When>
  struct Pay : Step {
    static constexpr Phase phase = When;
    SHEAF_INLINE static void update(auto& row, const auto& state) { row.set(x, row[x] + state.owed * row[p]); }
    SHEAF_INLINE static void finish(auto& state, const auto& /*sums*/, const auto& /*table*/) { state.owed = 0; }
  };

  SHEAF_INLINE static void start(auto& space) { run_steps(space, First{}); }
  SHEAF_INLINE static void iterate(auto& space, int /*stage*/) {
    run_steps(space, Direction{}, StepLength{}, Residual{});
  }
  template <Phase When>
  SHEAF_INLINE static void settle(auto& space, int /*iterations*/) {
    run_steps(space, Pay<When>{});
  }
};

}  // namespace sheaf::krylov
