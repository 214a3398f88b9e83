// Threads that feed a GPU: they copy, hash and pack on the host, where one core is ten times slower than the link.
// A rank with a GPU usually has spare cores, and a Kokkos that does not use them.
#pragma once

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "kernels/backend/first_failure.hpp"
#include "kernels/backend/host_threads.hpp"

namespace sheaf {

/// Threads take tasks as they come free, so one that is asleep or has no core holds nothing up.
class HelperThreads {
 public:
  /// The process's helpers, which last while anyone holds them. `count` includes the caller, and is ignored if they
  /// exist already.
  static std::shared_ptr<HelperThreads> enlist(int count);
  /// Null unless someone holds them.
  static std::shared_ptr<HelperThreads> enlisted();

  explicit HelperThreads(int count) : count_(count) {}
  HelperThreads(const HelperThreads&) = delete;
  HelperThreads& operator=(const HelperThreads&) = delete;
  ~HelperThreads();

  int count() const { return count_; }
  /// As run_host_tasks(). While they are busy, the caller works alone. Throws what any task threw.
  void run(Offset tasks, HostTask task);

 private:
  void start() noexcept;
  void take_tasks() noexcept;
  void help();

  int count_;
  std::atomic_flag is_busy_;
  HostTask task_;
  int tasks_ = 0;
  FirstFailure failure_;
  std::atomic<int> untaken_ = 0;
  std::atomic<int> unfinished_ = 0;
  /// Started by the first run().
  std::vector<std::jthread> threads_;
};

}  // namespace sheaf
