// The interface of team.hpp, launched directly with CUDA.
#pragma once

#include "kernels/backend/cuda_device.hpp"
#include "kernels/backend/hardware_lanes.hpp"

namespace sheaf::gpu {

struct Team : HardwareLanes {
  SHEAF_TEAM_INLINE int index() const { return blockIdx.x; }
  SHEAF_TEAM_INLINE int count() const { return gridDim.x; }
  SHEAF_TEAM_INLINE int rank() const { return threadIdx.x; }
  SHEAF_TEAM_INLINE int size() const { return blockDim.x; }
  SHEAF_TEAM_INLINE void barrier() const { __syncthreads(); }
  /// Aligned to 16 bytes.
  SHEAF_TEAM_INLINE Scalar* scratch() const {
    extern __shared__ __align__(16) Scalar team_scratch[];
    return team_scratch;
  }
};

template <int MaxThreads, int MinTeams, class Body>
__global__ void __launch_bounds__(MaxThreads, MinTeams) run_teams(const __grid_constant__ Body body) {
  body(Team{});
}

template <int MaxThreads, int MinTeams = 1, class Body>
void launch_teams(Device& device, const char* label, TeamShape shape, const Body& body) {
  if (shape.teams == 0) return;
  const auto kernel = run_teams<MaxThreads, MinTeams, Body>;
  const cudaStream_t stream = cuda_stream(device);
  constexpr std::size_t granted_unasked = 48 << 10;
  if (shape.scratch_bytes > granted_unasked) {
    check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shape.scratch_bytes), label);
  }
  kernel<<<shape.teams, shape.threads, shape.scratch_bytes, stream>>>(body);
  check_cuda(cudaGetLastError(), label);
}

}  // namespace sheaf::gpu
