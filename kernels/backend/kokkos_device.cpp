// The GPU as Kokkos's default execution space, whose card and stream Sheaf shares.
#include <Kokkos_Core.hpp>

#include "kernels/backend/open.hpp"
#include "kernels/backend/stream_device.hpp"

namespace sheaf {

std::shared_ptr<Device> open_gpu(const DeviceRequest& request, std::string& /*why_not*/) {
  start_kokkos(request);
  const Kokkos::Cuda space;
  gpu::check_cuda(cudaSetDevice(space.cuda_device()), "selecting the GPU");
  std::shared_ptr<Device> device = gpu::open_stream_device(request, "Kokkos", space.cuda_stream());
  // An application may finalise Kokkos while Sheaf still holds memory.
  Kokkos::push_finalize_hook([opened = std::weak_ptr(device)] {
    if (const std::shared_ptr<Device> alive = opened.lock()) gpu::return_stream(*alive);
  });
  return device;
}

}  // namespace sheaf
