// Time to solution of one large system, with each preconditioner, beside PETSc's usual choices.
#include "benchmarks/suites.hpp"
#include "benchmarks/variant.hpp"

namespace sheaf::bench {
namespace {

double time_solves(const std::function<void()>& solve) { return time_few(solve); }

/// Here a solve that gives up is a result, and one that wrongly claims to have converged is a fault.
Measurement with_reason(Measurement measurement, KSP solver) {
  KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
  must(KSPGetConvergedReason(solver, &reason));
  if (reason > 0) return measurement;
  measurement.error_ratio.reset();
  measurement.failure = KSPConvergedReasons[reason];
  return measurement;
}

/// LU would hide a preconditioner's failure on a small matrix.
Owned<KSP> without_fallback(const Variant& variant, Mat matrix) {
  Owned<KSP> solver = variant.make_solver(matrix);
  must(KSPSheafSetFallback(solver.get(), PETSC_FALSE));
  return solver;
}

class SolutionTrials {
 public:
  SolutionTrials(Run& run, const std::string& name) : run_(run), name_(name), rows_(run.matrices.get(name)) {}

  /// They are the same for all of Sheaf's preconditioners.
  std::vector<Measurement> measure_peers(const MethodChoice& method) const {
    std::vector<Measurement> found;
    // PETSc's factorisations raise an error on a missing diagonal.
    if (!run_.host_peers || method.peer == nullptr || !has_diagonal(rows_)) return found;
    for (const PCType type : {PCSOR, method.option == "cg" ? PCICC : PCILU}) {
      const bool by_ranks = rank_count() > 1 && std::string_view(type) != PCSOR;
      const Owned<KSP> solver = Variant{method, {"", "", by_ranks ? PCBJACOBI : type}}.make_solver(plain_.get(), true);
      if (by_ranks) {
        KSP* inner = nullptr;
        must(KSPSetUp(solver.get()));
        must(PCBJacobiGetSubKSP(preconditioner_of(solver.get()), nullptr, nullptr, &inner));
        must(PCSetType(preconditioner_of(inner[0]), type));
      }
      const std::string label = std::string("aij, ") + method.peer + ", " + type;
      const Measurement first = measure(label + ", first call", solver.get(), time_once, VECSTANDARD);
      if (first.failure.empty()) found.push_back(measure(label, solver.get(), time_solves, VECSTANDARD));
      found.push_back(first);
    }
    return found;
  }

  void measure_own(const Variant& variant, const std::vector<Measurement>& peers) {
    Case result{variant.name() + ", time to solution", name_, sum_over_ranks(rows_.local.rows()),
                sum_over_ranks(CsrView(rows_.local).entries()), measure_calls(variant)};
    result.measurements.insert(result.measurements.end(), peers.begin(), peers.end());
    run_.report.add(std::move(result));
  }

 private:
  Measurement measure(const std::string& label, KSP solver, const Timer& timer, VecType type = VECSHEAF) const {
    return with_reason(solves_.measure(label, solver, timer, type), solver);
  }

  std::vector<Measurement> measure_calls(const Variant& variant) {
    if (!matrix_ || !run_.brief) matrix_ = make_matrix(rows_, MATAIJSHEAF, true);
    Owned<KSP> solver = without_fallback(variant, matrix_.get());
    const Measurement first = measure("sheaf, first call", solver.get(), time_once);
    if (!first.failure.empty()) return {first};
    Measurement steady = with_reason(solves_.measure_steady(variant, solver.get(), time_solves), solver.get());
    mark_values_new(matrix_.get());
    const Measurement renewed = measure("sheaf, new values", solver.get(), time_once);
    if (run_.brief) return {steady, renewed};
    const Owned<Mat> on_host = make_matrix(rows_, MATAIJ, true);
    solver = without_fallback(variant, on_host.get());
    return {steady, first, renewed, measure("sheaf, aij, host vectors", solver.get(), time_solves, VECSTANDARD)};
  }

  Run& run_;
  std::string name_;
  Rows& rows_;
  std::vector<Scalar> b_ = std::vector<Scalar>(rows_.local.rows(), 1);
  Owned<Mat> plain_ = make_matrix(rows_, MATAIJ);
  Owned<Mat> matrix_;
  TimedSolves solves_{
      b_, [this](const Scalar* x, Tolerance tolerance) { return residual_ratio(plain_.get(), b_, x, tolerance); }};
};

}  // namespace

void measure_solution(Run& run, const std::string& name) {
  const Rows& rows = run.matrices.get(name);
  require_square(rows, name);
  const bool symmetric = rows.kind != MatrixKind::general;
  const std::vector<Family> families = choose_families(
      or_else(run.methods, {symmetric ? "cg" : "bcgs"}),
      or_else(run.preconditioners, {"jacobi", "sheafsor", "sheafilu", "sheafilu_multicolour"}), symmetric);
  SolutionTrials trials(run, name);
  std::map<std::string_view, std::vector<Measurement>> peers;
  for (const Family& family : families) {
    for (const Variant& variant : family) {
      if (variant.is_direct()) continue;
      const std::string_view method = variant.method.option;
      if (!peers.contains(method)) peers[method] = trials.measure_peers(variant.method);
      trials.measure_own(variant, peers[method]);
    }
  }
}

}  // namespace sheaf::bench
