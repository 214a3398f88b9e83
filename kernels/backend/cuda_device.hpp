// What the launchers of both GPU back ends, and calls into CUDA's libraries, need from a device.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/backend/device.hpp"

namespace sheaf::gpu {

/// Throws Error, naming `what`, unless `status` is success.
void check_cuda(cudaError_t status, const char* what);

/// Makes the device current and returns its queue.
cudaStream_t cuda_stream(Device& device);

}  // namespace sheaf::gpu
