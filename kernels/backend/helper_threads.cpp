#include "kernels/backend/helper_threads.hpp"

#include <chrono>
#include <limits>
#include <mutex>

namespace sheaf {
namespace {

constexpr int stopping = -1;

std::mutex enlisting;
std::weak_ptr<HelperThreads> current;

}  // namespace

std::shared_ptr<HelperThreads> HelperThreads::enlist(int count) {
  const std::lock_guard lock(enlisting);
  std::shared_ptr<HelperThreads> helpers = current.lock();
  if (!helpers) current = helpers = std::make_shared<HelperThreads>(count);
  return helpers;
}

std::shared_ptr<HelperThreads> HelperThreads::enlisted() {
  const std::lock_guard lock(enlisting);
  return current.lock();
}

HelperThreads::~HelperThreads() {
  untaken_ = stopping;
  untaken_.notify_all();
}

void HelperThreads::start() noexcept {
  try {
    while (std::ssize(threads_) + 1 < count_) threads_.emplace_back([this] { help(); });
  } catch (const std::exception&) {
    return;  // Those that did start will do.
  }
}

void HelperThreads::run(Offset tasks, HostTask task) {
  if (tasks > std::numeric_limits<int>::max() || is_busy_.test_and_set()) {
    for (Offset index = 0; index < tasks; ++index) task(index);
    return;
  }
  if (threads_.empty()) start();
  task_ = task;
  tasks_ = static_cast<int>(tasks);
  unfinished_ = tasks_;
  untaken_ = tasks_;
  untaken_.notify_all();
  take_tasks();
  while (unfinished_ > 0) std::this_thread::yield();
  const std::exception_ptr failure = failure_.take();
  is_busy_.clear();
  if (failure) std::rethrow_exception(failure);
}

void HelperThreads::take_tasks() noexcept {
  for (int left = untaken_; left > 0;) {
    if (!untaken_.compare_exchange_weak(left, left - 1)) continue;
    failure_.attempt([&] { task_(tasks_ - left); });
    --unfinished_;
    left = untaken_;
  }
}

void HelperThreads::help() {
  using Clock = std::chrono::steady_clock;
  while (untaken_ != stopping) {
    take_tasks();
    // Waking takes about as long as a buffer does to cross, so a thread stays up for the next.
    const auto bedtime = Clock::now() + std::chrono::microseconds(500);
    while (untaken_ == 0 && Clock::now() < bedtime) {
    }
    untaken_.wait(0);
  }
}

}  // namespace sheaf
