// Factors a pack of lines, straight from the blocks' own places.
#include "kernels/lines/simd_blocks.hpp"
#include "kernels/lines/simd_column.hpp"
#include "kernels/lines/steps.hpp"

namespace sheaf::simd_lines {
namespace {

using dense::lanes_of;
using dense::MatrixView;

/// Reads blocks that are not all column-major.
template <class V>
[[gnu::noinline]] void gather_rows(const LineSource& source, Band band, const EachLane<V, const Index*>& rows,
                                   Index step, int size, V* to) {
  EachLane<V, MatrixView<const Scalar>> blocks;
  bool have_whole_rows = true;
  SHEAF_UNROLL
  for (int lane = 0; lane < lanes_of<V>; ++lane) {
    blocks[lane] = source.block(band, rows[lane][step], size);
    have_whole_rows &= blocks[lane].column_step == 1;
  }
  const int run = have_whole_rows ? size : 1;
  for (int j = 0; j < size; j += run) {
    for (int i = 0; i < size; ++i) {
      EachLane<V, const Scalar*> from;
      SHEAF_UNROLL
      for (int lane = 0; lane < lanes_of<V>; ++lane) from[lane] = &blocks[lane](i, j);
      load_across(from, run, to + i + j * size, size);
    }
  }
}

/// Reads one band of a step into a block of packs.
template <class V>
SHEAF_INLINE void gather(const LineSource& source, Band band, const EachLane<V, const Index*>& rows, Index step,
                         int size, V* to) {
  EachLane<V, const Scalar*> from;
  SHEAF_UNROLL
  for (int lane = 0; lane < lanes_of<V>; ++lane) {
    const MatrixView<const Scalar> block = source.block(band, rows[lane][step], size);
    if (size > 1 && (block.row_step != 1 || block.column_step != size))
      return gather_rows(source, band, rows, step, size, to);
    from[lane] = block.data;
  }
  load_across(from, size * size, to);
}

/// Writes the live lanes of a block, and nothing after them.
template <class V>
[[gnu::noinline]] void keep_some(const V* block, int size, const KeptBlock& kept, int live) {
  for (int j = 0; j < size; ++j, block += size) {
    Scalar* const to = kept_column(kept, j, size * live);
    int i = 0;
    if constexpr (lanes_of<V> != 1) {
      for (; i * live + pack_lanes <= size * live; ++i) store_pack(to + i * live, block[i]);
      for (; i < size; ++i) {
        SHEAF_UNROLL
        for (int lane = 0; lane < pack_lanes - 1; ++lane) {
          if (lane < live) to[i * live + lane] = block[i][lane];
        }
      }
    } else {
      std::copy_n(block, size, to);
    }
  }
}

template <int N, class V>
[[gnu::noinline]] void keep_columns(const V* block, int any_size, const LinePack& pack, Offset slot, int live,
                                    bool streams) {
  const int size = N > 0 ? N : any_size;
  KeptBlock kept = pack.block_at(slot, size);
  if constexpr (lanes_of<V> != 1) {
    const auto keep_all = [&](const auto& store) __attribute__((always_inline)) {
      SHEAF_UNROLL
      for (int plane = 0; plane < planes; ++plane) {
        SHEAF_UNROLL_BY(1)
        for (int j = plane; j < size; j += planes) {
          for (int i = 0; i < size; ++i, kept[plane] += pack_lanes) store(kept[plane], block[i + j * size]);
        }
      }
    };
    if (live == pack_lanes && streams) return keep_all([](Scalar* to, const V& value) { stream_pack(to, value); });
    if (live == pack_lanes) return keep_all([](Scalar* to, const V& value) { store_pack(to, value); });
  }
  keep_some(block, size, pack.block_at(slot, size), live);
}

/// A call would cost a pack of scalars more than its arithmetic.
template <int N, class V>
SHEAF_INLINE void keep(const V* block, int size, const LinePack& pack, Offset slot, int live, bool streams) {
  if constexpr (N == 1) {
    if (live == pack_lanes)
      return streams ? stream_pack(pack.factors + slot, *block) : store_pack(pack.factors + slot, *block);
  }
  keep_columns<N>(block, size, pack, slot, live, streams);
}

/// The hardware foresees only rows that follow each other, and the blocks of others only if they are large.
[[gnu::noinline]] void ask_for_step(const LinePack& pack, const LineSource& source, Index step, int size) {
  for (int lane = 0; step + 1 < pack.lengths[lane]; ++lane) {
    const Index* const row = pack.rows[lane] + step;
    if (source.placed.places != nullptr && step + 2 < pack.lengths[lane])
      __builtin_prefetch(source.placed.places + row[2]);
    for (const Band band : {Band::lower, Band::diagonal, Band::upper}) {
      const MatrixView<const Scalar> block = source.block(band, *row, size);
      if (block.row_step == 1) prefetch(block.data, size * size);
      for (int i = 0; block.row_step != 1 && i < size; ++i) prefetch(&block(i, 0), size);
    }
  }
}

/// The closer look at a step that the quick tests doubt.
template <class V>
struct Inquiry {
  const LinePack& pack;
  const Factoring& factoring;

  /// `eliminated` is the block that `inverse` inverts.
  [[gnu::noinline]] void hold(Index step, int live, const V* given, const V* eliminated, const V* inverse) const {
    const auto& [size, source, limit, streams, faults] = factoring;
    auto is_singular = V(0) < 0;
    for (int j = 0; j < size; ++j) {
      for (int i = 0; i < size; ++i) is_singular |= !is_regular(given[i + j * size], inverse[j + i * size]);
    }
    const V singular = dense::choose(is_singular, V(1), V(0));
    for (int lane = 0; lane < live; ++lane) {
      SegmentFault& first = faults[pack.segments[lane]];
      if (first.fault != BlockFault::none) continue;
      const GivenRow row(source, pack.rows[lane][step], size, step > 0, step + 1 < pack.lengths[lane]);
      bool is_finite = true;
      bool has_unstable = false;
      for (int j = 0; j < size; ++j) {
        for (int i = 0; i < size; ++i) {
          const Scalar entry = in_lane(eliminated[i + j * size], lane);
          is_finite = is_finite && std::isfinite(entry);
          has_unstable = has_unstable ||
                         (has_grown(entry, row.diagonal(j, j), limit) && is_unstable(entry, i, j, size, row, limit));
        }
      }
      if (is_finite && !has_unstable && in_lane(singular, lane) == 0) continue;
      first = {pack.segments[lane], pack.rows[lane][step],
               is_finite && has_unstable ? BlockFault::unstable : BlockFault::singular};
    }
  }
};

/// False only if no entry has grown and all are regular, which a sum of squares shows in two operations for each.
template <class V>
SHEAF_INLINE bool is_doubtful(int size, Scalar limit, const V* given, const V* eliminated, const V* inverse) {
  V total = 0;
  auto grown = total < 0;
  for (int j = 0; j < size; ++j) {
    V squares = 0;
    V largest = 0;
    V largest_given = 0;
    for (int i = 0; i < size; ++i) {
      const V product = given[i + j * size] * inverse[j + i * size];
      squares += product * product;
      largest_given = dense::larger(largest_given, V(dense::magnitude(given[i + j * size])));
      largest = dense::larger(largest, V(dense::magnitude(eliminated[i + j * size])));
    }
    total += squares;
    grown |= has_grown(largest, largest_given, limit);
    if (!in_any_lane(has_grown(eliminated[j + j * size], given[j + j * size], limit))) continue;
    V in_row = 0;
    for (int k = 0; k < size; ++k) in_row = dense::larger(in_row, V(dense::magnitude(given[j + k * size])));
    grown |= has_grown(eliminated[j + j * size], in_row, limit);
  }
  // The sum bounds each product that is larger than 1.
  return in_any_lane(grown || !is_regular(total, V(1)));
}

template <class V, int N>
void factor(const LinePack& pack, const Factoring& factoring, Scalar* work) {
  const int size = N > 0 ? N : factoring.size;
  const LineSource& source = factoring.source;
  const bool streams = factoring.streams;
  const int entries = size * size;
  V* const given = reinterpret_cast<V*>(work);
  V* const side = given + entries;
  V* const ahead = side + entries;
  V* const inverse = ahead + entries;
  V* const eliminated = inverse + entries;
  Exchanges<N, V> exchanges(inverse, size, eliminated + entries);
  const Inquiry<V> inquiry{pack, factoring};
  Offset rising = 0;
  Offset falling = pack.slots;
  for (int live = pack.lines; live > 0; --live) {
    const auto rows = pack.live_rows<V>(live);
    for (Index step = pack.first_step(live); step < pack.end_step(live); ++step) {
      if (size > 1 && size < 9 && step + 2 < pack.lengths[0] && rows[0][step + 2] != rows[0][step + 1] + 1)
        ask_for_step(pack, source, step + 2, size);
      if (step == 0) {
        gather(source, Band::diagonal, rows, step, size, given);
        std::copy_n(given, entries, inverse);
      } else {
        gather(source, Band::upper, rows, step - 1, size, side);
        multiply_blocks<N, false>(size, side, inverse, side, ahead);
        keep<N>(ahead, size, pack, falling -= live, live, streams);
        gather(source, Band::lower, rows, step, size, side);
        keep<N>(side, size, pack, std::exchange(rising, rising + live), live, streams);
        gather(source, Band::diagonal, rows, step, size, given);
        multiply_blocks<N, true>(size, given, side, ahead, inverse);
      }
      for (int k = 0; k < entries; ++k) eliminated[k] = inverse[k];
      invert_block<N>(inverse, size, exchanges);
      keep<N>(inverse, size, pack, std::exchange(rising, rising + live), live, streams);
      if (is_doubtful(size, factoring.growth_limit, given, eliminated, inverse))
        inquiry.hold(step, live, given, eliminated, inverse);
    }
  }
  if (streams) finish_streams();
}

template <int N>
using Columns = std::array<Column<N>, N>;

/// Gauss-Jordan elimination, which gives up where a pivot would be exchanged.
template <int N>
SHEAF_INLINE bool invert_columns(Columns<N>& a) {
  SHEAF_UNROLL
  for (int k = 0; k < N; ++k) {
    const Scalar pivot = a[k][k];
    if (k + 1 < N && a[k].magnitudes().exceeds(4 * std::abs(pivot), k + 1)) return false;
    const Scalar reciprocal = 1 / pivot;
    a[k] = (a[k] * -1).with(k, 1) * reciprocal;
    SHEAF_UNROLL
    for (int j = k + 1; j < k + N; ++j) a[j % N] = a[j % N].with(k, 0) + a[k] * a[j % N][k];
  }
  return true;
}

template <int N>
SHEAF_INLINE Scalar sum_of_magnitudes(const Columns<N>& block) {
  Column<N> of_rows = block[0].magnitudes();
  SHEAF_UNROLL
  for (int j = 1; j < N; ++j) of_rows = of_rows + block[j].magnitudes();
  Scalar sum = of_rows[0];
  SHEAF_UNROLL
  for (int i = 1; i < N; ++i) sum += of_rows[i];
  return sum;
}

/// The general end of a lone line's step. `room` has its eliminated block, and space for another and its pivots.
/// Returns the inverse.
[[gnu::noinline]] const Scalar* invert_and_judge(const LinePack& pack, const Factoring& factoring, Index step,
                                                 const Scalar* given, Scalar* room) {
  const int size = factoring.size;
  const Offset entries = Offset{size} * size;
  Scalar* const inverse = std::copy_n(room, entries, room + entries) - entries;
  Exchanges<0, Scalar> exchanges(inverse, size, inverse + entries);
  invert_block<0>(inverse, size, exchanges);
  if (is_doubtful(size, factoring.growth_limit, given, room, inverse))
    Inquiry<Scalar>{pack, factoring}.hold(step, 1, given, room, inverse);
  return inverse;
}

/// Keeps a lone line's blocks in registers, but for steps that need exchanges or that coarse tests doubt.
template <int N>
[[gnu::flatten]] void factor_lone(const LinePack& shared_pack, const Factoring& factoring, Scalar* work) {
  // Copies, which stores cannot alias.
  const LinePack pack = shared_pack;
  const LineSource source = factoring.source;
  const Index* const rows = pack.rows[0];
  const auto column_major = [&](Band band, Index step) -> const Scalar* {
    const MatrixView<const Scalar> block = source.block(band, rows[step], N);
    if (N == 1 || (block.row_step == 1 && block.column_step == N)) return block.data;
    Scalar* const copy = work + static_cast<Offset>(band) * N * N;
    gather_rows<Scalar>(factoring.source, band, {rows}, step, N, copy);
    return copy;
  };
  const auto keep = [&](Offset slot, int j, const Column<N>& column) {
    column.store(kept_column(pack.block_at(slot, N), j, N));
  };
  Scalar* const room = work + Offset{3} * N * N;
  Columns<N> block;
  for (Index step = 0; step < pack.lengths[0]; ++step) {
    const Scalar* const given = column_major(Band::diagonal, step);
    const Scalar* const lower = step > 0 ? column_major(Band::lower, step) : nullptr;
    const Scalar* const upper = step > 0 ? column_major(Band::upper, step - 1) : nullptr;
    Columns<N> ahead;
    if (step > 0) {
      SHEAF_UNROLL
      for (int j = 0; j < N; ++j) {
        ahead[j] = block[0] * upper[j * N];
        SHEAF_UNROLL
        for (int k = 1; k < N; ++k) ahead[j] = ahead[j] + block[k] * upper[k + j * N];
      }
    }
    Scalar least_given = std::abs(*given);
    SHEAF_UNROLL
    for (int j = 0; j < N; ++j) {
      block[j] = Column<N>::load(given + j * N);
      least_given = std::min(least_given, std::abs(given[j + j * N]));
    }
    const Scalar all_given = sum_of_magnitudes<N>(block);
    if (step > 0) {
      SHEAF_UNROLL
      for (int k = 0; k < N; ++k) {
        const auto column = Column<N>::load(lower + k * N);
        SHEAF_UNROLL
        for (int j = 0; j < N; ++j) block[j] = block[j] - column * ahead[j][k];
        keep(Offset{2} * step - 1, k, column);
        keep(pack.slots - step, k, ahead[k]);
      }
    }
    SHEAF_UNROLL
    for (int j = 0; j < N; ++j) block[j].store(room + j * N);
    if (has_grown(sum_of_magnitudes<N>(block), least_given, factoring.growth_limit) || !invert_columns<N>(block) ||
        !is_regular(all_given, sum_of_magnitudes<N>(block))) [[unlikely]] {
      const Scalar* const inverse = invert_and_judge(shared_pack, factoring, step, given, room);
      SHEAF_UNROLL
      for (int j = 0; j < N; ++j) block[j] = Column<N>::load(inverse + j * N);
    }
    SHEAF_UNROLL
    for (int j = 0; j < N; ++j) keep(Offset{2} * step, j, block[j]);
  }
}

}  // namespace

void factor_pack(const LinePack& pack, const Factoring& factoring, Scalar* work) {
  with_block_size(factoring.size, [&]<int N>() {
    // A larger lone block is quicker with the general product, which has SIMD along its columns.
    if constexpr (N > 0 && N <= 9) {
      if (pack.is_lone()) return factor_lone<N>(pack, factoring, work);
    }
    (pack.is_lone() ? factor<Scalar, 0> : factor<Pack, N>)(pack, factoring, work);
  });
}

}  // namespace sheaf::simd_lines
