// The interface of team.hpp on CPU fibres: slow, but it lets the many-thread shapes be tested without a GPU.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>

#ifndef SHEAF_EMULATED_LANES
#define SHEAF_EMULATED_LANES 32
#endif

namespace sheaf::gpu {

inline constexpr int lanes = SHEAF_EMULATED_LANES;
using LaneSet = std::uint64_t;

class Scheduler;

class Team {
 public:
  Team(Scheduler& scheduler, int rank) : scheduler_(scheduler), rank_(rank) {}
  int index() const;
  int count() const;
  int rank() const { return rank_; }
  int size() const;
  Scalar* scratch() const;
  void barrier() const;
  void lane_barrier() const;
  template <class T>
  T shuffle(T value, int from, int width) const {
    const T own = value;
    memcpy(&value, *post(&own, rank_ - rank_ % width + from % width), sizeof value);
    lane_barrier();
    return value;
  }
  template <class T>
  T shuffle_xor(T value, int distance) const {
    return shuffle(value, rank_ ^ distance, lanes);
  }
  template <int Width>
  int largest_lane(unsigned key, int lane) const {
    const void* const* keys = post(&key, rank_ - lane);
    const auto key_of = [](const void* posted) { return *static_cast<const unsigned*>(posted); };
    const auto found = std::ranges::max_element(keys, keys + Width, {}, key_of) - keys;
    lane_barrier();
    return static_cast<int>(found);
  }
  LaneSet lanes_where(bool condition) const {
    const void* const* conditions = post(&condition, rank_ - rank_ % lanes);
    LaneSet set = 0;
    for (int lane = 0; lane < lanes; ++lane) set |= LaneSet{*static_cast<const bool*>(conditions[lane])} << lane;
    lane_barrier();
    return set;
  }
  bool any_lane(bool condition) const { return lanes_where(condition) != 0; }
  template <int Width>
  Scalar sum_lanes(Scalar value) const {
    for (int summed = 1; summed < Width; summed *= 2) value += shuffle_xor(value, summed);
    return value;
  }

 private:
  /// Waits until each lane has shown a value. Returns the list of them from thread `first` on.
  const void* const* post(const void* value, int first) const;

  Scheduler& scheduler_;
  int rank_;
};

template <class T>
T load_once(const T* from) {
  return *from;
}

inline Scalar load_fresh(const Scalar* from) { return *from; }

inline bool arrives_last(Index* counter, Index expected) {
  *counter = (*counter + 1) % expected;
  return *counter == 0;
}

template <class T>
void start_copy(T* scratch, const T* from) {
  *scratch = *from;
}

template <class T>
T in_register(T value) {
  return value;
}

inline double quick_reciprocal(double value) { return 1 / value; }

inline void finish_copies() {}

inline void prefetch(const void* /*line*/) {}

void emulate_teams(const char* label, TeamShape shape, int max_threads, const std::function<void(const Team&)>& body);

template <int MaxThreads, int MinTeams = 1, class Body>
void launch_teams(Device& /*device*/, const char* label, TeamShape shape, const Body& body) {
  emulate_teams(label, shape, MaxThreads, std::cref(body));
}

}  // namespace sheaf::gpu
