// The vector-space interface: a method is lists of steps, and a space knows how to run a step.
//
// A step is one pass over a member's rows, for members in its `phase`:
//
//   update(row, state, settings)   reads row[vector] and calls row.set(vector, value)
//   `precondition`                 then row[to] = (M^-1 row[from]) at this row
//   measure(row)                   then returns this row's share of `sums` sums
//   finish(state, sums, settings)  once for the member, with the totals
//
// or, if it names a `product`, to = A from with the sums (with . to) and (to . to). A product may overwrite `to` for
// members in any phase. A space fuses the parts where it can, and splits the pass round a preconditioner that it
// cannot apply row by row. It supplies:
//
//   run(Step)          as above
//   any(phase)         whether any of its members is in that phase
//   iterate(steps)     runs the list until none is running
//
// The spaces are SIMD packs of members (pack_space.hpp), a group of threads for each member (team_space.hpp), and
// the whole device across ranks (device_space.hpp).
#pragma once

#include <array>

#include "solvers/krylov/progress.hpp"

namespace sheaf::krylov {

/// The vectors that every method has; its own are numbered from `common_vectors`. `r` is scaled, and `scratch` is
/// lost at each restart.
enum Vector : int { x, b, r, scratch, common_vectors };

struct Route {
  int from = -1;
  int to = -1;
  int with = -1;
};

/// The most that one step may have.
inline constexpr int max_sums = 2;

/// What a step does unless it says otherwise: nothing.
struct Step {
  static constexpr Phase phase = running;
  static constexpr int sums = 0;
  static constexpr Route precondition{};
  static constexpr Route product{};
  /// Whether finish() does anything; true whenever there are sums.
  static constexpr bool finishes = true;
  SHEAF_INLINE static void update(auto& /*row*/, const auto& /*state*/, const KrylovSettings& /*settings*/) {}
  template <class Row>
  SHEAF_INLINE static std::array<typename Row::Real, 0> measure(const Row& /*row*/) {
    return {};
  }
  SHEAF_INLINE static void finish(auto& /*state*/, const auto& /*sums*/, const KrylovSettings& /*settings*/) {}
};

template <class... Each>
struct Steps {};

template <class S>
inline constexpr bool is_product = S::product.from >= 0;
template <class S>
inline constexpr bool is_preconditioned = S::precondition.from >= 0;

/// A step's whole pass at one row, for a preconditioner that is the diagonal row.weight().
template <class S, class Row, class State>
SHEAF_INLINE auto visit(Row& row, const State& state, const KrylovSettings& settings) {
  S::update(row, state, settings);
  if constexpr (is_preconditioned<S>) {
    constexpr Route route = S::precondition;
    row.set(route.to, row.weight() * row[route.from]);
  }
  return S::measure(row);
}

/// A product's sums at one row.
template <class S, class Row>
SHEAF_INLINE auto measure_product(const Row& row) {
  constexpr Route route = S::product;
  std::array<typename Row::Real, S::sums> terms{};
  if constexpr (S::sums > 0) terms[0] = row[route.with] * row[route.to];
  if constexpr (S::sums > 1) terms[1] = row[route.to] * row[route.to];
  return terms;
}

SHEAF_EITHER_SIDE
template <class Space, class... Each>
SHEAF_INLINE void run_steps([[maybe_unused]] Space& space, Steps<Each...> /*steps*/) {
  (space.run(Each{}), ...);
}

/// Chooses the scale from the 1-norm of b, which needs no squares.
struct ChooseScale : Step {
  static constexpr Phase phase = starting;
  static constexpr int sums = 1;
  SHEAF_INLINE static auto measure(const auto& row) {
    using std::fabs;
    return std::array{fabs(row[b])};
  }
  SHEAF_INLINE static void finish(auto& state, const auto& sums, const KrylovSettings& /*settings*/) {
    state.scale = exponent_power(sums[0], -1);
    state.residual = sums[0];
  }
};

/// Sets the tolerances from |b|. Without a guess b is the true residual; with b = 0 the answer is 0 whatever the guess.
struct Begin : Step {
  static constexpr Phase phase = starting;
  static constexpr int sums = 1;
  template <class Row>
  SHEAF_INLINE static void update(Row& row, const auto& state, const KrylovSettings& settings) {
    typename Row::Real guess = 0;
    if (settings.use_guess) assign_where(state.residual != 0, guess, row[x]);
    row.set(x, guess);
    row.set(r, state.scale * row[b]);
  }
  SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[r] * row[r]}; }
  SHEAF_INLINE static void finish(auto& state, const auto& sums, const KrylovSettings& settings) {
    const auto absolute = state.scale * settings.absolute_tolerance;
    state.target = sums[0] * (settings.relative_tolerance * settings.relative_tolerance);
    assign_where(absolute * absolute > state.target, state.target, absolute * absolute);
    state.ceiling = sums[0] * (settings.divergence_tolerance * settings.divergence_tolerance);
    state.phase = int{verifying};
    if (!settings.use_guess) state.verify(sums[0], settings);
  }
};

struct ApplyToSolution : Step {
  static constexpr Phase phase = verifying;
  static constexpr Route product{x, scratch};
  static constexpr bool finishes = false;
};

struct Verify : Step {
  static constexpr Phase phase = verifying;
  static constexpr int sums = 1;
  SHEAF_INLINE static void update(auto& row, const auto& state, const KrylovSettings& /*settings*/) {
    row.set(r, state.scale * (row[b] - row[scratch]));
  }
  SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[r] * row[r]}; }
  SHEAF_INLINE static void finish(auto& state, const auto& sums, const KrylovSettings& settings) {
    const auto ceiling = sums[0] * (settings.divergence_tolerance * settings.divergence_tolerance);
    assign_where(state.iterations == 0 && ceiling > state.ceiling, state.ceiling, ceiling);
    state.verify(sums[0], settings);
  }
};

/// A method has `vectors`, a State<Real> derived from Progress<Real>, and three lists: Start, from the true residual
/// in r; Iteration; and Settle<phase>, which brings x up to date. A member that stops waits, untouched, for the others
/// in its space, so its result never depends on them.
SHEAF_EITHER_SIDE
template <class Method, class Space>
SHEAF_INLINE void solve(Space& space) {
  run_steps(space, Steps<ChooseScale, Begin>{});
  while (true) {
    if (space.any(verifying)) run_steps(space, Steps<ApplyToSolution, Verify>{});
    if (!space.any(running)) return;
    run_steps(space, typename Method::Start{});
    space.iterate(typename Method::Iteration{});
    run_steps(space, typename Method::template Settle<verifying>{});
  }
}

}  // namespace sheaf::krylov
