// The part of a StagingDevice that asks CUDA where memory is.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/backend/staging_device.hpp"

namespace sheaf {

class CudaStagingDevice : public StagingDevice {
 protected:
  using StagingDevice::StagingDevice;

  Route route(const void* to, const void* from) const override {
    cudaPointerAttributes target{};
    cudaPointerAttributes source{};
    if (cudaPointerGetAttributes(&target, to) != cudaSuccess ||
        cudaPointerGetAttributes(&source, from) != cudaSuccess) {
      cudaGetLastError();
      return Route::direct;
    }
    if (target.type == cudaMemoryTypeDevice && source.type == cudaMemoryTypeUnregistered) return Route::from_pageable;
    if (target.type == cudaMemoryTypeUnregistered && source.type == cudaMemoryTypeDevice) return Route::to_pageable;
    return Route::direct;
  }
};

}  // namespace sheaf
