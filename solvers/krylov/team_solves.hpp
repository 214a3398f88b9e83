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
    const int own_scratch = Space::scratch(group > 0 ? group : team.size());
    if constexpr (!Method::has_basis) {
      solve_job(team, in_flight, team.scratch() + local * own_scratch, nullptr);
    } else {
      // Threads that take steps together take their next jobs together, and ask for them ahead of time.
      constexpr int together = group > 0 ? gpu::lanes / group : 1;
      const unsigned turns = divide_up(launch.jobs, together);
      const unsigned takers = team.count() * members / together;
      const bool asks = (group > 0 ? team.rank() % gpu::lanes : team.rank()) == 0;
      for (unsigned turn = in_flight / together; turn < turns;) {
        const unsigned next = asks ? takers + gpu::take_ticket(launch.basis.tickets, turns) : 0;
        solve_job(team, turn * together + local % together,
                  team.scratch() + local * (own_scratch + launch.basis.in_scratch),
                  launch.basis.memory + in_flight * launch.basis.in_memory);
        turn = tell_all(team, next);
      }
    }
  }

  SHEAF_TEAM_INLINE void solve_job(const gpu::Team& team, Index job, Scalar* scratch, Scalar* memory) const {
    Space space(team, method, launch, job, scratch, memory);
    solve(method, space, launch.task.settings);
    space.store();
  }

  SHEAF_TEAM_INLINE static unsigned tell_all(const gpu::Team& team, unsigned from_first) {
    if constexpr (group > 0) return team.shuffle(from_first, 0, gpu::lanes);
    // The product's input is free since the last reduction, and the next job's first one comes before it is written.
    if (team.rank() == 0) team.scratch()[0] = from_first;
    team.barrier();
    return static_cast<unsigned>(team.scratch()[0]);
  }
};

inline constexpr int registers_per_processor = 65536;

/// The kernels' sizes are set for BiCGStab. A method that holds more lets fewer teams share a processor.
template <class Method>
constexpr int teams_per_processor(const TeamKernel& kernel) {
  constexpr int usual_vectors = 8;
  constexpr int usual_state = 32;
  const int vectors = Method::vectors + (Method::has_basis ? held_vectors : 0);
  const int more = 2 * kernel.slots_per_thread * std::max(0, vectors - usual_vectors) +
                   std::max(0, int(sizeof(typename Method::template State<Scalar>)) / 4 - usual_state);
  const int registers = registers_per_processor / (kernel.max_threads * kernel.min_teams) + more;
  return std::clamp(registers_per_processor / (kernel.max_threads * std::min(registers, 256)), 1, kernel.min_teams);
}

/// Gives each member what scratch there is for it when `members` share a processor: for its table first.
template <class Method>
BasisPlan plan_basis(const Device& device, const Method& method, Index rows, int members, int own_scratch) {
  // The rest is left to the cache.
  const int available = int(device.properties().scratch_bytes * 7 / 8 / sizeof(Scalar)) / members - own_scratch;
  const int vectors = method.basis_vectors(rows);
  BasisPlan plan{.stride = round_up(rows, 2), .table_size = round_up(method.table_size(rows), 2)};
  plan.is_table_in_scratch = plan.table_size <= available;
  const int table = plan.is_table_in_scratch ? plan.table_size : 0;
  plan.vectors_in_scratch = std::clamp((available - table) / plan.stride, 0, vectors);
  plan.in_scratch = table + plan.vectors_in_scratch * plan.stride;
  plan.in_memory = plan.table_size + Offset{vectors} * plan.stride - plan.in_scratch;
  return plan;
}

template <class Method, int Kernel>
void launch_kernel(Device& device, const Method& method, TeamLaunch& launch, TeamWorkspace& workspace) {
  constexpr TeamKernel kernel = team_kernels[Kernel];
  constexpr int min_teams = teams_per_processor<Method>(kernel);
  const int group = kernel.group > 0 ? kernel.group : launch.threads;
  const int members = launch.threads / group;
  const int own_scratch = TeamSpace<Method, Kernel>::scratch(group);
  Offset teams = divide_up(launch.jobs, members);
  if constexpr (Method::has_basis) {
    const int resident = min_teams * kernel.max_threads / launch.threads;
    teams = std::min(teams, Offset{resident} * device.properties().processors);
    const int sharing = static_cast<int>(divide_up<Offset>(teams, device.properties().processors));
    launch.basis = plan_basis(device, method, launch.most_rows, sharing * members, own_scratch);
    if (const std::size_t size = teams * members * launch.basis.in_memory; workspace.memory.size() < size) {
      workspace.memory = {};
      workspace.memory = {device, "sheaf::batch::basis", size};
    }
    launch.basis.memory = workspace.memory.data();
    launch.basis.tickets = workspace.tickets.data();
  }
  gpu::launch_teams<kernel.max_threads, min_teams>(
      device, "sheaf::batch::solve",
      {teams, launch.threads, sizeof(Scalar) * members * (own_scratch + launch.basis.in_scratch)},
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
