// Incomplete LU factors: inspection, numeric phase and application.
#include <algorithm>
#include <cmath>

#include "benchmarks/smoothers/references.hpp"
#include "benchmarks/smoothers/trials.hpp"
#include "plugin/runtime.hpp"
#include "solvers/ilu_solver.hpp"

namespace sheaf::bench {
namespace {

using plugin::device;

/// Incomplete factors magnify rounding errors by their condition.
constexpr double allowed_growth = 1e4;

/// PETSc's own, of each rank's block, with the rows in a given order.
class PetscFactors {
 public:
  PetscFactors(const SquareSystem& system, const std::vector<Index>& order, int levels)
      : matrix_(system.matrix(MATAIJ)) {
    if (!std::is_sorted(order.begin(), order.end())) {
      // PETSc crashes on an order that parts the rows of an inode, and only a copy forgets them.
      Mat copy = nullptr;
      must(MatSetOption(matrix_.get(), MAT_USE_INODES, PETSC_FALSE));
      must(MatDuplicate(matrix_.get(), MAT_COPY_VALUES, &copy));
      matrix_.reset(copy);
    }
    must(MatGetDiagonalBlock(matrix_.get(), &block_));
    Vec b = nullptr;
    Vec x = nullptr;
    must(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, system.size(), system.b().data(), &b));
    must(VecDuplicate(b, &x));
    b_.reset(b);
    x_.reset(x);
    IS rows = nullptr;
    must(ISCreateGeneral(PETSC_COMM_SELF, system.size(), order.data(), PETSC_COPY_VALUES, &rows));
    order_.reset(rows);
    must(MatFactorInfoInitialize(&info_));
    info_.levels = levels;
    info_.fill = 1 + 2 * levels;
  }

  void forget() { factors_.reset(); }
  void set_up() {
    Mat factors = nullptr;
    must(MatGetFactor(block_, MATSOLVERPETSC, MAT_FACTOR_ILU, &factors));
    factors_.reset(factors);
    must(MatILUFactorSymbolic(factors, block_, order_.get(), order_.get(), &info_));
    factor();
  }
  void factor() { must(MatLUFactorNumeric(factors_.get(), block_, &info_)); }
  void solve() { must(MatSolve(factors_.get(), b_.get(), x_.get())); }
  std::vector<Scalar> x() const { return values_of(x_.get()); }

 private:
  Owned<Mat> matrix_;
  Mat block_ = nullptr;
  Owned<IS> order_;
  MatFactorInfo info_{};
  Owned<Mat> factors_;
  Owned<Vec> b_;
  Owned<Vec> x_;
};

class IluTrials {
 public:
  IluTrials(const SmootherTrial& trial, const IluSettings& settings)
      : trial_(trial),
        system_(trial.system),
        settings_(settings),
        block_size_(settings.diagonal_only ? 1 : system_.block_size()) {}

  void measure() {
    const DeviceCsrView& matrix = system_.on_device();
    Measurement inspection{
        "sheaf", time_few([&] { solver_.emplace(device(), world(), settings_).set_matrix(matrix, block_size_); },
                          [&] { solver_.reset(); })};
    const IluSummary summary = solver_->summary();
    if (summary.failed_row >= 0) {
      inspection.failure = describe_failure(summary);
      set_up_.measurements = {inspection};
      return trial_.report(std::move(set_up_));
    }
    const double numeric = time_few([&] { solver_->set_values(matrix); });
    system_.wipe_x();
    const double seconds = time_repeatedly([&] { solver_->apply(system_.b_on_device(), system_.x_on_device()); });
    apply_.measurements = {{"sheaf", seconds}};
    if (settings_.order == IluOrder::multicolour) inspection.figures = {colour_figure(solver_->colours())};
    inspection.figures.push_back(
        {"fill", "entries / the matrix's", double(summary.factor_entries) / double(summary.matrix_entries)});
    trial_.add_storage(inspection, solver_->device_bytes());
    set_up_.measurements = {inspection, {"sheaf, new values", numeric}};

    const double error = check();
    apply_.measurements[0].error_ratio = error;
    for (const int own : {0, 1}) set_up_.measurements[own].error_ratio = error;
    trial_.report(apply_, 8.0 * double(summary.factor_entries + 2 * apply_.rows));
    trial_.report(std::move(set_up_));
  }

 private:
  std::string name() const {
    return std::string(settings_.order == IluOrder::natural ? "natural " : "multicolour ") +
           (block_size_ > 1 ? "block " : "") +
           (settings_.diagonal_only ? "DILU" : "ILU(" + std::to_string(settings_.levels) + ")");
  }

  double check() {
    const std::span<const Scalar> fetched = system_.fetch_x();
    const std::vector<Scalar> x(fetched.begin(), fetched.end());
    if (system_.kind() != MatrixKind::laplacian) return compare_with_host(x);
    // The host needs many seconds to factor a larger one.
    constexpr Offset few_entries = 1 << 21;
    const bool is_quick = trial_.run.host_peers || apply_.entries <= few_entries;
    return std::max(check_properties(x), is_quick ? compare_with_host(x) : 0);
  }

  /// A Laplacian's preconditioner is symmetric, which a solve that misses or repeats an entry would break, and it
  /// shrinks a random residual.
  double check_properties(const std::vector<Scalar>& x) {
    const std::span<const Scalar> b = system_.b();
    const std::vector<Scalar> image = product_of(system_.block(), x);
    const Array<Scalar> other(device(), "sheaf::bench::b", std::span<const Scalar>(image));
    solver_->apply(other.data(), system_.x_on_device());
    const std::span<const Scalar> other_x = system_.fetch_x();
    std::array<double, 4> sums{};
    auto& [asymmetry, energy, residual, norm] = sums;
    for (std::size_t i = 0; i < x.size(); ++i) {
      asymmetry += image[i] * x[i] - b[i] * other_x[i];
      energy += image[i] * x[i];
      residual += (b[i] - image[i]) * (b[i] - image[i]);
      norm += b[i] * b[i];
    }
    world().sum(sums);
    const double error = std::fabs(asymmetry / energy) * 1e12;
    return std::isfinite(error) ? std::max(error, residual / norm) : INFINITY;
  }

  /// Also times PETSc's factors, if they are a peer.
  double compare_with_host(const std::vector<Scalar>& x) {
    const std::vector<Index> order = colour_order(system_.size(), solver_->row_colours(), block_size_);
    if (settings_.diagonal_only)
      return rounding_ratio(x, solve_diagonal_ilu(system_.block(), order, system_.b())) / allowed_growth;
    PetscFactors peer(system_, order, settings_.levels);
    if (trial_.run.host_peers) {
      set_up_.measurements.push_back({"aij, ilu", time_few([&] { peer.set_up(); }, [&] { peer.forget(); })});
      set_up_.measurements.push_back({"aij, ilu, new values", time_few([&] { peer.factor(); })});
      apply_.measurements.push_back({"aij, ilu", time_repeatedly([&] { peer.solve(); })});
    } else {
      peer.set_up();
      peer.solve();
    }
    return rounding_ratio(x, peer.x()) / allowed_growth;
  }

  const SmootherTrial& trial_;
  SquareSystem& system_;
  IluSettings settings_;
  int block_size_;
  std::optional<IluSolver> solver_;
  Case set_up_ = system_.empty_case(name() + " set-up");
  Case apply_ = system_.empty_case(name() + " apply");
};

}  // namespace

void measure_ilu(const SmootherTrial& trial) {
  for (int levels = 0; levels <= (trial.run.brief ? 0 : 1); ++levels) {
    for (const IluOrder order : {IluOrder::natural, IluOrder::multicolour}) IluTrials(trial, {levels, order}).measure();
  }
  IluTrials(trial, {.order = IluOrder::multicolour, .diagonal_only = true}).measure();
}

}  // namespace sheaf::bench
