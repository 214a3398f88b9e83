// Passes in their many-thread shape: a slice and a column are a group of lanes. The groups of a slice's columns are
// neighbours, and so share its values in cache. Each launch reads the matrix while the one before it ends.
#include "kernels/backend/early_launch.hpp"
#include "kernels/backend/gpu_loops.hpp"
#include "kernels/sparse/sweep_update.hpp"

namespace sheaf {
namespace {

using gpu::lanes;

constexpr int small_team = 128;
template <int Block>
constexpr int large_team = Block == 1 ? 1024 : 256;

template <int Block, unsigned Terms = sweep_terms::any>
struct SliceWork {
  SweepView view;
  SweepPass pass;

  /// Steps whose loads are all issued before any is used.
  static constexpr int batch = Block == 1 ? 8 : Block == 2 ? 2 : 1;
  using Sums = std::array<Scalar, Block>;
  using Update = RowUpdate<Block, Terms, OneRow<Block>>;

  /// Over a share of the batches. It loads the update's vectors along with z, once earlier launches have written them.
  template <bool IsDiagonal>
  SHEAF_TEAM_INLINE Sums sum_steps(const SweepSlice& slice, int lane, int column, Update& update, int share,
                                   int shares) const {
    constexpr int area = Block * Block;
    const Scalar* const z = pass.z + view.work_start(column) + (IsDiagonal ? lane : 0);
    int steps = slice.steps;
    if (!IsDiagonal && slice.rows == 0) steps = (steps * value_unit - lane + lanes - 1) / lanes;
    Sums sums{};
    const auto load_vectors = [&] {
      gpu::await_earlier_launches();
      if (share == 0) update.load_vectors();
    };
    if (share * batch >= steps) load_vectors();
    for (int first = share * batch; first < steps; first += shares * batch) {
      const Scalar* values = view.values + (Offset{slice.first_unit} * value_unit + first * lanes) * area + lane;
      const Index* indices = view.indices + slice.first_index + (IsDiagonal ? first : first * lanes + lane);
      Index columns[batch];
      Scalar entries[batch][area];
      Scalar x[batch][Block];
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        const bool within = first + k < steps;
        columns[k] = !within ? 0 : IsDiagonal ? indices[k] : gpu::load_once(indices + k * lanes);
        SHEAF_UNROLL
        for (int e = 0; e < area; ++e) entries[k][e] = within ? gpu::load_once(values + (k * area + e) * lanes) : 0;
      }
      if (first == share * batch) load_vectors();
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        SHEAF_UNROLL
        for (int j = 0; j < Block; ++j) x[k][j] = first + k < steps ? z[j * view.rows + columns[k]] : 0;
      }
      SHEAF_UNROLL
      for (int k = 0; k < batch; ++k) {
        SHEAF_UNROLL
        for (int e = 0; e < area; ++e) sums[e / Block] += entries[k][e] * (entries[k][e] != 0 ? x[k][e % Block] : 0);
      }
    }
    return sums;
  }

  SHEAF_TEAM_INLINE void deliver(Index row, Index position, int column) const {
    SHEAF_UNROLL
    for (int i = 0; i < Block; ++i) {
      pass.x[column * pass.x_leading + row * Block + i] =
          pass.partner_weight * pass.partners[view.work_start(column, i) + position];
    }
  }

  SHEAF_TEAM_INLINE void finish(const Update& update, const Sums& sums, const OneRow<Block>& own, int column) const {
    update.finish(sums);
    if ((Terms & sweep_terms::gives_x) == 0 || pass.partners == nullptr) return;
    const bool is_first = own.position < view.paired;
    if ((own.row ^ 1) < view.rows) deliver(own.row ^ 1, own.position + (is_first ? view.paired : -view.paired), column);
    // The last of an odd number of rows has no partner.
    if (!is_first && (own.row | 1) == view.rows - 2) deliver(view.rows - 1, view.paired - 1, column);
  }

  /// With `IsShared` the team's groups share out the steps, and each needs Block * lanes scalars of scratch.
  template <bool IsShared = false>
  SHEAF_TEAM_INLINE void run_slice(const gpu::Team& team, Index index, int column) const {
    const int lane = team.rank() % lanes;
    const int share = IsShared ? team.rank() / lanes : 0;
    const int shares = IsShared ? team.size() / lanes : 1;
    const SweepSlice slice = view.slices[index + (pass.upper ? view.slice_count : 0)];
    const bool has_row = lane < static_cast<int>(slice.rows);
    const Index position = slice.first + (has_row ? lane : 0);
    const OneRow<Block> own{position, view.row_at[position]};
    Update update(view, pass, own, column);
    Sums sums = slice.is_diagonal ? sum_steps<true>(slice, lane, column, update, share, shares)
                                  : sum_steps<false>(slice, lane, column, update, share, shares);
    if constexpr (IsShared) {
      SHEAF_UNROLL
      for (int i = 0; i < Block; ++i) team.scratch()[i * team.size() + team.rank()] = sums[i];
      team.barrier();
      if (share > 0) return;
      for (int other = lanes + lane; other < team.size(); other += lanes) {
        SHEAF_UNROLL
        for (int i = 0; i < Block; ++i) sums[i] += team.scratch()[i * team.size() + other];
      }
    }
    if (slice.rows == 0) gpu::combine_lanes<lanes>(team, sums);
    if (has_row || lane == 0) finish(update, sums, own, column);
  }
};

/// Slices that are independent.
template <int Block, unsigned Terms>
struct RunSlices {
  SliceWork<Block, Terms> work;
  Index first;
  Index count;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    gpu::admit_next_launch();
    const int columns = work.pass.columns;
    const unsigned item = team.index() * (small_team / lanes) + team.rank() / lanes;
    const auto k = static_cast<Index>(columns == 1 ? item : item / columns);
    // Each triangle starts where the other one ended, which is still in cache.
    if (k < count) work.run_slice(team, first + (work.pass.upper ? count - 1 - k : k), item - k * columns);
  }
};

/// One team takes the pass's colours in turn.
template <int Block>
struct RunSmallColours {
  SliceWork<Block> work;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    gpu::admit_next_launch();
    const int columns = work.pass.columns;
    for (Index k = 0; k < work.pass.colours(); ++k) {
      const Index* const starts = work.view.colour_slices + work.pass.colour(k);
      for (int item = team.rank() / lanes; item < (starts[1] - starts[0]) * columns; item += team.size() / lanes) {
        work.run_slice(team, starts[0] + item / columns, item % columns);
      }
      team.barrier();
    }
  }
};

/// A team for each column of each slice: for very long rows, and for colours too small to fill the device otherwise.
template <int Block>
struct RunSharedSlices {
  SliceWork<Block> work;
  Index first;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    gpu::admit_next_launch();
    const int columns = work.pass.columns;
    work.template run_slice<true>(team, first + team.index() / columns, team.index() % columns);
  }
};

/// For rows without sums, which need no slices and few registers. They go backwards, to end where the next pass
/// starts.
template <int Block, unsigned Terms>
struct RunRows {
  SliceWork<Block, Terms> work;
  Index first;
  Index count;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    gpu::admit_next_launch();
    const Offset back = Offset{team.index()} * team.size() + team.rank();
    if (back >= count) return;
    const Index position = first + count - 1 - static_cast<Index>(back);
    const OneRow<Block> own{position, work.view.row_at[position]};
    gpu::await_earlier_launches();
    SHEAF_UNROLL_BY(1)
    for (int column = 0; column < work.pass.columns; ++column) {
      work.finish(RowUpdate<Block, Terms, OneRow<Block>>(work.view, work.pass, own, column).load_vectors(), {}, own,
                  column);
    }
  }
};

template <int Block, unsigned Terms>
struct PassLaunches {
  gpu::LaunchChain& chain;
  const SweepLayout& layout;
  const SweepPass& pass;
  int processors;

  static constexpr int threads = large_team<Block>;

  Index slices(Index first, Index end) const {
    return layout.colours[end].first_slice - layout.colours[first].first_slice;
  }
  /// With their padding.
  Offset entries(Index first, Index end) const {
    return Offset{layout.colours[end].first_units[pass.upper] - layout.colours[first].first_units[pass.upper]} *
           value_unit;
  }

  /// Without an order, one launch serves any colours. With one, a team takes those that it ends sooner than a launch.
  bool joins_others(Index colour) const {
    constexpr Offset few_entries = 512;
    if (layout.colours[colour].team_rows > 0) return false;
    return !pass.is_ordered || (Offset{slices(colour, colour + 1)} * pass.columns <= threads / lanes &&
                                entries(colour, colour + 1) * Block * pass.columns <= few_entries);
  }

  void run_rows(Index first, Index end) const {
    const Index position = layout.colours[first].first_position;
    const Index count = layout.colours[end].first_position - position;
    chain.launch<2 * small_team, (Block == 1 ? 6 : 1)>("sheaf::sweep::rows",
                                                       {divide_up(count, 2 * small_team), 2 * small_team},
                                                       RunRows<Block, Terms>{{layout.view, pass}, position, count});
  }

  void share_slices(Index first, Index count, int shares) const {
    chain.launch<threads>("sheaf::sweep::shared_slices",
                          {Offset{count} * pass.columns, shares * lanes, sizeof(Scalar) * Block * shares * lanes},
                          RunSharedSlices<Block>{{layout.view, pass}, first});
  }

  void run_slices(Index first, Index end) const {
    const SweepColour& colour = layout.colours[first];
    const Index count = slices(first, end) - colour.team_rows;
    const Offset batches = divide_up(entries(first, end), Offset{slices(first, end)} * lanes * SliceWork<Block>::batch);
    const Offset resident_groups = Offset{processors} * (Block == 1 ? 32 : 12);
    const Offset shares =
        std::min({batches, resident_groups / std::max(count, 1), Offset{std::min(8, threads / lanes)}});
    if (shares > 1) {
      share_slices(colour.first_slice, count, static_cast<int>(shares));
    } else {
      chain.launch<small_team, (Block == 1 ? 8 : 2)>(
          "sheaf::sweep::slices", {divide_up<Offset>(Offset{count} * pass.columns, small_team / lanes), small_team},
          RunSlices<Block, Terms>{{layout.view, pass}, colour.first_slice, count});
    }
    share_slices(colour.first_slice + count, colour.team_rows, threads / lanes);
  }

  void run() const {
    if (!pass.has_sum) return run_rows(pass.first_colour, pass.end_colour);
    for (Index k = 0, next = 0; k < pass.colours(); k = next) {
      next = k + 1;
      while (joins_others(pass.colour(k)) && next < pass.colours() && joins_others(pass.colour(next))) ++next;
      SliceWork<Block> work{layout.view, pass};
      const Index first = work.pass.first_colour = std::min(pass.colour(k), pass.colour(next - 1));
      const Index end = work.pass.end_colour = first + next - k;
      if (pass.is_ordered && next > k + 1) {
        chain.launch<threads>("sheaf::sweep::small_colours", {1, threads}, RunSmallColours<Block>{work});
      } else {
        entries(first, end) == 0 ? run_rows(first, end) : run_slices(first, end);
      }
    }
  }
};

}  // namespace

void run_passes(Gpu /*tag*/, Device& device, const SweepLayout& layout, std::span<const SweepPass> passes) {
  gpu::LaunchChain chain(device);
  for (const SweepPass& pass : passes) {
    with_sweep_kernel(layout.view, pass, [&]<int Block, unsigned Terms>() {
      PassLaunches<Block, Terms>{chain, layout, pass, device.properties().processors}.run();
    });
  }
}

void multiply_diagonal(Gpu /*tag*/, Device& device, const SweepLayout& layout, const Scalar* blocks,
                       const SweepPass& pass) {
  const MultiplyDiagonal body(layout, blocks, pass);
  gpu::for_each(device, "sheaf::sweep::diagonal", body.items(), body);
}

}  // namespace sheaf
