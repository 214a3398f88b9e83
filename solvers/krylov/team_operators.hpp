// The product and preconditioner of one member spread over a group of threads (see team_layout.hpp). They work in place
// on a thread's slots of a vector. Groups that share shuffles make every call together.
#pragma once

#include "kernels/backend/team.hpp"
#include "solvers/krylov/team_launch.hpp"

namespace sheaf::krylov {

template <int Kernel>
class TeamOperators {
 public:
  static constexpr int group = team_kernels[Kernel].group;
  static constexpr int slots = team_kernels[Kernel].slots_per_thread;
  static constexpr int max_threads = team_kernels[Kernel].max_threads;
  static constexpr bool has_factors = team_kernels[Kernel].has_factors;
  static constexpr bool whole_team = group == 0;

  /// Scalars of scratch for a member with this many threads: a product's input, and its further slots' sums.
  SHEAF_INLINE static constexpr int scratch(int threads) { return threads * slots * (dense ? 1 : 2); }

  /// `index` is among the launch's members, or -1 for a member without rows.
  SHEAF_TEAM_INLINE TeamOperators(const gpu::Team& team, const TeamLaunch& launch, Index index,
                                  const MemberMemory& memory)
      : team_(team),
        launch_(launch),
        member_(index >= 0 ? launch.members[index] : TeamMember{}),
        shared_(memory.scratch) {
    if constexpr (has_factors) load_factors(index, memory.factors);
    load_matrix();
  }

  SHEAF_TEAM_INLINE const TeamMember& member() const { return member_; }
  SHEAF_TEAM_INLINE int threads() const { return whole_team ? team_.size() : group; }
  SHEAF_TEAM_INLINE int rank() const { return whole_team ? team_.rank() : team_.rank() % threads(); }
  SHEAF_TEAM_INLINE int slot(int s) const { return s * threads() + rank(); }
  SHEAF_TEAM_INLINE bool is_row(int s) const { return slot(s) < member_.rows; }
  SHEAF_TEAM_INLINE void barrier() const { whole_team ? team_.barrier() : team_.lane_barrier(); }

  SHEAF_TEAM_INLINE Scalar weight(int s) const {
    return is_row(s) ? gpu::load_once(values() + member_.steps * member_.slots + slot(s)) : 0;
  }
  SHEAF_TEAM_INLINE Scalar scale(int s) const {
    return has_factors && launch_.scheme.equilibrate && is_row(s) ? stored_factors()[place_.size + slot(s)] : 1;
  }

  SHEAF_TEAM_INLINE void multiply(Scalar (&vector)[slots]) {
    publish(vector);
    Pair sums[slots] = {};
    SHEAF_UNROLL
    for (int step = 0; step < width; step += 2) {
      SHEAF_UNROLL
      for (int s = 0; s < slots; ++s) {
        const Pair input = dense ? reinterpret_cast<const Pair*>(shared_)[step / 2] : input_at(columns_[s][step / 2]);
        sums[s].even += entries_[s][step] * input.even;
        sums[s].odd += entries_[s][step + 1] * input.odd;
      }
    }
    if constexpr (streamed) stream(sums);
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) vector[s] = sums[s].even + sums[s].odd;
    if constexpr (!dense) add_further_slots(vector);
  }

  SHEAF_TEAM_INLINE void precondition(Scalar (&vector)[slots], const Scalar (&weights)[slots]) const {
    gpu::finish_copies();
    if (launch_.scheme.preconditioner == Preconditioner::block_jacobi) return solve_blocks(vector);
    SHEAF_UNROLL_BY(1)
    for (int upper = 0; upper < 2; ++upper) {
      if (launch_.scheme.has_triangles()) {
        solve_triangle(vector, upper != 0 ? place_.lower_updates : 0,
                       upper != 0 ? place_.updates : place_.lower_updates);
      }
      SHEAF_UNROLL
      for (int s = 0; s < slots; ++s) vector[s] *= upper != 0 ? 1 : weights[s];
    }
  }

 private:
  static constexpr int width = team_kernels[Kernel].width;
  static constexpr bool dense = team_kernels[Kernel].holding == Holding::dense;
  static constexpr bool streamed = team_kernels[Kernel].holding == Holding::streamed;

  struct alignas(16) Pair {
    Scalar even;
    Scalar odd;
  };

  SHEAF_TEAM_INLINE const Scalar* values() const { return launch_.values + member_.first_value; }
  SHEAF_TEAM_INLINE const Scalar* stored_factors() const { return launch_.factors.factors + place_.first_factor; }
  SHEAF_TEAM_INLINE const std::uint32_t* table() const { return launch_.tables + member_.first_table_entry; }

  // A whole team needs no barrier first: a reduction's follows every product.
  SHEAF_TEAM_INLINE void publish(const Scalar (&vector)[slots]) const {
    if constexpr (!whole_team) barrier();
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) shared_[slot(s)] = vector[s];
    barrier();
  }

  SHEAF_TEAM_INLINE void load_matrix() {
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) {
      const int steps = slot(s) < member_.slots ? member_.steps : 0;
      if constexpr (!dense) further_[s] = slot(s) < member_.rows ? table()[slot(s)] : 0;
      if constexpr (!streamed) {
        SHEAF_UNROLL
        for (int step = 0; step < width; ++step) {
          entries_[s][step] = step < steps ? gpu::load_once(values() + step * member_.slots + slot(s)) : 0;
          if (!dense && step % 2 == 0) columns_[s][step / 2] = step < steps ? column_pair(s, step) : 0;
        }
      }
    }
  }

  /// As byte offsets, which saves a shift at each use.
  SHEAF_TEAM_INLINE std::uint32_t column_pair(int s, int step) const {
    return table()[member_.rows + step / 2 * member_.slots + slot(s)] * std::uint32_t{sizeof(Scalar)};
  }
  SHEAF_TEAM_INLINE Pair input_at(std::uint32_t pair) const {
    const char* input = reinterpret_cast<const char*>(shared_);
    return {*reinterpret_cast<const Scalar*>(input + (pair & 0xffff)),
            *reinterpret_cast<const Scalar*>(input + (pair >> 16))};
  }

  SHEAF_TEAM_INLINE void stream(Pair (&sums)[slots]) const {
    const std::uint32_t count = member_.slots;
    const Scalar* entries = values();
    const std::uint32_t* columns = table() + member_.rows;
    // Slots past the last repeat it, which is cheaper than a test at each load.
    std::uint32_t own[slots];
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) own[s] = std::uint32_t(slot(s)) < count ? slot(s) : count - 1;
    SHEAF_UNROLL_BY(2)
    for (int left = member_.steps; left > 0; left -= 2, entries += 2 * count, columns += count) {
      const Scalar* odd = entries + count;
      SHEAF_UNROLL
      for (int s = 0; s < slots; ++s) {
        const Pair input = input_at(columns[own[s]] * std::uint32_t{sizeof(Scalar)});
        sums[s].even += entries[own[s]] * input.even;
        sums[s].odd += (left > 1 ? odd[own[s]] : 0) * input.odd;
      }
    }
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) {
      if (std::uint32_t(slot(s)) >= count) sums[s] = {};
    }
  }

  SHEAF_TEAM_INLINE void add_further_slots(Scalar (&vector)[slots]) const {
    const bool has_further = member_.slots > member_.rows;
    if (!(whole_team ? has_further : team_.any_lane(has_further))) return;
    Scalar* sums = shared_ + threads() * slots;
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) sums[slot(s)] = vector[s];
    barrier();
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) {
      Scalar total = slot(s) < member_.rows ? vector[s] : 0;
      SHEAF_UNROLL_BY(1)
      for (std::uint32_t k = 0; k < further_[s] >> 16; ++k) total += sums[(further_[s] & 0xffff) + k];
      vector[s] = total;
    }
  }

  SHEAF_TEAM_INLINE void load_factors(Index index, Scalar* in_scratch) {
    place_ = index >= 0 ? launch_.factor_places[index] : FactorPlace{};
    factors_ = launch_.plan.factors > 0 ? in_scratch : stored_factors();
    if (launch_.plan.factors == 0) return;
    // Other threads may still be copying or reading the last member's.
    barrier();
    for (Index k = rank(); k < place_.size; k += threads()) gpu::start_copy(in_scratch + k, stored_factors() + k);
  }

  SHEAF_TEAM_INLINE void solve_blocks(Scalar (&vector)[slots]) const {
    publish(vector);
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) {
      const RowRange range = is_row(s) ? launch_.factors.ranges[place_.first_item + slot(s)] : RowRange{};
      vector[s] = 0;
      SHEAF_UNROLL_BY(2)
      for (int k = 0; k < range.count; ++k)
        vector[s] += factors_[k * member_.rows + slot(s)] * shared_[range.first + k];
    }
    barrier();
  }

  SHEAF_TEAM_INLINE void solve_triangle(Scalar (&vector)[slots], Index begin, Index end) const {
    constexpr int lanes = whole_team ? gpu::lanes : group;
    const Update* ahead = launch_.factors.updates + place_.first_item + begin + rank();
    Index left = rank() < lanes ? end - begin : 0;
    Update next[rounds_ahead];
    const auto load_next = [&] {
      SHEAF_UNROLL
      for (int k = 0; k < rounds_ahead; ++k) next[k] = left > 0 ? ahead[k * lanes] : Update{};
    };
    load_next();
    publish(vector);
    while (lanes == gpu::lanes ? left > 0 : team_.any_lane(left > 0)) {
      std::uint32_t targets[rounds_ahead];
      std::uint32_t sources[rounds_ahead];
      Scalar factors[rounds_ahead];
      SHEAF_UNROLL
      for (int k = 0; k < rounds_ahead; ++k) {
        targets[k] = next[k].target();
        sources[k] = next[k].source();
        factors[k] = factors_[next[k].factor];
      }
      left -= rounds_ahead * lanes;
      ahead += rounds_ahead * lanes;
      load_next();
      SHEAF_UNROLL
      for (int k = 0; k < rounds_ahead; ++k) {
        if (targets[k] != sources[k]) shared_[targets[k]] -= factors[k] * shared_[sources[k]];
        team_.lane_barrier();
      }
    }
    if constexpr (whole_team) barrier();
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) vector[s] = shared_[slot(s)];
  }

  const gpu::Team& team_;
  const TeamLaunch& launch_;
  TeamMember member_;
  FactorPlace place_;
  const Scalar* factors_ = nullptr;
  Scalar* shared_;
  Scalar entries_[slots][streamed ? 2 : width];
  std::uint32_t columns_[slots][streamed ? 1 : width / 2];
  std::uint32_t further_[slots];
};

}  // namespace sheaf::krylov
