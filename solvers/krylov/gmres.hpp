// Restarted GMRES (Saad and Schultz), preconditioned on the right.
//
// It orthogonalises against four basis vectors in each pass, and corrects their four projections with their inner
// products among themselves. That is modified Gram-Schmidt in the inverse compact WY form (Swirydowicz, Langou,
// Ananthan, Yang and Thomas), so it is backward stable, with a quarter of the reductions.
#pragma once

#include <algorithm>

#include "kernels/backend/roots.hpp"
#include "solvers/krylov/steps.hpp"

namespace sheaf::krylov {

struct Gmres : Recurrence {
  static constexpr int block = held_vectors;
  static constexpr int max_sums = block;
  static constexpr bool has_basis = true;
  /// The next basis vector, before it is normalised. r is lost after the start.
  static constexpr int w = scratch;
  static constexpr int z = common_vectors;
  /// x as it was at the start, in a space that may bring x up to date more than once.
  static constexpr int origin = z + 1;
  static constexpr int vectors = origin + 1;

  int restart;

  /// The table has a record for each basis vector: its Givens rotation, its entry of the rotated right-hand side, its
  /// coefficient in the solution, its inner products with those before it in its block, and its column of the
  /// triangle, with the diagonal inverted.
  enum Field : int { cosine, sine, side, coefficient, overlaps, column = overlaps + block - 1 };
  SHEAF_INLINE static int record(int k) { return k * column + k * (k + 1) / 2; }

  int basis_vectors(Offset rows) const { return static_cast<int>(std::clamp<Offset>(rows, 1, restart)); }
  int table_size(Offset rows) const { return record(basis_vectors(rows)) + column; }
  SHEAF_INLINE static int next_stage(int stage) { return stage + 1; }

  template <class Real>
  struct State : Progress<Real> {
    using Lasting = State;
    using Count = typename Progress<Real>::Count;
    /// The projections that w is still to lose.
    Real owed[block] = {};
    /// The lowest entry so far of the new column, after the rotations above it.
    Real corner = 0;
    /// The residual's norm, up to sign, in the weighted inner product; and the true square over its square at the
    /// start.
    Real remainder = 0;
    Real conversion = 1;
    Real inverse_norm = 0;
    Count columns = 0;
    Count rows = 0;

    SHEAF_INLINE void prepare(const SolveTask& task, const Real& relative_tolerance, Offset member_rows) {
      Progress<Real>::prepare(task, relative_tolerance, member_rows);
      rows = static_cast<int>(member_rows < max_restart ? member_rows : max_restart);
    }
  };

  template <bool Weighted>
  struct First : Step {
    static constexpr int sums = Weighted;
    SHEAF_INLINE static void update(auto& row, const auto& /*state*/) { row.set(w, row[r]); }
    SHEAF_INLINE static auto measure(const auto& row) { return weighted_square_if<Weighted>(row); }
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const auto& /*table*/) {
      const auto square = weighted_residual(state, sums);
      state.inverse_norm = inverse_root(square);
      state.remainder = square * state.inverse_norm;
      if (Weighted) state.conversion = state.residual / square;
      state.columns = 0;
    }
  };

  struct KeepOrigin : Step {
    static constexpr bool finishes = false;
    SHEAF_INLINE static void update(auto& row, const auto& /*state*/) { row.set(origin, row[x]); }
  };

  struct Extend : Step {
    static constexpr Route precondition{r, z};
    static constexpr bool finishes = false;
    int j;
    SHEAF_INLINE void update(auto& row, const auto& state) const {
      const auto normalised = state.inverse_norm * row[w];
      row.set(r, normalised);
      row.set_basis(j, normalised);
    }
  };

  struct Multiply : Step {
    static constexpr Route product{z, w};
    static constexpr bool finishes = false;
  };

  template <int Count>
  SHEAF_INLINE static void pay(auto& row, const auto& state, int first) {
    auto rest = row[w];
    SHEAF_UNROLL
    for (int i = 0; i < Count; ++i) rest -= state.owed[i] * row.held(i, first + i);
    row.set(w, rest);
  }

  /// Takes the last block out of w, and projects w on the Count vectors from `first`.
  template <int Count>
  struct Project : Step {
    static constexpr int sums = Count;
    int j;
    int first;

    SHEAF_INLINE void update(auto& row, const auto& state) const {
      if (first > 0) pay<block>(row, state, first - block);
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) row.hold(i, first + i);
    }
    template <class Row>
    SHEAF_INLINE auto measure(const Row& row) const {
      std::array<typename Row::Real, sums> terms;
      const auto weighted = weigh(row, row[w]);
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) terms[i] = weighted * row.held(i, first + i);
      return terms;
    }
    template <class Real, class Totals>
    SHEAF_INLINE void finish(State<Real>& state, const Totals& totals, const auto& table) const {
      // All loads come before the stores, which might overlap them for all that the compiler knows.
      Real above[Count];
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) {
        Real projection = totals[i];
        SHEAF_UNROLL
        for (int k = 0; k < i; ++k) projection -= table[record(first + i) + overlaps + k] * state.owed[k];
        state.owed[i] = above[i] = projection;
        if (i > 0 || first > 0) {
          const Real c = table[record(first + i - 1) + cosine];
          const Real s = table[record(first + i - 1) + sine];
          above[i] = c * state.corner + s * projection;
          projection = c * projection - s * state.corner;
        }
        state.corner = projection;
      }
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) {
        if (i > 0 || first > 0) table.set(record(j) + column + first + i - 1, above[i]);
      }
    }
  };

  /// Takes the last Count vectors out of w, and closes column j.
  template <int Count>
  struct Close : Step {
    static constexpr int sums = 1 + Count % block;
    int j;
    int restart;

    SHEAF_INLINE void update(auto& row, const auto& state) const { pay<Count>(row, state, j + 1 - Count); }
    template <class Row>
    SHEAF_INLINE auto measure(const Row& row) const {
      std::array<typename Row::Real, sums> terms;
      const auto weighted = weigh(row, row[w]);
      terms[0] = weighted * row[w];
      SHEAF_UNROLL
      for (int i = 1; i < sums; ++i) terms[i] = weighted * row.held(i - 1, j - Count + i);
      return terms;
    }
    template <class Real, class Totals>
    SHEAF_INLINE void finish(State<Real>& state, const Totals& totals, const auto& table) const {
      state.inverse_norm = inverse_root(totals[0]);
      assign_where(totals[0] == 0, state.inverse_norm, Real(0));
      const Real square = state.corner * state.corner + totals[0];
      const Real inverse = inverse_root(square);
      const Real c = state.corner * inverse;
      const Real s = totals[0] * state.inverse_norm * inverse;
      table.set(record(j) + cosine, c);
      table.set(record(j) + sine, s);
      table.set(record(j) + side, c * state.remainder);
      table.set(record(j) + column + j, inverse);
      SHEAF_UNROLL
      for (int i = 1; i < sums; ++i) table.set(record(j + 1) + overlaps + i - 1, totals[i] * state.inverse_norm);

      const auto is_sound = is_finite(square) && is_finite(inverse);
      state.iterations += 1;
      state.stop(!is_sound, Outcome::breakdown);
      assign_where(is_sound, state.columns, state.columns + 1);
      assign_where(is_sound, state.remainder, -s * state.remainder);
      state.estimate_midway(state.remainder * state.remainder * state.conversion);
      state.end_iteration();
      state.stop(state.columns >= restart || state.columns >= state.rows, Outcome::stagnated);
    }
  };

  /// Solves with the triangle.
  template <Phase When>
  struct Substitute : Step {
    static constexpr Phase phase = When;
    static constexpr bool alone = true;
    int columns;

    template <class Real, class Totals>
    SHEAF_INLINE void finish(State<Real>& state, const Totals& /*totals*/, const auto& table) const {
      for (int i = columns - 1; i >= 0; --i) {
        if (!any_lane(i < state.columns)) continue;
        Real sum = table[record(i) + side];
        SHEAF_UNROLL_BY(4)
        for (int k = i + 1; k < columns; ++k) {
          if (!any_lane(k < state.columns)) break;
          assign_where(k < state.columns, sum, sum - table[record(k) + column + i] * table[record(k) + coefficient]);
        }
        table.set(record(i) + coefficient, sum * table[record(i) + column + i]);
      }
    }
  };

  template <Phase When>
  struct Combine : Step {
    static constexpr Phase phase = When;
    static constexpr Route precondition{r, z};
    static constexpr bool finishes = false;
    int columns;

    template <class Row>
    SHEAF_INLINE void update(Row& row, const auto& state) const {
      typename Row::Real sum = 0;
      for (int k = 0; k < columns && any_lane(k < state.columns); ++k) {
        assign_where(k < state.columns, sum, sum + row.table(record(k) + coefficient) * row.basis(k));
      }
      row.set(r, sum);
    }
  };

  template <Phase When, int From>
  struct Correct : Step {
    static constexpr Phase phase = When;
    static constexpr bool finishes = false;
    template <class Row>
    SHEAF_INLINE static void update(Row& row, const auto& state) {
      auto solution = row[From];
      assign_where(state.columns > 0, solution, solution + state.unscale() * row[z]);
      row.set(x, solution);
    }
  };

  template <class Space>
  SHEAF_INLINE static void start(Space& space) {
    if constexpr (Space::settles_often) run_steps(space, KeepOrigin{});
    run_first<First>(space);
  }

  SHEAF_INLINE void iterate(auto& space, int j) const {
    if (j >= restart) return;
    run_steps(space, Extend{{}, j}, Multiply{});
    int first = 0;
    for (; first + block <= j + 1; first += block) run_steps(space, Project<block>{{}, j, first});
    const int left = j + 1 - first;
    if (left == 0) run_steps(space, Close<block>{{}, j, restart});
    if (left == 1) run_steps(space, Project<1>{{}, j, first}, Close<1>{{}, j, restart});
    if (left == 2) run_steps(space, Project<2>{{}, j, first}, Close<2>{{}, j, restart});
    if (left == 3) run_steps(space, Project<3>{{}, j, first}, Close<3>{{}, j, restart});
    static_assert(block == 4);
  }

  template <Phase When, class Space>
  SHEAF_INLINE static void settle(Space& space, int iterations) {
    run_steps(space, Substitute<When>{{}, iterations}, Combine<When>{{}, iterations}, Correct < When,
              Space::settles_often ? origin : int{x} > {});
  }
};

}  // namespace sheaf::krylov
