// The space of one member spread over a group of threads, with its vectors in registers (see team_layout.hpp).
// Groups that share shuffles take every step together, with those not in its phase idle.
#pragma once

#include "kernels/backend/team.hpp"
#include "solvers/krylov/steps.hpp"
#include "solvers/krylov/team_launch.hpp"

namespace sheaf::krylov {

template <int Kernel>
struct TeamShape {
  static constexpr Holding holding = team_kernels[Kernel].holding;
  static constexpr int group = team_kernels[Kernel].group;
  static constexpr int slots = team_kernels[Kernel].slots_per_thread;
  static constexpr int width = team_kernels[Kernel].width;
  static constexpr int max_threads = team_kernels[Kernel].max_threads;

  /// Scalars of scratch for a member with this many threads: a product's input, its further slots' sums, and two
  /// buffers for reductions. Two more keep neighbouring members in different banks.
  SHEAF_INLINE static constexpr int scratch(int threads) {
    return threads * slots * (holding == Holding::dense ? 1 : 2) +
           (group > 0 ? 2 : 2 * max_sums * threads / gpu::lanes);
  }
};

template <class Method, int Kernel>
class TeamSpace {
  using Shape = TeamShape<Kernel>;
  static constexpr int slots = Shape::slots;
  static constexpr int width = Shape::width;
  static constexpr bool dense = Shape::holding == Holding::dense;
  static constexpr bool streamed = Shape::holding == Holding::streamed;
  static constexpr bool whole_team = Shape::group == 0;

 public:
  SHEAF_TEAM_INLINE TeamSpace(const gpu::Team& team, const TeamLaunch& launch) : team_(team), launch_(launch) {
    const int local = whole_team ? 0 : team.rank() / threads();
    const Index index = whole_team ? team.index() : team.index() * (team.size() / threads()) + local;
    shared_ = team.scratch() + local * Shape::scratch(threads());
    // A group past the last member has no rows, so it is solved at once.
    member_ = index < launch.count ? launch.members[index] : TeamMember{};
    load_matrix();
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) {
      const bool is_row = slot(s) < member_.rows;
      Row& row = rows_[s];
      row.diagonal = is_row ? gpu::load_once(values() + member_.steps * member_.slots + slot(s)) : 0;
      row.vectors[b] = is_row ? gpu::load_once(launch.b + global_row(s)) : 0;
      row.vectors[x] = is_row && launch.settings.use_guess ? launch.x[global_row(s)] : 0;
    }
  }

  SHEAF_TEAM_INLINE void store() const {
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) {
      if (slot(s) < member_.rows) launch_.x[global_row(s)] = rows_[s].vectors[x];
    }
    if (rank() == 0 && member_.rows > 0) launch_.results[member_.member] = result_of(state_);
  }

  SHEAF_TEAM_INLINE bool any(Phase phase) const {
    const bool own = state_.phase == phase;
    return whole_team || Shape::group == gpu::lanes ? own : team_.any_lane(own);
  }

  template <class List>
  SHEAF_TEAM_INLINE void iterate(List steps) {
    while (any(running)) run_steps(*this, steps);
  }

  template <class S>
  SHEAF_TEAM_INLINE void run(S /*step*/) {
    if (!any(S::phase)) return;
    const bool active = state_.phase == S::phase;
    std::array<Scalar, S::sums> sums{};
    if constexpr (is_product<S>) {
      constexpr Route route = S::product;
      multiply<route.from, route.to>();
      SHEAF_UNROLL
      for (int s = 0; s < slots; ++s) accumulate(sums, measure_product<S>(rows_[s]), s);
    } else if (active) {
      SHEAF_UNROLL
      for (int s = 0; s < slots; ++s) accumulate(sums, visit<S>(rows_[s], state_, launch_.settings), s);
    }
    if constexpr (S::sums > 0) combine(sums);
    if (active) S::finish(state_, sums, launch_.settings);
  }

 private:
  struct Row {
    using Real = Scalar;
    Scalar vectors[Method::vectors] = {};
    Scalar diagonal = 0;
    SHEAF_INLINE Scalar operator[](int which) const { return vectors[which]; }
    SHEAF_INLINE Scalar weight() const { return diagonal; }
    SHEAF_INLINE void set(int which, Scalar value) { vectors[which] = value; }
  };
  struct alignas(16) Pair {
    Scalar even;
    Scalar odd;
  };

  SHEAF_TEAM_INLINE int threads() const { return whole_team ? team_.size() : Shape::group; }
  SHEAF_TEAM_INLINE int rank() const { return whole_team ? team_.rank() : team_.rank() % threads(); }
  SHEAF_TEAM_INLINE int slot(int s) const { return s * threads() + rank(); }
  SHEAF_TEAM_INLINE const Scalar* values() const { return launch_.values + member_.first_value; }
  SHEAF_TEAM_INLINE const std::uint32_t* table() const { return launch_.tables + member_.first_table_entry; }
  SHEAF_TEAM_INLINE Index global_row(int s) const {
    return member_.first_row >= 0 ? member_.first_row + slot(s) : launch_.row_list[~member_.first_row + slot(s)];
  }
  SHEAF_TEAM_INLINE void barrier() const { whole_team ? team_.barrier() : team_.lane_barrier(); }

  template <std::size_t Count>
  SHEAF_TEAM_INLINE static void accumulate(std::array<Scalar, Count>& sums, const std::array<Scalar, Count>& terms,
                                           int s) {
    if constexpr (Count > 0) {
      SHEAF_UNROLL
      for (std::size_t k = 0; k < Count; ++k) sums[k] = s == 0 ? terms[k] : sums[k] + terms[k];
    }
  }

  template <std::size_t Count>
  SHEAF_TEAM_INLINE void combine(std::array<Scalar, Count>& sums) {
    static_assert(Count <= max_sums);
    if constexpr (whole_team) {
      second_buffer_ = !second_buffer_;
      const int buffer = max_sums * (threads() / gpu::lanes);
      gpu::combine_team<Shape::max_threads>(
          team_, sums, shared_ + Shape::scratch(threads()) - (second_buffer_ ? buffer : 2 * buffer));
    } else {
      gpu::combine_lanes<Shape::group>(team_, sums);
    }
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

  // A whole team needs no barrier before it overwrites the input: a reduction's lies between any two products.
  template <int From, int To>
  SHEAF_TEAM_INLINE void multiply() {
    if constexpr (!whole_team) barrier();
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) shared_[slot(s)] = rows_[s][From];
    barrier();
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
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) {
      if constexpr (streamed) sums[s] = stream(s);
      rows_[s].set(To, sums[s].even + sums[s].odd);
    }
    if constexpr (!dense) add_further_slots<To>();
  }

  SHEAF_TEAM_INLINE Pair stream(int s) const {
    Pair sum{};
    if (slot(s) >= member_.slots) return sum;
    const Scalar* entries = values() + slot(s);
    SHEAF_UNROLL_BY(4)
    for (int step = 0; step < member_.steps; step += 2) {
      const Pair input = input_at(column_pair(s, step));
      sum.even += entries[step * member_.slots] * input.even;
      sum.odd += (step + 1 < member_.steps ? entries[(step + 1) * member_.slots] : 0) * input.odd;
    }
    return sum;
  }

  template <int To>
  SHEAF_TEAM_INLINE void add_further_slots() {
    const bool has_further = member_.slots > member_.rows;
    if (!(whole_team ? has_further : team_.any_lane(has_further))) return;
    Scalar* sums = shared_ + threads() * slots;
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) sums[slot(s)] = rows_[s][To];
    barrier();
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) {
      Scalar total = slot(s) < member_.rows ? rows_[s][To] : 0;
      SHEAF_UNROLL_BY(1)
      for (std::uint32_t k = 0; k < further_[s] >> 16; ++k) total += sums[(further_[s] & 0xffff) + k];
      rows_[s].set(To, total);
    }
  }

  const gpu::Team& team_;
  const TeamLaunch& launch_;
  TeamMember member_;
  Scalar* shared_;
  bool second_buffer_ = false;
  typename Method::template State<Scalar> state_;
  Row rows_[slots];
  Scalar entries_[slots][streamed ? 2 : width];
  std::uint32_t columns_[slots][streamed ? 1 : width / 2];
  std::uint32_t further_[slots];
};

template <class Method, int Kernel>
struct SolveMembers {
  TeamLaunch launch;
  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    TeamSpace<Method, Kernel> space(team, launch);
    solve<Method>(space);
    space.store();
  }
};

}  // namespace sheaf::krylov

template <class Method>
void sheaf::launch_team_solves(Device& device, const TeamLaunch& launch) {
  with_constant<0, team_kernel_count - 1>(launch.kernel, [&]<int Kernel>() {
    constexpr TeamKernel kernel = team_kernels[Kernel];
    const int group = kernel.group > 0 ? kernel.group : launch.threads;
    const int members = launch.threads / group;
    gpu::launch_teams<kernel.max_threads, kernel.min_teams>(
        device, "sheaf::batch::solve",
        {divide_up(launch.count, members), launch.threads,
         sizeof(Scalar) * members * krylov::TeamShape<Kernel>::scratch(group)},
        krylov::SolveMembers<Method, Kernel>{launch});
  });
}
