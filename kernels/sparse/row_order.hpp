// Queued work on the order of rows, for set-up. For each back end.
#pragma once

#include "kernels/backend/array_loops.hpp"

namespace sheaf {

struct InvertOrder {
  Index* places;
  const Index* rows;
  SHEAF_INLINE void operator()(Offset place) const { places[rows[place]] = static_cast<Index>(place); }
};

#ifdef SHEAF_FOR_GPU
namespace gpu {
#else
namespace cpu {
#endif

/// places[rows[k]] = k, for a permutation.
inline void invert_order(Device& device, const char* label, Offset count, Index* places, const Index* rows) {
  for_each_task(device, label, count, InvertOrder{places, rows});
}

}  // namespace gpu or cpu

}  // namespace sheaf
