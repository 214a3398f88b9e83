#include "solvers/amg/smoothers.hpp"

#include <cmath>
#include <numbers>

#include "solvers/ilu_solver.hpp"
#include "solvers/line_solver.hpp"
#include "solvers/sor_solver.hpp"

namespace sheaf::amg {
namespace {

RowBlock download(Device& device, const Communicator& ranks, const Level& level) {
  RowBlock block;
  ranks.together([&] { block = to_host(device, level.matrix); });
  return block;
}

template <class Solver>
class SweepsOf : public Sweeps {
 public:
  template <class Settings>
  SweepsOf(Device& device, const Communicator& ranks, const Settings& settings)
      : device_(device), ranks_(ranks), solver_(device, ranks, settings) {}

  void apply(const Scalar* b, Scalar* x, bool transposed) override { solver_.apply(b, x, transposed); }
  bool is_recordable() const override { return solver_.is_recordable(); }
  std::size_t device_bytes() const override { return solver_.device_bytes(); }

 protected:
  Offset take_owned_part(const Level& level) {
    const DeviceCsrView& owned = level.matrix.owned;
    return (solver_.analyses() > 0 ? solver_.set_values(owned) : solver_.set_matrix(owned, level.block_size))
        .failed_row;
  }

  Device& device_;
  Communicator ranks_;
  Solver solver_;
};

class SorSweeps final : public SweepsOf<SorSolver> {
 public:
  using SweepsOf::SweepsOf;
  Offset set_values(const Level& level) override {
    if (!ranks_.any(!level.matrix.ghosts.empty())) return take_owned_part(level);
    return solver_.set_matrix(BlockRows{download(device_, ranks_, level), level.block_size}).failed_row;
  }
};

class IluSweeps final : public SweepsOf<IluSolver> {
 public:
  using SweepsOf::SweepsOf;
  Offset set_values(const Level& level) override { return take_owned_part(level); }
};

class LineSweeps final : public SweepsOf<LineSolver> {
 public:
  using SweepsOf::SweepsOf;
  Offset set_values(const Level& level) override {
    const LineSummary& summary = solver_.factor({download(device_, ranks_, level), level.block_size});
    return summary.failed > 0 ? summary.failed_block_row * level.block_size : -1;
  }
};

}  // namespace

// The reciprocals of the roots of the polynomial of the fourth kind (Lottes, 2023). It grows quickly away from the real
// line, where Jacobi's weight 1 / (1 + k^2) does best for the eigenvalue 1 + ik.
std::vector<Scalar> chebyshev_weights(int degree, Scalar spectral_radius, Scalar skewness) {
  constexpr Scalar most_skewness = 0.3;
  std::vector<Scalar> weights(degree, std::min(4 / (3 * spectral_radius), 1 / (1 + skewness)));
  for (int k = 0; k < degree && skewness <= most_skewness; ++k) {
    weights[k] = 1 / (spectral_radius * std::pow(std::sin(std::numbers::pi * (degree - k) / (2 * degree + 1)), 2));
  }
  return weights;
}

std::unique_ptr<Sweeps> make_sweeps(Device& device, const Communicator& ranks, const AmgSettings& settings) {
  const bool gpu_aware_mpi = settings.hierarchy.gpu_aware_mpi;
  if (settings.smoother == AmgSmoother::sor) {
    return std::make_unique<SorSweeps>(
        device, ranks, SorSettings{.gpu_aware_mpi = gpu_aware_mpi, .confines_failures = settings.confines_failures});
  }
  if (settings.smoother == AmgSmoother::ilu) {
    return std::make_unique<IluSweeps>(
        device, ranks, IluSettings{.order = IluOrder::multicolour, .confines_failures = settings.confines_failures});
  }
  return std::make_unique<LineSweeps>(
      device, ranks,
      LineSettings{.relaxation = Relaxation::symmetric, .tridiagonal = {.gpu_aware_mpi = gpu_aware_mpi}});
}

}  // namespace sheaf::amg
