// The kernels of the many-thread batch solver, and the sizes of their launches.
#pragma once

#include "kernels/backend/tickets.hpp"
#include "solvers/krylov/solve.hpp"
#include "solvers/krylov/team_space.hpp"

namespace sheaf::krylov {

template <class Method, int Kernel>
struct SolveMembers {
  using Space = TeamSpace<Method, Kernel>;
  static constexpr int group = team_kernels[Kernel].group;
  Method method;
  TeamLaunch launch;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const int local = group > 0 ? team.rank() / group : 0;
    const int members = group > 0 ? team.size() / group : 1;
    const Index in_flight = team.index() * members + local;
    const MemoryPlan& plan = launch.plan;
    const int own_scratch = Space::scratch(group > 0 ? group : team.size());
    constexpr bool has_more = Method::has_basis || team_kernels[Kernel].has_factors;
    Scalar* scratch = team.scratch() + local * (has_more ? plan.member : own_scratch);
    MemberMemory memory{scratch, scratch + own_scratch};
    if constexpr (!Method::has_basis) {
      solve_job(team, in_flight, memory);
    } else {
      constexpr int vector = team_kernels[Kernel].slots_per_thread * gpu::lanes;
      const int lane = team.rank() % gpu::lanes;
      const int lane_group = team.rank() / gpu::lanes;
      Scalar* share = plan.memory + team.index() * plan.memory_per_team;
      // Left to itself, the compiler would work these out again at each use.
      memory.table =
          gpu::in_register((plan.table > 0 ? memory.factors + plan.factors : share + local * plan.table_in_memory) +
                           method.table_origin());
      memory.near = gpu::in_register(team.scratch() + members * plan.member +
                                     lane_group * plan.vectors_in_scratch * vector + lane);
      memory.far = gpu::in_register(share + members * plan.table_in_memory +
                                    (lane_group * plan.vectors_in_memory - plan.vectors_in_scratch) * vector + lane);

      // Threads that take steps together take their next jobs together, and ask for them ahead of time.
      constexpr int together = group > 0 ? gpu::lanes / group : 1;
      const unsigned turns = divide_up(launch.jobs, together);
      const unsigned takers = team.count() * members / together;
      const bool asks = (group > 0 ? lane : team.rank()) == 0;
      for (unsigned turn = in_flight / together; turn < turns;) {
        const unsigned next = asks ? gpu::take_ticket(plan.tickets, turns) : 0;
        solve_job(team, turn * together + local % together, memory);
        turn = takers + tell_all(team, next);
      }
    }
  }

  SHEAF_TEAM_INLINE void solve_job(const gpu::Team& team, Index job, const MemberMemory& memory) const {
    Space space(team, method, launch, job, memory);
    solve(method, space, launch.task.settings);
    space.store();
    // A member that needed no iteration has not waited for its factors.
    if constexpr (team_kernels[Kernel].has_factors) gpu::finish_copies();
  }

  SHEAF_TEAM_INLINE static unsigned tell_all(const gpu::Team& team, unsigned from_first) {
    if constexpr (group > 0) return team.shuffle(from_first, 0, gpu::lanes);
    // The product's input is free since the last reduction, and the next job's first reduction comes before it is
    // written.
    if (team.rank() == 0) team.scratch()[0] = from_first;
    team.barrier();
    return static_cast<unsigned>(team.scratch()[0]);
  }
};

/// The kernels' sizes are set for BiCGStab. A method that holds much more lets fewer teams share a processor.
template <class Method>
constexpr int teams_per_processor(const TeamKernel& kernel) {
  constexpr int processor_registers = 65536;
  // A processor's four schedulers each take a whole number of groups of lanes.
  constexpr int thread_step = 4 * gpu::lanes;
  constexpr int usual_vectors = 8;
  constexpr int usual_state = 34;
  constexpr int cheap_to_spill = 8;
  const int vectors = Method::vectors + (Method::has_basis ? held_vectors : 0);
  const int more = 2 * kernel.slots_per_thread * (vectors - usual_vectors) +
                   int(sizeof(typename Method::template State<Scalar>)) / 4 - usual_state;
  const int threads = round_up(kernel.max_threads * kernel.min_teams, thread_step);
  // Where many threads hide the wait, a few spills cost less than a quarter of them.
  if (more <= (threads > 3 * thread_step ? cheap_to_spill : 0)) return threads / kernel.max_threads;
  const int registers = std::min(processor_registers / threads + more, 256);
  return std::max(1, processor_registers / registers / thread_step * thread_step / kernel.max_threads);
}

/// Fills in the launch's plan, and returns its shape. `resident` teams fit in a processor's registers.
template <class Method>
gpu::TeamShape plan_memory(Device& device, const Method& method, int own_scratch, int resident, TeamLaunch& launch,
                           TeamWorkspace& workspace) {
  const TeamKernel& kernel = team_kernels[launch.kernel];
  const int members = kernel.group > 0 ? launch.threads / kernel.group : 1;
  const int vector = kernel.slots_per_thread * launch.threads;
  const int processors = device.properties().processors;
  // The rest is left to the cache.
  const int capacity = int(device.properties().scratch_bytes * 7 / 8 / sizeof(Scalar));
  MemoryPlan& plan = launch.plan;
  plan.member = own_scratch;
  const auto take = [&](int size) {
    size = round_up(size, 2);
    if (Offset{members} * (plan.member + size) > capacity) return 0;
    plan.member += size;
    return size;
  };
  plan.factors = take(launch.most_factors);
  Offset teams = divide_up(launch.jobs, members);
  if (Method::has_basis) {
    plan.table = take(method.table_size());
    plan.table_in_memory = plan.table > 0 ? 0 : round_up(method.table_size(), 2);
    resident = std::clamp(capacity / (members * plan.member + held_vectors * vector), 1, resident);
    teams = std::min(teams, Offset{resident} * processors);
    const int room = capacity / int(divide_up<Offset>(teams, processors)) - members * plan.member;
    const int vectors = method.basis_vectors();
    plan.vectors_in_scratch =
        room / vector >= vectors ? vectors : std::max(0, room) / vector / held_vectors * held_vectors;
    plan.vectors_in_memory = vectors - plan.vectors_in_scratch;
    plan.memory_per_team = Offset{members} * plan.table_in_memory + Offset{plan.vectors_in_memory} * vector;
    if (const std::size_t size = teams * plan.memory_per_team; workspace.memory.size() < size) {
      workspace.memory = {};
      workspace.memory = {device, "sheaf::batch::basis", size};
    }
    plan.memory = workspace.memory.data();
    plan.tickets = workspace.tickets.data();
  }
  return {teams, launch.threads, sizeof(Scalar) * (members * plan.member + plan.vectors_in_scratch * vector)};
}

template <class Method, int Kernel>
void launch_kernel(Device& device, Method method, TeamLaunch& launch, TeamWorkspace& workspace) {
  constexpr TeamKernel kernel = team_kernels[Kernel];
  constexpr int min_teams = teams_per_processor<Method>(kernel);
  method.fit(launch.most_rows);
  const int own_scratch = TeamSpace<Method, Kernel>::scratch(kernel.group > 0 ? kernel.group : launch.threads);
  const gpu::TeamShape shape =
      plan_memory(device, method, own_scratch, min_teams * kernel.max_threads / launch.threads, launch, workspace);
  gpu::launch_teams<kernel.max_threads, min_teams>(device, "sheaf::batch::solve", shape,
                                                   SolveMembers<Method, Kernel>{method, launch});
}

}  // namespace sheaf::krylov

template <class Method>
void sheaf::launch_team_solves(Device& device, const Method& method, TeamLaunch launch, TeamWorkspace& workspace) {
  with_constant<0, team_kernel_count - 1>(launch.kernel, [&]<int Kernel>() {
    if constexpr (team_kernels[Kernel].has_factors || fits_beside_matrix<Method>) {
      krylov::launch_kernel<Method, Kernel>(device, method, launch, workspace);
    }
  });
}
