// What open_device() is made of. For this folder only.
#pragma once

#include "kernels/backend/device.hpp"

namespace sheaf {

/// Starts Kokkos unless it is running. Throws if it has been finalised.
void start_kokkos(const DeviceRequest& request);

std::shared_ptr<Device> open_cpu(const DeviceRequest& request);

/// Returns null, with the reason in `why_not`, when there is no GPU that this build can use.
std::shared_ptr<Device> open_gpu(const DeviceRequest& request, std::string& why_not);

}  // namespace sheaf
