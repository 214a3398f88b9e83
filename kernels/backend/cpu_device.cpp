#include "kernels/backend/host_memory_device.hpp"
#include "kernels/backend/host_threads.hpp"
#include "kernels/backend/open.hpp"
#include "kernels/backend/pack.hpp"

namespace sheaf {

std::shared_ptr<Device> open_cpu(const DeviceRequest& request) {
  start_kokkos(request);
  const int threads = host_thread_count();
  const std::string simd = std::to_string(64 * pack_lanes) + "-bit SIMD";
  const std::string name = "CPU (" + std::to_string(threads) + (threads == 1 ? " thread, " : " threads, ") + simd + ")";
  return std::make_shared<HostMemoryDevice>(
      DeviceProperties{DeviceKind::cpu, name, pack_lanes, threads, request.poison, "CPU with " + simd});
}

}  // namespace sheaf
