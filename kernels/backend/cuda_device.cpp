// The GPU of the direct CUDA launcher.
#include "kernels/backend/open.hpp"
#include "kernels/backend/stream_device.hpp"

namespace sheaf {
namespace {

__global__ void probe() {}

}  // namespace

std::shared_ptr<Device> open_gpu(const DeviceRequest& request, std::string& why_not) {
  int count = 0;
  cudaFuncAttributes attributes;
  cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) status = cudaSetDevice(count > 0 ? request.node_rank % count : 0);
  // This fails on a GPU that the build has no code for.
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, probe);
  if (status != cudaSuccess) {
    why_not = std::string("CUDA reports: ") + cudaGetErrorString(status);
    cudaGetLastError();
    return nullptr;
  }
  std::shared_ptr<Device> device = gpu::open_stream_device(request, "CUDA");
  start_kokkos(request);  // Plans are packed on its host threads.
  return device;
}

}  // namespace sheaf
