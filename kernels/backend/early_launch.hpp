// For a chain of short kernels: each may start while those before it run, and load what none of them writes.
#pragma once

#include <algorithm>

#include "kernels/backend/team.hpp"

namespace sheaf::gpu {

/// Lets an early launch after this one start.
SHEAF_TEAM_INLINE void admit_next_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// In an early launch a thread calls this before it writes, or reads what the chain writes. Some thread always must.
SHEAF_TEAM_INLINE void await_earlier_launches() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Makes launches as launch_teams() does, all but the first of them early where the device can. Nothing else may be
/// queued between them, and their scratch must be small.
class LaunchChain {
 public:
  /// `has_begun` says that the last work queued was a kernel, which may be taken as the first.
  explicit LaunchChain(Device& device, bool has_begun = false) : device_(device), has_begun_(has_begun) {}

  template <int MaxThreads, int MinTeams = 1, class Body>
  void launch(const char* label, TeamShape shape, const Body& body) {
    if (shape.teams == 0) return;
    if (!has_begun_ || !launch_early<MaxThreads, MinTeams>(label, shape, body)) {
      launch_teams<MaxThreads, MinTeams>(device_, label, shape, body);
    }
    has_begun_ = true;
  }

 private:
#ifndef SHEAF_GPU_EMULATED
  template <int MaxThreads, int MinTeams, class Body>
  bool launch_early(const char* label, TeamShape shape, const Body& body) {
#ifdef SHEAF_GPU_KOKKOS
    const auto kernel = TeamKernel<MaxThreads, MinTeams, Body>::function();
#else
    const auto kernel = run_teams<MaxThreads, MinTeams, Body>;
#endif
    // Code that was compiled for an older GPU does not wait, whatever it runs on. Graphs need CUDA 12.3 for it.
    static const bool waits = [&] {
      cudaFuncAttributes attributes{};
      check_cuda(cudaFuncGetAttributes(&attributes, kernel), label);
      int driver = 0;
      check_cuda(cudaDriverGetVersion(&driver), label);
      return attributes.ptxVersion >= 90 && std::min(driver, CUDART_VERSION) >= 12030;
    }();
    if (!waits) return false;
    cudaLaunchAttribute early{};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
#ifdef SHEAF_GPU_KOKKOS
    TeamKernel<MaxThreads, MinTeams, Body>::launch_by_cuda(device_, label, shape, body, {&early, 1});
#else
    const cudaLaunchConfig_t configuration{
        dim3(shape.teams), dim3(shape.threads), shape.scratch_bytes, cuda_stream(device_), &early, 1};
    check_cuda(cudaLaunchKernelEx(&configuration, kernel, body), label);
#endif
    return true;
  }
#else
  template <int MaxThreads, int MinTeams, class Body>
  static bool launch_early(const char* /*label*/, TeamShape /*shape*/, const Body& /*body*/) {
    return false;
  }
#endif

  Device& device_;
  bool has_begun_;
};

}  // namespace sheaf::gpu
