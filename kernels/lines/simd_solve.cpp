// Updates a pack of lines, in one pass forward and one back.
#include "kernels/lines/simd_column.hpp"
#include "kernels/lines/simd_pack.hpp"

namespace sheaf::simd_lines {
namespace {

using dense::lanes_of;

/// How many steps ahead to ask for the rows of a vector.
constexpr Index row_lead = 8;

/// How many scalars ahead to ask for factors. Large blocks are left to the hardware, which does better alone.
template <int N>
constexpr Offset factor_lead = N <= 10 ? 256 : 0;

/// A block row of b - R old, for tiles that are blocks.
template <int N>
SHEAF_INLINE void subtract_blocks(const LineUpdate& update, Index row, int any_size, Scalar* to) {
  constexpr int height = N > 0 ? N : largest_fixed_block;
  const Offset size = N > 0 ? N : any_size;
  const OffLineView& matrix = update.off_line;
  const OffLineView::Range range = matrix.ranges[row];
  for (Offset next = 0; next < size; next += height) {
    const Offset top = std::min(next, size - height);
    auto sum = Column<height>::load(update.b + row * size + top);
    for (Index tile = range.first; tile < range.end; ++tile) {
      const Index column = matrix.columns[tile];
      const Scalar* x = column < 0 ? matrix.ghosts + ~column : update.old + column;
      const Scalar* values = matrix.values + tile * size * size + top;
      for (int j = 0; j < size; ++j) sum = sum - Column<height>::load(values + j * size) * x[j];
    }
    sum.store(to + top);
  }
}

/// Writes a block row of b - R old for each of some rows.
template <int N>
[[gnu::noinline]] void find_residuals(const LineUpdate& update, const Index* const* rows, int live, Index step,
                                      Index end, int any_size, Scalar* to) {
  const int size = N > 0 ? N : any_size;
  const OffLineView& matrix = update.off_line;
  if (step + 2 * row_lead < end && rows[0][step + 1] != rows[0][step] + 1) {
    // The hardware foresees only rows that follow each other.
    const Index tile_rows = matrix.tile == size ? 1 : size;
    for (int lane = 0; lane < live; ++lane) {
      __builtin_prefetch(matrix.ranges + rows[lane][step + 2 * row_lead] * tile_rows);
      prefetch(update.old + rows[lane][step + row_lead] * size, size);
    }
    // Lanes tend to be neighbours, so the outer ones lead to what else is read.
    for (const int lane : {0, live - 1}) {
      const OffLineView::Range range = matrix.ranges[rows[lane][step + row_lead] * tile_rows];
      for (Index k = range.first; k < range.end; k += tile_rows) prefetch(update.old + std::max(matrix.columns[k], 0));
    }
  }
  for (int lane = 0; lane < live; ++lane, to += size) {
    const Index row = rows[lane][step];
    if (matrix.tile == size && (N > 0 || size > largest_fixed_block)) {
      subtract_blocks<N>(update, row, size, to);
    } else {
      SHEAF_UNROLL_BY(1)
      for (int i = 0; i < size; ++i) to[i] = update.residual<N>(row, i, size);
    }
  }
}

template <bool Subtracts, class V>
SHEAF_INLINE void accumulate(V& sum, const V& product) {
  sum = Subtracts ? sum - product : sum + product;
}

/// y -= a x if it `Subtracts`, or else y = a x.
template <int N, bool Subtracts, class V>
SHEAF_INLINE void apply_plain(KeptBlock a, Offset live, int size, const V* x, V* y) {
  V own[std::max(N, 1)];
  V* const sums = N > 0 ? own : y;
  SHEAF_UNROLL_BY(16)
  for (int i = 0; i < size; ++i) sums[i] = Subtracts ? y[i] : V(0);
  for_each_piece<N, planes>(
      size, [&]<int Count>(int first) __attribute__((always_inline)) {
        if constexpr (N > 0) {
          SHEAF_UNROLL
          for (int k = 0; k < Count; ++k) {
            const V factor = x[first + k];
            SHEAF_UNROLL
            for (int i = 0; i < N; ++i, a[k] += live) {
              if constexpr (factor_lead < N >> 0) prefetch(a[k] + factor_lead<N>);
              accumulate<Subtracts>(sums[i], load_entry<V>(a[k]) * factor);
            }
          }
        } else {
          V factors[Count];
          SHEAF_UNROLL
          for (int k = 0; k < Count; ++k) factors[k] = x[first + k];
#pragma GCC ivdep
          for (int i = 0; i < size; ++i) {
            V sum = sums[i];
            SHEAF_UNROLL
            for (int k = 0; k < Count; ++k) accumulate<Subtracts>(sum, load_entry<V>(a[k] + i * live) * factors[k]);
            sums[i] = sum;
          }
          for (Scalar*& column : a) column += size * live;
        }
      });
  SHEAF_UNROLL
  for (int i = 0; i < N; ++i) y[i] = sums[i];
}

/// The same for the transpose. It reads from the last entry down, as its solve does the blocks.
template <int N, bool Subtracts, class V>
SHEAF_INLINE void apply_transposed(const KeptBlock& a, Offset live, int size, const V* x, V* y) {
  const auto add_columns = [&]<int Count>(int first) __attribute__((always_inline)) {
    V sums[Count];
    SHEAF_UNROLL
    for (int k = 0; k < Count; ++k) sums[k] = Subtracts ? y[first + k] : V(0);
    Offset at = (first / planes + 1) * live * size;
    for (int i = size - 1; i >= 0; --i) {
      at -= live;
      SHEAF_UNROLL
      for (int k = 0; k < Count; ++k) accumulate<Subtracts>(sums[k], load_entry<V>(a[k] + at) * x[i]);
    }
    SHEAF_UNROLL
    for (int k = 0; k < Count; ++k) y[first + k] = sums[k];
  };
  const int whole = size - size % planes;
  with_constant<1, planes - 1>(
      size - whole, [&]<int Count>() __attribute__((always_inline)) { add_columns.template operator()<Count>(whole); });
  SHEAF_UNROLL_BY(1)
  for (int first = whole - planes; first >= 0; first -= planes) add_columns.template operator()<planes>(first);
}

template <int N, bool Transposed, bool Subtracts, class V>
SHEAF_INLINE void apply_block(const LinePack& pack, Offset slot, int live, int size, const V* x, V* y) {
  const Offset stride = lanes_of<V> == 1 ? 1 : live;
  if constexpr (Transposed) {
    apply_transposed<N, Subtracts>(pack.block_at(slot, size), stride, size, x, y);
  } else {
    apply_plain<N, Subtracts>(pack.block_at(slot, size), stride, size, x, y);
  }
}

/// The factors are P Q, where P has the inverses of the Ws and the lower blocks, and Q has a unit diagonal. So the
/// plain solve applies W on the way forward, and the transposed one on the way back.
template <class V, int N, bool Transposed>
void solve(const LinePack& pack, int any_size, const LineUpdate& update, Scalar* work) {
  constexpr int lanes = lanes_of<V>;
  const int size = N > 0 ? N : any_size;
  // Small vectors can stay in registers.
  V own[2][std::max(N, 1)];
  V* const room = reinterpret_cast<V*>(work);
  V* const carried = N > 0 ? own[0] : room;
  V* const sums = N > 0 ? own[1] : room + size;
  Scalar* const spare = work + Offset{2} * size * lanes;
  V* const olds = room + Offset{3} * size;
  V* const halfway = room + Offset{4} * size;
  Offset rising = 0;
  Offset falling = pack.slots;
  const auto copy = [&](const V* from, V* to) __attribute__((always_inline)) {
    for (int i = 0; i < size; ++i) to[i] = from[i];
  };
  const auto replace_lanes = [&](int first, V* values, const V* others) __attribute__((always_inline)) {
    if constexpr (lanes > 1) {
      const auto is_replaced = V([](auto lane) { return Scalar(lane); }) >= first;
      for (int i = 0; i < size; ++i) values[i] = dense::choose(is_replaced, others ? others[i] : V(0), values[i]);
    }
  };
  const auto in_vector = [&](auto* vector, const EachLane<V, const Index*>& rows, Index step) {
    EachLane<V, decltype(vector)> places;
    SHEAF_UNROLL
    for (int lane = 0; lane < lanes; ++lane) places[lane] = vector + Offset{rows[lane][step]} * size;
    return places;
  };
  const auto ask_for = [&](const Scalar* vector, const EachLane<V, const Index*>& rows, Index step)
      __attribute__((always_inline)) {
    for (const Scalar* place : in_vector(vector, rows, step)) prefetch(place, size + (size > 2 ? 7 : 0));
  };
  for (int i = 0; i < size; ++i) carried[i] = 0;

  for (int live = pack.lines; live > 0; --live) {
    const auto rows = pack.live_rows<V>(live);
    const Index end = pack.end_step(live);
    for (Index step = pack.first_step(live); step < end; ++step) {
      if (step + row_lead < end) ask_for(update.b, rows, step + row_lead);
      EachLane<V, const Scalar*> from = in_vector(update.b, rows, step);
      if (update.has_residual()) {
        find_residuals<N>(update, pack.rows.data(), live, step, end, size, spare);
        SHEAF_UNROLL
        for (int lane = 0; lane < lanes; ++lane) from[lane] = spare + (lane < live ? lane * size : 0);
      }
      load_across(from, size, sums);
      if (step > 0) {
        falling -= live;
        apply_block<N, Transposed, true>(pack, Transposed ? falling : rising, live, size, carried, sums);
        rising += live;
      }
      Transposed ? copy(sums, carried) : apply_block<N, false, false>(pack, rising, live, size, sums, carried);
      rising += live;
      // The other lanes would go on to overflow.
      if (live < lanes) replace_lanes(live, carried, nullptr);
      copy(carried, halfway + Offset{step} * size);
    }
  }

  int live_after = 0;
  for (int live = 1; live <= pack.lines; ++live) {
    const auto rows = pack.live_rows<V>(live);
    const Index first = pack.first_step(live);
    for (Index step = pack.end_step(live) - 1; step >= first; --step) {
      if (step >= row_lead) ask_for(update.x, rows, step - row_lead);
      const V* const own_half = halfway + Offset{step} * size;
      copy(own_half, sums);
      if (live_after > 0) {
        rising -= live_after;
        apply_block<N, Transposed, true>(pack, Transposed ? rising : falling, live_after, size, carried, sums);
        falling += live_after;
        if (live_after < lanes) replace_lanes(live_after, sums, own_half);
      }
      live_after = live;
      rising -= live;
      Transposed ? apply_block<N, true, false>(pack, rising, live, size, sums, carried) : copy(sums, carried);
      for (int i = 0; i < size; ++i) sums[i] = update.omega * carried[i];
      if (update.is_damped()) {
        load_across(in_vector(update.old, rows, step), size, olds);
        for (int i = 0; i < size; ++i) sums[i] += (1 - update.omega) * olds[i];
      }
      EachLane<V, Scalar*> to = in_vector(update.x, rows, step);
      if (live < lanes) {
        SHEAF_UNROLL
        for (int lane = 1; lane < lanes; ++lane) to[lane] = lane < live ? to[lane] : spare;
      }
      store_across(sums, size, to);
    }
  }
}

/// start - a x if it `Subtracts`, or else a x. Two sums shorten the chain that a lone line waits for.
template <bool Subtracts, int N>
SHEAF_INLINE Column<N> apply_lone(const KeptBlock& a, const Column<N>& x, const Column<N>& start = {}) {
  const auto term = [&](int j) { return Column<N>::load(kept_column(a, j, N)) * x[j]; };
  constexpr int half = N < 4 ? N : divide_up(N, 2);
  Column<N> sum = Subtracts ? start - term(0) : term(0);
  SHEAF_UNROLL
  for (int j = 1; j < half; ++j) accumulate<Subtracts>(sum, term(j));
  if constexpr (half < N) {
    Column<N> rest = term(half);
    SHEAF_UNROLL
    for (int j = half + 1; j < N; ++j) rest = rest + term(j);
    accumulate<Subtracts>(sum, rest);
  }
  return sum;
}

/// The plain solve of a lone line.
template <int N>
[[gnu::flatten]] void solve_lone(const LinePack& shared_pack, const LineUpdate& shared_update, Scalar* work) {
  // Copies, which stores cannot alias.
  const LinePack pack = shared_pack;
  const LineUpdate update = shared_update;
  const Index* const rows = pack.rows[0];
  const Index length = pack.lengths[0];
  Column<N> carried{};
  for (Index step = 0; step < length; ++step) {
    Scalar* const halfway = work + Offset{step} * N;
    if (update.has_residual()) find_residuals<N>(shared_update, shared_pack.rows.data(), 1, step, length, N, halfway);
    auto side = Column<N>::load(update.has_residual() ? halfway : update.b + Offset{rows[step]} * N);
    if (step > 0) side = apply_lone<true>(pack.block_at(Offset{2} * step - 1, N), carried, side);
    carried = apply_lone<false>(pack.block_at(Offset{2} * step, N), side);
    carried.store(halfway);
  }
  for (Index step = length - 1; step >= 0; --step) {
    if (step < length - 1)
      carried =
          apply_lone<true>(pack.block_at(pack.slots - 1 - step, N), carried, Column<N>::load(work + Offset{step} * N));
    const Offset first = Offset{rows[step]} * N;
    Column<N> result = carried * update.omega;
    if (update.is_damped()) result = result + Column<N>::load(update.old + first) * (1 - update.omega);
    result.store(update.x + first);
  }
}

}  // namespace

void solve_pack(const LinePack& pack, int size, const LineUpdate& update, Scalar* work) {
  with_block_size(size, [&]<int N>() {
    if constexpr (N > 0) {
      if (pack.is_lone() && !update.transposed) return solve_lone<N>(pack, update, work);
    }
    const auto plain = pack.is_lone() ? solve<Scalar, 0, false> : solve<Pack, N, false>;
    const auto transposed = pack.is_lone() ? solve<Scalar, 0, true> : solve<Pack, N, true>;
    (update.transposed ? transposed : plain)(pack, size, update, work);
  });
}

}  // namespace sheaf::simd_lines
