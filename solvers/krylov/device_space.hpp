// The space of the whole device, across ranks. Scalars stay on the device and kernels of a member that has stopped do
// nothing, so the host can queue many iterations and look only now and then.
#pragma once

#include <map>
#include <optional>

#include "kernels/backend/array.hpp"
#include "kernels/backend/loops.hpp"
#include "mpi/spanning_sums.hpp"
#include "mpi/without_agreement.hpp"
#include "solvers/krylov/device_passes.hpp"
#include "solvers/krylov/pace.hpp"
#include "solvers/krylov/progress_review.hpp"
#include "solvers/krylov/solve.hpp"
#include "solvers/krylov/wide_cg.hpp"

namespace sheaf::krylov {

/// `Tag` keeps the two compilations apart.
template <class Method, class Tag = Backend>
class DeviceSpace final : public WideSolver {
 public:
  using State = typename Method::template State<Scalar>;

  static constexpr bool has_registers = false;
  static constexpr bool settles_often = true;

  DeviceSpace(Device& device, Communicator ranks, const Method& method, const Scheme& scheme, WideLayout layout)
      : device_(device),
        ranks_(std::move(ranks)),
        method_(method),
        is_weighted_(scheme.equilibrate),
        has_long_preconditioner_(scheme.has_triangles()),
        layout_(std::move(layout)),
        reducer_(device) {
    const Offset length = backend::span_length(device, layout_.rows);
    std::vector<Segment> segments;
    std::vector<Index> starts{0};
    std::vector<Offset> table_places;
    Offset most_rows = 0;
    for (Index m = 0; m < count(); ++m) {
      const WideMember& member = layout_.members[m];
      // The parts of a member on different ranks must not number their rows alike.
      const std::uint32_t numbering = (m < layout_.spanning ? ranks_.rank() * 0x61c88647U : 0) - member.first_row;
      for (Offset row = member.first_row; row < member.end_row; row += length) {
        segments.push_back({m, Index(row), Index(std::min<Offset>(row + length, member.end_row)), numbering});
      }
      longest_segment_ = std::max(longest_segment_, Index(std::min<Offset>(length, member.end_row - member.first_row)));
      most_segments_ = std::max(most_segments_, static_cast<Index>(segments.size()) - starts.back());
      starts.push_back(static_cast<Index>(segments.size()));
      Method fitted = method;
      fitted.fit(member.all_rows);
      if (Method::has_basis) table_places.push_back(table_scalars_ + fitted.table_origin());
      table_scalars_ += fitted.table_size();
      most_rows = std::max(most_rows, member.all_rows);
    }
    method_.fit(most_rows);
    segments_ = {device, "sheaf::krylov::segments", segments};
    starts_ = {device, "sheaf::krylov::segment_starts", starts};
    table_places_ = {device, "sheaf::krylov::table_places", table_places};
    all_.tables.places = table_places_.data();
    members_ = {device, "sheaf::krylov::members", layout_.members};
    states_ = {device, "sheaf::krylov::states", layout_.members.size()};
    shared_totals_ = {device, "sheaf::krylov::totals", std::size_t(layout_.spanning) * Method::max_sums,
                      Memory::pinned};
    if (layout_.sums) layout_.sums->reserve(Method::max_sums);
    provide_work();
    // Iterations allocate nothing, so the recordings get their places and the reducer its room.
    for (int stage = 0; layout_.coupled && device.is_gpu() && stage < method_.basis_vectors() + 4 * burst; ++stage) {
      recordings_[stage] = {};
      external_recordings_[stage] = {};
    }
    if (layout_.coupled) reserve_reducer();
  }

  void set_operators(WideOperators operators) override {
    operators_ = std::move(operators);
    if (layout_.members.size() != 1 || operators_.scales != nullptr) operators_.dot_parts = 0;
    all_.weights = operators_.weights;
    all_.scales = operators_.scales;
    const std::size_t partials = std::max<std::size_t>(segments_.size(), operators_.dot_parts) * Method::max_sums;
    if (partials != partials_.size()) partials_ = {device_, "sheaf::krylov::partials", partials};
    forget(recordings_);
    preconditioner_recordings_ = {};
  }

  void solve(const SolveTask& task, const SolveHooks& hooks) override {
    const auto before = all_.vectors;
    if constexpr (std::is_same_v<Method, WideCg>) {
      method_.takes_products = static_cast<bool>(hooks.preconditioner.apply_and_multiply);
    }
    provide_work();
    settings_ = task.settings;
    opens_with_inverse_ = hooks.preconditioner.is_inverse && !settings_.use_guess && settings_.max_iterations > 0 &&
                          !hooks.observer && !hooks.supervisor;
    if (opens_with_inverse_) {
      settings_.use_guess = true;
      settings_.reference = Reference::right_hand_side;
    }
    all_.vectors[x] = task.columns.x;
    all_.vectors[b] = const_cast<Scalar*>(task.columns.b);
    if (all_.vectors[r] != before[r]) preconditioner_recordings_ = {};
    // The preconditioner never touches x.
    if (all_.vectors[r] != before[r] || all_.vectors[x] != before[x]) forget(recordings_);
    forget(external_recordings_);
    hooks_ = &hooks;
    observed_ = -1;
    review_.reset();
    if (hooks.supervisor) review_.emplace(hooks.supervisor, layout_.members);

    State* states = states_.data();
    const WideMember* members = members_.data();
    backend::for_each(
        device_, "sheaf::krylov::reset", count(), SHEAF_LAMBDA(Offset m) {
          states[m] = State{};
          states[m].prepare(task, task.tolerance(members[m].result), members[m].all_rows);
        });
    needs_clearing_ = !layout_.single;
    const auto take_steps = [&] {
      krylov::solve(method_, *this, settings_);
      forget(external_recordings_);
      observe();
    };
    layout_.coupled || hooks.observer ? without_agreement(ranks_, take_steps) : take_steps();
    MemberResult* results = task.results;
    backend::for_each(
        device_, "sheaf::krylov::results", count(),
        SHEAF_LAMBDA(Offset m) { results[members[m].result] = result_of(states[m]); });
  }

  std::size_t device_bytes() const override {
    return segments_.bytes() + starts_.bytes() + members_.bytes() + table_places_.bytes() + states_.bytes() +
           partials_.bytes();
  }

  bool any(Phase phase) {
    if (phase != running) return look().verifying;
    if (look().running && std::exchange(needs_clearing_, false)) clear_work();
    return look().running;
  }
  bool is_weighted() const { return is_weighted_; }

  int iterate() {
    const ExternalPreconditioner& external = hooks_->preconditioner;
    const bool plain = !hooks_->observer && !review_ &&
                       (external || (!has_long_preconditioner_ && settings_.max_iterations >= 2 * burst));
    const bool can_queue = device_.is_gpu() && operators_.recordable && (!external || external.is_recordable);
    // Idle iterations send messages too, so coupled ranks must agree.
    const bool queue_ahead = plain && (layout_.coupled ? !ranks_.any(!can_queue) : can_queue);
    observe();
    if (queue_ahead) return external ? iterate_at_pace() : iterate_in_bursts();
    int iterations = 0;
    return iterate_while_running(method_, *this, [&] {
      supervise(Moment::iterated);
      if (!hooks_->observer) return;
      method_.template settle<running>(*this, ++iterations);
      if (any(verifying)) method_.template settle<verifying>(*this, iterations);
      observe();
    });
  }

  template <class S>
  [[gnu::noinline]] void run(const S& step) {
    Index product_parts = 0;
    if constexpr (is_product<S>) {
      product_parts = multiply<S>();
      if constexpr (S::sums > 0) {
        if (product_parts == 0) pass_over_rows<Part::whole>(step);
      }
    } else if constexpr (TakesProduct<S>) {
      pass_over_rows<Part::before_preconditioner>(step);
      hooks_->preconditioner.apply_and_multiply(all_.vectors[S::precondition.from], all_.vectors[S::precondition.to],
                                                all_.vectors[S::image]);
      pass_over_rows<Part::after_preconditioner>(step);
    } else if constexpr (is_preconditioned<S>) {
      if (hooks_->preconditioner || operators_.precondition) {
        pass_over_rows<Part::before_preconditioner>(step);
        precondition(S::precondition);
        if constexpr (S::sums > 0) pass_over_rows<Part::after_preconditioner>(step);
      } else {
        pass_over_rows<Part::whole>(step);
      }
    } else if constexpr (!S::alone) {
      pass_over_rows<Part::whole>(step);
    }
    if constexpr (S::finishes || S::alone) finish(step, product_parts);
    if constexpr (std::is_same_v<S, ChooseScale>) {
      if (opens_with_inverse_) open_with_inverse();
    }
    if constexpr (std::is_same_v<S, Begin>) supervise(Moment::begun);
    if constexpr (std::is_same_v<S, Verify>) supervise(Moment::verified);
  }

  struct Seen {
    bool running;
    bool verifying;
    int iterations;
    Scalar residual_norm;
    /// For Pace, of the running member that is furthest from its target.
    Offset distance;
  };

  /// Makes M^-1 b the guess, as the first iteration of members whose b is not 0. A member that the preconditioner fails
  /// on starts from 0.
  void open_with_inverse() {
    Scalar* const guess = all_.vectors[x];
    State* const states = states_.data();
    hooks_->preconditioner.apply(all_.vectors[b], guess);
    backend::for_each(
        device_, "sheaf::krylov::open", layout_.rows, SHEAF_LAMBDA(Offset i) {
          if (!is_finite(guess[i])) guess[i] = 0;
        });
    backend::for_each(
        device_, "sheaf::krylov::count_opening", count(),
        SHEAF_LAMBDA(Offset m) { states[m].iterations = states[m].residual != 0 ? 1 : 0; });
  }

  /// Before the method first starts, since its products and preconditioner also read the rows of members that never do.
  void clear_work() {
    Scalar* const work = all_.vectors[scratch];
    backend::for_each(
        device_, "sheaf::krylov::clear", all_.basis - work, SHEAF_LAMBDA(Offset i) { work[i] = 0; });
  }

  void reserve_reducer() {
    reducer_.template reduce<5, Maximum>(
        "sheaf::krylov::look", count(), SHEAF_LAMBDA(Offset) { return std::array<Scalar, 5>{}; });
  }

  /// Waits for the device.
  const Seen& look() {
    if (seen_) return *seen_;
    const State* states = states_.data();
    const auto most = reducer_.template reduce<5, Maximum>(
        "sheaf::krylov::look", count(), SHEAF_LAMBDA(Offset m) {
          const State& state = states[m];
          return std::array<Scalar, 5>{Scalar(state.phase == running), Scalar(state.phase == verifying),
                                       Scalar(state.iterations), residual_norm(state),
                                       state.phase == running ? state.residual / state.target : 0};
        });
    std::array<Offset, 4> counts{most[0] > 0, most[1] > 0, static_cast<Offset>(std::max(most[2], 0.0)),
                                 Pace::distance_of(most[4])};
    Scalar largest = count() > 0 ? most[3] : 0;
    const bool same_everywhere = layout_.single && layout_.spanning == 1;
    if ((layout_.coupled || hooks_->observer) && !same_everywhere) {
      ranks_.maximum(counts);
      if (hooks_->observer) largest = ranks_.largest_magnitude(largest);
    }
    return seen_.emplace(Seen{counts[0] != 0, counts[1] != 0, static_cast<int>(counts[2]), largest, counts[3]});
  }

 private:
  static constexpr int burst = 8;
  /// Recording an iteration costs as much as launching a few.
  static constexpr int launches_before_recording = 3;

  /// Keeps the keys, so that iterations need not allocate them.
  static void forget(auto& recordings) {
    for (auto& [stage, recording] : recordings) recording = {};
  }

  Offset count() const { return std::ssize(layout_.members); }

  /// Looks grow rarer as the solve goes on, so neither they nor the idle kernels at the end cost much.
  int iterate_in_bursts() {
    int iterations = 0;
    int stage = 0;
    do {
      const int stop = iterations + burst * (1 + std::min(iterations / (8 * burst), 3));
      for (; iterations < stop; iterations += burst) {
        device_.replay(recordings_[stage], [&] {
          for (int k = 0, at = stage; k < burst; ++k, at = method_.next_stage(at)) method_.iterate(*this, at);
        });
        for (int k = 0; k < burst; ++k) stage = method_.next_stage(stage);
      }
      seen_.reset();
    } while (any(running));
    return iterations;
  }

  /// For an external preconditioner, whose kernels do not know that the members have stopped. An iteration is recorded
  /// only once it has been launched, so the preconditioner has made any allocations by then.
  int iterate_at_pace() {
    Pace pace;
    int iterations = 0;
    for (int stage = 0; any(running); seen_.reset()) {
      const int stop = iterations + pace.next(look().distance, settings_.max_iterations - look().iterations);
      for (; iterations < stop; ++iterations, stage = method_.next_stage(stage)) {
        const auto launch = [&] { method_.iterate(*this, stage); };
        auto& [launches, recording] = external_recordings_[stage];
        launches++ < launches_before_recording ? launch() : device_.replay(recording, launch);
      }
    }
    return iterations;
  }

  /// A solver that shares the workspace may have moved it.
  void provide_work() {
    // The extra cache lines keep the vectors out of each other's cache sets.
    const Offset stride = round_up<Offset>(layout_.rows, 512) + 96;
    const int named = Method::vectors - method_.unused_vectors() - r;
    const Offset vector_size = stride * (named + method_.basis_vectors());
    Array<Scalar>& work = *layout_.workspace;
    if (const std::size_t size = vector_size + table_scalars_; work.size() < size) {
      work = {};
      work = {device_, "sheaf::krylov::vectors", size};
    }
    for (int k = 0; k < named; ++k) all_.vectors[r + k] = work.data() + k * stride;
    all_.basis = work.data() + named * stride;
    all_.stride = stride;
    all_.tables.scalars = work.data() + vector_size;
  }

  void supervise(Moment moment) {
    if (review_) (layout_.coupled ? ranks_ : Communicator()).together([&] { ask_supervisor(moment); });
  }

  void ask_supervisor(Moment moment) {
    std::vector<State> states = states_.to_host();
    std::vector<Progress<Scalar>> progress(states.begin(), states.end());
    if (!review_->review(moment, progress)) return;
    for (std::size_t m = 0; m < states.size(); ++m) static_cast<Progress<Scalar>&>(states[m]) = progress[m];
    states_.upload(states.data());
    seen_.reset();
  }

  void precondition(Route route) {
    const Scalar* from = all_.vectors[route.from];
    Scalar* to = all_.vectors[route.to];
    if (hooks_->preconditioner) return hooks_->preconditioner.apply(from, to);
    if (!has_long_preconditioner_) return operators_.precondition(from, to);
    const auto launches = [&] { operators_.precondition(from, to); };
    device_.replay(preconditioner_recordings_[route.from], std::cref(launches));
  }

  void observe() {
    if (!hooks_->observer || look().iterations == observed_) return;
    observed_ = look().iterations;
    hooks_->observer(observed_, look().residual_norm);
  }

  /// Returns how many partial sums the product has left, if it could form them.
  template <class S>
  Index multiply() {
    Product product{.x = all_.vectors[S::product.from], .y = all_.vectors[S::product.to]};
    if (S::phase == running && count() == 1 && (layout_.single || !layout_.coupled))
      product.skip = &states_.data()->phase;
    if (S::sums > 0 && operators_.dot_parts > 0) {
      product.dot_with = all_.vectors[std::max(S::product.with, 0)];
      product.dots = partials_.data();
    }
    operators_.multiply(product);
    backwards_ = true;
    return product.dots != nullptr ? operators_.dot_parts : 0;
  }

  template <Part Which, class S>
  void pass_over_rows(const S& step) {
    using Pass = RowPass<Method, S, Which>;
    const Index segments = static_cast<Index>(segments_.size());
    const bool backwards = device_.is_gpu() && std::exchange(backwards_, !backwards_);
    backend::sum_spans<Pass::sums>(
        device_, "sheaf::krylov::rows", segments, layout_.rows,
        Pass{all_, segments_.data(), backwards ? segments - 1 : 0, states_.data(), partials_.data(), step},
        longest_segment_);
  }

  template <class S>
  void finish(const S& step, Index product_parts) {
    const Index deferred = S::sums > 0 ? layout_.spanning : 0;
    const FinishPass<Method, S> pass{states_.data(), starts_.data(),        product_parts, partials_.data(),
                                     deferred,       shared_totals_.data(), all_.tables,   step};
    backend::sum_spans<S::sums>(device_, "sheaf::krylov::finish", count(), Offset(segments_.size()), pass,
                                std::max(most_segments_, product_parts));
    seen_.reset();
    if constexpr (S::sums > 0) {
      if (deferred == 0 && !layout_.sums) return;
      add_across_ranks(S::sums);
      backend::for_each(device_, "sheaf::krylov::finish_shared", deferred, pass);
    }
  }

  void add_across_ranks(int width) {
    const auto add = [this, width] {
      const std::span totals(shared_totals_.data(), std::size_t(layout_.spanning) * width);
      layout_.sums ? layout_.sums->add(totals, width) : ranks_.sum(totals);
    };
    device_.relay(
        add, [] {}, [] {});
  }

  Device& device_;
  Communicator ranks_;
  Method method_;
  /// The same on all ranks, even one without rows and so without scales.
  bool is_weighted_;
  /// Whether it takes so many launches that idle iterations would cost more than the host's waits.
  bool has_long_preconditioner_;
  WideLayout layout_;
  backend::Reducer reducer_;
  Array<Segment> segments_;
  Index longest_segment_ = 0;
  /// Of any member.
  Index most_segments_ = 0;
  Array<Index> starts_;
  Array<WideMember> members_;
  Array<Offset> table_places_;
  Offset table_scalars_ = 0;
  Array<State> states_;
  Array<Scalar> shared_totals_;
  Array<Scalar> partials_;
  WideOperators operators_;
  /// Of bursts, by their first stage.
  std::map<int, Recording> recordings_;
  /// Of a long preconditioner, by its input.
  std::array<Recording, Method::vectors> preconditioner_recordings_;
  /// Of single iterations, by their stage, with how often each has come. Between solves the preconditioner may change.
  std::map<int, std::pair<int, Recording>> external_recordings_;

  DeviceVectors<Method> all_{};
  KrylovSettings settings_;
  bool opens_with_inverse_ = false;
  bool needs_clearing_ = false;
  const SolveHooks* hooks_ = nullptr;
  std::optional<ProgressReview> review_;
  int observed_ = -1;
  bool backwards_ = false;
  std::optional<Seen> seen_;
};

}  // namespace sheaf::krylov
