// Products of larger matrices on the GPU's matrix unit, which works in double precision. A team computes a block of c:
// its columns of b are shared in scratch, and each group of lanes streams its own rows of a.
#include "kernels/dense/teams/special.hpp"

namespace sheaf::dense {
namespace {

using gpu::MatrixTile;

constexpr int most_groups = 8;

/// A MatrixTile of any type.
template <class T>
struct SumTile {
  MatrixTile real;
  MatrixTile imaginary;

  SHEAF_TEAM_INLINE void add_product(const gpu::Team& team, const T (&left)[2], const T& right) {
    if constexpr (is_complex<T>) {
      real.add_product(team, {left[0].re, left[1].re}, right.re);
      imaginary.add_product(team, {left[0].re, left[1].re}, right.im);
      real.add_product(team, {left[0].im, left[1].im}, -right.im);
      imaginary.add_product(team, {left[0].im, left[1].im}, right.re);
    } else {
      real.add_product(team, {left[0], left[1]}, right);
    }
  }

  SHEAF_TEAM_INLINE T operator[](int k) const {
    if constexpr (is_complex<T>) {
      return T(real.entries[k], imaginary.entries[k]);
    } else {
      return T(real.entries[k]);
    }
  }
};

/// Each lane group has `Tiles` tiles side by side. The launch's panel is the depth that scratch holds.
template <class T, int Tiles>
struct TileProduct {
  using Work = Job<ProductKernel<T>, T>;
  static constexpr int width = Tiles * MatrixTile::columns;
  static constexpr int ahead = Tiles > 4 ? 8 : 4;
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
    const int leading = jobs.panel;
    T* staged = scratch_after_combine<T>(team);

    SumTile<T> sums[Tiles] = {};
    for (int first = 0; first < a.columns; first += leading) {
      const int depth = agreed(team, lesser(leading, a.columns - first));
      if (first > 0) team.barrier();
      for (int j = group; j < b.columns; j += groups) {
        for (int k = lane; k < round_up(depth, MatrixTile::depth); k += gpu::lanes) {
          k < depth ? gpu::start_copy(staged + j * leading + k, &b(first + k, j))
                    : void(staged[j * leading + k] = T(0));
        }
      }
      const auto load = [&](int k, T(&to)[2]) {
        SHEAF_UNROLL
        for (int half = 0; half < 2; ++half) {
          const int i = own_row + half * MatrixTile::rows / 2;
          to[half] = i < a.rows && k + own_step < depth ? a.get(i, first + k + own_step) : T(0);
        }
      };
      T coming[ahead][2];
      SHEAF_UNROLL
      for (int turn = 0; turn < ahead; ++turn) load(turn * MatrixTile::depth, coming[turn]);
      gpu::finish_copies();
      team.barrier();
      const MatrixView<T> own_b{
          staged + MatrixTile::row(lane) * leading + own_step, depth, width, 1, leading, b.conjugated};
      for (int done = 0; done < depth; done += ahead * MatrixTile::depth) {
        SHEAF_UNROLL
        for (int turn = 0; turn < ahead; ++turn) {
          const int k = done + turn * MatrixTile::depth;
          if (k >= depth) break;
          SHEAF_UNROLL
          for (int tile = 0; tile < Tiles; ++tile)
            sums[tile].add_product(team, coming[turn], own_b.get(k, tile * MatrixTile::columns));
          load(k + ahead * MatrixTile::depth, coming[turn]);
        }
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
    gpu::launch_teams<most_groups * gpu::lanes, Tiles <= 4 && !is_complex<T> ? 3 : 2>(
        device, "sheaf::dense::tile_product", shape, TileProduct{list});
  }
};

}  // namespace

template <class T>
PlanOf<ProductKernel<T>, T> plan_special(const Device& device, const Job<ProductKernel<T>, T>& job,
                                         const std::optional<Launch>& wish) {
  const MatrixView<T>& c = job.matrices[2].to.shape;
  const int depth = job.matrices[0].home().shape.columns;
  // The general kernel has more members in a team, which suits small ones and compact ones.
  const int least = wish ? 1 : job.matrices[2].to.width_bits > 0 ? 33 : 12;
  PlanOf<ProductKernel<T>, T> plan;
  if (gpu::lanes != MatrixTile::lanes || std::min({c.rows, c.columns, depth}) < least ||
      magnitude(job.kernel.blend.alpha) == 0)
    return plan;
  // Blocks are made equal, so that little of the last is wasted.
  const auto even_share = [](int count, int most) { return divide_up(count, divide_up(count, most)); };
  const int groups = even_share(divide_up(c.rows, MatrixTile::rows),
                                std::clamp(wish ? wish->threads / gpu::lanes : most_groups, 1, most_groups));
  constexpr int most_tiles = is_complex<T> ? 4 : 7;
  const int tiles = even_share(divide_up(c.columns, MatrixTile::columns),
                               wish ? std::clamp(wish->lanes / 8, 1, most_tiles) : most_tiles);
  const int column_bytes = tiles * MatrixTile::columns * sizeof(T);
  const int deepest = std::min<int>(132, (device.properties().scratch_bytes - combine_bytes) / column_bytes - 8);
  // Columns an odd number of steps apart fall in different banks.
  const int leading = (divide_up(even_share(depth, deepest), MatrixTile::depth) | 1) * MatrixTile::depth;
  with_constant<1, most_tiles>(tiles, [&]<int Tiles>() {
    plan = {
        TileProduct<T, Tiles>::start,
        {groups * gpu::lanes, groups * gpu::lanes, leading},
        job.count() * divide_up(c.rows, groups * MatrixTile::rows) * divide_up(c.columns, TileProduct<T, Tiles>::width),
        std::size_t(combine_bytes + leading * column_bytes)};
  });
  return plan;
}

SHEAF_INSTANTIATE_PLANS(ProductKernel);

}  // namespace sheaf::dense
