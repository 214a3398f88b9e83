// Triangular solves with many right-hand sides on the matrix unit. A team is one lane group. It keeps a strip of the
// right-hand sides in scratch, and streams the matrix by blocks of rows.
#pragma once

#include "kernels/dense/teams/staging.hpp"

namespace sheaf::dense {

template <class T>
struct TileSolve {
  using Work = Job<SubstitutionKernel<T>, T>;
  /// The columns of a strip, and the rows of a block.
  static constexpr int side = gpu::MatrixTile::rows;
  JobList<Work> jobs;

  /// Spreads a strip over the banks both when its rows are read and when its tiles are.
  SHEAF_INLINE static int leading(int rows) { return (divide_up(rows, 2) | 1) * 2; }

  /// Each lane solves for one column, with a triangle whose diagonal is inverted. Rows past the last are junk.
  SHEAF_TEAM_INLINE static void solve_block(const gpu::Team& team, const Input<T>& triangle, const MatrixView<T>& x) {
    const int lane = team.rank();
    const int rows = lane < x.columns ? x.rows : 0;
    T own[side];
    SHEAF_UNROLL
    for (int i = 0; i < side; ++i) own[i] = i < rows ? x(i, lane) : T(0);
    SHEAF_UNROLL
    for (int k = 0; k < side; ++k) {
      own[k] = own[k] * triangle.get(k, k);
      SHEAF_UNROLL
      for (int i = k + 1; i < side; ++i) own[i] = minus_product(own[i], triangle.get(i, k), own[k]);
      if (k < rows) x(k, lane) = own[k];
    }
  }

  SHEAF_TEAM_INLINE static void sweep(const gpu::Team& team, const Input<T>& a, Diagonal diagonal,
                                      const MatrixView<T>& x) {
    const int lane = team.rank();
    const MatrixView<T> triangle{scratch_after_combine<T>(team), side, side, 1, side, a.conjugated};
    for (int first = 0; first < a.rows; first += side) {
      const int height = lesser(side, a.rows - first);
      const MatrixView<T> level = x.row_range(first, first + height);
      load_block(team, triangle, a.block(first, first, height, height));
      const int next_end = lesser(first + 2 * side, a.rows);
      for (int k = 0; k < next_end; k += gpu::lanes) gpu::prefetch(&a(next_end - 1, lesser(k + lane, next_end - 1)));
      multiply_tiles(team, 0, 1, Blend<T>{T(-1), T(1)}, a.block(first, 0, height, first), x, level);
      gpu::finish_copies();
      team.lane_barrier();
      if (lane < height) triangle(lane, lane) = diagonal == Diagonal::stored ? reciprocal(triangle(lane, lane)) : T(1);
      team.lane_barrier();
      solve_block(team, triangle, level);
      team.lane_barrier();
    }
  }

  /// The lanes load pivots together, and each exchanges in its own column.
  SHEAF_TEAM_INLINE static void exchange(const gpu::Team& team, const Pivots& pivots, bool backwards,
                                         const MatrixView<T>& x) {
    const int lane = team.rank();
    const auto row = [&](int turn) { return backwards ? x.rows - 1 - turn : turn; };
    for (int done = 0; done < x.rows; done += gpu::lanes) {
      const int loaded = pivots(row(lesser(done + lane, x.rows - 1)));
      for (int turn = 0; turn < lesser(gpu::lanes, x.rows - done); ++turn) {
        const int other = team.shuffle(loaded, turn, gpu::lanes);
        if (lane >= x.columns) continue;
        const T value = x(other, lane);
        x(other, lane) = x(row(done + turn), lane);
        x(row(done + turn), lane) = value;
      }
    }
    team.lane_barrier();
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const PlacedJob<Work>& placed = jobs.of(team);
    const Work& job = placed.job;
    const SubstitutionKernel<T> kernel = job.kernel;
    const Sweeps& sweeps = kernel.sweeps;
    const Operand<T>& sides = job.matrices[1];
    const int n = agreed(team, sides.to.shape.rows);
    const int strips = divide_up(sides.to.shape.columns, side);
    const int index = static_cast<int>(team.index() - placed.first_team);
    const int member = index / strips;
    const int left = index % strips * side;
    const int right = lesser(left + side, sides.to.shape.columns);
    const MatrixView<T> x{scratch_after_combine<T>(team) + side * side, n, right - left, 1, leading(n)};
    const Crew<T> crew{team, gpu::lanes, team.rank()};

    if (kernel.from_identity) {
      assign(crew, x, [&](int i, int j) { return T(i == left + j); });
    } else {
      load_block(team, x, sides.from[member].column_range(left, right));
      gpu::finish_copies();
      team.lane_barrier();
    }
    if (magnitude(kernel.alpha - T(1)) != 0) assign(crew, x, [&](int i, int j) { return kernel.alpha * x(i, j); });

    const bool exchanges = job.pivots.from.exists();
    const bool before = sweeps.exchanges == Sweeps::Exchanges::before;
    if (exchanges && before) exchange(team, job.pivots.from[member], false, x);
    const Input<T> a = job.matrices[0].from[member].block(0, 0, n, n);
    SHEAF_UNROLL_BY(1)
    for (int upper = sweeps.triangles == Triangle::upper; upper <= (sweeps.triangles != Triangle::lower); ++upper) {
      sweep(team, upper ? (sweeps.mirrored ? a.adjoint() : a).turned() : a, upper ? sweeps.upper : sweeps.lower,
            upper ? x.upside_down() : x);
    }
    if (exchanges && !before) exchange(team, job.pivots.from[member], true, x);
    pair_up_block(team, x, sides.to[member].column_range(left, right),
                  [](const T* staged, T* home) { *home = *staged; });
  }

  static void start(Device& device, gpu::TeamShape shape, const JobList<Work>& list) {
    gpu::launch_teams<gpu::lanes, sizeof(T) <= 8 ? 16 : 12>(device, "sheaf::dense::tile_solve", shape, TileSolve{list});
  }

  static TeamPlan<Work> plan(const Work& job) {
    const MatrixView<T>& x = job.matrices[1].to.shape;
    return {start,
            {gpu::lanes, gpu::lanes, 0},
            job.count() * divide_up(x.columns, side),
            combine_bytes + std::size_t(side + leading(x.rows)) * side * sizeof(T)};
  }
};

}  // namespace sheaf::dense
