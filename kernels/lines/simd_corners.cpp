// Finds the corners of the inverses of a pack of lines, from their factors.
#include "kernels/dense/run_simd.hpp"
#include "kernels/lines/simd_pack.hpp"
#include "kernels/lines/steps.hpp"

namespace sheaf::simd_lines {
namespace {

using dense::MatrixView;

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
  Offset rising = 0;
  Offset falling = pack.slots;
  for (int live = pack.lines; live > 0; --live) {
    const auto read = [&](Offset slot, const MatrixView<V>& to) {
      const KeptBlock kept = pack.block_at(slot, size);
      for (int j = 0; j < size; ++j) {
        const Scalar* const from = kept_column(kept, j, size * live);
        for (int i = 0; i < size; ++i) to(i, j) = load_entry<V>(from + i * live);
      }
    };
    for (Index step = pack.first_step(live); step < pack.end_step(live); ++step) {
      if (step > 0) {
        read(falling -= live, ahead);
        read(std::exchange(rising, rising + live), lower);
      }
      read(std::exchange(rising, rising + live), inverse);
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

void find_corners(const LinePack& pack, int size, Index first_segment, Scalar* blocks, Scalar* work) {
  (pack.is_lone() ? walk_to_corners<Scalar> : walk_to_corners<Pack>)(pack, size, first_segment, blocks, work);
}

}  // namespace sheaf::simd_lines
