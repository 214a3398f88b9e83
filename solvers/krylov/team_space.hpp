// The space of one member spread over a group of threads, with its vectors in registers.
// Groups that share shuffles take every step together, with those not in its phase idle.
#pragma once

#include "solvers/krylov/steps.hpp"
#include "solvers/krylov/team_operators.hpp"

namespace sheaf::krylov {

template <class Method, int Kernel>
class TeamSpace {
  using Operators = TeamOperators<Kernel>;
  static constexpr int slots = Operators::slots;
  static constexpr bool whole_team = Operators::whole_team;

 public:
  static constexpr bool has_registers = !Operators::has_factors;
  static constexpr bool settles_often = false;

  /// Scalars of scratch for a member with this many threads, of its own: those of its operators, and two buffers
  /// for a team's reductions. For a group, two more keep neighbouring members in different banks.
  SHEAF_INLINE static constexpr int scratch(int threads) {
    return Operators::scratch(threads) + (whole_team ? 2 * reduction_size(threads) : 2);
  }

  /// A job past the last has no rows, so it is solved at once.
  SHEAF_TEAM_INLINE TeamSpace(const gpu::Team& team, const Method& method, const TeamLaunch& launch, Index job,
                              const MemberMemory& memory)
      : team_(team),
        method_(method),
        launch_(launch),
        operators_(team, launch, member_of(job), memory),
        job_(job),
        memory_(memory) {
    const SolveTask& task = launch.task;
    const TeamMember& member = operators_.member();
    const Scalar* right_hand_side = task.columns.b + column() * task.columns.b_leading;
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) {
      const bool is_row = operators_.is_row(s);
      weights_[s] = operators_.weight(s);
      scales_[s] = operators_.scale(s);
      vectors_[b][s] = is_row ? gpu::load_once(right_hand_side + global_row(s)) : 0;
      vectors_[x][s] = is_row && task.settings.use_guess ? solution()[global_row(s)] : 0;
    }
    state_.prepare(task, task.tolerance(member.member), member.rows);
  }

  SHEAF_TEAM_INLINE void store() const {
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) {
      if (operators_.is_row(s)) solution()[global_row(s)] = vectors_[x][s];
    }
    if (operators_.rank() > 0 || !operators_.is_row(0)) return;
    launch_.task.results[column() * launch_.task.members + operators_.member().member] = result_of(state_);
  }

  SHEAF_TEAM_INLINE bool any(Phase phase) const {
    const bool own = state_.phase == phase;
    return whole_team || Operators::group == gpu::lanes ? own : team_.any_lane(own);
  }
  SHEAF_TEAM_INLINE bool is_weighted() const { return Operators::has_factors && launch_.scheme.equilibrate; }
  SHEAF_TEAM_INLINE int iterate() {
    return iterate_while_running(method_, *this, [] {});
  }

  template <class S>
  SHEAF_TEAM_INLINE void run(const S& step) {
    if (!any(S::phase)) return;
    const bool active = state_.phase == S::phase;
    std::array<Scalar, S::sums> sums{};
    if constexpr (is_product<S>) {
      operators_.multiply(copy<S::product.from, S::product.to>());
      pass(sums, [](const Row& row) { return measure_product<S>(row); });
    } else if constexpr (S::alone) {
      const FirstLanes workers{team_, operators_.rank()};
      operators_.barrier();
      if (workers.rank() < workers.size()) step.work(workers, state_, Table<Scalar>{table(), active});
      operators_.barrier();
    } else if constexpr (is_preconditioned<S> && Operators::has_factors) {
      std::array<Scalar, 0> none{};
      if (active) pass(none, [&](Row& row) { return step.update(row, state_), none; });
      operators_.precondition(copy<S::precondition.from, S::precondition.to>(), weights_);
      pass(sums, [&](const Row& row) { return step.measure(row); });
    } else if (active) {
      pass(sums, [&](Row& row) { return visit(step, row, state_); });
    }
    if constexpr (S::sums > 0) combine(sums);
    if (active) step.finish(state_, sums, Table<Scalar>{table(), operators_.rank() == 0});
  }

 private:
  /// Those of a member's threads that share shuffles with its first.
  struct FirstLanes {
    static constexpr bool is_serial = false;
    const gpu::Team& team;
    int own;
    SHEAF_TEAM_INLINE int rank() const { return own; }
    SHEAF_TEAM_INLINE static int size() { return whole_team ? gpu::lanes : Operators::group; }
    SHEAF_TEAM_INLINE void barrier() const { team.lane_barrier(); }
  };

  struct Row {
    using Real = Scalar;
    TeamSpace& space;
    int s;
    SHEAF_INLINE Scalar operator[](int which) const { return space.vectors_[which][s]; }
    SHEAF_INLINE void set(int which, Scalar value) { space.vectors_[which][s] = value; }
    SHEAF_INLINE Scalar weight() const { return space.weights_[s]; }
    SHEAF_INLINE Scalar scale() const { return space.scales_[s]; }
    SHEAF_TEAM_INLINE std::uint32_t seed() const {
      // A zero that the compiler must read anew in each iteration, or it would keep in registers all that comes of a
      // seed.
      const std::uint32_t zero = slots > 2 ? gpu::in_register<std::uint32_t>(space.state_.iterations) >> 31 : 0;
      return seed_of<std::uint32_t>(space.operators_.slot(s)) + zero;
    }
    SHEAF_TEAM_INLINE Scalar table(int k) const { return space.table()[k]; }
    SHEAF_TEAM_INLINE Scalar basis(int k) const { return space.basis(k, 0, s); }
    SHEAF_TEAM_INLINE void set_basis(int k, Scalar value) { space.basis(k, 0, s) = value; }
    SHEAF_TEAM_INLINE void hold(int first, int i) { space.held_[i][s] = space.basis(first, i, s); }
    SHEAF_TEAM_INLINE Scalar held(int /*first*/, int i) const { return space.held_[i][s]; }
  };

  SHEAF_INLINE static constexpr int reduction_size(int threads) { return Method::max_sums * (threads / gpu::lanes); }

  SHEAF_TEAM_INLINE bool has_columns() const { return launch_.task.columns.count > 1; }
  SHEAF_TEAM_INLINE Index member_of(Index job) const {
    if (job >= launch_.jobs) return -1;
    const Index turn = has_columns() ? job / launch_.task.columns.count : job;
    return launch_.order != nullptr ? launch_.order[turn] : turn;
  }
  SHEAF_TEAM_INLINE Offset column() const { return has_columns() ? job_ % launch_.task.columns.count : 0; }
  SHEAF_TEAM_INLINE Scalar* solution() const {
    return launch_.task.columns.x + column() * launch_.task.columns.x_leading;
  }
  SHEAF_TEAM_INLINE Index global_row(int s) const {
    const Index first = operators_.member().first_row;
    return first >= 0 ? first + operators_.slot(s) : launch_.row_list[~first + operators_.slot(s)];
  }

  SHEAF_TEAM_INLINE Scalar* table() const { return static_cast<Scalar*>(__builtin_assume_aligned(memory_.table, 16)); }
  /// Slot s of vector k + i. The vectors of a block are all in scratch or all in memory.
  SHEAF_TEAM_INLINE Scalar& basis(int k, int i, int s) const {
    Scalar* vector = (k < launch_.plan.vectors_in_scratch ? memory_.near : memory_.far) + k * (slots * gpu::lanes);
    return vector[(i * slots + s) * gpu::lanes];
  }

  template <int From, int To>
  SHEAF_TEAM_INLINE auto& copy() {
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) vectors_[To][s] = vectors_[From][s];
    return vectors_[To];
  }

  template <std::size_t Count, class Visit>
  SHEAF_TEAM_INLINE void pass(std::array<Scalar, Count>& sums, const Visit& visit_row) {
    SHEAF_UNROLL
    for (int s = 0; s < slots; ++s) {
      Row row{*this, s};
      const std::array<Scalar, Count> terms = visit_row(row);
      SHEAF_UNROLL
      for (std::size_t k = 0; k != Count; ++k) sums[k] = s == 0 ? terms[k] : sums[k] + terms[k];
    }
  }

  template <std::size_t Count>
  SHEAF_TEAM_INLINE void combine(std::array<Scalar, Count>& sums) {
    static_assert(Count <= Method::max_sums);
    if constexpr (whole_team) {
      second_buffer_ = !second_buffer_;
      const int threads = operators_.threads();
      gpu::combine_team<Operators::max_threads>(
          team_, sums, memory_.scratch + Operators::scratch(threads) + (second_buffer_ ? reduction_size(threads) : 0));
    } else {
      gpu::combine_lanes<Operators::group>(team_, sums);
    }
  }

  const gpu::Team& team_;
  const Method& method_;
  const TeamLaunch& launch_;
  Operators operators_;
  Index job_;
  MemberMemory memory_;
  bool second_buffer_ = false;
  typename Method::template State<Scalar> state_;
  Scalar vectors_[Method::vectors][slots] = {};
  Scalar held_[held_vectors][slots] = {};
  Scalar weights_[slots];
  Scalar scales_[slots];
};

}  // namespace sheaf::krylov
