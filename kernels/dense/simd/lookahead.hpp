// Brings the members that come next into cache while a kernel computes, since a core's own prefetcher only runs when
// the core is already waiting.
#pragma once

#include <array>
#include <utility>

#include "kernels/backend/types.hpp"

namespace sheaf::dense {

/// Works in rounds. A kernel calls step() at even intervals, and each round is paced by the steps of the one before.
class Lookahead {
 public:
  void start_round() {
    steps_before_ = std::exchange(steps_, 0);
    count_ = 0;
    is_on_ = true;
  }

  /// The memory need not exist. Ranges beyond the first few are ignored.
  void add(const void* start, int bytes) {
    if (steps_before_ == 0 || count_ == std::ssize(streams_)) return;
    streams_[count_++] = {static_cast<const char*>(start), divide_up(bytes, steps_before_)};
  }

  SHEAF_INLINE void step() {
    if (is_on_) [[unlikely]]
      fetch();
  }

 private:
  [[gnu::noinline]] void fetch() {
    constexpr int line = 64;
    ++steps_;
    for (int k = 0; k < count_; ++k) {
      const auto [next, bytes] = streams_[k];
      streams_[k].next += bytes;
      for (int at = 0; at < bytes; at += line) __builtin_prefetch(next + at);
    }
  }

  struct Stream {
    const char* next;
    int bytes_in_step;
  };
  std::array<Stream, 4> streams_{};
  int count_ = 0;
  int steps_ = 0;
  int steps_before_ = 0;
  bool is_on_ = false;
};

}  // namespace sheaf::dense
