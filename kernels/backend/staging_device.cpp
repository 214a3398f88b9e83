#include "kernels/backend/staging_device.hpp"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "kernels/backend/helper_threads.hpp"

namespace sheaf {
namespace {

constexpr std::size_t buffer_bytes = std::size_t{8} << 20;

void copy_together(HelperThreads& helpers, char* to, const char* from, std::size_t bytes) {
  constexpr std::size_t piece_bytes = std::size_t{32} << 10;
  const auto copy_piece = [=](Offset piece) {
    const std::size_t first = piece * piece_bytes;
    std::memcpy(to + first, from + first, std::min(std::size_t{piece_bytes}, bytes - first));
  };
  helpers.run(Offset(divide_up(bytes, piece_bytes)), HostTask(&copy_piece));
}

}  // namespace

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
    : Device(std::move(properties)), helpers_(threads > 1 ? HelperThreads::enlist(threads) : nullptr) {}

void StagingDevice::free_buffers() noexcept {
  if (buffers_ != nullptr) give_back(std::exchange(buffers_, nullptr), Memory::pinned);
}

void StagingDevice::copy(void* to, const void* from, std::size_t bytes) {
  if (bytes == 0 || to == from) return;
  const Route way = bytes >= least_staged_bytes && helpers_ ? route(to, from) : Route::direct;
  // Pinning takes longer than staging saves on this much, so a program that copies less never pays for it.
  constexpr std::size_t worth_pinning = 6 * buffer_bytes;
  if (way != Route::direct && buffers_ == nullptr) unstaged_bytes_ += bytes;
  if (unstaged_bytes_ >= worth_pinning) {
    unstaged_bytes_ = 0;
    buffers_ = static_cast<char*>(obtain("sheaf::device::copy_buffers", 2 * buffer_bytes, Memory::pinned));
  }
  if (way == Route::direct || buffers_ == nullptr) return copy_directly(to, from, bytes);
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
    copy_together(*helpers_, buffer, from + first, count);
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
    copy_together(*helpers_, to + first, std::exchange(coming, fetch(first + step)), std::min(step, bytes - first));
  }
}

}  // namespace sheaf
