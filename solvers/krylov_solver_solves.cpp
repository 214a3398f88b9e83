// The solves of a KrylovSolver, and what it says of them.
#include <algorithm>
#include <array>
#include <limits>

#include "kernels/backend/error.hpp"
#include "solvers/krylov/fallback.hpp"
#include "solvers/krylov_solver.hpp"

namespace sheaf {
namespace {

SolveTask one_column(const SolveTask& task, int column) {
  SolveTask part = task;
  part.columns = {task.columns.b + column * task.columns.b_leading, task.columns.x + column * task.columns.x_leading};
  part.results += Offset{column} * task.members;
  return part;
}

template <class T>
std::vector<T> download(Device& device, const T* from, Offset count) {
  std::vector<T> host(count);
  if (count > 0) device.transfer(host.data(), from, count * sizeof(T));
  return host;
}

void upload(Device& device, MemberResult* to, std::span<const MemberResult> results) {
  if (!results.empty()) device.transfer(to, results.data(), results.size_bytes());
}

Observer counting_from(int earlier_iterations, const Observer& observer) {
  if (!observer) return {};
  return [=, &observer](int iteration, Scalar norm) { observer(earlier_iterations + iteration, norm); };
}

/// Stops the members that are not `chosen`, unseen by `supervisor`.
Supervisor only_for(const std::vector<bool>& chosen, Supervisor supervisor) {
  if (!supervisor) return {};
  return [&chosen, supervisor = std::move(supervisor)](std::span<MemberNews> news) {
    std::vector<MemberNews> shown;
    std::ranges::copy_if(news, std::back_inserter(shown), [&](const MemberNews& item) { return chosen[item.result]; });
    supervisor(shown);
    auto next = shown.begin();
    for (MemberNews& item : news) item.verdict = chosen[item.result] ? next++->verdict : Verdict::diverged;
  };
}

bool is_measured_from_guess(const KrylovSettings& settings) {
  return settings.use_guess && settings.reference != Reference::right_hand_side;
}

template <class Solve>
SolveSummary solve_together(const Communicator& ranks, bool has_matrix, const Solve& solve) {
  if (!has_matrix) reject("a solve needs a matrix that has been set");
  SolveSummary summary;
  ranks.together([&] { summary = solve(); });
  return summary;
}

}  // namespace

SolveSummary KrylovSolver::solve(const KrylovSettings& settings, const Scalar* b, Scalar* x,
                                 const ExternalPreconditioner& preconditioner, const Observer& observer) {
  return solve_together(ranks_, ready_, [&] { return run(settings, {b, x}, {preconditioner, observer}); });
}

SolveSummary KrylovSolver::solve_columns(const KrylovSettings& settings, const Columns& columns,
                                         const ExternalPreconditioner& preconditioner) {
  return solve_together(ranks_, ready_, [&] { return run(settings, columns, {preconditioner}); });
}

void KrylovSolver::check_solve(const KrylovSettings& settings, const Columns& columns, const SolveHooks& hooks) const {
  const bool has_entries = fingerprint_ || groups_ || has_device_member_;
  const bool external = whole_ || plan_->scheme.preconditioner == Preconditioner::external;
  if (has_entries && external != static_cast<bool>(hooks.preconditioner)) {
    reject("a solve takes a preconditioner exactly when its matrix was set for an external one");
  }
  if (!(settings.relative_tolerance >= 0 && settings.absolute_tolerance >= 0 && settings.divergence_tolerance >= 1 &&
        settings.max_iterations >= 0)) {
    reject("tolerances and the iteration limit cannot be negative, nor the divergence tolerance below 1");
  }
  const Offset rows = members_->starts.back();
  if (columns.count < 0 || (columns.count > 1 && std::min(columns.b_leading, columns.x_leading) < rows)) {
    reject("columns cannot be fewer than none, or closer than their length");
  }
  if (columns.b == columns.x && rows > 0 && columns.count > 0) reject("a solve cannot overwrite its right-hand side");
}

Scalar* KrylovSolver::keep_guesses(const SolveTask& task) {
  if (task.fallback_rows == 0 || !is_measured_from_guess(task.settings)) return nullptr;
  const std::size_t rows = members_->rows.size();
  // A rank without rows needs an address too, since it must take the same steps as the others.
  const std::size_t size = rows * task.columns.count + 1;
  if (guesses_.size() < size) guesses_ = {*device_, "sheaf::krylov::guesses", size};
  for (int column = 0; rows > 0 && column < task.columns.count; ++column) {
    device_->copy(guesses_.data() + column * rows, one_column(task, column).columns.x, rows * sizeof(Scalar));
  }
  return guesses_.data();
}

SolveSummary KrylovSolver::run(const KrylovSettings& settings, const Columns& columns, const SolveHooks& hooks) {
  check_solve(settings, columns, hooks);
  solved_columns_ = 0;
  if (columns.count > result_columns_) {
    results_ = {*device_, "sheaf::krylov::results", std::size_t(members_->count()) * columns.count};
    result_columns_ = columns.count;
  }
  // No rank touches x if another has refused its arguments.
  ranks_.agree();
  fell_back_from_ = {};
  if (columns.count == 0) return {};

  SolveTask task{settings, columns, results_.data(), members_->count(), tolerances_.data()};
  if (fallback_ && settings.fall_back) task.fallback_rows = fallback_->max_rows();
  if (rule_) {
    task.settings.relative_tolerance = task.settings.absolute_tolerance = 0;
    task.settings.divergence_tolerance = std::numeric_limits<Scalar>::infinity();
    task.settings.reference = Reference::right_hand_side;
    task.tolerances = nullptr;
  }
  Scalar* const guesses = keep_guesses(task);
  Supervision supervision(ranks_, *members_, rule_, logger_);
  if (batch_ && !whole_) batch_->solve(task);
  for (int column = 0; (wide_ || whole_) && column < columns.count; ++column) {
    const SolveTask part = one_column(task, column);
    if (whole_) {
      solve_coupled(part, settings, hooks, supervision);
    } else {
      wide_->solve(part, {hooks.preconditioner, hooks.observer, supervision.supervisor(part.results)});
    }
    supervision.check();
  }

  Tally all = tally(task);
  const bool any_failed = all.any_failed;
  if (any_failed && task.fallback_rows > 0) {
    fell_back_from_ = fallback_->solve(task, guesses, supervision);
    supervision.check();
    all = tally(task);
  }
  if (all.any_failed && task.fallback_rows > 0) {
    for (int column = 0; column < columns.count; ++column) {
      Scalar* const guess = guesses != nullptr ? guesses + column * members_->rows.size() : nullptr;
      resume_cut_short(one_column(task, column), guess, whole_ ? SolveHooks{} : hooks, supervision);
    }
    all = tally(task);
  }
  solved_columns_ = columns.count;
  SolveSummary summary{all.any_relative ? Outcome::converged_relative : Outcome::converged_absolute,
                       all.most_iterations, all.largest_residual};
  if (any_failed) count_failures(ranks_, reports(), columns.count, summary);
  return summary;
}

// LU fails on a singular member, which the method may yet solve. An infinite tolerance keeps the others as they are.
void KrylovSolver::resume_cut_short(SolveTask task, Scalar* guess, const SolveHooks& hooks, Supervision& supervision) {
  std::vector<MemberResult> results = download(*device_, task.results, task.members);
  std::vector<bool> resumes(task.members);
  Offset taken = -1;
  for (Index member = 0; member < task.members; ++member) {
    resumes[member] = was_cut_short(results[member], task.settings);
    if (resumes[member]) taken = std::max<Offset>(taken, results[member].iterations);
  }
  ranks_.maximum({&taken, 1});
  if (taken < 0) return;

  SolveTask from_guess = task;
  from_guess.columns.x = guess;
  std::vector<Scalar> each = tolerances_against_b(from_guess);
  for (Index member = 0; member < task.members; ++member) {
    if (!resumes[member]) each[member] = std::numeric_limits<Scalar>::infinity();
  }
  const Array<Scalar> tolerances(*device_, "sheaf::krylov::tolerances", each);
  task.tolerances = tolerances.data();
  task.fallback_rows = 0;
  task.settings.use_guess = true;
  task.settings.reference = Reference::right_hand_side;
  task.settings.max_iterations -= int(taken);
  solve_apart(task, {hooks.preconditioner, counting_from(int(taken), hooks.observer),
                     only_for(resumes, supervision.supervisor(task.results, int(taken)))});
  const std::vector<MemberResult> later = download(*device_, task.results, task.members);
  for (Index member = 0; member < task.members; ++member) {
    if (!resumes[member]) continue;
    const MemberResult& last = later[member];
    results[member] = {last.residual_norm, results[member].iterations + last.iterations, last.outcome};
  }
  upload(*device_, task.results, results);
  supervision.check();
}

void KrylovSolver::solve_apart(const SolveTask& task, const SolveHooks& hooks) {
  if (batch_) batch_->solve(task);
  if (wide_) wide_->solve(task, hooks);
}

// Later rounds start from an iterate, so they cannot measure the first residual themselves.
std::vector<Scalar> KrylovSolver::tolerances_against_b(const SolveTask& task) {
  std::vector<Scalar> tolerances = task.tolerances != nullptr
                                       ? download(*device_, task.tolerances, task.members)
                                       : std::vector(task.members, task.settings.relative_tolerance);
  if (!is_measured_from_guess(task.settings)) return tolerances;
  const Array<Scalar> zero(*device_, "sheaf::krylov::zero", std::size_t(members_->starts.back()));
  const auto residuals = [&](Scalar* x, bool use_guess) {
    solve_apart({{.max_iterations = 0, .use_guess = use_guess}, {task.columns.b, x}, task.results, task.members}, {});
    return download(*device_, task.results, task.members);
  };
  const std::vector<MemberResult> of_guess = residuals(task.columns.x, true);
  const std::vector<MemberResult> of_zero = residuals(zero.data(), false);
  for (Index member = 0; member < task.members; ++member) {
    const Scalar ratio = of_guess[member].residual_norm / of_zero[member].residual_norm;
    if (!std::isfinite(ratio)) continue;
    tolerances[member] *= task.settings.reference == Reference::smaller ? std::min<Scalar>(ratio, 1) : ratio;
  }
  return tolerances;
}

// The whole system's tolerance says too little of a member with a small right-hand side. A few steps of Jacobi settle
// a loose boundary row; if some member needs more, the whole is solved more closely.
void KrylovSolver::solve_coupled(SolveTask apart, KrylovSettings together, const SolveHooks& hooks,
                                 Supervision& supervision) {
  constexpr int few_steps = 4;
  constexpr int max_rounds = 4;
  constexpr Scalar tightening = 0.01;
  Array<Scalar> tolerances;
  if (!rule_ && (has_tolerances_ || is_measured_from_guess(together))) {
    const std::vector<Scalar> each = tolerances_against_b(apart);
    tolerances = {*device_, "sheaf::krylov::tolerances", each};
    apart.tolerances = tolerances.data();
    together.relative_tolerance = 1 / ranks_.largest_magnitude(each.empty() ? 0 : 1 / std::ranges::min(each));
  }
  together.reference = apart.settings.reference = Reference::right_hand_side;

  const int max_iterations = together.max_iterations;
  // A small system that stalls as a whole leaves iterations for its members, and LU for those that are to blame.
  const int most_shared = apart.iteration_limit(whole_->members_->list[0].rows);
  int shared = 0;
  for (int round = 1;; ++round) {
    together.max_iterations = std::min(most_shared, max_iterations - shared);
    const SolveSummary whole = whole_->solve(together, apart.columns.b, apart.columns.x, hooks.preconditioner,
                                             counting_from(shared, hooks.observer));
    shared += whole.most_iterations;
    const int left = max_iterations - shared;
    const bool is_last = round == max_rounds || !is_converged(whole.outcome) || left <= few_steps;
    // After any other end, one member may have spoilt the iterate of all.
    apart.settings.use_guess =
        is_converged(whole.outcome) || whole.outcome == Outcome::iteration_limit || whole.outcome == Outcome::stagnated;
    apart.settings.max_iterations = is_last ? left : few_steps;
    solve_apart(apart, {.supervisor = supervision.supervisor(apart.results, shared)});
    supervision.check();
    const Tally all = tally(apart);
    if (is_last || !all.any_failed) break;
    shared += all.most_iterations;
    together.use_guess = true;
    together.relative_tolerance *= tightening;
    together.absolute_tolerance *= tightening;
  }
  std::vector<MemberResult> results = download(*device_, apart.results, apart.members);
  for (MemberResult& result : results) result.iterations += shared;
  upload(*device_, apart.results, results);
}

Tally KrylovSolver::tally(const SolveTask& task) const {
  const Tally own = tally_(task.results, Offset{task.members} * task.columns.count);
  if (batch_) batch_->learn_from(task.results, own.fewest_iterations, own.most_iterations);
  std::array<Offset, 3> most{own.most_iterations, own.any_failed, own.any_relative};
  ranks_.maximum(most);
  return {static_cast<int>(most[0]), ranks_.largest_magnitude(own.largest_residual), most[1] != 0, most[2] != 0};
}

std::vector<MemberReport> KrylovSolver::reports() const {
  const Offset members = members_->count();
  const std::vector<MemberResult> results = download(*device_, results_.data(), members * solved_columns_);
  const std::vector<Index> led = led_members();
  std::vector<MemberReport> reports;
  reports.reserve(led.size() * solved_columns_);
  for (Offset first = 0; first < std::ssize(results); first += members) {
    for (const Index member : led) {
      reports.push_back({members_->list[member], results[first + member],
                         fell_back_from_.empty() ? std::nullopt : fell_back_from_[first + member]});
    }
  }
  return reports;
}

Census KrylovSolver::census(int worst) const {
  Census census;
  ranks_.together([&] { census = take_census(ranks_, reports(), solved_columns_, worst); });
  return census;
}

}  // namespace sheaf
