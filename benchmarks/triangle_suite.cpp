// Sparse triangular solves, through the library's C++ interface.
#include <algorithm>

#include "benchmarks/smoothers/system.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/vendor.hpp"
#include "kernels/sparse/sparse_triangle.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::bench {
namespace {

using dense::Triangle;
using plugin::device;

class TriangleTrials {
 public:
  TriangleTrials(Run& run, SquareSystem& system, Triangle side) : run_(run), system_(system), side_(side) {
    const CsrView& block = system.block();
    for (Index row = 0; row < block.rows; ++row) {
      const auto columns = block.columns_of(row);
      const Offset before = std::lower_bound(columns.begin(), columns.end(), row) - columns.begin();
      entries_ += side == Triangle::lower ? before + 1 : std::ssize(columns) - before;
    }
    entries_ = sum_over_ranks(entries_);
  }

  void measure_set_up_and_solve() {
    const DeviceCsrView& matrix = system_.on_device();
    const auto inspect = [&] { triangle_.emplace(device(), matrix, TriangleSettings{side_}).set_values(matrix); };
    Measurement inspection{"sheaf", time_few(inspect, [&] { triangle_.reset(); })};
    const double renewed = time_few([&] { triangle_->set_values(matrix); });
    Case set_up = empty_case(name() + " triangle set-up");
    Case solve = empty_case(name() + " triangular solve");
    Measurement& own = solve.measurements.emplace_back(time_own(false, 1));
    const double levels =
        world().largest_magnitude(std::max(1.0, double(group_by_level(device(), matrix, side_).starts.size()) - 1));
    own.figures = {{"levels", "levels", levels}, {"seconds_per_level", "us a level", own.seconds / levels, 1e6}};
    inspection.error_ratio = own.error_ratio;
    inspection.bytes = own.bytes;
    inspection.figures = {{"in_solves", "solves", inspection.seconds / own.seconds}};
    set_up.measurements = {inspection, {"sheaf, new values", renewed, own.error_ratio}};

    add_vendor(solve, false, &set_up);
    if (run_.host_peers) solve.measurements.push_back(time_petsc());
    report(std::move(solve), 1);
    run_.report.add(std::move(set_up));
  }

  void measure_transposed() {
    Case solve = empty_case("transposed " + name() + " triangular solve");
    solve.measurements.push_back(time_own(true, 1));
    add_vendor(solve, true, nullptr);
    report(std::move(solve), 1);
  }

  void measure_columns(int columns) {
    system_.reserve_columns(columns);
    Case solve = empty_case(name() + " triangular solve, " + std::to_string(columns) + " columns");
    solve.measurements.push_back(time_own(false, columns));
    report(std::move(solve), columns);
  }

 private:
  std::string name() const { return side_ == Triangle::lower ? "lower" : "upper"; }

  Case empty_case(std::string work) const {
    Case result = system_.empty_case(std::move(work));
    result.entries = entries_;
    return result;
  }

  /// A solve reads the values and b, and writes x.
  void report(Case solve, int columns) {
    const double traffic = 8.0 * double(entries_ + 2 * solve.rows * columns);
    add_with_floor(run_.report, std::move(solve), traffic, traffic);
  }

  Measurement time_solve(std::string label, bool transposed, int columns, const std::function<void()>& solve) {
    system_.wipe_x();
    Measurement result{std::move(label), time_repeatedly(solve), 0};
    for (int column = 0; column < columns; ++column) {
      const double error = system_.triangle_error(side_, transposed, system_.fetch_x(column), column);
      result.error_ratio = std::max(*result.error_ratio, error);
    }
    return result;
  }

  Measurement time_own(bool transposed, int columns) {
    const Offset leading = system_.size();
    const TriangleOperands operands{
        system_.b_on_device(), system_.x_on_device(), transposed, columns, leading, leading};
    Measurement result = time_solve("sheaf", transposed, columns, [&] { triangle_->solve(operands); });
    result.bytes = sum_over_ranks(Offset(triangle_->device_bytes()));
    return result;
  }

  void add_vendor(Case& solve, bool transposed, Case* set_up) {
    vendor::if_available([&] {
      const vendor::TrianglePeer peer = vendor::triangle(system_.on_device(), side_ == Triangle::lower, transposed,
                                                         system_.b_on_device(), system_.x_on_device());
      const double analysis = set_up ? time_few(peer.analyse, peer.forget) : time_once(peer.analyse);
      Measurement result = time_solve("cuSPARSE SpSV", transposed, 1, peer.solve);
      result.bytes = Offset(system_.block().bytes()) + peer.workspace_bytes;
      solve.measurements.push_back(result);
      result.seconds = analysis;
      if (set_up) set_up->measurements.push_back(result);
    });
  }

  /// From a zero guess, a sweep one way is this solve.
  Measurement time_petsc() const {
    const Owned<Mat> matrix = system_.matrix(MATAIJ, false);
    const Owned<Vec> b = make_vector(system_.b(), VECSTANDARD);
    const Owned<Vec> x = make_vector(system_.b(), VECSTANDARD);
    const int sweep = side_ == Triangle::lower ? SOR_LOCAL_FORWARD_SWEEP : SOR_LOCAL_BACKWARD_SWEEP;
    const double seconds = time_repeatedly(
        [&] { must(MatSOR(matrix.get(), b.get(), 1, MatSORType(sweep | SOR_ZERO_INITIAL_GUESS), 0, 1, 1, x.get())); });
    return {"aij, MatSOR", seconds, system_.triangle_error(side_, false, values_of(x.get())),
            sum_over_ranks(Offset(system_.block().bytes()))};
  }

  Run& run_;
  SquareSystem& system_;
  Triangle side_;
  Offset entries_ = 0;
  std::optional<SparseTriangle> triangle_;
};

}  // namespace

void measure_triangle(Run& run, const std::string& name) {
  SquareSystem system(run.matrices.get(name), name);
  TriangleTrials lower(run, system, Triangle::lower);
  lower.measure_set_up_and_solve();
  if (run.brief) return;
  TriangleTrials(run, system, Triangle::upper).measure_set_up_and_solve();
  lower.measure_columns(run.columns > 0 ? run.columns : 4);
  lower.measure_transposed();
}

}  // namespace sheaf::bench
