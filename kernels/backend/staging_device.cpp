#include "kernels/backend/staging_device.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>
#include <utility>
#include <vector>

namespace sheaf {
namespace {

constexpr std::size_t buffer_bytes = std::size_t{8} << 20;

}  // namespace

/// Threads take pieces of a copy as they come free, so one that is asleep or has no core holds nothing up.
class CopyThreads {
 public:
  explicit CopyThreads(int helpers) {
    try {
      while (std::ssize(helpers_) < helpers) helpers_.emplace_back([this] { help(); });
    } catch (const std::system_error&) {
      return;  // Those that did start will do.
    }
  }
  CopyThreads(const CopyThreads&) = delete;
  CopyThreads& operator=(const CopyThreads&) = delete;
  ~CopyThreads() {
    untaken_ = stopping;
    untaken_.notify_all();
  }

  void copy(char* to, const char* from, std::size_t bytes) {
    to_ = to;
    from_ = from;
    bytes_ = bytes;
    const auto pieces = static_cast<int>(divide_up(bytes, piece_bytes));
    unfinished_ = pieces;
    untaken_ = pieces;
    untaken_.notify_all();
    copy_pieces();
    while (unfinished_ > 0) std::this_thread::yield();
  }

 private:
  static constexpr std::size_t piece_bytes = std::size_t{32} << 10;
  static constexpr int stopping = -1;

  void copy_pieces() {
    for (int left = untaken_; left > 0;) {
      if (!untaken_.compare_exchange_weak(left, left - 1)) continue;
      const std::size_t first = std::size_t(left - 1) * piece_bytes;
      std::memcpy(to_ + first, from_ + first, std::min(piece_bytes, bytes_ - first));
      --unfinished_;
      left = untaken_;
    }
  }

  void help() {
    using Clock = std::chrono::steady_clock;
    while (untaken_ != stopping) {
      copy_pieces();
      // Waking takes about as long as a buffer does to cross, so a thread stays up for the next.
      const auto bedtime = Clock::now() + std::chrono::microseconds(500);
      while (untaken_ == 0 && Clock::now() < bedtime) {
      }
      untaken_.wait(0);
    }
  }

  char* to_ = nullptr;
  const char* from_ = nullptr;
  std::size_t bytes_ = 0;
  std::atomic<int> untaken_ = 0;
  std::atomic<int> unfinished_ = 0;
  std::vector<std::jthread> helpers_;
};

int copy_thread_count(const DeviceRequest& request) {
  constexpr int enough = 8;
  int cores = static_cast<int>(std::thread::hardware_concurrency()) / std::max(1, request.node_ranks);
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = std::min(cores, CPU_COUNT(&allowed));
#endif
  return std::clamp(cores, 1, enough);
}

StagingDevice::StagingDevice(DeviceProperties properties, int threads)
    : Device(std::move(properties)), thread_count_(threads) {}

StagingDevice::~StagingDevice() = default;

void StagingDevice::free_buffers() noexcept {
  if (buffers_ != nullptr) give_back(std::exchange(buffers_, nullptr), Memory::pinned);
}

void StagingDevice::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0 || to == from) return;
  const Route way = bytes >= least_staged_bytes && thread_count_ > 1 ? route(to, from) : Route::direct;
  // Pinning takes longer than staging saves on this much, so a program that copies less never pays for it.
  constexpr std::size_t worth_pinning = 6 * buffer_bytes;
  if (way != Route::direct && buffers_ == nullptr) unstaged_bytes_ += bytes;
  if (unstaged_bytes_ >= worth_pinning) {
    unstaged_bytes_ = 0;
    buffers_ = static_cast<char*>(obtain("sheaf::device::copy_buffers", 2 * buffer_bytes, Memory::pinned));
  }
  if (way == Route::direct || buffers_ == nullptr) return copy_directly(to, from, bytes);
  if (!threads_) threads_ = std::make_unique<CopyThreads>(thread_count_ - 1);
  // Nothing overlaps the first step and the last, so there are at least a few.
  const std::size_t step = std::clamp(round_up(bytes / 4, least_staged_bytes), least_staged_bytes, buffer_bytes);
  if (way == Route::from_pageable) return upload(static_cast<char*>(to), static_cast<const char*>(from), bytes, step);
  download(static_cast<char*>(to), static_cast<const char*>(from), bytes, step);
}

char* StagingDevice::next_buffer() {
  last_buffer_ ^= 1;
  return buffers_ + last_buffer_ * buffer_bytes;
}

void StagingDevice::upload(char* to, const char* from, std::size_t bytes, std::size_t step) {
  for (std::size_t first = 0; first < bytes; first += step) {
    const std::size_t count = std::min(step, bytes - first);
    char* const buffer = next_buffer();
    threads_->copy(buffer, from + first, count);
    fence();
    copy_directly(to + first, buffer, count);
  }
}

void StagingDevice::download(char* to, const char* from, std::size_t bytes, std::size_t step) {
  const auto fetch = [&](std::size_t first) {
    char* const buffer = next_buffer();
    if (first < bytes) copy_directly(buffer, from + first, std::min(step, bytes - first));
    return buffer;
  };
  const char* coming = fetch(0);
  for (std::size_t first = 0; first < bytes; first += step) {
    fence();
    threads_->copy(to + first, std::exchange(coming, fetch(first + step)), std::min(step, bytes - first));
  }
}

}  // namespace sheaf
