// Factors a pack of lines, straight from the blocks' own places.
#include "kernels/lines/simd_blocks.hpp"
#include "kernels/lines/steps.hpp"

namespace sheaf::simd_lines {
namespace {

using dense::lanes_of;
using dense::MatrixView;

/// Reads one band of a step into a block of packs.
template <class V>
[[gnu::noinline]] void gather(const LineSource& source, Band band, const EachLane<V, const Index*>& rows, Index step,
                              int size, V* to) {
  EachLane<V, const Scalar*> from;
  EachLane<V, int> row_steps;
  EachLane<V, int> column_steps;
  bool are_whole = true;
  bool have_whole_rows = true;
  SHEAF_UNROLL
  for (int lane = 0; lane < lanes_of<V>; ++lane) {
    const MatrixView<const Scalar> block = source.block(band, rows[lane][step], size);
    from[lane] = block.data;
    row_steps[lane] = block.row_step;
    column_steps[lane] = block.column_step;
    are_whole &= block.row_step == 1 && block.column_step == size;
    have_whole_rows &= block.column_step == 1;
  }
  if (are_whole) return load_across(from, size * size, to);
  for (int i = 0; i < size; ++i) {
    if (have_whole_rows) {
      load_across(from, size, to + i, size);
    } else {
      for (int j = 0; j < size; ++j) {
        EachLane<V, const Scalar*> entries;
        for (int lane = 0; lane < lanes_of<V>; ++lane) entries[lane] = from[lane] + j * column_steps[lane];
        load_across(entries, 1, to + i + j * size);
      }
    }
    for (int lane = 0; lane < lanes_of<V>; ++lane) from[lane] += row_steps[lane];
  }
}

/// Writes the live lanes of a block, and nothing after them.
template <class V>
[[gnu::noinline]] void keep(const V* block, int entries, int live, bool streams, Scalar* to) {
  int entry = 0;
  if constexpr (lanes_of < V >> 1) {
    if (streams && live == pack_lanes) {
      for (; entry < entries; ++entry) stream_pack(to + entry * pack_lanes, block[entry]);
    }
    for (; entry * live + pack_lanes <= entries * live; ++entry) store_pack(to + entry * live, block[entry]);
  }
  for (; entry < entries; ++entry) {
    for (int lane = 0; lane < live; ++lane) to[entry * live + lane] = in_lane(block[entry], lane);
  }
}

/// The closer look at a step that the quick tests doubt.
template <class V>
struct Inquiry {
  const LinePack& pack;
  const LineSource& source;
  int size;
  SegmentFault* faults;

  /// `eliminated` is the diagonal of the block that `inverse` inverts.
  [[gnu::noinline]] void hold(Index step, int live, const V* given, const V* eliminated, const V* inverse) const {
    auto is_singular = V(0) < 0;
    for (int j = 0; j < size; ++j) {
      for (int i = 0; i < size; ++i) is_singular |= !is_regular(given[i + j * size], inverse[j + i * size]);
    }
    const V singular = dense::choose(is_singular, V(1), V(0));
    for (int lane = 0; lane < live; ++lane) {
      SegmentFault& first = faults[pack.segments[lane]];
      if (first.fault != BlockFault::none) continue;
      bool is_finite = true;
      bool is_unstable = false;
      for (int i = 0; i < size; ++i) {
        const Scalar entry = in_lane(eliminated[i], lane);
        is_finite = is_finite && std::isfinite(entry);
        is_unstable = is_unstable || (has_grown(entry, in_lane(given[i + i * size], lane)) &&
                                      has_grown(entry, largest_in_row(lane, step, i)));
      }
      if (is_finite && !is_unstable && in_lane(singular, lane) == 0) continue;
      first = {pack.segments[lane], pack.rows[lane][step],
               is_finite && is_unstable ? BlockFault::unstable : BlockFault::singular};
    }
  }

  Scalar largest_in_row(int lane, Index step, int i) const {
    Scalar largest = 0;
    for (const Band band : {Band::lower, Band::diagonal, Band::upper}) {
      if ((band == Band::lower && step == 0) || (band == Band::upper && step + 1 == pack.lengths[lane])) continue;
      const MatrixView<const Scalar> block = source.block(band, pack.rows[lane][step], size);
      for (int j = 0; j < size; ++j) largest = dense::larger(largest, std::fabs(block(i, j)));
    }
    return largest;
  }
};

/// False only if no entry has grown and all are regular, which a sum of squares shows in two operations for each.
template <class V>
SHEAF_INLINE bool is_doubtful(int size, const V* given, const V* eliminated, const V* inverse) {
  V total = 0;
  auto grown = total < 0;
  for (int j = 0; j < size; ++j) {
    V squares = 0;
    for (int i = 0; i < size; ++i) {
      const V product = given[i + j * size] * inverse[j + i * size];
      squares += product * product;
    }
    total += squares;
    grown |= has_grown(eliminated[j], given[j + j * size]);
  }
  // The sum bounds each product that is larger than 1.
  return in_any_lane(grown || !is_regular(total, V(1)));
}

template <class V, int N>
void factor(const LinePack& pack, int any_size, const LineSource& source, bool streams, Scalar* work,
            SegmentFault* faults) {
  const int size = N > 0 ? N : any_size;
  const int entries = size * size;
  V* const given = reinterpret_cast<V*>(work);
  V* const side = given + entries;
  V* const ahead = side + entries;
  V* const inverse = ahead + entries;
  V* const eliminated = inverse + entries;
  Exchanges<V> exchanges(inverse, size, reinterpret_cast<Index*>(eliminated + size));
  const Inquiry<V> inquiry{pack, source, size, faults};
  auto meanwhile = [] {};
  Scalar* rising = pack.begin;
  Scalar* falling = pack.end;
  for (int live = pack.lines; live > 0; --live) {
    const auto rows = pack.live_rows<V>(live);
    const int kept = entries * live;
    for (Index step = pack.first_step(live); step < pack.end_step(live); ++step) {
      if (step == 0) {
        gather(source, Band::diagonal, rows, step, size, given);
        std::copy_n(given, entries, inverse);
      } else {
        gather(source, Band::upper, rows, step - 1, size, side);
        multiply_blocks<N, false>(size, side, inverse, side, ahead, meanwhile);
        keep(ahead, entries, live, streams, falling -= kept);
        gather(source, Band::lower, rows, step, size, side);
        keep(side, entries, live, streams, std::exchange(rising, rising + kept));
        gather(source, Band::diagonal, rows, step, size, given);
        multiply_blocks<N, true>(size, given, side, ahead, inverse, meanwhile);
      }
      for (int i = 0; i < size; ++i) eliminated[i] = inverse[i + i * size];
      invert_block<N>(inverse, size, exchanges, meanwhile);
      keep(inverse, entries, live, streams, std::exchange(rising, rising + kept));
      if (is_doubtful(size, given, eliminated, inverse)) inquiry.hold(step, live, given, eliminated, inverse);
    }
  }
  if (streams) finish_streams();
}

template <class V>
void walk_to_corners(const LinePack& pack, int size, Index first_segment, Scalar* blocks, Scalar* work) {
  // The weights of far rows decay to nothing.
  [[maybe_unused]] const FlushedSubnormals flushed;
  const dense::CpuWorker<V> worker;
  const Offset entries = Offset{size} * size;
  const auto room = [&](int k) { return MatrixView<V>{reinterpret_cast<V*>(work) + k * entries, size, size}; };
  CornerWalk<V> walk{room(0), room(1), room(2), room(3)};
  const MatrixView<V> ahead = room(4);
  const MatrixView<V> lower = room(5);
  const MatrixView<V> inverse = room(6);
  const Scalar* rising = pack.begin;
  const Scalar* falling = pack.end;
  for (int live = pack.lines; live > 0; --live) {
    const Offset kept = entries * live;
    const auto read = [&](const Scalar* from, const MatrixView<V>& to) {
      for (Offset entry = 0; entry < entries; ++entry) to.data[entry] = load_entry<V>(from + entry * live);
    };
    for (Index step = pack.first_step(live); step < pack.end_step(live); ++step) {
      if (step > 0) {
        read(falling -= kept, ahead);
        read(std::exchange(rising, rising + kept), lower);
      }
      read(std::exchange(rising, rising + kept), inverse);
      step == 0 ? walk.start(worker, inverse) : walk.advance(worker, ahead, lower, inverse);
    }
    if (pack.first_step(live) < pack.end_step(live))
      dense::multiply(worker, dense::Blend<Scalar>{1, 0}, walk.row, inverse, ahead);
    Scalar* to = blocks + 4 * entries * (pack.segments[live - 1] - first_segment);
    for (const V* corner : {walk.corner.data, ahead.data, walk.column.data, inverse.data}) {
      for (Offset entry = 0; entry < entries; ++entry) *to++ = in_lane(corner[entry], live - 1);
    }
  }
}

}  // namespace

void factor_pack(const LinePack& pack, int size, const LineSource& source, bool streams, Scalar* work,
                 SegmentFault* faults) {
  if (pack.is_lone) return factor<Scalar, 0>(pack, size, source, streams, work, faults);
  with_block_size(size, [&]<int N>() { factor<Pack, N>(pack, size, source, streams, work, faults); });
}

void find_corners(const LinePack& pack, int size, Index first_segment, Scalar* blocks, Scalar* work) {
  (pack.is_lone ? walk_to_corners<Scalar> : walk_to_corners<Pack>)(pack, size, first_segment, blocks, work);
}

}  // namespace sheaf::simd_lines
