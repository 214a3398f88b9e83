// The interface of team.hpp on CPU fibres: slow, but it lets the many-thread shapes be tested without a GPU.
#pragma once

#include <functional>

#ifndef SHEAF_EMULATED_LANES
#define SHEAF_EMULATED_LANES 32
#endif

namespace sheaf::gpu {

inline constexpr int lanes = SHEAF_EMULATED_LANES;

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
  Scalar shuffle_xor(Scalar value, int distance) const;
  bool any_lane(bool condition) const;
  template <int Width>
  Scalar sum_lanes(Scalar value) const {
    for (int summed = 1; summed < Width; summed *= 2) value += shuffle_xor(value, summed);
    return value;
  }

 private:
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

inline void prefetch(const void* /*line*/) {}

void emulate_teams(const char* label, TeamShape shape, int max_threads, const std::function<void(const Team&)>& body);

template <int MaxThreads, int MinTeams = 1, class Body>
void launch_teams(Device& /*device*/, const char* label, TeamShape shape, const Body& body) {
  emulate_teams(label, shape, MaxThreads, body);
}

}  // namespace sheaf::gpu
