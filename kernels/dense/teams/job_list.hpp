// What the GPU kernels for jobs share: how a team finds its members.
#pragma once

#include "kernels/dense/kernels.hpp"
#include "kernels/dense/teams/crew.hpp"

namespace sheaf::dense {

template <class Job>
struct PlacedJob {
  Job job;
  Offset first_team;
  /// A bit for each operand that is staged in scratch.
  unsigned staged;
};

/// The jobs of one launch. A lone job travels with the launch.
template <class Job>
struct JobList {
  PlacedJob<Job> lone;
  const PlacedJob<Job>* list;
  int count;
  int lanes;
  int panel;

  SHEAF_TEAM_INLINE const PlacedJob<Job>& of(const gpu::Team& team) const {
    if (list == nullptr) return lone;
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = (low + high) / 2;
      (list[middle].first_team <= team.index() ? low : high) = middle;
    }
    return list[low];
  }
};

/// How one job is to be launched. Jobs that agree in the kernel and its Launch can share one.
template <class Job>
struct TeamPlan {
  void (*start)(Device&, gpu::TeamShape, const JobList<Job>&);
  Launch launch;
  Offset teams;
  std::size_t scratch_bytes = 0;
  unsigned staged = 0;
};

/// For a value that all lanes have. Shuffles under a branch on it are slower unless the compiler can see that they do.
SHEAF_TEAM_INLINE int agreed(const gpu::Team& team, int value) { return team.shuffle(value, 0, gpu::lanes); }

/// Asks for the members that a team will want a few microseconds from now, if they lie together. Any further ahead, and
/// they would be out of the cache again. Teams that share their members each ask for one of as many `parts`.
template <class T>
SHEAF_TEAM_INLINE void prefetch_later_members(const gpu::Team& team, const Batch<T>& batch, Offset own_first, int count,
                                              int part = 0, int parts = 1) {
  constexpr int line = 128 / sizeof(T);
  constexpr Offset distance = (4 << 20) / sizeof(T);
  if (batch.is_listed() || batch.stride != entries_of(batch.shape) ||
      (own_first + count) * batch.stride + distance > batch.count * batch.stride)
    return;
  const int size = count * static_cast<int>(batch.stride) / parts;
  const T* all = batch.shape.data + own_first * batch.stride + distance + part * size;
  // Every thread takes the same turns, or later shuffles would be compiled for lanes that have parted.
  SHEAF_UNROLL_BY(1)
  for (int k = 0; k < size; k += team.size() * line) gpu::prefetch(all + lesser(k + team.rank() * line, size - 1));
}

}  // namespace sheaf::dense
