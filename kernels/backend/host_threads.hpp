// Host work on Kokkos's host execution space, without Kokkos's headers: they cost seconds in each file that
// includes them, and a CUDA Kokkos would force SIMD code through nvcc.
#pragma once

#include <algorithm>

#include "kernels/backend/types.hpp"

namespace sheaf {

/// Refers to a function of a task's number, which must outlive it.
class HostTask {
 public:
  HostTask() = default;
  template <class Function>
  explicit HostTask(const Function* function)
      : function_(function),
        call_([](const void* own, Offset index) { (*static_cast<const Function*>(own))(index); }) {}

  void operator()(Offset index) const { call_(function_, index); }

 private:
  const void* function_ = nullptr;
  void (*call_)(const void*, Offset) = nullptr;
};

/// Calls task(0) to task(count - 1), in any order, and returns when all have.
void run_host_tasks(const char* label, Offset count, HostTask task);

/// Calls body(begin, end) on consecutive ranges of `grain` items. The ranges do not depend on the thread count, so
/// neither do results. If bodies throw, one of their exceptions reaches the caller.
template <class Body>
void for_each_range(const char* label, Offset count, Offset grain, const Body& body) {
  if (count <= grain) {
    if (count > 0) body(Offset{0}, count);
    return;
  }
  const auto task = [&](Offset index) { body(index * grain, std::min(count, (index + 1) * grain)); };
  run_host_tasks(label, divide_up(count, grain), HostTask(&task));
}

/// The threads that run_host_tasks() uses.
int host_thread_count();

}  // namespace sheaf
