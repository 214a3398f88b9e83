// Kokkos's lifetime, and its host execution space.
#include <dlfcn.h>

#include <Kokkos_Core.hpp>
#include <array>
#include <atomic>
#include <cstdlib>
#include <exception>

#include "kernels/backend/error.hpp"
#include "kernels/backend/first_failure.hpp"
#include "kernels/backend/helper_threads.hpp"
#include "kernels/backend/host_threads.hpp"
#include "kernels/backend/open.hpp"

namespace sheaf {
namespace {

using HostSpace = Kokkos::DefaultHostExecutionSpace;

bool started_here = false;
bool seen_running = false;
/// Kokkos may hold a lock through a launch, so a task must not make another.
thread_local bool is_in_launch = false;

[[noreturn]] void throw_finalised() {
  throw Error(Error::Cause::device, "Kokkos has been finalised; finalise it after the last use of Sheaf");
}

/// Null if there is no GPU to feed, or Kokkos has threads of its own.
std::shared_ptr<HelperThreads> helpers_in_use() {
  return Kokkos::is_initialized() && HostSpace().concurrency() > 1 ? nullptr : HelperThreads::enlisted();
}

/// A thread starts with the same tasks each time, whose data it first touched and may have in cache. Then it helps with
/// the others', since tasks differ in length.
class Shares {
 public:
  Shares(Offset tasks, int threads) : count_(std::min(threads, most)) {
    for (int k = 0; k < count_; ++k) {
      shares_[k].next = tasks * k / count_;
      shares_[k].end = tasks * (k + 1) / count_;
    }
  }

  void work(int thread, HostTask task) {
    for (int k = 0; k < count_; ++k) {
      auto& [next, end] = shares_[(thread + k) % count_];
      for (Offset index = 0; next.load(std::memory_order_relaxed) < end && (index = next++) < end;) task(index);
    }
  }

 private:
  static constexpr int most = 128;
  struct alignas(64) Share {
    std::atomic<Offset> next;
    Offset end;
  };

  int count_;
  std::array<Share, most> shares_;
};

#if KOKKOS_VERSION >= 30700
/// A PETSc that uses Trilinos loads that one's old Kokkos, whose functions then stand in for some of a plugin's.
void require_one_kokkos() {
  void (*const newer)(const Kokkos::InitializationSettings&) = Kokkos::initialize;
  Dl_info own{};
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(newer), &own);
  dladdr(reinterpret_cast<void*>(Kokkos::is_initialized), &found);
  if (own.dli_fbase == found.dli_fbase) return;
  throw Error(Error::Cause::device, std::string("the program has another Kokkos than Sheaf's, in ") + found.dli_fname +
                                        "; build Sheaf with that one, or set LD_PRELOAD=" + own.dli_fname);
}
#endif

#if KOKKOS_VERSION >= 30700 && defined(KOKKOS_ENABLE_CUDA)
/// The GPU that the CUDA launcher would take, unless the user has told Kokkos how to choose.
void choose_card(Kokkos::InitializationSettings& settings, const DeviceRequest& request) {
  for (const char* name : {"KOKKOS_DEVICE_ID", "KOKKOS_MAP_DEVICE_ID_BY", "KOKKOS_VISIBLE_DEVICES"}) {
    if (std::getenv(name) != nullptr) return;
  }
  int cards = 0;
  if (cudaGetDeviceCount(&cards) == cudaSuccess && cards > 0) settings.set_device_id(request.node_rank % cards);
}
#endif

}  // namespace

void start_kokkos(const DeviceRequest& request) {
  if (!Kokkos::is_initialized()) {
    // Left to itself, every rank of a node would start a thread on every core.
    const bool share_cores = request.node_ranks > 1 && std::getenv("OMP_NUM_THREADS") == nullptr &&
                             std::getenv("KOKKOS_NUM_THREADS") == nullptr;
#if KOKKOS_VERSION >= 30700
    require_one_kokkos();
    if (Kokkos::is_finalized()) throw_finalised();
    Kokkos::InitializationSettings settings;
    settings.set_disable_warnings(true);
    if (share_cores) settings.set_num_threads(1);
#ifdef KOKKOS_ENABLE_CUDA
    choose_card(settings, request);
#endif
#else
    if (seen_running) throw_finalised();
    Kokkos::InitArguments settings;
    settings.disable_warnings = true;
    if (share_cores) settings.num_threads = 1;
#endif
    Kokkos::initialize(settings);
    started_here = true;
  }
  seen_running = true;
}

void stop_kokkos() {
  if (started_here && Kokkos::is_initialized()) Kokkos::finalize();
  started_here = false;
}

int host_thread_count() {
  const auto helpers = helpers_in_use();
  return helpers ? helpers->count() : HostSpace().concurrency();
}

void run_host_tasks(const char* label, Offset count, HostTask task) {
  if (seen_running && !Kokkos::is_initialized()) throw_finalised();
  if (const auto helpers = helpers_in_use()) return helpers->run(count, task);
  // Patterns may be checked and searched before any device is open.
  if (is_in_launch || !Kokkos::is_initialized()) {
    for (Offset index = 0; index < count; ++index) task(index);
    return;
  }
  // Kokkos takes a string, which would otherwise be allocated for each launch.
  thread_local std::string name(128, ' ');
  name = label;
  // A task may run out of memory, and an exception that left an OpenMP region would end the program.
  FirstFailure failure;
  const HostSpace space;
  const int threads = static_cast<int>(std::min<Offset>(space.concurrency(), count));
  Shares shares(count, threads);
  Kokkos::parallel_for(name, Kokkos::RangePolicy<HostSpace>(space, 0, threads), [&](int thread) {
    is_in_launch = true;
    failure.attempt([&] { shares.work(thread, task); });
    is_in_launch = false;
  });
  space.fence();
  if (const std::exception_ptr thrown = failure.take()) std::rethrow_exception(thrown);
}

}  // namespace sheaf
