#include "solvers/krylov/packing_kernels.hpp"

#include "kernels/sparse/batch_matrix_loop.hpp"
#include "solvers/krylov/settings.hpp"

namespace sheaf {
namespace {

constexpr Index width = gather_places(Backend{});

struct GatherItem {
  Gather gather;

  SHEAF_INLINE void operator()(Offset item) const {
    const Index index = gather.ranges.range_of(item);
    const GatherRun run = gather.runs[index];
    const Offset in_run = item - gather.ranges.starts[index];
    const Index pieces = divide_up(run.size, Index{width});
    const Offset bundle = in_run / pieces;
    const Index begin = static_cast<Index>(in_run - bundle * pieces) * width;
    const Index end = run.size - begin < width ? run.size : begin + width;
    const Index first = static_cast<Index>(bundle) * gather_bundle;
    const Index last_lane = (1 << run.lane_bits) - 1;
    const Index present = run.members - first;
    const Index with_padding = ((run.members - 1) | last_lane) + 1 - first;

    Offset from[gather_bundle];
    Offset to[gather_bundle];
    SHEAF_UNROLL
    for (int k = 0; k < gather_bundle; ++k) {
      from[k] = k < present ? gather.first_values[run.first_member + first + k] : 0;
      to[k] = run.first_target + ((first + k) >> run.lane_bits) * run.pack_size + ((first + k) & last_lane);
    }
    for (Index place = begin; place < end; ++place) {
      const bool is_weight = place >= run.stored;
      const Index source = is_weight && !gather.jacobi ? -1 : gather.sources[run.first_source + place];
      Scalar values[gather_bundle];
      SHEAF_UNROLL
      for (int k = 0; k < gather_bundle; ++k) {
        values[k] = k < present && source >= 0 ? gather.from[from[k] + source] : 0;
      }
      SHEAF_UNROLL
      for (int k = 0; k < gather_bundle; ++k) {
        if (is_weight && k < present) values[k] = jacobi_weight(values[k]);
        if (k < with_padding) gather.to[to[k] + (Offset{place} << run.lane_bits)] = values[k];
      }
    }
  }
};

}  // namespace

void gather_values(Backend /*tag*/, Device& device, Offset items, const Gather& gather) {
  for_each_piece(device, "sheaf::batch::gather", items, gather.size, GatherItem{gather});
}

void make_weights(Backend /*tag*/, Device& device, Index rows, Scalar* diagonal) {
  backend::for_each(
      device, "sheaf::krylov::weights", rows, SHEAF_LAMBDA(Offset i) { diagonal[i] = jacobi_weight(diagonal[i]); });
}

}  // namespace sheaf
