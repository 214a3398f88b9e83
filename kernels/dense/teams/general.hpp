// Runs any kernel at any size: a crew for each member, with the operands that fit staged in scratch.
#pragma once

#include "kernels/dense/teams/staging.hpp"

namespace sheaf::dense {

inline constexpr int general_threads = 256;

template <class Kernel, class T>
struct GeneralTeams {
  using Work = Job<Kernel, T>;
  JobList<Work> jobs;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const PlacedJob<Work>& placed = jobs.of(team);
    const Work& job = placed.job;
    const int crews = team.size() / jobs.lanes;
    const Offset first = (team.index() - placed.first_team) * crews;
    const int members = job.count() - first < crews ? static_cast<int>(job.count() - first) : crews;
    const int own = team.rank() / jobs.lanes;
    const int seen = lesser(own, members - 1);
    const Crew<T> crew{team, jobs.lanes, own < members ? team.rank() - own * jobs.lanes : Crew<T>::idle_rank,
                       jobs.panel};

    const auto each_staged = [&](const auto& body) {
      T* next = scratch_after_combine<T>(team);
      SHEAF_UNROLL
      for (int k = 0; k < Kernel::operands; ++k) {
        if ((placed.staged >> k & 1) == 0) continue;
        const auto stage = Stage<T>::at(next, job.matrices[k].home().shape, true);
        body(k, stage);
        next += crews * stage.stride;
      }
    };
    std::array<MatrixView<T>, Kernel::operands> views;
    SHEAF_UNROLL
    for (int k = 0; k < Kernel::operands; ++k) {
      if ((placed.staged >> k & 1) != 0) continue;
      views[k] = job.matrices[k].home()[first + seen];
      if (job.matrices[k].moves()) assign(crew, views[k], job.matrices[k].from[first + seen]);
    }
    each_staged([&](int k, const Stage<T>& stage) {
      views[k] = stage[own];
      if (job.matrices[k].from.exists()) stage.load(team, job.matrices[k].from, first, members);
    });
    gpu::finish_copies();
    team.barrier();

    const Pivots pivots = job.pivots.home().exists() ? job.pivots.home()[first + seen] : Pivots{};
    const Kernel kernel = job.kernel;
    const Status<T> status = apply(kernel, crew, views, pivots);
    if (job.status != nullptr && crew.rank() == 0) job.status[first + own] = static_cast<Index>(status);

    team.barrier();
    each_staged([&](int k, const Stage<T>& stage) {
      if (job.matrices[k].to.exists()) stage.store(team, job.matrices[k].to, first, members);
    });
  }

  static void start(Device& device, gpu::TeamShape shape, const JobList<Work>& list) {
    gpu::launch_teams<general_threads, 2>(device, Kernel::name, shape, GeneralTeams{list});
  }
};

template <class Kernel, class T>
TeamPlan<Job<Kernel, T>> plan_general(const Device& device, const Job<Kernel, T>& job, const Effort& effort,
                                      const std::optional<Launch>& wish) {
  const Offset room = Offset(device.properties().scratch_bytes) - combine_bytes;
  constexpr Offset small_bytes = 512;
  unsigned staged = 0;
  Offset member_bytes = 0;
  // Workspace has nowhere else to be, so it goes first. With only one member on a processor, staging loses to the
  // cache.
  for (const bool needed : {true, false}) {
    for (int k = Kernel::operands - 1; k >= 0; --k) {
      const Batch<T>& home = job.matrices[k].home();
      const Offset bytes = (Offset{home.shape.rows | 1} * home.shape.columns + 1) * Offset{sizeof(T)};
      const bool pays = ((effort.streamed >> k & 1) == 0 || bytes <= small_bytes) && member_bytes + bytes <= room / 2;
      if (needed ? home.exists() : !home.exists() || !pays) continue;
      staged |= 1U << k;
      member_bytes += bytes;
    }
  }
  require(member_bytes <= room, "a member's workspace exceeds the GPU's scratch memory");

  // A processor should hold many threads however few members fit, and a small batch should still fill the device.
  constexpr Offset bytes_per_thread = 256;
  const Offset to_fill = Offset{device.properties().processors} * general_threads / job.count();
  const Offset wanted =
      std::max({effort.threads, member_bytes / bytes_per_thread, std::min(to_fill, 4 * effort.threads), Offset{1}});
  Launch launch = wish && wish->panel > 0
                      ? *wish
                      : Launch{int(std::bit_floor(std::uint64_t(std::min<Offset>(wanted, general_threads)))), 128,
                               effort.size > 256 ? 32 : 16};
  // Interleaved members share memory transactions only within a team.
  constexpr int sharers = 4;
  const auto is_compact = [](const Operand<T>& operand) { return operand.from.width_bits + operand.to.width_bits > 0; };
  if (staged != 0 && launch.lanes > gpu::lanes && sharers * member_bytes <= room / 2 &&
      std::ranges::any_of(job.matrices, is_compact)) {
    launch = {general_threads / sharers, general_threads, launch.panel};
  }
  launch.lanes = std::min(launch.lanes, general_threads);
  launch.threads = std::clamp(launch.threads, std::max(launch.lanes, gpu::lanes), general_threads);
  while (launch.threads > launch.lanes && launch.threads / launch.lanes * member_bytes > room / 2) {
    launch.threads > gpu::lanes ? launch.threads /= 2 : launch.lanes *= 2;
  }
  const Offset crews = launch.threads / launch.lanes;
  return {GeneralTeams<Kernel, T>::start, launch, divide_up(job.count(), crews),
          std::size_t(combine_bytes + crews * member_bytes), staged};
}

}  // namespace sheaf::dense
