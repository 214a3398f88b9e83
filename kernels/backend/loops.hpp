// For sources that the build compiles once for each back end: names this compilation's tag and loops.
#pragma once

#ifdef SHEAF_FOR_GPU
#include "kernels/backend/gpu_loops.hpp"
namespace sheaf {
using Backend = Gpu;
namespace backend = gpu;
}  // namespace sheaf
#else
#include "kernels/backend/cpu_loops.hpp"
namespace sheaf {
using Backend = Cpu;
namespace backend = cpu;
}  // namespace sheaf
#endif
