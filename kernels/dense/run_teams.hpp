// Runs jobs on a GPU: plans each, and gives those with the same plan one launch.
#pragma once

#include <map>

#include "kernels/dense/teams/general.hpp"
#include "kernels/dense/teams/special.hpp"

namespace sheaf::dense {

template <class Kernel, class T>
void launch_jobs(Device& device, std::span<const Job<Kernel, T>> jobs) {
  using Work = Job<Kernel, T>;
  struct Shared {
    TeamPlan<Work> plan;
    std::vector<PlacedJob<Work>> jobs = {};
  };
  std::map<std::array<std::uintptr_t, 5>, Shared> launches;
  for (const Work& job : jobs) {
    if (job.count() == 0) continue;
    const Effort effort = job.effort();
    const std::optional<Launch> wish = device.tuning().find(name_of<Kernel>(effort), type_name<T>, effort.size);
    std::optional<TeamPlan<Work>> plan = wish && wish->panel > 0 ? std::nullopt : plan_special(job, wish);
    if (!plan || plan->scratch_bytes > device.properties().scratch_bytes)
      plan = plan_general(device, job, effort, wish);
    // All teams of a launch get the most scratch that any needs, so needs may differ by a half at most.
    const auto [lanes, threads, panel] = plan->launch;
    const std::array<std::uintptr_t, 5> key{reinterpret_cast<std::uintptr_t>(plan->start), unsigned(lanes),
                                            unsigned(threads), unsigned(panel),
                                            std::bit_floor((plan->scratch_bytes * plan->scratch_bytes) >> 24)};
    const auto [found, is_new] = launches.try_emplace(key, Shared{*plan});
    Shared& shared = found->second;
    shared.jobs.push_back({job, is_new ? 0 : shared.plan.teams, plan->staged});
    if (!is_new) shared.plan.teams += plan->teams;
    shared.plan.scratch_bytes = std::max(shared.plan.scratch_bytes, plan->scratch_bytes);
  }

  std::vector<PlacedJob<Work>> listed;
  for (const auto& [key, shared] : launches) {
    if (shared.jobs.size() > 1) listed.insert(listed.end(), shared.jobs.begin(), shared.jobs.end());
  }
  const Array<PlacedJob<Work>> lists(device, "sheaf::dense::jobs", listed);
  const PlacedJob<Work>* next = lists.data();
  for (const auto& [key, shared] : launches) {
    const int count = narrow(shared.jobs.size(), "groups");
    const TeamPlan<Work>& plan = shared.plan;
    plan.start(device, {narrow(plan.teams, "teams"), plan.launch.threads, plan.scratch_bytes},
               {shared.jobs[0], count > 1 ? next : nullptr, count, plan.launch.lanes, plan.launch.panel});
    if (count > 1) next += count;
  }
}

template <class Kernel, class T>
void run_on(Gpu /*tag*/, Device& device, std::span<const Job<Kernel, T>> jobs) {
  launch_jobs(device, jobs);
}

/// A band's factorisation and its solve want different crews.
template <class T>
void run_on(Gpu /*tag*/, Device& device, std::span<const Job<BandKernel, T>> jobs) {
  std::vector<Job<BandKernel, T>> factorisations(jobs.begin(), jobs.end());
  std::vector<Job<BandSolveKernel, T>> solves;
  for (Job<BandKernel, T>& job : factorisations) {
    const Operand<T> sides = std::exchange(job.matrices[1], workspace<T>(job.count(), 0, 0));
    if (sides.to.shape.columns == 0) continue;
    solves.push_back(
        {{job.kernel.bands, Op::none}, {reads<T>(job.matrices[0].to), sides}, reads<Index>(job.pivots.to)});
  }
  launch_jobs<BandKernel, T>(device, factorisations);
  launch_jobs<BandSolveKernel, T>(device, solves);
}

}  // namespace sheaf::dense
