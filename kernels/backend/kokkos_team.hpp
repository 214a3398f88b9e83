// The interface of team.hpp on Kokkos's default execution space.
#pragma once

#include <Kokkos_Core.hpp>
#include <span>

#include "kernels/backend/cuda_device.hpp"
#include "kernels/backend/hardware_lanes.hpp"

namespace sheaf::gpu {

class Team : public HardwareLanes {
 public:
  using Member = Kokkos::TeamPolicy<>::member_type;
  SHEAF_TEAM_INLINE explicit Team(const Member& member) : member_(member) {}

  SHEAF_TEAM_INLINE int index() const { return member_.league_rank(); }
  SHEAF_TEAM_INLINE int count() const { return member_.league_size(); }
  SHEAF_TEAM_INLINE int rank() const { return member_.team_rank(); }
  SHEAF_TEAM_INLINE int size() const { return member_.team_size(); }
  // The member's own barrier and scratch cost a branch, and hide the kind of memory from the compiler.
  SHEAF_TEAM_INLINE void barrier() const { __syncthreads(); }
  /// Aligned to 16 bytes. It begins in the part that Kokkos keeps for the member's reductions, which are never called.
  SHEAF_TEAM_INLINE Scalar* scratch() const {
    extern __shared__ __align__(16) Scalar team_scratch[];
    return team_scratch;
  }

 private:
  const Member& member_;
};

template <class Body>
struct TeamFunctor {
  Body body;
  SHEAF_TEAM_INLINE void operator()(const Team::Member& member) const {
    body(Team(member));
    // Kokkos loops over the league, though it starts a block for each team. That loop would cost the body registers.
    asm volatile("exit;");
    __builtin_unreachable();
  }
};

/// The kernel that Kokkos makes of a body.
template <int MaxThreads, int MinTeams, class Body>
class TeamKernel {
  // Kokkos refuses a launch if MinTeams teams would not fit. One team of all their threads caps the registers alike.
  static constexpr int largest_team = 1024;
  static constexpr int merged = MaxThreads * MinTeams <= largest_team ? MinTeams : 1;
  using Bounds = Kokkos::LaunchBounds<MaxThreads * merged, MinTeams / merged>;
  // The hint passes the body as an argument. Through constant memory, each launch would wait for the one before.
  using Policy = Kokkos::TeamPolicy<Bounds, Kokkos::Experimental::WorkItemProperty::HintLightWeight_t>;
  using Closure = Kokkos::Impl::ParallelFor<TeamFunctor<Body>, Policy, Kokkos::Cuda>;

 public:
  static auto function() { return Kokkos::Impl::CudaParallelLaunch<Closure, Bounds>::get_kernel_func(); }

  /// Returns false if Kokkos cannot give the teams their scratch.
  static bool launch_by_kokkos(const char* label, TeamShape shape, const Body& body) {
    const TeamFunctor<Body> functor{body};
    Policy policy(shape.teams, shape.threads, 1);
    policy.set_scratch_size(0, Kokkos::PerTeam(shape.scratch_bytes));
    if (policy.team_size_max(functor, Kokkos::ParallelForTag()) < shape.threads) return false;
    Kokkos::parallel_for(label, policy, functor);
    return true;
  }

  /// For what parallel_for() cannot ask: over 48 kB of scratch, an early start, or a place in a recording.
  static void launch_by_cuda(Device& device, const char* label, TeamShape shape, const Body& body,
                             std::span<cudaLaunchAttribute> attributes = {}) {
    const Closure closure(TeamFunctor<Body>{body}, Policy(shape.teams, lanes, 1));
    const cudaLaunchConfig_t configuration{dim3(shape.teams),   dim3(1, shape.threads), shape.scratch_bytes,
                                           cuda_stream(device), attributes.data(),      unsigned(attributes.size())};
    constexpr std::size_t granted_unasked = 47 << 10;
    if (shape.scratch_bytes > granted_unasked) {
      check_cuda(cudaFuncSetAttribute(function(), cudaFuncAttributeMaxDynamicSharedMemorySize, shape.scratch_bytes),
                 label);
    }
    check_cuda(cudaLaunchKernelEx(&configuration, function(), closure), label);
  }
};

template <int MaxThreads, int MinTeams = 1, class Body>
void launch_teams(Device& device, const char* label, TeamShape shape, const Body& body) {
  if (shape.teams == 0) return;
  using Kernel = TeamKernel<MaxThreads, MinTeams, Body>;
  // Kokkos's first launch from each source file waits for a copy, which a recording does not allow.
  cudaStreamCaptureStatus recording = cudaStreamCaptureStatusNone;
  check_cuda(cudaStreamIsCapturing(cuda_stream(device), &recording), label);
  if (recording != cudaStreamCaptureStatusNone || !Kernel::launch_by_kokkos(label, shape, body)) {
    Kernel::launch_by_cuda(device, label, shape, body);
  }
  check_cuda(cudaGetLastError(), label);
}

}  // namespace sheaf::gpu
