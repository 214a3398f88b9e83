// The loop round every method: it scales the residual, checks the true one, and restarts while that helps.
#pragma once

#include <numbers>

#include "solvers/krylov/steps.hpp"

namespace sheaf::krylov {

/// Chooses the scale from the 1-norm of b, which needs no squares.
struct ChooseScale : Step {
  static constexpr Phase phase = starting;
  static constexpr int sums = 1;
  SHEAF_INLINE static auto measure(const auto& row) {
    using std::fabs;
    return std::array{fabs(row[b])};
  }
  SHEAF_INLINE static void finish(auto& state, const auto& sums, const auto& /*table*/) {
    state.scale = exponent_power(sums[0], -1);
    state.residual = sums[0];
  }
};

/// Leaves |b|^2 in `residual`. Without a guess that is the true residual; with b = 0 the answer is 0 whatever the
/// guess.
struct Begin : Step {
  static constexpr Phase phase = starting;
  static constexpr int sums = 1;
  KrylovSettings settings;

  template <class Row>
  SHEAF_INLINE void update(Row& row, const auto& state) const {
    typename Row::Real guess = 0;
    if (settings.use_guess) assign_where(state.residual != 0, guess, row[x]);
    row.set(x, guess);
    row.set(r, state.scale * row[b]);
  }
  SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[r] * row[r]}; }
  SHEAF_INLINE void finish(auto& state, const auto& sums, const auto& /*table*/) const {
    state.residual = sums[0];
    state.ceiling = sums[0] * (settings.divergence_tolerance * settings.divergence_tolerance);
    state.phase = int{verifying};
    if (settings.use_guess) return;
    state.target = state.target_for(sums[0], settings);
    state.verify(sums[0], settings);
  }
};

/// A singular member's x may grow until A x is all rounding, which with round numbers can equal b exactly. So the
/// residual is computed from x and b times this number, which is not round.
inline constexpr Scalar unrounding = std::numbers::ln2;

struct Unround : Step {
  static constexpr Phase phase = verifying;
  static constexpr bool finishes = false;
  SHEAF_INLINE static void update(auto& row, const auto& /*state*/) { row.set(r, Scalar{unrounding} * row[x]); }
};

struct ApplyToSolution : Step {
  static constexpr Phase phase = verifying;
  static constexpr Route product{r, scratch};
  static constexpr bool finishes = false;
};

struct Verify : Step {
  static constexpr Phase phase = verifying;
  static constexpr int sums = 1;
  KrylovSettings settings;
  /// Whether this is the residual of the caller's guess.
  bool is_first;

  SHEAF_INLINE static void update(auto& row, const auto& state) {
    row.set(r, state.scale * (1 / unrounding) * (Scalar{unrounding} * row[b] - row[scratch]));
  }
  SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[r] * row[r]}; }
  SHEAF_INLINE void finish(auto& state, const auto& sums, const auto& /*table*/) const {
    if (is_first) {
      auto reference = settings.reference == Reference::first_residual ? sums[0] : state.residual;
      if (settings.reference == Reference::smaller) assign_where(sums[0] < reference, reference, sums[0]);
      state.target = state.target_for(reference, settings);
      const auto ceiling = sums[0] * (settings.divergence_tolerance * settings.divergence_tolerance);
      assign_where(ceiling > state.ceiling, state.ceiling, ceiling);
    }
    state.verify(sums[0], settings);
  }
};

/// The states must have been prepared. A member that stops waits, untouched, for the others in its space, so its
/// result never depends on them.
SHEAF_EITHER_SIDE
template <class Method, class Space>
SHEAF_INLINE void solve(const Method& method, Space& space, const KrylovSettings& settings) {
  run_steps(space, ChooseScale{}, Begin{{}, settings});
  for (bool is_first = true;; is_first = false) {
    if (space.any(verifying)) run_steps(space, Unround{}, ApplyToSolution{}, Verify{{}, settings, is_first});
    if (!space.any(running)) return;
    method.start(space);
    method.template settle<verifying>(space, space.iterate());
  }
}

}  // namespace sheaf::krylov
