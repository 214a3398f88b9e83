// The choice of back end at run time. Only the library's own sources know which ones were built.
#pragma once

#include "kernels/backend/device.hpp"

namespace sheaf {

/// Calls `function` with the tag of the compilation that serves `device`.
template <class Function>
auto on_backend([[maybe_unused]] const Device& device, Function function) {
#ifdef SHEAF_HAS_GPU
  if (device.is_gpu()) return function(Gpu{});
#endif
  return function(Cpu{});
}

}  // namespace sheaf
