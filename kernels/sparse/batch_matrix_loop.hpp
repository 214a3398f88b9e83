// For sources that the build compiles once for each back end.
#pragma once

#include "kernels/backend/host_threads.hpp"
#include "kernels/backend/loops.hpp"

namespace sheaf {

/// As backend::for_each(), for items that together touch about `values` scalars. On a CPU an item is a whole loop, so
/// threads take far fewer at a time. `Body` must be local to the source, which keeps the two compilations apart.
template <class Body>
void for_each_piece([[maybe_unused]] Device& device, const char* label, Offset count, [[maybe_unused]] Offset values,
                    const Body& body) {
#ifdef SHEAF_FOR_GPU
  backend::for_each(device, label, count, body);
#else
  constexpr Offset values_per_task = 65536;
  for_each_range(label, count, 1 + values_per_task * count / (values + 1), [&](Offset begin, Offset end) {
    const Body local = body;
    for (Offset item = begin; item < end; ++item) local(item);
  });
#endif
}

}  // namespace sheaf
