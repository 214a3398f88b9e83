// Carries an exception from the threads that share a job to the one that waits for them.
#pragma once

#include <atomic>
#include <exception>
#include <utility>

namespace sheaf {

class FirstFailure {
 public:
  /// Keeps what `work` throws, unless another thread's came first.
  template <class Work>
  void attempt(const Work& work) noexcept {
    try {
      work();
    } catch (...) {
      if (!has_failed_.test_and_set()) failure_ = std::current_exception();
    }
  }

  /// Null if nothing failed. Call it once every attempt has ended; the next may then begin.
  std::exception_ptr take() noexcept {
    has_failed_.clear();
    return std::exchange(failure_, nullptr);
  }

 private:
  std::atomic_flag has_failed_;
  std::exception_ptr failure_;
};

}  // namespace sheaf
