// Updates a pack of lines, in one pass forward and one back.
#include "kernels/lines/simd_pack.hpp"

namespace sheaf::simd_lines {
namespace {

using dense::lanes_of;

/// How far ahead to ask for a stream, in scalars; and for the rows of a vector, in steps.
constexpr int stream_lead = 256;
constexpr Index row_lead = 8;

/// A block row of b - R old, for tiles that are blocks. Each column of a tile is a few short vectors, of which the last
/// may overlap the one before.
template <int N>
SHEAF_INLINE void subtract_blocks(const LineUpdate& update, Index row, int any_size, Scalar* to) {
  constexpr int height = N > 0 ? N : largest_fixed_block;
  constexpr int width = std::min<int>(std::bit_floor(unsigned{height}), pack_lanes);
  constexpr int count = divide_up(height, width);
  using Short = std::experimental::simd<Scalar, std::experimental::simd_abi::deduce_t<Scalar, width>>;
  constexpr auto unaligned = std::experimental::element_aligned;
  const auto offset = [](int k) { return std::min(k * width, height - width); };
  const Offset size = N > 0 ? N : any_size;
  const OffLineView& matrix = update.off_line;
  const OffLineView::Range range = matrix.ranges[row];
  for (Offset next = 0; next < size; next += height) {
    const Offset top = std::min(next, size - height);
    Short sums[count];
    SHEAF_UNROLL
    for (int k = 0; k < count; ++k) sums[k] = Short(update.b + row * size + top + offset(k), unaligned);
    for (Index tile = range.first; tile < range.end; ++tile) {
      const Index column = matrix.columns[tile];
      const Scalar* x = column < 0 ? matrix.ghosts + ~column : update.old + column;
      const Scalar* values = matrix.values + tile * size * size + top;
      prefetch(values + stream_lead, N * N);
      for (int j = 0; j < size; ++j) {
        SHEAF_UNROLL
        for (int k = 0; k < count; ++k) sums[k] -= Short(values + j * size + offset(k), unaligned) * x[j];
      }
    }
    // In this order each later load finds all its bytes in one store.
    SHEAF_UNROLL
    for (int k = count - 1; k >= 0; --k) sums[k].copy_to(to + top + offset(k), unaligned);
  }
}

/// Writes a block row of b - R old for each of some rows.
template <int N>
[[gnu::noinline]] void find_residuals(const LineUpdate& update, const Index* const* rows, int live, Index step,
                                      int any_size, Scalar* to) {
  const int size = N > 0 ? N : any_size;
  for (int lane = 0; lane < live; ++lane, to += size) {
    const Index row = rows[lane][step];
    if (update.off_line.tile == size) {
      subtract_blocks<N>(update, row, size, to);
    } else {
      SHEAF_UNROLL_BY(1)
      for (int i = 0; i < size; ++i)
        to[i] = update.off_line.subtract_row<N>(update.b[Offset{row} * size + i], row, i, size, update.old);
    }
  }
}

/// y -= a x if it `Subtracts`, or else y = a x, for a kept block or its transpose.
template <int N, bool Transposed, bool Subtracts, class V>
SHEAF_INLINE void apply_block(const Scalar* a, Offset live, int size, const V* x, V* y) {
  const auto add = [](V& sum, const V& product) { sum = Subtracts ? sum - product : sum + product; };
  if constexpr (Transposed) {
    for (int j = 0; j < size; ++j) {
      prefetch(a - stream_lead, size * lanes_of<V>);
      V sum = Subtracts ? y[j] : V(0);
      for (int i = 0; i < size; ++i, a += live) add(sum, load_entry<V>(a) * x[i]);
      y[j] = sum;
    }
  } else if constexpr (N == 0) {
    constexpr int together = 4;
    if (!Subtracts) std::fill_n(y, size, V(0));
    int j = 0;
    for (; j + together <= size; j += together, a += together * size * live) {
      V factors[together];
      std::copy_n(x + j, together, factors);
#pragma GCC ivdep
      for (int i = 0; i < size; ++i) {
        if (lanes_of < V >> 1) prefetch(a + together * (size + i) * live, together * lanes_of<V>);
        V sum = y[i];
        SHEAF_UNROLL
        for (int k = 0; k < together; ++k) add(sum, load_entry<V>(a + (i + k * size) * live) * factors[k]);
        y[i] = sum;
      }
    }
    for (; j < size; ++j) {
      const V factor = x[j];
      for (int i = 0; i < size; ++i, a += live) add(y[i], load_entry<V>(a) * factor);
    }
  } else {
    V sums[N];
    SHEAF_UNROLL
    for (int i = 0; i < N; ++i) sums[i] = Subtracts ? y[i] : V(0);
    const auto add_column = [&](int j) __attribute__((always_inline)) {
      prefetch(a + stream_lead, N * lanes_of<V>);
      const V factor = x[j];
      SHEAF_UNROLL
      for (int i = 0; i < N; ++i, a += live) add(sums[i], load_entry<V>(a) * factor);
    };
    if constexpr (N <= 4) {
      SHEAF_UNROLL
      for (int j = 0; j < N; ++j) add_column(j);
    } else {
      SHEAF_UNROLL_BY(1)
      for (int j = 0; j < N; ++j) add_column(j);
    }
    SHEAF_UNROLL
    for (int i = 0; i < N; ++i) y[i] = sums[i];
  }
}

/// The factors are P Q, where P has the inverses of the Ws and the lower blocks, and Q has a unit diagonal. So the
/// plain solve applies W on the way forward, and the transposed one on the way back.
template <class V, int N, bool Transposed>
void solve(const LinePack& pack, int any_size, const LineUpdate& update, Scalar* work) {
  constexpr int lanes = lanes_of<V>;
  const int size = N > 0 ? N : any_size;
  const Offset entries = Offset{size} * size;
  // Small vectors can stay in registers.
  V own[2][std::max(N, 1)];
  V* const room = reinterpret_cast<V*>(work);
  V* const carried = N > 0 ? own[0] : room;
  V* const sums = N > 0 ? own[1] : room + size;
  Scalar* const spare = work + Offset{2} * size * lanes;
  V* const olds = room + Offset{3} * size;
  V* const halfway = room + Offset{4} * size;
  const Scalar* rising = pack.begin;
  const Scalar* falling = pack.end;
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
    const Offset stride = lanes == 1 ? 1 : live;
    const Offset kept = entries * stride;
    const Index end = pack.end_step(live);
    for (Index step = pack.first_step(live); step < end; ++step) {
      if (step + row_lead < end) ask_for(update.b, rows, step + row_lead);
      EachLane<V, const Scalar*> from = in_vector(update.b, rows, step);
      if (update.has_residual()) {
        find_residuals<N>(update, pack.rows.data(), live, step, size, spare);
        SHEAF_UNROLL
        for (int lane = 0; lane < lanes; ++lane) from[lane] = spare + (lane < live ? lane * size : 0);
      }
      load_across(from, size, sums);
      if (step > 0) {
        falling -= kept;
        apply_block<N, Transposed, true>(Transposed ? falling : rising, stride, size, carried, sums);
        rising += kept;
      }
      Transposed ? copy(sums, carried) : apply_block<N, false, false>(rising, stride, size, sums, carried);
      rising += kept;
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
        const Offset stride = lanes == 1 ? 1 : live_after;
        rising -= entries * stride;
        apply_block<N, Transposed, true>(Transposed ? rising : falling, stride, size, carried, sums);
        falling += entries * stride;
        if (live_after < lanes) replace_lanes(live_after, sums, own_half);
      }
      live_after = live;
      rising -= entries * live;
      Transposed ? apply_block<N, true, false>(rising, lanes == 1 ? 1 : live, size, sums, carried)
                 : copy(sums, carried);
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

template <class V, int N>
void solve_either(const LinePack& pack, int size, const LineUpdate& update, Scalar* work) {
  (update.transposed ? solve<V, N, true> : solve<V, N, false>)(pack, size, update, work);
}

}  // namespace

void solve_pack(const LinePack& pack, int size, const LineUpdate& update, Scalar* work) {
  if (pack.is_lone) return solve_either<Scalar, 0>(pack, size, update, work);
  with_block_size(size, [&]<int N>() { solve_either<Pack, N>(pack, size, update, work); });
}

}  // namespace sheaf::simd_lines
