// Runs jobs on a CPU: a member in each SIMD lane, or members one by one where they are too few or too large for that.
#pragma once

#include "kernels/backend/host_threads.hpp"
#include "kernels/dense/simd/strips.hpp"

namespace sheaf::dense {

/// Whether members that are not compact would lose more by being packed than they gain.
bool is_quicker_alone(const auto& /*job*/) { return false; }
template <std::floating_point T>
bool is_quicker_alone(const Job<ProductKernel<T>, T>& job) {
  const MatrixView<T>& c = job.matrices[2].home().shape;
  return c.rows >= 8 && has_simd_columns<T>(job.kernel.blend, job.matrices[0].home().shape, c);
}

/// A job of any kernel. It refers to the Job that it was made from.
template <class T>
struct CpuJob {
  JobOperands<T> operands;
  Effort effort;
  const char* name;
  bool quicker_alone;
  const void* kernel;
  StripWork<T> on_members;
  StripWork<PackOf<T>> on_packs;

  template <class Kernel>
  explicit CpuJob(const Job<Kernel, T>& job)
      : operands{job.matrices, &job.pivots, job.status},
        effort(job.effort()),
        name(name_of<Kernel>(effort)),
        quicker_alone(is_quicker_alone(job)),
        kernel(&job.kernel),
        on_members(run_any_strip<Kernel, T>),
        on_packs(run_any_strip<Kernel, PackOf<T>>) {}
};

/// Some members of a job, for one thread.
template <class T>
struct CpuTask {
  CpuJob<T> job;
  Launch launch;
  Offset begin;
  Offset end;
};

template <class T>
[[gnu::noinline]] void add_tasks(Device& device, const CpuJob<T>& job, std::vector<CpuTask<T>>& tasks) {
  constexpr int lanes = lanes_of<PackOf<T>>;
  constexpr Offset entries_per_task = 16384;
  constexpr Offset bytes_in_cache = 1 << 20;
  constexpr Launch in_packs{lanes, 1, 4};
  constexpr Launch one_by_one{1, 1, 24};
  const Offset count = job.operands.matrices[0].home().count;
  Offset entries = 1;
  bool any_compact = false;
  for (const Operand<T>& operand : job.operands.matrices) {
    entries += entries_of(operand.home().shape);
    any_compact = any_compact || operand.home().width_bits > 0;
  }
  const Effort& effort = job.effort;
  // Small members gain from packs even when they are long, as narrow bands are.
  const bool fits = entries * Offset{sizeof(PackOf<T>)} <= (effort.size <= 32 ? 16 : 1) * bytes_in_cache;
  const bool packs_pay = fits && !job.quicker_alone && (effort.streamed == 0 || effort.size <= 24);
  Launch launch = device.tuning().find(job.name, type_name<T>, effort.size).value_or(packs_pay ? in_packs : one_by_one);
  if (any_compact && launch.lanes == 1) launch = in_packs;
  if (!any_compact && launch.lanes > 1 && (!fits || 2 * count < lanes)) launch = one_by_one;
  launch.panel = std::max(1, launch.panel);
  const Offset grain = host_thread_count() == 1
                           ? count
                           : round_up<Offset>(1 + entries_per_task / entries, launch.lanes == 1 ? 1 : lanes);
  for (Offset first = 0; first < count; first += grain)
    tasks.push_back({job, launch, first, std::min(first + grain, count)});
}

template <class T>
[[gnu::noinline]] void run_tasks(const char* label, const std::vector<CpuTask<T>>& tasks) {
  for_each_range(label, std::ssize(tasks), 1, [&](Offset index, Offset /*end*/) {
    const auto& [job, launch, begin, end] = tasks[index];
    if (launch.lanes == 1) return Runner<T, T>(job.operands, launch.panel).run(job.on_members, job.kernel, begin, end);
    Runner<PackOf<T>, T>(job.operands, launch.panel).run(job.on_packs, job.kernel, begin, end);
  });
}

/// The thread's list, emptied. It keeps its memory, so that a call like one before allocates nothing.
template <class T>
[[gnu::noinline]] std::vector<CpuTask<T>>& no_tasks() {
  thread_local std::vector<CpuTask<T>> tasks;
  tasks.clear();
  return tasks;
}

template <class Kernel, class T>
void run_on(Cpu /*tag*/, Device& device, std::span<const Job<Kernel, T>> jobs) {
  std::vector<CpuTask<T>>& tasks = no_tasks<T>();
  for (const Job<Kernel, T>& job : jobs) add_tasks(device, CpuJob<T>(job), tasks);
  run_tasks(Kernel::name, tasks);
}

/// The instances that other sources take from instances/double.cpp, by giving this `extern`.
#define SHEAF_SHARED_CPU_CODE(linkage)                                                            \
  linkage template void add_tasks(Device&, const CpuJob<Scalar>&, std::vector<CpuTask<Scalar>>&); \
  linkage template void run_tasks(const char*, const std::vector<CpuTask<Scalar>>&);              \
  linkage template void run_strip(LuKernel, Strip<Scalar>&);                                      \
  linkage template void run_strip(LuKernel, Strip<Pack>&)

}  // namespace sheaf::dense
