// BiCGStab (van der Vorst), preconditioned on the right, so that its residual is that of the system itself.
// A breakdown leaves x finite, and the method restarts from there with a new shadow residual.
#pragma once

#include "solvers/krylov/steps.hpp"

namespace sheaf::krylov {

struct Bicgstab {
  static constexpr int t = scratch;
  static constexpr int shadow = common_vectors;
  static constexpr int p = shadow + 1;
  static constexpr int v = shadow + 2;
  /// M^-1 p in the first half of an iteration, and M^-1 r in the second.
  static constexpr int y = shadow + 3;
  static constexpr int vectors = y + 1;

  template <class Real>
  struct State : Progress<Real> {
    Real rho = 0;
    /// shadow . v
    Real pivot = 0;
    /// alpha, then omega.
    Real length = 0;
    Real beta = 0;
  };

  struct First : Step {
    static constexpr Route precondition{p, y};
    SHEAF_INLINE static void update(auto& row, const auto& /*state*/, const KrylovSettings& /*settings*/) {
      const auto residual = row[r];
      row.set(shadow, residual);
      row.set(p, residual);
    }
    SHEAF_INLINE static void finish(auto& state, const auto& /*sums*/, const KrylovSettings& /*settings*/) {
      state.rho = state.residual;
    }
  };

  SHEAF_INLINE static void take_length(auto& state, const auto& length) {
    state.length = length;
    state.stop(!is_finite(length) || length == 0, Outcome::breakdown);
  }

  SHEAF_INLINE static void advance(auto& row, const auto& state, int image) {
    const auto residual = row[r] - state.length * row[image];
    row.set(x, row[x] + state.length * state.unscale() * row[y]);
    row.set(r, residual);
  }

  struct Alpha : Step {
    static constexpr Route product{y, v, shadow};
    static constexpr int sums = 1;
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const KrylovSettings& /*settings*/) {
      state.pivot = sums[0];
      take_length(state, state.rho / sums[0]);
    }
  };

  struct FirstHalf : Step {
    static constexpr Route precondition{r, y};
    static constexpr int sums = 1;
    SHEAF_INLINE static void update(auto& row, const auto& state, const KrylovSettings& /*settings*/) {
      advance(row, state, v);
    }
    SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[r] * row[r]}; }
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const KrylovSettings& /*settings*/) {
      state.iterations += 1;
      state.residual = sums[0];
      // The second half often takes back a spike in the first, so divergence is judged only after it.
      state.stop(sums[0] <= state.target, Outcome::stagnated);
    }
  };

  struct Omega : Step {
    static constexpr Route product{y, t, r};
    static constexpr int sums = 2;
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const KrylovSettings& /*settings*/) {
      take_length(state, sums[0] / sums[1]);
    }
  };

  struct SecondHalf : Step {
    static constexpr int sums = 2;
    SHEAF_INLINE static void update(auto& row, const auto& state, const KrylovSettings& /*settings*/) {
      advance(row, state, t);
    }
    SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[r] * row[r], row[shadow] * row[r]}; }
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const KrylovSettings& settings) {
      // (rho' / rho) (alpha / omega), where alpha = rho / pivot.
      state.beta = sums[1] / (state.pivot * state.length);
      state.rho = sums[1];
      state.estimate(sums[0]);
      state.end_iteration(settings);
      state.stop(!is_finite(state.beta) || sums[1] == 0, Outcome::breakdown);
    }
  };

  struct Direction : Step {
    static constexpr Route precondition{p, y};
    static constexpr bool finishes = false;
    SHEAF_INLINE static void update(auto& row, const auto& state, const KrylovSettings& /*settings*/) {
      row.set(p, row[r] + state.beta * (row[p] - state.length * row[v]));
    }
  };

  using Start = Steps<First>;
  using Iteration = Steps<Alpha, FirstHalf, Omega, SecondHalf, Direction>;
  template <Phase>
  using Settle = Steps<>;
};

}  // namespace sheaf::krylov
