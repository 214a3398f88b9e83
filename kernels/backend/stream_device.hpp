// The device of both real GPU back ends: one CUDA stream, with a memory pool and replay of recorded launches.
#pragma once

#include "kernels/backend/cuda_device.hpp"

namespace sheaf::gpu {

/// For the current card. It works on `borrowed`, or if that is null on a stream of its own. `back_end` joins its name.
std::shared_ptr<Device> open_stream_device(const DeviceRequest& request, const char* back_end,
                                           cudaStream_t borrowed = nullptr);

/// Finishes the work on the borrowed stream, which its owner may then destroy. The device can still free its memory.
void return_stream(Device& device) noexcept;

}  // namespace sheaf::gpu
