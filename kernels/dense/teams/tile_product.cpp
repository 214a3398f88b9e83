// Products of larger matrices of doubles, on the GPU's matrix unit. A team computes a block of c: its columns of b are
// shared in scratch, and each group of lanes streams its own rows of a.
#include "kernels/dense/teams/special.hpp"

namespace sheaf::dense {
namespace {

using Work = Job<ProductKernel<double>, double>;
using gpu::MatrixTile;

constexpr int most_groups = 8;

/// Each lane group has `Tiles` tiles side by side. The launch's panel is the depth that scratch holds.
template <int Tiles>
struct TileProduct {
  static constexpr int width = Tiles * MatrixTile::columns;
  static constexpr int ahead = Tiles > 4 ? 8 : 4;
  JobList<Work> jobs;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const PlacedJob<Work>& placed = jobs.of(team);
    const Work& job = placed.job;
    const int groups = team.size() / gpu::lanes;
    const int group = team.rank() / gpu::lanes;
    const int lane = team.rank() % gpu::lanes;
    const MatrixView<double>& whole = job.matrices[2].to.shape;
    const int across = divide_up(whole.columns, width);
    const int blocks = across * divide_up(whole.rows, groups * MatrixTile::rows);
    const int index = static_cast<int>(team.index() - placed.first_team);
    const int member = index / blocks;
    const int top = (index % blocks / across * groups + group) * MatrixTile::rows;
    const int left = index % blocks % across * width;
    const MatrixView<double> a = job.matrices[0].from[member];
    const MatrixView<double> b = job.matrices[1].from[member].column_range(left, lesser(left + width, whole.columns));
    const int own_row = top + MatrixTile::row(lane);
    const int own_step = MatrixTile::step(lane);
    const int leading = jobs.panel;
    double* staged = scratch_after_combine<double>(team);

    MatrixTile sums[Tiles] = {};
    for (int first = 0; first < a.columns; first += leading) {
      const int depth = agreed(team, lesser(leading, a.columns - first));
      if (first > 0) team.barrier();
      for (int j = group; j < b.columns; j += groups) {
        for (int k = lane; k < round_up(depth, MatrixTile::depth); k += gpu::lanes) {
          k < depth ? gpu::start_copy(staged + j * leading + k, &b(first + k, j)) : void(staged[j * leading + k] = 0);
        }
      }
      const auto load = [&](int k, double(&to)[2]) {
        SHEAF_UNROLL
        for (int half = 0; half < 2; ++half) {
          const int i = own_row + half * MatrixTile::rows / 2;
          to[half] = i < a.rows && k + own_step < depth ? a(i, first + k + own_step) : 0;
        }
      };
      double coming[ahead][2];
      SHEAF_UNROLL
      for (int turn = 0; turn < ahead; ++turn) load(turn * MatrixTile::depth, coming[turn]);
      gpu::finish_copies();
      team.barrier();
      const double* own_b = staged + MatrixTile::row(lane) * leading + own_step;
      for (int done = 0; done < depth; done += ahead * MatrixTile::depth) {
        SHEAF_UNROLL
        for (int turn = 0; turn < ahead; ++turn) {
          const int k = done + turn * MatrixTile::depth;
          if (k >= depth) break;
          SHEAF_UNROLL
          for (int tile = 0; tile < Tiles; ++tile)
            sums[tile].add_product(team, coming[turn], own_b[tile * MatrixTile::columns * leading + k]);
          load(k + ahead * MatrixTile::depth, coming[turn]);
        }
      }
    }

    const Blend<double> blend = job.kernel.blend;
    const MatrixView<double> c = job.matrices[2].to[member];
    const MatrixView<double> own =
        c.block(own_row, left + 2 * own_step, c.rows - own_row, c.columns - left - 2 * own_step);
    const auto store = [&](const auto& body) {
      SHEAF_UNROLL
      for (int k = 0; k < 4 * Tiles; ++k) {
        const int i = k % 4 / 2 * MatrixTile::rows / 2;
        const int j = k / 4 * MatrixTile::columns + k % 2;
        if (i < own.rows && j < own.columns) body(i, j, blend.alpha * sums[k / 4].entries[k % 4]);
      }
    };
    if (blend.part == Triangle::both && !blend.reads_c())
      return store([&](int i, int j, double product) { own(i, j) = product; });
    store([&](int i, int j, double product) {
      if (blend.covers(own_row + i, left + 2 * own_step + j))
        own(i, j) = blend.reads_c() ? product + blend.beta * own(i, j) : product;
    });
  }

  static void start(Device& device, gpu::TeamShape shape, const JobList<Work>& list) {
    gpu::launch_teams<most_groups * gpu::lanes, Tiles <= 4 ? 3 : 2>(device, "sheaf::dense::tile_product", shape,
                                                                    TileProduct{list});
  }
};

}  // namespace

std::optional<TeamPlan<Work>> plan_special(const Device& device, const Work& job, const std::optional<Launch>& wish) {
  const MatrixView<double>& c = job.matrices[2].to.shape;
  const int depth = job.matrices[0].home().shape.columns;
  std::optional<TeamPlan<Work>> plan;
  if (gpu::lanes != MatrixTile::lanes ||
      std::min({c.rows, c.columns, depth}) < (wish                                ? 1
                                              : job.matrices[2].to.width_bits > 0 ? 33
                                                                                  : 12) ||
      job.kernel.blend.alpha == 0)
    return plan;
  // Blocks are made equal, so that little of the last is wasted.
  const auto even_share = [](int count, int most) { return divide_up(count, divide_up(count, most)); };
  const int groups = even_share(divide_up(c.rows, MatrixTile::rows),
                                std::clamp(wish ? wish->threads / gpu::lanes : most_groups, 1, most_groups));
  constexpr int most_tiles = 7;
  const int tiles = even_share(divide_up(c.columns, MatrixTile::columns),
                               wish ? std::clamp(wish->lanes / 8, 1, most_tiles) : most_tiles);
  const int column_bytes = tiles * MatrixTile::columns * sizeof(double);
  const int deepest = std::min<int>(132, (device.properties().scratch_bytes - combine_bytes) / column_bytes - 8);
  // Columns an odd number of steps apart fall in different banks.
  const int leading = (divide_up(even_share(depth, deepest), MatrixTile::depth) | 1) * MatrixTile::depth;
  with_constant<1, most_tiles>(tiles, [&]<int Tiles>() {
    plan = {
        TileProduct<Tiles>::start,
        {groups * gpu::lanes, groups * gpu::lanes, leading},
        job.count() * divide_up(c.rows, groups * MatrixTile::rows) * divide_up(c.columns, TileProduct<Tiles>::width),
        std::size_t(combine_bytes + leading * column_bytes)};
  });
  return plan;
}

}  // namespace sheaf::dense
