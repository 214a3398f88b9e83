// BiCGStab (van der Vorst), preconditioned on the right, so that its residual is that of the system itself.
// A breakdown leaves x finite, and the method restarts from there with a new shadow residual.
#pragma once

#include "solvers/krylov/steps.hpp"

namespace sheaf::krylov {

struct Bicgstab : Recurrence {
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

  template <bool Weighted>
  struct First : Step {
    static constexpr int sums = Weighted;
    static constexpr Route precondition{p, y};
    SHEAF_INLINE static void update(auto& row, const auto& /*state*/) {
      const auto residual = row[r];
      row.set(shadow, weigh(row, residual));
      row.set(p, residual);
    }
    SHEAF_INLINE static auto measure(const auto& row) { return weighted_square_if<Weighted>(row); }
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const auto& /*table*/) {
      state.rho = weighted_residual(state, sums);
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
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const auto& /*table*/) {
      state.pivot = sums[0];
      take_length(state, state.rho / sums[0]);
    }
  };

  struct FirstHalf : Step {
    static constexpr Route precondition{r, y};
    static constexpr int sums = 1;
    SHEAF_INLINE static void update(auto& row, const auto& state) { advance(row, state, v); }
    SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[r] * row[r]}; }
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const auto& /*table*/) {
      state.iterations += 1;
      state.estimate_midway(sums[0]);
    }
  };

  struct Omega : Step {
    static constexpr Route product{y, t, r};
    static constexpr bool weighs = true;
    static constexpr int sums = 2;
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const auto& /*table*/) {
      take_length(state, sums[0] / sums[1]);
    }
  };

  struct SecondHalf : Step {
    static constexpr int sums = 2;
    SHEAF_INLINE static void update(auto& row, const auto& state) { advance(row, state, t); }
    SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[r] * row[r], row[shadow] * row[r]}; }
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const auto& /*table*/) {
      // (rho' / rho) (alpha / omega), where alpha = rho / pivot.
      state.beta = sums[1] / (state.pivot * state.length);
      state.rho = sums[1];
      state.estimate(sums[0]);
      state.end_iteration();
      state.stop(!is_finite(state.beta) || sums[1] == 0, Outcome::breakdown);
    }
  };

  struct Direction : Step {
    static constexpr Route precondition{p, y};
    static constexpr bool finishes = false;
    SHEAF_INLINE static void update(auto& row, const auto& state) {
      row.set(p, row[r] + state.beta * (row[p] - state.length * row[v]));
    }
  };

  SHEAF_INLINE static void start(auto& space) { run_first<First>(space); }
  SHEAF_INLINE static void iterate(auto& space, int /*stage*/) {
    run_steps(space, Alpha{}, FirstHalf{}, Omega{}, SecondHalf{}, Direction{});
  }
};

}  // namespace sheaf::krylov
