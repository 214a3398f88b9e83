// Krylov solves with Jacobi: one large system, and batches.
#include <cmath>

#include "benchmarks/catalogue.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/vendor.hpp"

namespace sheaf::bench {
namespace {

constexpr double tolerance = 1e-8;

class Solves {
 public:
  /// Without `starts` the system is one member across all ranks.
  Solves(Rows& rows, const std::vector<Scalar>& b, std::vector<Index> starts)
      : rows_(rows), b_(b), starts_(std::move(starts)), plain_(make_matrix(rows, MATAIJ)) {}

  Case measure_sheaf(const std::string& work, const std::string& problem, KSPType type) {
    Case result{work, problem, sum_over_ranks(rows_.local.rows()), sum_over_ranks(CsrView(rows_.local).entries())};
    const Owned<Mat> matrix = make_matrix(rows_, MATAIJSHEAF);
    const Owned<KSP> solver = make_solver(matrix.get(), type);
    const Measurement first = measure("sheaf, first call", solver.get(), VECSHEAF, time_once);
    Measurement steady = measure("sheaf", solver.get(), VECSHEAF, time_repeatedly);
    PetscInt64 matrix_bytes = 0;
    PetscInt64 solver_bytes = 0;
    must(MatSheafGetDeviceBytes(matrix.get(), &matrix_bytes));
    must(KSPSheafGetDeviceBytes(solver.get(), &solver_bytes));
    steady.bytes = sum_over_ranks(matrix_bytes + solver_bytes);
    mark_values_new(matrix.get());
    result.measurements = {steady, first, measure("sheaf, new values", solver.get(), VECSHEAF, time_once),
                           measure("sheaf, host vectors", solver.get(), VECSTANDARD, time_repeatedly)};
    return result;
  }

  /// The second solve, whose values the program has changed on the device.
  Measurement measure_new_values(Mat batch, KSPType type) {
    const Owned<KSP> solver = make_solver(batch, type);
    measure({}, solver.get(), VECSHEAF, time_once);
    mark_values_new(batch);
    return measure("sheaf, new values, sheafbatch", solver.get(), VECSHEAF, time_once);
  }

  Measurement measure_petsc(KSPType type) {
    return measure(std::string("aij, ") + type, make_solver(plain_.get(), type).get(), VECSTANDARD, time_repeatedly);
  }
  Measurement measure_petsc_on_sheaf(KSPType type) {
    const Owned<Mat> matrix = make_matrix(rows_, MATAIJSHEAF);
    return measure(std::string("aijsheaf, ") + type, make_solver(matrix.get(), type).get(), VECSHEAF, time_repeatedly);
  }

  /// The worst member's true residual, by PETSc's own product, over its tolerance.
  double error_ratio(const std::vector<Scalar>& x) const {
    const Owned<Vec> product = make_vector(b_, VECSTANDARD);
    must(MatMult(plain_.get(), make_vector(x, VECSTANDARD).get(), product.get()));
    const std::vector<Scalar> image = values_of(product.get());
    const auto squares = [&](Index first, Index end) {
      std::array<double, 2> sums{};
      for (Index i = first; i < end; ++i) sums = {sums[0] + std::pow(b_[i] - image[i], 2), sums[1] + b_[i] * b_[i]};
      return sums;
    };
    double worst = 0;
    const auto judge = [&](std::array<double, 2> sums) {
      if (sums[0] != 0) worst = std::isfinite(sums[0]) ? std::max(worst, sums[0] / sums[1]) : INFINITY;
    };
    for (std::size_t member = 1; member < starts_.size(); ++member)
      judge(squares(starts_[member - 1], starts_[member]));
    if (starts_.empty()) {
      std::array<double, 2> sums = squares(0, rows_.local.rows());
      world().sum(sums);
      judge(sums);
    }
    constexpr double rounding_of_the_check = 1.001;
    return std::sqrt(world().largest_magnitude(worst)) / (tolerance * rounding_of_the_check);
  }

 private:
  static Owned<KSP> make_solver(Mat matrix, KSPType type) {
    KSP solver = nullptr;
    PC preconditioner = nullptr;
    must(KSPCreate(PETSC_COMM_WORLD, &solver));
    must(KSPSetOperators(solver, matrix, matrix));
    must(KSPSetType(solver, type));
    must(KSPSetNormType(solver, KSP_NORM_UNPRECONDITIONED));
    must(KSPSetTolerances(solver, tolerance, 0, 1e10, 10000));
    must(KSPGetPC(solver, &preconditioner));
    must(PCSetType(preconditioner, PCJACOBI));
    return Owned<KSP>(solver);
  }

  Measurement measure(const std::string& label, KSP solver, VecType type,
                      double (&timer)(const std::function<void()>&)) const {
    const Owned<Vec> b = make_vector(b_, type);
    const Owned<Vec> x = make_vector(std::vector<Scalar>(b_.size(), NAN), type);
    // Brings both to the device, if that is where they live.
    PetscScalar unused = 0;
    must(VecDot(b.get(), x.get(), &unused));
    const double seconds = timer([&] { must(KSPSolve(solver, b.get(), x.get())); });
    PetscInt iterations = 0;
    must(KSPGetIterationNumber(solver, &iterations));
    return {label, seconds, error_ratio(values_of(x.get())), {}, iterations};
  }

  Rows& rows_;
  const std::vector<Scalar>& b_;
  std::vector<Index> starts_;
  Owned<Mat> plain_;
};

}  // namespace

void measure_cg(Run& run, const std::string& name) {
  Rows rows = load_matrix(name);
  const std::vector<Scalar> b(rows.local.rows(), 1);
  Solves solves(rows, b, {});
  Case result = solves.measure_sheaf("CG with Jacobi", name, KSPSHEAFCG);
  result.measurements.push_back(solves.measure_petsc_on_sheaf(KSPCG));
  vendor::if_available([&] {
    const vendor::Peer peer = vendor::conjugate_gradients(rows.local, b, tolerance);
    const double seconds = time_repeatedly(peer.run);
    result.measurements.push_back(
        {"cuSPARSE and cuBLAS", seconds, solves.error_ratio(peer.result()), peer.bytes, peer.iterations()});
  });
  if (run.host_peers) result.measurements.push_back(solves.measure_petsc(KSPCG));
  // An iteration reads the values, and moves two vectors in the product and ten outside it.
  const double iterations = result.measurements[0].iterations.value_or(0);
  result.measurements.push_back(run.report.floor(8 * iterations * double(result.entries + 12 * result.rows)));
  run.report.add(std::move(result));
}

void measure_batch(Run& run, const std::string& name) {
  Batch batch = load_batch(name);
  Solves solves(batch.rows, batch.b, batch.starts);
  const Owned<Mat> on_device = make_sheafbatch(groups_of(batch), batch.rows.local.values);
  const auto measure = [&](const char* work, KSPType own, KSPType peer) {
    Case result = solves.measure_sheaf(work, name, own);
    result.measurements.push_back(solves.measure_new_values(on_device.get(), own));
    if (run.host_peers) result.measurements.push_back(solves.measure_petsc(peer));
    result.measurements.push_back(run.report.floor(8.0 * double(result.entries + 2 * result.rows)));
    run.report.add(std::move(result));
  };
  if (batch.symmetric) measure("batched CG with Jacobi", KSPSHEAFCG, KSPCG);
  measure("batched BiCGStab with Jacobi", KSPSHEAFBCGS, KSPBCGS);
}

}  // namespace sheaf::bench
