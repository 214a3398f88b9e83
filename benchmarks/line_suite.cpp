// The block-tridiagonal solver, through the library's C++ interface.
#include "benchmarks/lines/peers.hpp"
#include "benchmarks/lines/system.hpp"
#include "benchmarks/repeat.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/vendor.hpp"
#include "plugin/runtime.hpp"
#include "solvers/tridiagonal_solver.hpp"

namespace sheaf::bench {
namespace {

using plugin::device;

class LineTrials {
 public:
  explicit LineTrials(const std::string& name) : system_(name) {}

  /// The first settings that it is given are the ones that others are compared with.
  void measure_own(Index part_length, bool with_transpose) {
    const bool is_first = factor_.measurements.empty();
    const std::string label = is_first          ? "sheaf"
                              : part_length < 0 ? "sheaf, whole lines"
                              : part_length > 0 ? "sheaf, parts of " + std::to_string(part_length)
                                                : "sheaf, automatic parts";
    Lines lines = system_.lines();
    std::optional<TridiagonalSolver> solver;
    const double first_factor = time_once([&] {
      solver.emplace(device(), world(), system_.shape().block_size, system_.block_rows(), std::move(lines),
                     TridiagonalSettings{part_length, plugin::gpu_aware_mpi()});
      solver->factor(blocks());
    });
    const auto solve = [&](const std::string& name, const Timer& timer, bool transposed) -> Measurement {
      wipe(device(), x_);
      const double seconds = timer([&] { solver->solve(b_.data(), x_.data(), transposed); });
      return {name, seconds, error_ratio(transposed)};
    };
    const Measurement first_solve = is_first ? solve("sheaf, first call", time_once, false) : Measurement{};

    Measurement factor{label, time_repeatedly([&] { solver->factor(blocks()); })};
    factor.error_ratio = solve_.measurements.emplace_back(solve(label, time_repeatedly, false)).error_ratio;
    factor.bytes = sum_over_ranks(Offset(solver->device_bytes()));
    factor.factor_bytes = sum_over_ranks(Offset(solver->factor_bytes()));
    factor.figures.push_back(
        {"factors_over_diagonals", "factors / diagonals", double(*factor.factor_bytes) / system_.matrix_bytes()});
    if (const LineSummary& summary = solver->summary(); summary.split > 0)
      factor.figures.push_back({"split_share", "% of lines split", double(summary.split) / double(summary.lines), 100});
    factor_.measurements.push_back(factor);
    if (with_transpose) transposed_.measurements.push_back(solve(label, time_repeatedly, true));
    if (!is_first) return;
    factor_.measurements.push_back({"sheaf, first call", first_factor, first_solve.error_ratio});
    solve_.measurements.push_back(first_solve);
  }

  void measure_peers() {
    for (const LinePeer& peer : peers()) {
      const double factor = peer.factor.run ? time_restoring(peer.factor.restore, peer.factor.run) : 0;
      wipe(device(), x_);
      device().fence();
      const double seconds = time_restoring(peer.solve.restore, peer.solve.run);
      peer.solve.finish();
      const Measurement& solve = solve_.measurements.emplace_back(Measurement{peer.name, seconds, error_ratio(false)});
      (peer.factor.run ? factor_ : both_).measurements.push_back(solve);
      if (peer.factor.run) factor_.measurements.back().seconds = factor;
    }
  }

  void add_to(Report& report) {
    const double factor = system_.factor_traffic();
    const double solve = system_.solve_traffic();
    add_with_floor(report, factor_, factor, factor);
    add_with_floor(report, solve_, solve, solve);
    if (!transposed_.measurements.empty()) add_with_floor(report, transposed_, solve, solve);
    if (both_.measurements.empty()) return;
    Measurement sum = solve_.measurements[0];
    sum.seconds += factor_.measurements[0].seconds;
    both_.measurements.insert(both_.measurements.begin(), sum);
    add_with_floor(report, both_, factor + solve, system_.matrix_bytes() + solve);
  }

 private:
  LineBlocks blocks() const { return {lower_.data(), diagonal_.data(), upper_.data()}; }

  double error_ratio(bool transposed) {
    x_.download(solution_.data());
    return system_.error_ratio(solution_, transposed);
  }

  std::vector<LinePeer> peers() const {
    const LineShape& shape = system_.shape();
    std::vector<LinePeer> found;
    if (shape.mixed || shape.periodic || shape.crossing || shape.pivot) return found;
    const LineOperands operands{shape.block_size, shape.length, system_.block_rows() / shape.length,
                                shape.strided,    blocks(),     b_.data(),
                                x_.data()};
    vendor::if_available([&] { found = vendor::line_peers(operands); });
#ifdef SHEAF_KOKKOS_KERNELS
    if (!device().is_gpu()) found = kokkos_kernels_line_peers(operands);
#endif
    return found;
  }

  LineSystem system_;
  Array<Scalar> lower_ = system_.blocks(device(), Band::lower);
  Array<Scalar> diagonal_ = system_.blocks(device(), Band::diagonal);
  Array<Scalar> upper_ = system_.blocks(device(), Band::upper);
  Array<Scalar> b_ = system_.right_hand_side(device());
  Array<Scalar> x_{device(), "sheaf::bench::x", b_.size()};
  std::vector<Scalar> solution_ = std::vector<Scalar>(x_.size());
  Case factor_ = system_.empty_case("line factor");
  Case solve_ = system_.empty_case("line solve");
  Case transposed_ = system_.empty_case("transposed line solve");
  Case both_ = system_.empty_case("line factor and solve");
};

}  // namespace

void measure_lines(Run& run, const std::string& name) {
  LineTrials trials(name);
  for (const Index part_length : run.part_lengths) trials.measure_own(part_length, !run.brief);
  if (!run.brief) trials.measure_peers();
  trials.add_to(run.report);
}

}  // namespace sheaf::bench
