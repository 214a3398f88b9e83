// Triangular solves with one right-hand side in the registers of a few lanes. The matrix is streamed once.
#pragma once

#include "kernels/dense/teams/job_list.hpp"

namespace sheaf::dense {

/// Each lane holds Rows entries.
template <class T, int Rows>
struct RegisterSolve {
  using Work = Job<SubstitutionKernel<T>, T>;
  static constexpr int threads = 128;
  static constexpr int resident_teams = sizeof(T) > 8 ? 3 : Rows <= 4 ? 7 : Rows == 5 ? 6 : 4;
  /// Columns that are loaded before any is used.
  static constexpr int ahead = Rows == 1 && sizeof(T) <= 8 ? 8 : 4;
  JobList<Work> jobs;

  template <bool Lower>
  SHEAF_TEAM_INLINE void sweep(const gpu::Team& team, const Input<T> a, Diagonal diagonal, T (&x)[Rows]) const {
    const int lanes = jobs.lanes;
    const int lane = team.rank() & (lanes - 1);
    SHEAF_UNROLL
    for (int turn = 0; turn < Rows; ++turn) {
      const int slot = Lower ? turn : Rows - 1 - turn;
      const int top = slot * lanes;
      const int count = lesser(lanes, a.rows - top);
      // A diagonal entry is read just before its column. Any earlier, and it would leave the cache in between.
      const int own_step = diagonal == Diagonal::stored && lane < count ? (Lower ? lane : count - 1 - lane) : -1;
      T inverse = unsigned(own_step) < ahead ? a.get(top + lane, top + lane) : T(1);
      for (int done = 0; done < count; done += ahead) {
        if (unsigned(own_step - done) < ahead) inverse = reciprocal(inverse);
        if (unsigned(own_step - done - ahead) < ahead) inverse = a.get(top + lane, top + lane);
        const auto owner = [&](int step) { return Lower ? done + step : count - 1 - done - step; };
        const auto is_reached = [&](int r, int step) {
          if (Lower ? r < slot : r > slot) return false;
          return done + step < count && r * lanes + lane < a.rows &&
                 (r != slot || (Lower ? lane > owner(step) : lane < owner(step)));
        };
        T column[ahead][Rows];
        SHEAF_UNROLL
        for (int step = 0; step < ahead; ++step) {
          SHEAF_UNROLL
          for (int r = 0; r < Rows; ++r)
            column[step][r] = is_reached(r, step) ? a.get(r * lanes + lane, top + owner(step)) : T(0);
        }
        SHEAF_UNROLL
        for (int step = 0; step < ahead; ++step) {
          const T solved = team.shuffle(x[slot] * inverse, owner(step) & (lanes - 1), lanes);
          SHEAF_UNROLL
          for (int r = 0; r < Rows; ++r) {
            if (is_reached(r, step)) x[r] = minus_product(x[r], column[step][r], solved);
          }
        }
      }
      x[slot] = x[slot] * inverse;
    }
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const PlacedJob<Work>& placed = jobs.of(team);
    const Work& job = placed.job;
    const SubstitutionKernel<T> kernel = job.kernel;
    const Operand<T>& sides = job.matrices[1];
    const int n = agreed(team, sides.to.shape.rows);
    const int columns = sides.to.shape.columns;
    const int lane = team.rank() & (jobs.lanes - 1);
    Offset item = (team.index() - placed.first_team) * (team.size() / jobs.lanes) + team.rank() / jobs.lanes;
    const bool active = item < sides.to.count * columns;
    if (!active) item = 0;
    const Offset member = columns == 1 ? item : item / columns;
    const int j = static_cast<int>(item - member * columns);

    // Undoing the exchanges shows which row ends up in each place.
    int origin[Rows];
    SHEAF_UNROLL
    for (int r = 0; r < Rows; ++r) origin[r] = r * jobs.lanes + lane;
    if (job.pivots.from.exists()) {
      const Pivots pivots = job.pivots.from[member];
      SHEAF_UNROLL_BY(8)
      for (int k = n - 1; k >= 0; --k) {
        const int other = pivots(k);
        SHEAF_UNROLL
        for (int& row : origin) row = row == k ? other : row == other ? k : row;
      }
    }
    const bool exchanges_first = kernel.sweeps.exchanges == Sweeps::Exchanges::before;
    T x[Rows];
    const MatrixView<T> b = kernel.from_identity ? MatrixView<T>{} : sides.from[member];
    SHEAF_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const int i = exchanges_first ? origin[r] : r * jobs.lanes + lane;
      x[r] = !active || i >= n ? T(0) : kernel.from_identity ? T(i == j) : kernel.alpha * b(i, j);
    }

    const Input<T> a = job.matrices[0].from[member].block(0, 0, n, n);
    const auto triangles = Triangle(agreed(team, int(kernel.sweeps.triangles)));
    if (triangles != Triangle::upper) sweep<true>(team, a, kernel.sweeps.lower, x);
    if (triangles != Triangle::lower)
      sweep<false>(team, kernel.sweeps.mirrored ? a.adjoint() : a, kernel.sweeps.upper, x);

    const MatrixView<T> result = sides.to[member];
    SHEAF_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const int i = exchanges_first ? r * jobs.lanes + lane : origin[r];
      if (active && i < n) result(i, j) = x[r];
    }
  }

  static void start(Device& device, gpu::TeamShape shape, const JobList<Work>& list) {
    gpu::launch_teams<threads, resident_teams>(device, "sheaf::dense::register_solve", shape, RegisterSolve{list});
  }

  static TeamPlan<Work> plan(const Work& job, int lanes, int wished_threads) {
    const int team_size = std::clamp(wished_threads, gpu::lanes, threads);
    return {start,
            {lanes, team_size, 0},
            divide_up<Offset>(job.count() * job.matrices[1].to.shape.columns, team_size / lanes)};
  }
};

}  // namespace sheaf::dense
