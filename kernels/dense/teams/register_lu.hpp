// LU with the whole member in registers. Rows never move: each remembers the place that the exchanges have given it,
// and is stored there at the end. Pivots are compared on their leading 32 bits.
#pragma once

#include "kernels/dense/teams/pivot_keys.hpp"
#include "kernels/dense/teams/staging.hpp"

namespace sheaf::dense {

/// A column lies across Lanes lanes. With several Groups of lanes, each has every Groups-th column of one member.
template <class T, int Size, int Lanes, int Groups = 1>
struct RegisterLu {
  using Work = Job<LuKernel, T>;
  static constexpr int size = Size;
  static constexpr int crew_size = Lanes * Groups;
  static constexpr int rows = divide_up(Size, Lanes);
  static constexpr int columns = divide_up(Size, Groups);
  static constexpr int threads = Groups > 1 ? crew_size : 128;
  /// Short columns would make poor use of memory transactions.
  static constexpr bool is_staged = Lanes <= 4;
  static constexpr int registers = round_up<int>(
      (rows * columns + 2 * rows + (rows > 1 ? 0 : 2)) * sizeof(T) / 4 + (sizeof(T) == 4 || Groups == 2 ? 32 : 16), 8);
  static constexpr int resident_teams = std::clamp(65536 / (threads * registers), 1, 2048 / threads);

  JobList<Work> jobs;

  /// Which of a lane's rows is the pivot row, in which lane, and where it stood.
  struct alignas(16) Winner {
    int slot;
    int lane;
    int place;
  };

  /// What the group that holds the pivot column tells the others.
  struct Message {
    T column[rows * Lanes];
    Winner winner;
  };

  /// A lane group's part of the pivot row. Scratch moves it in fewer instructions than shuffles do, if it is long.
  struct alignas(16) PivotRow {
    T at[(divide_up(columns, 2) | 1) * 2];
  };

  /// A panel's pivot rows go to scratch together, since a store costs as much for one lane as for all. That gains only
  /// where a lane has one row.
  static constexpr bool has_panels = !is_staged && Groups == 1 && rows == 1;
  static constexpr int panel = has_panels ? 4 : Size;
  /// An odd count spreads the members over the banks.
  static constexpr int shared_rows = has_panels ? panel | 1 : 1;

  struct Thread {
    T a[rows][columns];
    /// Negative for a row beyond the matrix.
    int place[rows];
    int lane;
    /// The places from the diagonal down that may supply a pivot.
    unsigned reach;
    int failed_step = Size;

    SHEAF_TEAM_INLINE bool pivots() const { return reach > 1; }

    SHEAF_TEAM_INLINE Winner search(const gpu::Team& team, int c, int k) const {
      unsigned best = 0;
      int bits = 0;
      SHEAF_UNROLL
      for (int r = 0; r < rows; ++r) {
        const unsigned key = unsigned(place[r] - k) < reach ? pivot_key(a[r][c]) : 0;
        bits = choose(r == 0 || key > best, rows == 1 ? place[r] : place[r] * 0x100 + r, bits);
        best = larger(best, key);
      }
      const int holder = team.largest_lane<Lanes>(best, lane);
      bits = from_lane(team, bits, holder);
      return rows == 1 ? Winner{0, holder, bits} : Winner{bits & 0xff, holder, bits >> 8};
    }

    template <class Value>
    SHEAF_TEAM_INLINE static Value from_lane(const gpu::Team& team, const Value& value, int lane) {
      return Lanes == 1 ? value : team.shuffle(value, lane, Lanes);
    }

    SHEAF_TEAM_INLINE T pivot_row_at(const gpu::Team& team, Winner winner, int c) const {
      T value = gpu::in_register(a[0][c]);
      SHEAF_UNROLL
      for (int r = 1; r < rows; ++r) value = choose(winner.slot == r, gpu::in_register(a[r][c]), value);
      return from_lane(team, value, winner.lane);
    }

    /// Copies the rows in `count` places from `top` on, without their first `skipped` columns.
    SHEAF_TEAM_INLINE void share_rows(const gpu::Team& team, int top, int count, int skipped, PivotRow* shared) const {
      team.lane_barrier();
      SHEAF_UNROLL
      for (int r = 0; r < rows; ++r) {
        if (unsigned(place[r] - top) >= unsigned(count)) continue;
        PivotRow& row = shared[count == 1 ? 0 : place[r] - top];
        SHEAF_UNROLL
        for (int c = skipped / 2 * 2; c < columns; ++c) row.at[c] = a[r][c];
      }
      team.lane_barrier();
    }

    SHEAF_TEAM_INLINE void exchange(Winner winner, int k) {
      SHEAF_UNROLL
      for (int& at : place) at = at == winner.place ? k : at == k ? winner.place : at;
    }

    SHEAF_TEAM_INLINE void keep(const PivotDivider<T>& divided, int c, int k, const T (&multipliers)[rows]) {
      constexpr ElementOf<T> limit = largest_multiplier<T>;
      bool sound = divided.is_sound;
      SHEAF_UNROLL
      for (int r = 0; r < rows; ++r) {
        a[r][c] = choose(place[r] > k, multipliers[r], a[r][c]);
        sound &= !(magnitude(multipliers[r]) > limit);
      }
      if (!sound) failed_step = lesser(failed_step, k);
    }

    SHEAF_TEAM_INLINE void update(int c, const T (&multipliers)[rows], const T& above) {
      SHEAF_UNROLL
      for (int r = 0; r < rows; ++r) a[r][c] = minus_product(a[r][c], multipliers[r], above);
    }
  };

  SHEAF_TEAM_INLINE static PivotRow* own_rows(const gpu::Team& team) {
    return scratch_after_combine<PivotRow>(team) + team.rank() / Lanes * shared_rows;
  }

  /// Applies a panel to the columns after it, rounding as its steps would one by one.
  template <int First>
  SHEAF_TEAM_INLINE static void update_after_panel(const gpu::Team& team, Thread& thread) {
    PivotRow* shared = own_rows(team);
    thread.share_rows(team, First, panel, First, shared);
    SHEAF_UNROLL
    for (int left = First + panel; left < Size; left += Lanes) {
      const int c = lesser(left + thread.lane, Size - 1);
      const bool is_own = left + thread.lane < Size;
      T solved[panel];
      SHEAF_UNROLL
      for (int i = 0; i < panel; ++i) {
        solved[i] = is_own ? shared[i].at[c] : T(0);
        SHEAF_UNROLL
        for (int k = 0; k < i; ++k) solved[i] = minus_product(solved[i], shared[i].at[First + k], solved[k]);
      }
      SHEAF_UNROLL
      for (int i = 1; i < panel; ++i) {
        if (is_own) shared[i].at[c] = solved[i];
      }
    }
    team.lane_barrier();
    SHEAF_UNROLL
    for (int k = First; k < First + panel; ++k) {
      T multipliers[rows];
      SHEAF_UNROLL
      for (int r = 0; r < rows; ++r) multipliers[r] = choose(thread.place[r] > k, thread.a[r][k], T(0));
      SHEAF_UNROLL
      for (int c = First + panel; c < Size; ++c) thread.update(c, multipliers, shared[k - First].at[c]);
    }
  }

  /// The steps from First on, in a panel and those after it.
  template <int First>
  SHEAF_TEAM_INLINE static void factor_panels(const gpu::Team& team, Thread& thread, int n, int (&exchanged)[rows]) {
    constexpr int end = lesser(First + panel, Size);
    constexpr bool shares_each_row = !is_staged && !has_panels;
    PivotRow* shared = own_rows(team);
    SHEAF_UNROLL
    for (int k = First; k < end; ++k) {
      if (!has_panels && k >= n) return;
      Winner winner = thread.search(team, k, k);
      // A step past the last then changes nothing. Leaving in the middle of a panel would cost registers.
      if (k >= n) winner.place = k;
      if (thread.lane == k % Lanes) exchanged[k / Lanes] = winner.place;
      thread.exchange(winner, k);
      T multipliers[rows];
      if constexpr (shares_each_row) thread.share_rows(team, k, 1, k, shared);
      const auto above = [&](int c) { return shares_each_row ? shared->at[c] : thread.pivot_row_at(team, winner, c); };
      const PivotDivider<T> divided(above(k));
      SHEAF_UNROLL
      for (int r = 0; r < rows; ++r) multipliers[r] = thread.place[r] > k ? divided(thread.a[r][k]) : T(0);
      thread.keep(divided, k, k, multipliers);
      SHEAF_UNROLL
      for (int c = k + 1; c < end; ++c) thread.update(c, multipliers, above(c));
    }
    if constexpr (end < Size) {
      if (end >= n) return;
      update_after_panel<First>(team, thread);
      factor_panels<end>(team, thread, n, exchanged);
    }
  }

  SHEAF_TEAM_INLINE static void factor_alone(const gpu::Team& team, Thread& thread, int n, const Pivots& pivots,
                                             bool active) {
    int exchanged[rows] = {};
    factor_panels<0>(team, thread, n, exchanged);
    SHEAF_UNROLL
    for (int r = 0; r < rows; ++r) {
      if (active && thread.pivots() && thread.place[r] >= 0) pivots(r * Lanes + thread.lane) = exchanged[r];
    }
  }

  SHEAF_TEAM_INLINE static void factor_together(const gpu::Team& team, Thread& thread, int n, const Pivots& pivots) {
    const int group = agreed(team, team.rank() / Lanes);
    // Two messages in turn need only one barrier a step.
    PivotRow& row = scratch_after_combine<PivotRow>(team)[group];
    Message* messages = reinterpret_cast<Message*>(scratch_after_combine<PivotRow>(team) + Groups);
    SHEAF_UNROLL
    for (int c = 0; c < columns; ++c) {
      SHEAF_UNROLL_BY(1)
      for (int k = c * Groups; k < lesser((c + 1) * Groups, n); ++k) {
        const int owner = k - c * Groups;
        Message& message = messages[k & 1];
        T multipliers[rows];
        // Every group waits for this, so it does no more than it must.
        if (group == owner) {
          SHEAF_UNROLL
          for (int r = 0; r < rows; ++r) message.column[r * Lanes + thread.lane] = thread.a[r][c];
          const Winner winner = thread.search(team, c, k);
          if (thread.lane == 0) message.winner = winner;
        }
        team.barrier();
        const Winner winner = message.winner;
        const PivotDivider<T> divided(message.column[winner.slot * Lanes + winner.lane]);
        thread.exchange(winner, k);
        SHEAF_UNROLL
        for (int r = 0; r < rows; ++r)
          multipliers[r] = choose(thread.place[r] > k, divided(message.column[r * Lanes + thread.lane]), T(0));
        thread.share_rows(team, k, 1, c, &row);
        if (group > owner) thread.update(c, multipliers, row.at[c]);
        SHEAF_UNROLL
        for (int j = c + 1; j < columns; ++j) thread.update(j, multipliers, row.at[j]);
        if (group == owner) {
          thread.keep(divided, c, k, multipliers);
          if (thread.lane == 0 && thread.pivots()) pivots(k) = winner.place;
        }
      }
    }
  }

  SHEAF_TEAM_INLINE static int first_failure(const gpu::Team& team, int step) {
    step = Crew<T>{team, Lanes, 0}.combine(step, [](int a, int b) { return lesser(a, b); });
    if constexpr (Groups > 1) {
      int* of_groups = reinterpret_cast<int*>(team.scratch());
      if (team.rank() % Lanes == 0) of_groups[team.rank() / Lanes] = step;
      team.barrier();
      for (int group = 0; group < Groups; ++group) step = lesser(step, of_groups[group]);
    }
    return step;
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const PlacedJob<Work>& placed = jobs.of(team);
    const Work& job = placed.job;
    const Operand<T>& operand = job.matrices[0];
    const int n = agreed(team, operand.to.shape.rows);
    const int crews = Groups > 1 ? 1 : team.size() / Lanes;
    const Offset first = (team.index() - placed.first_team) * crews;
    const int members = operand.to.count - first < crews ? static_cast<int>(operand.to.count - first) : crews;
    const bool active = Groups > 1 || team.rank() / Lanes < members;
    const int own = Groups > 1 ? 0 : lesser(team.rank() / Lanes, members - 1);
    const int group = team.rank() / Lanes % Groups;
    const auto stage = Stage<T>::at(scratch_after_combine<T>(team), operand.to.shape, false);
    prefetch_later_members(team, operand.from, first, crews);
    if constexpr (is_staged) {
      stage.load(team, operand.from, first, members);
      gpu::finish_copies();
      team.barrier();
    }

    Thread thread;
    thread.lane = team.rank() % Lanes;
    thread.reach = job.pivots.to.exists() ? Size : 1;
    const auto each_entry = [&](const MatrixView<T>& view, const auto& body) {
      int widths[rows];
      SHEAF_UNROLL
      for (int r = 0; r < rows; ++r) widths[r] = gpu::in_register(active && thread.place[r] >= 0 ? n : 0);
      SHEAF_UNROLL
      for (int c = 0; c < columns; ++c) {
        const int j = c * Groups + group;
        SHEAF_UNROLL
        for (int r = 0; r < rows; ++r) body(thread.a[r][c], &view(thread.place[r], j), j < widths[r]);
      }
    };
    SHEAF_UNROLL
    for (int r = 0; r < rows; ++r) thread.place[r] = r * Lanes + thread.lane < n ? r * Lanes + thread.lane : -1;
    each_entry(is_staged ? stage[own] : operand.from[first + own],
               [&](T& held, const T* entry, bool inside) { held = inside ? *entry : T(0); });

    const Pivots pivots = thread.pivots() ? job.pivots.to[first + own] : Pivots{};
    if constexpr (Groups > 1) {
      factor_together(team, thread, n, pivots);
    } else {
      factor_alone(team, thread, n, pivots, active);
    }

    team.lane_barrier();
    each_entry(is_staged ? stage[own] : operand.to[first + own], [&](const T& held, T* entry, bool inside) {
      if (inside) *entry = held;
    });
    const int failed = first_failure(team, thread.failed_step);
    if (job.status != nullptr && active && team.rank() % crew_size == 0)
      job.status[first + own] = failed < n ? failed + 1 : 0;
    if constexpr (is_staged) {
      team.barrier();
      stage.store(team, operand.to, first, members);
    }
  }

  static void start(Device& device, gpu::TeamShape shape, const JobList<Work>& list) {
    gpu::launch_teams<threads, resident_teams>(device, "sheaf::dense::register_lu", shape, RegisterLu{list});
  }

  static TeamPlan<Work> plan(const Work& job, int wished_threads) {
    const int team_size = Groups > 1 ? threads : std::clamp(wished_threads, gpu::lanes, threads);
    const int crews = team_size / crew_size;
    const std::size_t bytes = is_staged ? crews * (entries_of(job.matrices[0].to.shape) | 1) * sizeof(T)
                                        : team_size / Lanes * shared_rows * sizeof(PivotRow) + 2 * sizeof(Message);
    return {start, {crew_size, team_size, 0}, divide_up<Offset>(job.count(), crews), combine_bytes + bytes};
  }
};

template <class T, int Size, int Threads>
using WideLu = RegisterLu<T, Size, gpu::lanes, Threads / gpu::lanes>;

/// The first of the shapes that holds the job's members and has the lanes wished for, if any.
template <class... Shapes, class Work>
std::optional<TeamPlan<Work>> plan_first_of(const Work& job, const std::optional<Launch>& wish) {
  std::optional<TeamPlan<Work>> plan;
  const auto& shape = job.matrices[0].to.shape;
  if (shape.rows != shape.columns || shape.rows == 0) return plan;
  const auto fits = [&](int size, int lanes) {
    return shape.rows <= size && (!wish || wish->lanes == int(std::bit_floor(unsigned(lanes))));
  };
  std::ignore =
      ((fits(Shapes::size, Shapes::crew_size) && (plan = Shapes::plan(job, wish ? wish->threads : 128))) || ...);
  return plan;
}

using DoubleLu = Job<LuKernel, double>;
std::optional<TeamPlan<DoubleLu>> plan_narrow_lu(const DoubleLu& job, const std::optional<Launch>& wish);
std::optional<TeamPlan<DoubleLu>> plan_wide_lu(const DoubleLu& job, const std::optional<Launch>& wish);

}  // namespace sheaf::dense
