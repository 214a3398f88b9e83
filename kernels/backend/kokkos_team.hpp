// The interface of team.hpp on Kokkos's default execution space.
#pragma once

#include <Kokkos_Core.hpp>

#include "kernels/backend/hardware_lanes.hpp"

namespace sheaf::gpu {

class Team : public HardwareLanes {
 public:
  using Member = Kokkos::TeamPolicy<>::member_type;
  SHEAF_TEAM_INLINE Team(const Member& member, Scalar* scratch) : member_(member), scratch_(scratch) {}

  SHEAF_TEAM_INLINE int index() const { return member_.league_rank(); }
  SHEAF_TEAM_INLINE int count() const { return member_.league_size(); }
  SHEAF_TEAM_INLINE int rank() const { return member_.team_rank(); }
  SHEAF_TEAM_INLINE int size() const { return member_.team_size(); }
  SHEAF_TEAM_INLINE void barrier() const { member_.team_barrier(); }
  SHEAF_TEAM_INLINE Scalar* scratch() const { return scratch_; }

 private:
  const Member& member_;
  Scalar* scratch_;
};

inline constexpr std::size_t scratch_alignment = 16;

template <class Body>
struct TeamFunctor {
  Body body;
  std::size_t scratch_bytes;
  SHEAF_TEAM_INLINE void operator()(const Team::Member& member) const {
    body(Team(member, static_cast<Scalar*>(member.team_shmem().get_shmem_aligned(scratch_bytes, scratch_alignment))));
  }
};

template <int MaxThreads, int MinTeams = 1, class Body>
void launch_teams(Device& /*device*/, const char* label, TeamShape shape, const Body& body) {
  if (shape.teams == 0) return;
  // Kokkos refuses a launch if MinTeams teams would not fit in scratch. One team of all their threads caps the
  // registers alike.
  constexpr int largest_team = 1024;
  constexpr int merged = MaxThreads * MinTeams <= largest_team ? MinTeams : 1;
  Kokkos::TeamPolicy<Kokkos::LaunchBounds<MaxThreads * merged, MinTeams / merged>> policy(shape.teams, shape.threads,
                                                                                          1);
  policy.set_scratch_size(0, Kokkos::PerTeam(shape.scratch_bytes + scratch_alignment));
  Kokkos::parallel_for(label, policy, TeamFunctor<Body>{body, shape.scratch_bytes});
}

}  // namespace sheaf::gpu
