// Passes in their wide-SIMD shape: a slice is a few packs, and serves each column in turn while it is in cache.
#include <algorithm>

#include "kernels/backend/atomics.hpp"
#include "kernels/sparse/slice_sums.hpp"
#include "kernels/sparse/sweep_update.hpp"

namespace sheaf {
namespace {

template <int Block>
struct PackOfRows {
  using Value = Pack;
  Offset position;
  const Index* rows;

  SHEAF_INLINE Pack load(const Scalar* from) const { return load_pack(from + position); }
  SHEAF_INLINE void store(Scalar* to, const Pack& value) const { store_pack(to + position, value); }
  SHEAF_INLINE Pack take(const Scalar* from) const { return gather_pack(from, rows, Block); }
  SHEAF_INLINE void put(Scalar* to, const Pack& value) const {
    SHEAF_UNROLL
    for (int lane = 0; lane < pack_lanes; ++lane) to[Offset{rows[lane]} * Block] = value[lane];
  }
};

template <int Block, bool SkipZeros>
SHEAF_INLINE SliceSums<Block> sum_slice(const SweepView& view, const SweepSlice& slice, const Scalar* z) {
  const Scalar* values = view.values + Offset{slice.first_unit} * value_unit * Block * Block;
  const Index* indices = view.indices + slice.first_index;
  const Offset rows = view.rows;
  if (slice.is_diagonal) {
    return sum_steps<Block, SkipZeros>(
        values, slice.steps, [=](int step, int pack, int j) __attribute__((always_inline)) {
          return load_pack(z + j * rows + indices[step] + pack * pack_lanes);
        });
  }
  return sum_steps<Block, SkipZeros>(
      values, slice.steps, [=](int step, int pack, int j) __attribute__((always_inline)) {
        return gather_pack(z + j * rows, indices + step * cpu_slice_height + pack * pack_lanes);
      });
}

/// Apart from the loop that needs it, as padding seldom makes a NaN.
template <int Block>
[[gnu::noinline, gnu::cold]] SliceSums<Block> sum_skipping_zeros(const SweepView& view, const SweepSlice& slice,
                                                                 const Scalar* z) {
  return sum_slice<Block, true>(view, slice, z);
}

/// For a slice that is not full.
template <int Block>
[[gnu::noinline]] void run_by_rows(const SweepView& view, const SweepPass& pass, const SweepSlice& slice) {
  SliceSums<Block> sums{};
  if (pass.has_sum) sums = sum_slice<Block, false>(view, slice, pass.z);
  if (has_nan<Block>(sums)) sums = sum_skipping_zeros<Block>(view, slice, pass.z);
  for (int lane = 0; lane < std::max<int>(slice.rows, 1); ++lane) {
    std::array<Scalar, Block> own{};
    for (int i = 0; i < Block; ++i) {
      if (slice.rows > 0) own[i] = sums[i][lane / pack_lanes][lane % pack_lanes];
      for (int pack = 0; slice.rows == 0 && pack < slice_packs; ++pack) own[i] += sum_lanes(sums[i][pack]);
    }
    const OneRow<Block> row{slice.first + lane, view.row_at[slice.first + lane]};
    RowUpdate<Block, sweep_terms::any, OneRow<Block>>(view, pass, row, 0).load_vectors().finish(own);
  }
}

/// For the pass's first column. Returns the first slice that needs run_by_rows(), or the end. A call in this loop would
/// cost it its registers.
template <int Block, unsigned Terms>
[[gnu::noinline]] const SweepSlice* run_by_packs(const SweepView& shared_view, const SweepPass& shared_pass,
                                                 const SweepSlice* slice, const SweepSlice* end) {
  // Copies, which stores cannot alias.
  const SweepView view = shared_view;
  const SweepPass pass = shared_pass;
  for (; slice < end && slice->rows == cpu_slice_height; ++slice) {
    SliceSums<Block> sums{};
    if (Terms != sweep_terms::any || pass.has_sum) sums = sum_slice<Block, false>(view, *slice, pass.z);
    if (has_nan<Block>(sums)) sums = sum_skipping_zeros<Block>(shared_view, *slice, pass.z);
    const Offset first = slice->first;
    SHEAF_UNROLL
    for (int pack = 0; pack < slice_packs; ++pack) {
      const Offset position = first + Offset{pack} * pack_lanes;
      std::array<Pack, Block> own;
      SHEAF_UNROLL
      for (int i = 0; i < Block; ++i) own[i] = sums[i][pack];
      RowUpdate<Block, Terms, PackOfRows<Block>>(view, pass, {position, view.row_at + position}, 0)
          .load_vectors()
          .finish(own);
    }
  }
  return slice;
}

void run_slices(const SweepView& view, const SweepPass& pass, Index begin, Index end) {
  const SweepSlice* const slices = view.slices + (pass.upper ? view.slice_count : 0);
  const Index cached = pass.columns == 1 ? end - begin : 32 / view.block;
  with_sweep_kernel(view, pass, [&]<int Block, unsigned Terms>() {
    for (Index first = begin; first < end; first += cached) {
      const SweepSlice* const last = slices + std::min(end, first + cached);
      for (int column = 0; column < pass.columns; ++column) {
        SweepPass one = pass;
        one.b += column * pass.b_leading;
        one.x += column * pass.x_leading;
        for (Scalar** work : {&one.z, &one.saved, &one.to}) *work += view.work_start(column);
        const SweepSlice* slice = slices + first;
        while ((slice = run_by_packs<Block, Terms>(view, one, slice, last)) < last)
          run_by_rows<Block>(view, one, *slice++);
      }
    }
  });
}

void run_in_turn(const SweepLayout& layout, const SweepPass& pass) {
  const Offset grain = 1 + Offset{32768} * layout.view.slice_count / Offset(layout.values.size() + layout.view.rows);
  for (Index k = 0; k < pass.colours(); ++k) {
    const SweepColour* colour = &layout.colours[pass.colour(k)];
    const Index first = colour->first_slice;
    for_each_range("sheaf::sweep::execute", colour[1].first_slice - first, grain, [&](Offset begin, Offset end) {
      run_slices(layout.view, pass, static_cast<Index>(first + begin), static_cast<Index>(first + end));
    });
  }
}

int class_of(Index colour) { return std::min(colour, SweepRanges::classes - 1); }

/// Moves through the rows once. Each colour of each pass follows as closely as its entries allow, and so finds the
/// vectors, and any triangle that it reads again, in cache.
void run_interleaved(const SweepLayout& layout, std::span<const SweepPass> passes) {
  constexpr int classes = SweepRanges::classes;
  constexpr Offset finished = std::numeric_limits<Offset>::max();
  const SweepRanges& ranges = layout.ranges;
  // Shorter runs cost more in restarting streams than they save.
  constexpr Offset advance = 16384;
  thread_local std::vector<Index> cursors;
  cursors.clear();
  for (const SweepPass& pass : passes) {
    for (Index k = 0; k < pass.colours(); ++k) cursors.push_back(layout.colours[pass.colour(k)].first_slice);
  }
  for (Offset front = advance;; front += advance) {
    // For each class, the row below which all the earlier work is done.
    std::array<Offset, classes> done;
    done.fill(finished);
    std::array<Offset, classes> seen = done;
    Index* cursor = cursors.data();
    for (const SweepPass& pass : passes) {
      for (Index k = 0; k < pass.colours(); ++k, ++cursor) {
        const Index end = layout.colours[pass.colour(k) + 1].first_slice;
        const int own = class_of(pass.colour(k));
        if (k == 0 || pass.is_ordered) seen = done;
        Offset limit = front;
        for (int other = 0; other < classes; ++other) {
          const Index reach = ranges.reach[own * classes + other];
          if (reach >= 0) limit = std::min(limit, seen[other] - reach);
        }
        const Index begin = *cursor;
        while (*cursor < end && ranges.highest[*cursor] < limit) ++*cursor;
        if (*cursor > begin) run_slices(layout.view, pass, begin, *cursor);
        if (*cursor < end) done[own] = std::min<Offset>(done[own], ranges.lowest[*cursor]);
      }
    }
    if (std::ranges::min(done) == finished) return;
  }
}

}  // namespace

SweepRanges find_ranges(const SweepLayout& layout, const SweepPattern& given) {
  constexpr int classes = SweepRanges::classes;
  constexpr std::size_t cached_bytes = 256 << 10;
  constexpr Index most_colours = 64;
  const SweepView& view = layout.view;
  if (host_thread_count() > 1 || layout.values.bytes() < cached_bytes || layout.colour_count() > most_colours ||
      view.diagonal_block != view.block) {
    return {};
  }
  SweepRanges ranges{std::vector<Index>(std::size_t{classes} * classes, -1), std::vector<Index>(view.slice_count),
                     std::vector<Index>(view.slice_count)};
  for (Index row = 0; row < view.rows; ++row) {
    Index* reach = &ranges.reach[std::size_t{classes} * class_of(given.colours[row])];
    for (Index k = given.pattern.row_starts[row]; k < given.pattern.row_starts[row + 1]; ++k) {
      const Index column = given.pattern.column_indices[k];
      Index& most = reach[class_of(given.colours[column])];
      if (std::abs(column - row) > most) most = std::abs(column - row);
    }
  }
  for (int k = 0; k < classes * classes; ++k) {
    const int mirror = k % classes * classes + k / classes;
    ranges.reach[k] = std::max({ranges.reach[k], ranges.reach[mirror], k == mirror ? 0 : -1});
  }
  for (Index colour = 0; colour < layout.colour_count(); ++colour) {
    const Index first = layout.colours[colour].first_slice;
    const Index end = layout.colours[colour + 1].first_slice;
    for (Index index = first; index < end; ++index) {
      const SweepSlice& slice = view.slices[index];
      const auto [low, high] = std::ranges::minmax(std::span(view.row_at + slice.first, std::max<int>(slice.rows, 1)));
      ranges.lowest[index] = low;
      ranges.highest[index] = index == first ? high : std::max(high, ranges.highest[index - 1]);
    }
    for (Index k = end - 2; k >= first; --k) ranges.lowest[k] = std::min(ranges.lowest[k], ranges.lowest[k + 1]);
  }
  return ranges;
}

void run_passes(Cpu /*tag*/, Device& /*device*/, const SweepLayout& layout, std::span<const SweepPass> passes) {
  if (!layout.ranges.reach.empty()) return run_interleaved(layout, passes);
  for (const SweepPass& pass : passes) run_in_turn(layout, pass);
}

void multiply_diagonal(Cpu /*tag*/, Device& device, const SweepLayout& layout, const Scalar* blocks,
                       const SweepPass& pass) {
  const MultiplyDiagonal body(layout, blocks, pass);
  cpu::for_each_task(device, "sheaf::sweep::diagonal", body.items(), body);
}

}  // namespace sheaf
