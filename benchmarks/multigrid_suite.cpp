// Algebraic multigrid under CG, or GMRES if the matrix is not symmetric: set-up, solve and new values.
#include <algorithm>

#include "benchmarks/memory_watch.hpp"
#include "benchmarks/multigrid/contenders.hpp"
#include "benchmarks/suites.hpp"

namespace sheaf::bench {
namespace {

/// A set-up, and the solve after it.
struct Round {
  double set_up = 0;
  double solve = 0;
  double total() const { return set_up + solve; }
};

Round time_round(MultigridContender& contender) {
  const double set_up = time_once([&] { contender.set_up(); });
  return {set_up, time_once([&] { contender.solve(); })};
}

/// As time_again().
Round time_rounds(MultigridContender& contender, const Round& warm_up, const std::function<void()>& restore) {
  if (warm_up.total() > 1) return warm_up;
  std::vector<Round> rounds;
  for (double total = 0; rounds.size() < 5 && total < 0.2;) {
    restore();
    total += rounds.emplace_back(time_round(contender)).total();
  }
  std::ranges::sort(rounds, {}, &Round::total);
  return rounds[(rounds.size() - 1) / 2];
}

class MultigridTrials {
 public:
  MultigridTrials(Run& run, const std::string& name) : problem_(run.matrices.get(name), name) {
    const CsrView rows = problem_.rows.local;
    for (const char* work : {"AMG set-up and solve", "AMG solve", "AMG new values and solve"})
      cases_.push_back({work, name, sum_over_ranks(rows.rows), sum_over_ranks(rows.entries())});
    matrix_bytes_ = sum_over_ranks(Offset(rows.bytes()));
  }

  MultigridProblem& problem() { return problem_; }

  void measure(const std::string& label, MultigridContender& contender) {
    Measurement whole{label};
    const MemoryWatch watch;
    Round first;
    try {
      first = time_round(contender);
    } catch (const std::runtime_error& error) {
      whole.failure = error.what();
      return cases_[0].measurements.push_back(whole);
    }
    watch.record_device(whole);
    if (whole.bytes)
      whole.figures.push_back({"peak_over_matrix", "peak / CSR", double(*whole.bytes) / double(matrix_bytes_)});
    if (label != "sheaf") watch.record_heap(whole);
    if (whole.bytes) whole.figures.push_back({"first_call_seconds", "ms the first time", first.total(), 1e3});
    const Round steady = time_rounds(contender, first, [&] { contender.forget(); });
    contender.describe(whole);
    add(cases_[0], whole, steady, contender.outcome());
    if (!cases_[0].measurements.back().failure.empty()) return;
    const double solve = time_again(steady.solve, [&] { contender.solve(); });
    add(cases_[1], {label}, {0, solve}, contender.outcome());
    measure_new_values(label, contender);
  }

  void report(Report& report) {
    for (Case& result : cases_) {
      if (!result.measurements.empty()) report.add(std::move(result));
    }
  }

 private:
  void measure_new_values(const std::string& label, MultigridContender& contender) {
    bool is_doubled = false;
    const auto change_values = [&] {
      contender.change_values();
      is_doubled = !is_doubled;
    };
    change_values();
    const Round steady = time_rounds(contender, time_round(contender), change_values);
    // A solver that kept its first matrix must fail the check.
    if (!is_doubled) {
      change_values();
      time_round(contender);
    }
    MultigridOutcome outcome = contender.outcome();
    change_values();
    for (Scalar& value : outcome.x) value *= 2;
    add(cases_[2], {label}, steady, outcome);
  }

  void add(Case& result, Measurement measurement, const Round& round, const MultigridOutcome& outcome) {
    measurement.seconds = round.total();
    if (round.set_up > 0)
      measurement.figures.insert(measurement.figures.begin(), {"set_up_seconds", "ms to set up", round.set_up, 1e3});
    measurement.iterations = outcome.iterations;
    measurement.failure = outcome.failure;
    if (outcome.failure.empty())
      measurement.error_ratio = residual_ratio(problem_.plain.get(), problem_.b, outcome.x.data(), problem_.tolerance);
    result.measurements.push_back(std::move(measurement));
  }

  MultigridProblem problem_;
  Offset matrix_bytes_ = 0;
  std::vector<Case> cases_;
};

}  // namespace

void measure_multigrid(Run& run, const std::string& name) {
  require_square(run.matrices.get(name), name);
  MultigridTrials trials(run, name);
  if (run.enters("sheaf")) trials.measure("sheaf", *library_multigrid(trials.problem()));
  const auto enter = [&](const char* contender, bool usually, const char* label, const PetscMultigrid& choice) {
    if (run.enters(contender, usually)) trials.measure(label, *petsc_multigrid(trials.problem(), choice));
  };
  enter("sheafamg", true, "sheafamg, own Krylov method", {MATAIJSHEAF, "sheafamg", true});
  enter("sheafamg_ksp", !run.brief, "sheafamg, PETSc's method", {MATAIJSHEAF, "sheafamg"});
  enter("sheafamg_aij", !run.brief, "sheafamg, aij, host vectors", {MATAIJ, "sheafamg", true});
  enter("aijsheaf", run.host_peers, "gamg, aijsheaf", {MATAIJSHEAF, PCGAMG});
  enter("aij", run.host_peers, "gamg, aij", {MATAIJ, PCGAMG});
#ifdef PETSC_HAVE_HYPRE
  enter("hypre", run.host_peers, "hypre, aij", {MATAIJ, PCHYPRE});
#endif
  trials.report(run.report);
}

}  // namespace sheaf::bench
