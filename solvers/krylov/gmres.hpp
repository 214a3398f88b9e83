// Restarted GMRES (Saad and Schultz), preconditioned on the right.
//
// It orthogonalises against four basis vectors in each pass, and corrects their four projections with their inner
// products among themselves. That is modified Gram-Schmidt in the inverse compact WY form (Swirydowicz, Langou,
// Ananthan, Yang and Thomas), so it is backward stable, with a quarter of the reductions.
#pragma once

#include <algorithm>

#include "kernels/backend/roots.hpp"
#include "kernels/dense/member/workers.hpp"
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
  /// The most columns that a member can take. It may differ among ranks, so it never decides which steps run.
  int length = restart;

  /// From 0 up, the table has the triangle, column by column, with its diagonal inverted. From 0 down, it has a record
  /// for each basis vector: its Givens rotation, its inner products with those before it in its block, its entry of the
  /// rotated right-hand side, and its coefficient in the solution.
  enum Field : int { cosine, sine, overlaps, side = overlaps + block - 1, coefficient, record_size = 8 };
  SHEAF_INLINE static int record(int k) { return -(k + 1) * record_size; }
  /// From one record to that k later.
  SHEAF_INLINE static int later(int k) { return -k * record_size; }
  SHEAF_INLINE static int column(int j) { return j * (j + 1) >> 1; }

  void fit(Offset rows) { length = static_cast<int>(std::clamp<Offset>(rows, 1, restart)); }
  int basis_vectors() const { return length; }
  int table_size() const { return table_origin() + column(length); }
  SHEAF_INLINE int table_origin() const { return -record(length); }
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
    Real best_weighted = std::numeric_limits<Scalar>::infinity();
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
      state.columns = 0;
      if (!Weighted) return;
      state.conversion = state.residual / square;
      // It is the weighted residual that each cycle lowers; the true one may rise for a while.
      assign_where(square < state.best_weighted, state.stalls, decltype(state.stalls)(0));
      assign_where(square < state.best_weighted, state.best_weighted, square);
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
    for (int i = 0; i < Count; ++i) rest -= state.owed[i] * row.held(first, i);
    row.set(w, rest);
  }

  /// Takes the last block out of w, and projects w on the Count vectors from `first`.
  template <int Count>
  struct Project : Step {
    static constexpr int sums = Count;
    int first;
    /// Where the new column is in the table.
    int new_column;

    SHEAF_INLINE void update(auto& row, const auto& state) const {
      if (first > 0) pay<block>(row, state, first - block);
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) row.hold(first, i);
    }
    template <class Row>
    SHEAF_INLINE auto measure(const Row& row) const {
      std::array<typename Row::Real, sums> terms;
      const auto weighted = weigh(row, row[w]);
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) terms[i] = weighted * row.held(first, i);
      return terms;
    }
    template <class Real, class Totals>
    SHEAF_INLINE void finish(State<Real>& state, const Totals& totals, const auto& table) const {
      // All loads come before the stores, which might overlap them for all that the compiler knows.
      const auto records = table.from(record(first));
      Real above[Count];
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) {
        Real projection = totals[i];
        SHEAF_UNROLL
        for (int k = 0; k < i; ++k) projection -= records[later(i) + overlaps + k] * state.owed[k];
        state.owed[i] = above[i] = projection;
        if (i > 0 || first > 0) {
          const Real c = records[later(i - 1) + cosine];
          const Real s = records[later(i - 1) + sine];
          above[i] = c * state.corner + s * projection;
          projection = c * projection - s * state.corner;
        }
        state.corner = projection;
      }
      const auto entries = table.from(new_column + first);
      SHEAF_UNROLL
      for (int i = 0; i < Count; ++i) {
        if (i > 0 || first > 0) entries.set(i - 1, above[i]);
      }
    }
  };

  /// Takes the last Count vectors out of w, and closes column j.
  template <int Count>
  struct Close : Step {
    static constexpr int sums = 1 + Count % block;
    int j;
    int new_column;
    int length;

    SHEAF_INLINE void update(auto& row, const auto& state) const { pay<Count>(row, state, j + 1 - Count); }
    template <class Row>
    SHEAF_INLINE auto measure(const Row& row) const {
      std::array<typename Row::Real, sums> terms;
      const auto weighted = weigh(row, row[w]);
      terms[0] = weighted * row[w];
      SHEAF_UNROLL
      for (int i = 1; i < sums; ++i) terms[i] = weighted * row.held(j + 1 - Count, i - 1);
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
      const auto records = table.from(record(j));
      records.set(cosine, c);
      records.set(sine, s);
      records.set(side, c * state.remainder);
      table.set(new_column + j, inverse);
      SHEAF_UNROLL
      for (int i = 1; i < sums; ++i) records.set(later(1) + overlaps + i - 1, totals[i] * state.inverse_norm);

      const auto is_sound = is_finite(square) && is_finite(inverse);
      state.iterations += 1;
      state.stop(!is_sound, Outcome::breakdown);
      assign_where(is_sound, state.columns, state.columns + 1);
      assign_where(is_sound, state.remainder, -s * state.remainder);
      state.estimate_midway(state.remainder * state.remainder * state.conversion);
      state.end_iteration();
      state.stop(state.columns >= length || state.columns >= state.rows, Outcome::stagnated);
    }
  };

  /// Solves with the triangle.
  template <Phase When>
  struct Substitute : Step {
    static constexpr Phase phase = When;
    static constexpr bool alone = true;
    static constexpr bool finishes = false;
    int columns;

    template <class Workers, class Real>
    SHEAF_INLINE void work(const Workers& workers, const State<Real>& state, const Table<Real>& table) const {
      const auto each_column = [&](const auto& body) {
        dense::share(workers, columns, [&](int i) {
          if (any_lane(i < state.columns)) table.set(record(i) + coefficient, body(i));
        });
      };
      // Each coefficient is left times the diagonal of its column until the end, which saves a barrier in each.
      each_column([&](int i) { return table[record(i) + side]; });
      for (int k = columns - 1; k > 0; --k) {
        workers.barrier();
        if (!any_lane(k < state.columns)) continue;
        const auto entries = table.from(column(k));
        const Real found = table[record(k) + coefficient] * entries[k];
        dense::share(workers, k, [&](int i) {
          Real rest = table[record(i) + coefficient];
          assign_where(k < state.columns, rest, rest - found * entries[i]);
          table.set(record(i) + coefficient, rest);
        });
      }
      workers.barrier();
      each_column([&](int i) { return table[record(i) + coefficient] * table[column(i) + i]; });
    }
  };

  template <Phase When>
  struct Combine : Step {
    static constexpr Phase phase = When;
    static constexpr Route precondition{r, z};
    static constexpr bool finishes = false;

    template <class Row>
    SHEAF_INLINE static void update(Row& row, const auto& state) {
      typename Row::Real sum = 0;
      for (int k = 0; any_lane(k < state.columns); ++k) {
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
    const int at = column(j);
    int first = 0;
    for (; first + block <= j + 1; first += block) run_steps(space, Project<block>{{}, first, at});
    const int left = j + 1 - first;
    if (left == 0) {
      run_steps(space, Close<block>{{}, j, at, length});
    } else if (left == 1) {
      run_steps(space, Project<1>{{}, first, at}, Close<1>{{}, j, at, length});
    } else if (left == 2) {
      run_steps(space, Project<2>{{}, first, at}, Close<2>{{}, j, at, length});
    } else {
      run_steps(space, Project<3>{{}, first, at}, Close<3>{{}, j, at, length});
    }
    static_assert(block == 4);
  }

  template <Phase When, class Space>
  SHEAF_INLINE void settle(Space& space, int iterations) const {
    const int columns = lesser(iterations, length);
    constexpr int from = Space::settles_often ? origin : int{x};
    run_steps(space, Substitute<When>{{}, columns}, Combine<When>{}, Correct<When, from>{});
  }
};

}  // namespace sheaf::krylov
