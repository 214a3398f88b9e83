// The space of the whole device, across ranks. Scalars stay on the device and kernels of a member that has stopped do
// nothing, so the host can queue many iterations and look only now and then.
#pragma once

#include <optional>

#include "kernels/backend/array.hpp"
#include "kernels/backend/loops.hpp"
#include "solvers/krylov/device_passes.hpp"
#include "solvers/krylov/wide_solver.hpp"

namespace sheaf::krylov {

/// `Tag` keeps the two compilations apart.
template <class Method, class Tag = Backend>
class DeviceSpace final : public WideSolver {
 public:
  using State = typename Method::template State<Scalar>;

  DeviceSpace(Device& device, Communicator ranks, WideLayout layout)
      : device_(device), ranks_(std::move(ranks)), layout_(std::move(layout)), reducer_(device) {
    const Offset length = backend::span_length(device, layout_.rows);
    std::vector<Segment> segments;
    std::vector<Index> starts{0};
    std::vector<Index> results;
    for (const WideMember& member : layout_.members) {
      for (Offset row = member.first_row; row < member.end_row; row += length) {
        segments.push_back({Index(results.size()), Index(row), Index(std::min<Offset>(row + length, member.end_row))});
      }
      starts.push_back(static_cast<Index>(segments.size()));
      results.push_back(member.result);
    }
    segments_ = {device, "sheaf::krylov::segments", segments};
    starts_ = {device, "sheaf::krylov::segment_starts", starts};
    result_places_ = {device, "sheaf::krylov::result_places", results};
    states_ = {device, "sheaf::krylov::states", results.size()};
    shared_totals_ = {device, "sheaf::krylov::totals", std::size_t(layout_.spanning) * max_sums, Memory::pinned};
    // The extra cache lines keep the vectors out of each other's cache sets.
    const Offset stride = round_up<Offset>(layout_.rows, 512) + 96;
    work_ = {device, "sheaf::krylov::vectors", std::size_t(stride) * (Method::vectors - r)};
    for (int which = r; which < Method::vectors; ++which) all_.vectors[which] = work_.data() + (which - r) * stride;
  }

  void set_operators(WideOperators operators) override {
    operators_ = std::move(operators);
    if (layout_.members.size() != 1) operators_.dot_parts = 0;
    all_.weights = operators_.weights;
    const std::size_t partials = std::max<std::size_t>(segments_.size(), operators_.dot_parts) * max_sums;
    if (partials != partials_.size()) partials_ = {device_, "sheaf::krylov::partials", partials};
    recording_.reset();
  }

  void solve(const SolveTask& task, const SolveHooks& hooks) override {
    const KrylovSettings& settings = task.settings;
    const Scalar* right_hand_side = task.columns.b;
    Scalar* solution = task.columns.x;
    MemberResult* results = task.results;
    const LinearMap& preconditioner = hooks.preconditioner ? hooks.preconditioner : operators_.precondition;
    const Observer& observer = hooks.observer;
    if (settings != settings_ || solution != all_.vectors[x]) recording_.reset();
    settings_ = settings;
    all_.vectors[x] = solution;
    all_.vectors[b] = const_cast<Scalar*>(right_hand_side);
    preconditioner_ = &preconditioner;
    observer_ = &observer;
    observed_ = -1;
    State* states = states_.data();
    backend::for_each(
        device_, "sheaf::krylov::reset", count(), SHEAF_LAMBDA(Offset m) { states[m] = State{}; });
    // Products and preconditioners also read the rows of members that never start.
    if (!layout_.single) {
      Scalar* work = work_.data();
      backend::for_each(
          device_, "sheaf::krylov::clear", Offset(work_.size()), SHEAF_LAMBDA(Offset i) { work[i] = 0; });
    }
    krylov::solve<Method>(*this);
    observe();
    const Index* places = result_places_.data();
    backend::for_each(
        device_, "sheaf::krylov::results", count(),
        SHEAF_LAMBDA(Offset m) { results[places[m]] = result_of(states[m]); });
  }

  std::size_t device_bytes() const override {
    return segments_.bytes() + starts_.bytes() + result_places_.bytes() + states_.bytes() + work_.bytes() +
           partials_.bytes();
  }

  bool any(Phase phase) { return phase == running ? look().running : look().verifying; }

  template <class List>
  void iterate(List steps) {
    constexpr int burst = 8;
    const bool plain = !*preconditioner_ && !*observer_ && settings_.max_iterations >= 2 * burst;
    const bool can_queue = device_.is_gpu() && operators_.recordable;
    // Idle iterations send messages too, so coupled ranks must agree.
    const bool queue_ahead = plain && (layout_.coupled ? !ranks_.any(!can_queue) : can_queue);
    observe();
    if (!queue_ahead) {
      do {
        run_steps(*this, steps);
        if (*observer_) {
          run_steps(*this, typename Method::template Settle<running>{});
          run_steps(*this, typename Method::template Settle<verifying>{});
        }
        observe();
      } while (any(running));
      return;
    }
    // Looks grow rarer as the solve goes on, so neither they nor the idle kernels at the end cost much.
    int bursts = 0;
    do {
      for (const int stop = bursts + 1 + std::min(bursts / 8, 3); bursts < stop; ++bursts) {
        device_.replay(recording_, [&] {
          for (int iteration = 0; iteration < burst; ++iteration) run_steps(*this, steps);
        });
      }
      seen_.reset();
    } while (any(running));
  }

  template <class S>
  void run(S /*step*/) {
    Index product_parts = 0;
    if constexpr (is_product<S>) {
      product_parts = multiply<S>();
      if (product_parts == 0 && S::sums > 0) pass_over_rows<S, Part::whole>();
    } else if constexpr (is_preconditioned<S>) {
      if (*preconditioner_) {
        pass_over_rows<S, Part::before_preconditioner>();
        (*preconditioner_)(all_.vectors[S::precondition.from], all_.vectors[S::precondition.to]);
        if constexpr (S::sums > 0) pass_over_rows<S, Part::after_preconditioner>();
      } else {
        pass_over_rows<S, Part::whole>();
      }
    } else {
      pass_over_rows<S, Part::whole>();
    }
    if constexpr (S::finishes) finish<S>(product_parts);
  }

  struct Seen {
    bool running;
    bool verifying;
    int iterations;
    Scalar residual_norm;
  };

  /// Waits for the device.
  const Seen& look() {
    if (seen_) return *seen_;
    const State* states = states_.data();
    const auto most = reducer_.template reduce<4, Maximum>(
        "sheaf::krylov::look", count(), SHEAF_LAMBDA(Offset m) {
          return std::array<Scalar, 4>{Scalar(states[m].phase == running), Scalar(states[m].phase == verifying),
                                       Scalar(states[m].iterations), residual_norm(states[m])};
        });
    std::array<Offset, 3> counts{most[0] > 0, most[1] > 0, static_cast<Offset>(std::max(most[2], 0.0))};
    Scalar largest = count() > 0 ? most[3] : 0;
    const bool same_everywhere = layout_.single && layout_.spanning == 1;
    if ((layout_.coupled || *observer_) && !same_everywhere) {
      ranks_.maximum(counts);
      if (*observer_) largest = ranks_.largest_magnitude(largest);
    }
    return seen_.emplace(Seen{counts[0] != 0, counts[1] != 0, static_cast<int>(counts[2]), largest});
  }

 private:
  Offset count() const { return std::ssize(layout_.members); }

  void observe() {
    if (!*observer_ || look().iterations == observed_) return;
    observed_ = look().iterations;
    (*observer_)(observed_, look().residual_norm);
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

  template <class S, Part Which>
  void pass_over_rows() {
    using Pass = RowPass<Method, S, Which>;
    const Index segments = static_cast<Index>(segments_.size());
    const bool backwards = device_.is_gpu() && std::exchange(backwards_, !backwards_);
    backend::sum_spans<Pass::sums>(
        device_, "sheaf::krylov::rows", segments, layout_.rows,
        Pass{all_, segments_.data(), backwards ? segments - 1 : 0, states_.data(), partials_.data(), settings_});
  }

  template <class S>
  void finish(Index product_parts) {
    const Index deferred = S::sums > 0 ? layout_.spanning : 0;
    const FinishPass<Method, S> pass{states_.data(), starts_.data(),        product_parts, partials_.data(),
                                     deferred,       shared_totals_.data(), settings_};
    backend::sum_spans<S::sums>(device_, "sheaf::krylov::finish", count(), Offset(segments_.size()), pass);
    seen_.reset();
    if (deferred == 0) return;
    const std::span totals(shared_totals_.data(), std::size_t(deferred) * S::sums);
    device_.relay([this, totals] { ranks_.sum(totals); }, [] {}, [] {});
    backend::for_each(device_, "sheaf::krylov::finish_shared", deferred, pass);
  }

  Device& device_;
  Communicator ranks_;
  WideLayout layout_;
  backend::Reducer reducer_;
  Array<Segment> segments_;
  Array<Index> starts_;
  Array<Index> result_places_;
  Array<State> states_;
  Array<Scalar> shared_totals_;
  Array<Scalar> work_;
  Array<Scalar> partials_;
  WideOperators operators_;
  Recording recording_;

  DeviceVectors<Method> all_{};
  KrylovSettings settings_;
  const LinearMap* preconditioner_ = nullptr;
  const Observer* observer_ = nullptr;
  int observed_ = -1;
  bool backwards_ = false;
  std::optional<Seen> seen_;
};

}  // namespace sheaf::krylov
