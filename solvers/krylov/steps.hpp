// The vector-space interface: a method is a sequence of steps, and a space knows how to run a step.
//
// A step is one pass over a member's rows, for members in its `phase`:
//
//   update(row, state)           reads row[vector] and calls row.set(vector, value), for constant vector numbers
//   `precondition`               then row[to] = (M^-1 row[from]) at this row
//   measure(row)                 then returns this row's share of `sums` sums
//   finish(state, sums, table)   once for the member, with the totals
//
// or, if it names a `product`, to = A from with the sums (with . to) and (to . to). A product or preconditioner may
// overwrite `to` for members in any phase, and some sum must be taken before the next product or preconditioner. A
// space fuses the parts where it can, and splits the pass round a preconditioner that it cannot apply row by row.
//
// A row also has seed(), the seed_of() its number within its member, and scale(), which is 1 unless equilibrating.
//
// What is numbered at run time is in memory: a member's basis vectors and its table of scalars. A row has basis(k),
// set_basis(k, value) and table(k). After hold(first, i), where `first` is a multiple of `held_vectors` and i a
// constant below that, held(first, i) is basis(first + i) from a register, if the space has any. finish() reads
// table[k] and calls table.set(k, value), which may show only after the next product or step `alone`, and may also
// reach members in other phases.
//
// A space supplies:
//
//   run(step)       as above
//   any(phase)      whether any of its members is in that phase
//   iterate()       iterates until none is running, and returns at least as many iterations as any has taken
//   is_weighted()   whether any scale() may differ from 1
//   has_registers   whether a step is much faster if its fields are constants
//   settles_often   whether it may ask for x during the iterations, and not only after them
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

inline constexpr int held_vectors = 4;

struct Route {
  int from = -1;
  int to = -1;
  int with = -1;
};

/// What a step does unless it says otherwise: nothing.
struct Step {
  static constexpr Phase phase = running;
  static constexpr int sums = 0;
  static constexpr Route precondition{};
  static constexpr Route product{};
  /// Whether a product's sums are weighted.
  static constexpr bool weighs = false;
  /// Whether finish() does anything; true whenever there are sums.
  static constexpr bool finishes = true;
  /// Such a step has no rows and no finish(), but work(workers, state, table), which some threads share as in
  /// kernels/dense/member/workers.hpp. It is the same call for members in any phase, and only reads the state.
  static constexpr bool alone = false;
  SHEAF_INLINE static void update(auto& /*row*/, const auto& /*state*/) {}
  template <class Row>
  SHEAF_INLINE static std::array<typename Row::Real, 0> measure(const Row& /*row*/) {
    return {};
  }
  SHEAF_INLINE static void finish(auto& /*state*/, const auto& /*sums*/, const auto& /*table*/) {}
};

/// What a method has unless it says otherwise. It adds `vectors`, a State<Real> derived from Progress<Real>,
/// start(space), from the true residual in r, and iterate(space, stage). Members start together, so all that are
/// running are at the same stage.
struct Recurrence {
  /// The most that a step has.
  static constexpr int max_sums = 2;
  static constexpr bool has_basis = false;
  /// Iterations at the same stage run the same steps.
  SHEAF_INLINE static int next_stage(int /*stage*/) { return 0; }
  /// Brings x up to date for members in a phase, which have taken at most so many iterations since they started.
  template <Phase>
  SHEAF_INLINE static void settle(auto& /*space*/, int /*iterations*/) {}
  /// Leaves out what members of at most this many rows cannot use.
  static void fit(Offset /*rows*/) {}
  static int basis_vectors() { return 0; }
  static int table_size() { return 0; }
  /// How many of the table's scalars have negative numbers.
  SHEAF_INLINE static int table_origin() { return 0; }
  /// How many of the last vectors are never touched.
  static int unused_vectors() { return 0; }
};

/// A member's table, as one of its threads sees it.
template <class Real>
struct Table {
  Real* scalars;
  bool is_writer = true;
  SHEAF_INLINE Table from(int k) const { return {scalars + k, is_writer}; }
  SHEAF_INLINE Real operator[](int k) const { return scalars[k]; }
  SHEAF_INLINE void set(int k, const Real& value) const {
    if (is_writer) scalars[k] = value;
  }
};

template <class S>
inline constexpr bool is_product = S::product.from >= 0;
template <class S>
inline constexpr bool is_preconditioned = S::precondition.from >= 0;

/// Scrambles a row's number, or those of a pack of rows.
template <class Number>
SHEAF_INLINE Number seed_of(Number row) {
  row = (row + 1U) * 0x9e3779b1U;
  row = (row ^ row >> 15) * 0x85ebca77U;
  return row ^ row >> 13;
}

/// A term of an inner product, as it would be in the equilibrated system.
template <class Row>
SHEAF_INLINE auto weigh(const Row& row, const typename Row::Real& term) {
  return term * (row.scale() * row.scale());
}

/// A step's whole pass at one row, for a preconditioner that is the diagonal row.weight().
template <class S, class Row, class State>
SHEAF_INLINE auto visit(const S& step, Row& row, const State& state) {
  step.update(row, state);
  if constexpr (is_preconditioned<S>) {
    constexpr Route route = S::precondition;
    row.set(route.to, row.weight() * row[route.from]);
  }
  return step.measure(row);
}

/// A product's sums at one row.
template <class S, class Row>
SHEAF_INLINE auto measure_product(const Row& row) {
  constexpr Route route = S::product;
  std::array<typename Row::Real, S::sums> terms{};
  const auto image = S::weighs ? weigh(row, row[route.to]) : row[route.to];
  if constexpr (S::sums > 0) terms[0] = row[route.with] * image;
  if constexpr (S::sums > 1) terms[1] = row[route.to] * image;
  return terms;
}

SHEAF_EITHER_SIDE
template <class Space, class... Each>
SHEAF_INLINE void run_steps(Space& space, const Each&... steps) {
  (space.run(steps), ...);
}

/// A method that starts from the weighted r . r has two first steps, since without weights it is known already.
SHEAF_EITHER_SIDE
template <template <bool> class First, class Space>
SHEAF_INLINE void run_first(Space& space) {
  space.is_weighted() ? space.run(First<true>{}) : space.run(First<false>{});
}

template <bool Weighted, class Row>
SHEAF_INLINE auto weighted_square_if([[maybe_unused]] const Row& row) {
  std::array<typename Row::Real, Weighted ? 1 : 0> terms{};
  if constexpr (Weighted) terms[0] = weigh(row, row[r]) * row[r];
  return terms;
}

template <class Real, std::size_t Count>
SHEAF_INLINE Real weighted_residual([[maybe_unused]] const Progress<Real>& state,
                                    [[maybe_unused]] const std::array<Real, Count>& sums) {
  if constexpr (Count > 0) {
    return sums[0];
  } else {
    return state.residual;
  }
}

/// Space::iterate() for a space that can look at its members at no cost.
SHEAF_EITHER_SIDE
template <class Method, class Space, class After>
SHEAF_INLINE int iterate_while_running(const Method& method, Space& space, const After& after_each) {
  int iterations = 0;
  for (int stage = 0; space.any(running); stage = method.next_stage(stage), ++iterations) {
    method.iterate(space, stage);
    after_each();
  }
  return iterations;
}

}  // namespace sheaf::krylov
