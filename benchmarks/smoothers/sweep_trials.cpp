// Symmetric Gauss-Seidel sweeps: the library's multicolour ones, and MatSOR() in natural order.
#include <algorithm>
#include <cmath>

#include "benchmarks/problems.hpp"
#include "benchmarks/repeat.hpp"
#include "benchmarks/smoothers/references.hpp"
#include "benchmarks/smoothers/trials.hpp"
#include "plugin/runtime.hpp"
#include "solvers/sor_solver.hpp"

namespace sheaf::bench {
namespace {

using plugin::device;

/// The values `passes` times, and each of some vectors once.
double traffic(const Case& result, double passes, int vectors) {
  return 8 * (passes * double(result.entries) + double(vectors * result.rows));
}

void measure_multicolour(const SmootherTrial& trial, int block_size) {
  SquareSystem& system = trial.system;
  const DeviceCsrView& matrix = system.on_device();
  const std::string name = block_size > 1 ? "multicolour block SOR " : "multicolour SOR ";
  std::optional<SorSolver> solver;
  Measurement inspection{"sheaf", time_few([&] { solver.emplace(device(), world()).set_matrix(matrix, block_size); },
                                           [&] { solver.reset(); })};
  const double renewed = time_few([&] { solver->set_values(matrix); });
  inspection.figures = {colour_figure(solver->colours())};
  const std::vector<Index> order = colour_order(system.size(), solver->row_colours(), block_size);
  const auto swept = [&](std::vector<Scalar> x) {
    sweep_both_ways(system.block(), order, block_size, system.b(), x);
    return x;
  };
  const Scalar* const b = system.b_on_device();
  Scalar* const x = system.x_on_device();

  Case from_zero = system.empty_case(name + "sweep from zero");
  const std::vector<Scalar> expected = swept(std::vector<Scalar>(system.size()));
  system.wipe_x();
  const double seconds = time_repeatedly([&] { solver->apply(b, x); });
  inspection.error_ratio = rounding_ratio(system.fetch_x(), expected);
  from_zero.measurements.push_back({"sheaf", seconds, inspection.error_ratio});
  trial.report(from_zero, traffic(from_zero, 1, 2));

  const Array<Scalar> y(device(), "sheaf::bench::y", system.size());
  wipe(device(), y);
  system.wipe_x();
  Case fused = system.empty_case(name + "sweep from zero, and product");
  const double both =
      time_repeatedly([&] { solver->apply({.b = b, .x = x, .extra = SweepExtra::product, .y = y.data()}); });
  const double error = std::max(rounding_ratio(system.fetch_x(), expected),
                                rounding_ratio(y.to_host(), product_of(system.block(), expected)));
  fused.measurements = {{"sheaf", both, error}, {"sweep, then MatMult", seconds + trial.product_seconds}};
  trial.report(fused, traffic(fused, 1.5, 3));

  Case from_guess = system.empty_case(name + "sweep from a guess");
  const std::vector<Scalar> guess = problems::random_vector(system.size(), 2);
  if (!guess.empty()) device().transfer(x, guess.data(), guess.size() * sizeof(Scalar));
  solver->smooth(b, x, 1);
  const double guess_error = rounding_ratio(system.fetch_x(), swept(guess));
  from_guess.measurements.push_back({"sheaf", time_repeatedly([&] { solver->smooth(b, x, 1); }), guess_error});
  trial.report(from_guess, traffic(from_guess, 1.5, 3));

  Case set_up = system.empty_case(name + "set-up");
  trial.add_storage(inspection, solver->device_bytes());
  set_up.measurements = {inspection, {"sheaf, new values", renewed, inspection.error_ratio}};
  trial.report(std::move(set_up));
}

}  // namespace

void measure_sor(const SmootherTrial& trial) {
  measure_multicolour(trial, 1);
  if (trial.system.block_size() > 1) measure_multicolour(trial, trial.system.block_size());
}

void measure_mat_sor(const SmootherTrial& trial) {
  const SquareSystem& system = trial.system;
  const Owned<Mat> plain = system.matrix(MATAIJ, false);
  const std::vector<Scalar> guess = problems::random_vector(system.size(), 2);
  for (const bool from_zero : {true, false}) {
    const auto flags = MatSORType(SOR_LOCAL_SYMMETRIC_SWEEP | (from_zero ? SOR_ZERO_INITIAL_GUESS : 0));
    struct Outcome {
      std::vector<Scalar> x;
      double first_seconds;
      double seconds;
    };
    const auto sweep = [&](Mat matrix, VecType type, bool is_timed) {
      const Owned<Vec> b = make_vector(system.b(), type);
      const Owned<Vec> x = make_vector(guess, type);
      const auto work = [&] { must(MatSOR(matrix, b.get(), 1, flags, 0, 1, 1, x.get())); };
      const double first_seconds = time_once(work);
      return Outcome{values_of(x.get()), first_seconds, is_timed ? time_repeatedly(work) : 0};
    };
    const Outcome peer = sweep(plain.get(), VECSTANDARD, trial.run.host_peers);
    const Outcome own = sweep(trial.matrix, VECSHEAF, true);
    Case result = system.empty_case(from_zero ? "MatSOR from zero" : "MatSOR from a guess");
    Measurement checked{"sheaf", own.seconds};
    if (sum_over_ranks(std::count_if(peer.x.begin(), peer.x.end(), [](Scalar x) { return !std::isfinite(x); })) > 0) {
      checked.failure = "aij's sweep overflows";
    } else {
      checked.error_ratio = rounding_ratio(own.x, peer.x);
    }
    result.measurements.push_back(checked);
    if (from_zero) result.measurements.push_back({"sheaf, first call", own.first_seconds, checked.error_ratio});
    PetscInt64 bytes = 0;
    must(MatSheafGetDeviceBytes(trial.matrix, &bytes));
    trial.add_storage(result.measurements[0], bytes);
    if (trial.run.host_peers) result.measurements.push_back({"aij", peer.seconds});
    trial.report(result, from_zero ? traffic(result, 1, 2) : traffic(result, 1.5, 3));
    if (trial.run.brief) return;
  }
}

}  // namespace sheaf::bench
