// Products of larger matrices on the GPU's matrix unit. A team computes a block of c: its columns of b are shared in
// scratch, and each group of lanes streams its own rows of a.
#pragma once

#include "kernels/dense/teams/staging.hpp"

namespace sheaf::dense {

inline constexpr int most_product_groups = 8;

/// Each lane group has `Tiles` tiles side by side.
template <class T, int Tiles>
struct TileProduct {
  using Work = Job<ProductKernel<T>, T>;
  using MatrixTile = gpu::MatrixTile;
  static constexpr int width = Tiles * MatrixTile::columns;
  static constexpr int ahead = Tiles > 4 ? 8 : 4;
  /// The rows of b in each of two stages, of which one is filled while the other is used.
  static constexpr int stretch = 32;
  /// Columns an odd number of steps apart fall in different banks.
  static constexpr int leading = stretch + MatrixTile::depth;
  JobList<Work> jobs;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const PlacedJob<Work>& placed = jobs.of(team);
    const Work& job = placed.job;
    const int groups = team.size() / gpu::lanes;
    const int group = team.rank() / gpu::lanes;
    const int lane = team.rank() % gpu::lanes;
    const MatrixView<T>& whole = job.matrices[2].to.shape;
    const int across = divide_up(whole.columns, width);
    const int blocks = across * divide_up(whole.rows, groups * MatrixTile::rows);
    const int index = static_cast<int>(team.index() - placed.first_team);
    const int member = index / blocks;
    const int top = (index % blocks / across * groups + group) * MatrixTile::rows;
    const int left = index % blocks % across * width;
    const MatrixView<T> a = job.matrices[0].from[member];
    const MatrixView<T> b = job.matrices[1].from[member].column_range(left, lesser(left + width, whole.columns));
    const int own_row = top + MatrixTile::row(lane);
    const int own_step = MatrixTile::step(lane);
    const int depth = agreed(team, a.columns);

    const auto stage_at = [&](int first) {
      return MatrixView<T>{scratch_after_combine<T>(team) + first / stretch % 2 * width * leading,
                           stretch,
                           width,
                           1,
                           leading,
                           b.conjugated};
    };
    const auto start_staging = [&](int first) {
      const MatrixView<T> staged = stage_at(first);
      const int count = lesser(stretch, depth - first);
      load_block(team, staged, b.row_range(first, first + count));
      for (int k = count; k % MatrixTile::depth != 0; ++k) {
        for (int j = team.rank(); j < width; j += team.size()) staged(k, j) = T(0);
      }
    };
    const auto load = [&](int k, T(&to)[2]) {
      SHEAF_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int i = own_row + half * MatrixTile::rows / 2;
        to[half] = i < a.rows && k + own_step < depth ? a.get(i, k + own_step) : T(0);
      }
    };
    start_staging(0);
    T coming[ahead][2];
    SHEAF_UNROLL
    for (int turn = 0; turn < ahead; ++turn) load(turn * MatrixTile::depth, coming[turn]);
    prefetch_later_members(team, job.matrices[0].from, member, 1, index % blocks, blocks);
    prefetch_later_members(team, job.matrices[1].from, member, 1, index % blocks, blocks);

    SumTile<T> sums[Tiles] = {};
    for (int first = 0; first < depth; first += stretch) {
      gpu::finish_copies();
      team.barrier();
      if (first + stretch < depth) start_staging(first + stretch);
      const MatrixView<T> own_b = stage_at(first).block(own_step, MatrixTile::row(lane), stretch, width);
      SHEAF_UNROLL
      for (int turn = 0; turn < stretch / MatrixTile::depth; ++turn) {
        const int k = turn * MatrixTile::depth;
        if (first + k >= depth) break;
        SHEAF_UNROLL
        for (int tile = 0; tile < Tiles; ++tile)
          sums[tile].add_product(team, coming[turn % ahead], own_b.get(k, tile * MatrixTile::columns));
        load(first + k + ahead * MatrixTile::depth, coming[turn % ahead]);
      }
    }

    const Blend<T> blend = job.kernel.blend;
    const MatrixView<T> c = job.matrices[2].to[member];
    const MatrixView<T> own = c.block(own_row, left + 2 * own_step, c.rows - own_row, c.columns - left - 2 * own_step);
    const auto store = [&](const auto& body) {
      SHEAF_UNROLL
      for (int k = 0; k < 4 * Tiles; ++k) {
        const int i = k % 4 / 2 * MatrixTile::rows / 2;
        const int j = k / 4 * MatrixTile::columns + k % 2;
        if (i < own.rows && j < own.columns) body(i, j, blend.alpha * sums[k / 4][k % 4]);
      }
    };
    if (blend.part == Triangle::both && !blend.reads_c())
      return store([&](int i, int j, const T& product) { own(i, j) = product; });
    store([&](int i, int j, const T& product) {
      if (blend.covers(own_row + i, left + 2 * own_step + j))
        own(i, j) = blend.reads_c() ? product + blend.beta * own(i, j) : product;
    });
  }

  static void start(Device& device, gpu::TeamShape shape, const JobList<Work>& list) {
    gpu::launch_teams<most_product_groups * gpu::lanes, Tiles <= 4 && !is_complex<T> ? 3 : 2>(
        device, "sheaf::dense::tile_product", shape, TileProduct{list});
  }

  static TeamPlan<Work> plan(const Work& job, int groups) {
    const MatrixView<T>& c = job.matrices[2].to.shape;
    const int stages = job.matrices[0].from.shape.columns > stretch ? 2 : 1;
    return {start,
            {groups * gpu::lanes, groups * gpu::lanes, 0},
            job.count() * divide_up(c.rows, groups * MatrixTile::rows) * divide_up(c.columns, width),
            combine_bytes + stages * width * leading * sizeof(T)};
  }
};

}  // namespace sheaf::dense
