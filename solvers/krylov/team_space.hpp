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

  /// Scalars of scratch for a member with this many threads, before its basis: those of its operators, and two buffers
  /// for a team's reductions. For a group, two more keep neighbouring members in different banks.
  SHEAF_INLINE static constexpr int scratch(int threads) {
    return Operators::scratch(threads) + (whole_team ? 2 * reduction_size(threads) : 2);
  }

  /// A job past the last has no rows, so it is solved at once. `memory` is the member's share of BasisPlan::memory.
  SHEAF_TEAM_INLINE TeamSpace(const gpu::Team& team, const Method& method, const TeamLaunch& launch, Index job,
                              Scalar* scratch, Scalar* memory)
      : team_(team),
        method_(method),
        launch_(launch),
        operators_(team, launch,
                   job >= launch.jobs ? -1
                   : has_columns()    ? job / launch.task.columns.count
                                      : job,
                   scratch),
        job_(job),
        shared_(scratch),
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
    } else if constexpr (is_preconditioned<S> && Operators::has_factors) {
      std::array<Scalar, 0> none;
      if (active) pass(none, [&](Row& row) { return step.update(row, state_), none; });
      operators_.precondition(copy<S::precondition.from, S::precondition.to>(), weights_);
      pass(sums, [&](const Row& row) { return step.measure(row); });
    } else if (active) {
      pass(sums, [&](Row& row) { return visit(step, row, state_); });
    }
    if constexpr (S::sums > 0) combine(sums);
    const bool leads = operators_.rank() == 0;
    if (active && (leads || !S::alone)) step.finish(state_, sums, Table<Scalar>{table(), leads});
    if constexpr (S::alone) operators_.barrier();
  }

 private:
  struct Row {
    using Real = Scalar;
    TeamSpace& space;
    int s;
    SHEAF_INLINE Scalar operator[](int which) const { return space.vectors_[which][s]; }
    SHEAF_INLINE void set(int which, Scalar value) { space.vectors_[which][s] = value; }
    SHEAF_INLINE Scalar weight() const { return space.weights_[s]; }
    SHEAF_INLINE Scalar scale() const { return space.scales_[s]; }
    SHEAF_TEAM_INLINE std::uint32_t number() const { return space.operators_.slot(s); }
    SHEAF_TEAM_INLINE Scalar table(int k) const { return space.table()[k]; }
    SHEAF_TEAM_INLINE Scalar basis(int k) const { return space.operators_.is_row(s) ? space.basis(k)[number()] : 0; }
    SHEAF_TEAM_INLINE void set_basis(int k, Scalar value) {
      if (space.operators_.is_row(s)) space.basis(k)[number()] = value;
    }
    SHEAF_TEAM_INLINE void hold(int place, int k) { space.held_[place][s] = basis(k); }
    SHEAF_TEAM_INLINE Scalar held(int place, int /*k*/) const { return space.held_[place][s]; }
  };

  SHEAF_INLINE static constexpr int reduction_size(int threads) { return Method::max_sums * (threads / gpu::lanes); }

  SHEAF_TEAM_INLINE bool has_columns() const { return launch_.task.columns.count > 1; }
  SHEAF_TEAM_INLINE Offset column() const { return has_columns() ? job_ % launch_.task.columns.count : 0; }
  SHEAF_TEAM_INLINE Scalar* solution() const {
    return launch_.task.columns.x + column() * launch_.task.columns.x_leading;
  }
  SHEAF_TEAM_INLINE Index global_row(int s) const {
    const Index first = operators_.member().first_row;
    return first >= 0 ? first + operators_.slot(s) : launch_.row_list[~first + operators_.slot(s)];
  }

  // In both places the table comes first, if it is there, and then the vectors.
  SHEAF_TEAM_INLINE Scalar* own_scratch() const { return shared_ + scratch(operators_.threads()); }
  SHEAF_TEAM_INLINE Scalar* table() const { return launch_.basis.is_table_in_scratch ? own_scratch() : memory_; }
  SHEAF_TEAM_INLINE Scalar* basis(int k) const {
    const BasisPlan& plan = launch_.basis;
    const int table_in_scratch = plan.is_table_in_scratch ? plan.table_size : 0;
    if (k < plan.vectors_in_scratch) return own_scratch() + table_in_scratch + k * plan.stride;
    return memory_ + (plan.table_size - table_in_scratch) + (k - plan.vectors_in_scratch) * plan.stride;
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
          team_, sums, shared_ + Operators::scratch(threads) + (second_buffer_ ? reduction_size(threads) : 0));
    } else {
      gpu::combine_lanes<Operators::group>(team_, sums);
    }
  }

  const gpu::Team& team_;
  const Method& method_;
  const TeamLaunch& launch_;
  Operators operators_;
  Index job_;
  Scalar* shared_;
  Scalar* memory_;
  bool second_buffer_ = false;
  typename Method::template State<Scalar> state_;
  Scalar vectors_[Method::vectors][slots] = {};
  Scalar held_[held_vectors][slots] = {};
  Scalar weights_[slots];
  Scalar scales_[slots];
};

}  // namespace sheaf::krylov
