#include "solvers/krylov/packing_kernels.hpp"

#include "kernels/backend/loops.hpp"
#include "solvers/krylov/settings.hpp"

namespace sheaf {
namespace {

struct GatherItem {
  Gather gather;

  SHEAF_INLINE void operator()(Offset item) const {
    const Index index = gather.ranges.range_of(item);
    const GatherRun run = gather.runs[index];
    const Offset in_run = item - gather.ranges.starts[index];
    const Offset bundle = in_run / run.size;
    const Index place = static_cast<Index>(in_run - bundle * run.size);
    const Index first = static_cast<Index>(bundle) * gather_bundle;
    const Index present = run.members - first;
    const bool is_weight = place >= run.stored;
    const Index source = is_weight && !gather.jacobi ? -1 : gather.sources[run.first_source + place];

    const Offset* starts = gather.first_values + run.first_member + first;
    Scalar values[gather_bundle];
    SHEAF_UNROLL
    for (int k = 0; k < gather_bundle; ++k)
      values[k] = k < present && source >= 0 ? gather.from[starts[k] + source] : 0;
    if (is_weight) {
      SHEAF_UNROLL
      for (int k = 0; k < gather_bundle; ++k) values[k] = k < present ? jacobi_weight(values[k]) : 0;
    }

    const Index last_lane = (1 << run.lane_bits) - 1;
    const Index with_padding = ((run.members - 1) | last_lane) + 1 - first;
    Scalar* to = gather.to + run.first_target + (Offset{place} << run.lane_bits);
    SHEAF_UNROLL
    for (int k = 0; k < gather_bundle; ++k) {
      if (k < with_padding) to[((first + k) >> run.lane_bits) * run.pack_size + ((first + k) & last_lane)] = values[k];
    }
  }
};

}  // namespace

void gather_values(Backend /*tag*/, Device& device, Offset items, const Gather& gather) {
  backend::for_each(device, "sheaf::batch::gather", items, GatherItem{gather});
}

void make_weights(Backend /*tag*/, Device& device, Index rows, Scalar* diagonal) {
  backend::for_each(
      device, "sheaf::krylov::weights", rows, SHEAF_LAMBDA(Offset i) { diagonal[i] = jacobi_weight(diagonal[i]); });
}

}  // namespace sheaf
