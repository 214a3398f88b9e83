// Solves members that are too large for the batch solver, span ranks, or need a preconditioner from outside.
// They iterate together across the whole device, each with its own scalars.
#pragma once

#include "kernels/backend/array.hpp"
#include "kernels/sparse/slice_product.hpp"
#include "mpi/communicator.hpp"
#include "solvers/krylov/hooks.hpp"
#include "solvers/krylov/settings.hpp"

namespace sheaf {

/// A member's consecutive rows, which may be none, and its place among the results.
struct WideMember {
  Index first_row;
  Index end_row;
  Index result;
  /// On all ranks together.
  Offset all_rows;
};

struct WideLayout {
  Index rows = 0;
  /// They cover the rows.
  std::vector<WideMember> members;
  /// As in Members.
  Index spanning = 0;
  std::shared_ptr<SpanningSums> sums = {};
  /// Whether ranks must take their steps together. The same on all of them, as is `single`.
  bool coupled = false;
  /// Whether there is one member on all ranks together.
  bool single = false;
  /// Holds the work vectors, and grows as needed. Solvers that never run at once may share it.
  std::shared_ptr<Array<Scalar>> workspace = std::make_shared<Array<Scalar>>();
};

struct WideOperators {
  std::function<void(const Product&)> multiply;
  /// As DistributedMatrix::dot_parts().
  Index dot_parts = 0;
  /// As DistributedMatrix::is_recordable().
  bool recordable = false;
  /// A diagonal preconditioner on the device, or null.
  const Scalar* weights = nullptr;
  /// If set, it takes the place of the weights. It only launches kernels, so it may be recorded.
  LinearMap precondition = {};
  /// For equilibration: each row's row_scale() on the device, or null.
  const Scalar* scales = nullptr;
};

class WideSolver {
 public:
  virtual ~WideSolver() = default;
  /// Call again whenever what they refer to has changed.
  virtual void set_operators(WideOperators operators) = 0;
  /// Takes one column.
  virtual void solve(const SolveTask& task, const SolveHooks& hooks) = 0;
  /// Leaves out the workspace.
  virtual std::size_t device_bytes() const = 0;
};

std::unique_ptr<WideSolver> make_wide_solver(Cpu, Device& device, Communicator ranks, const Scheme& scheme,
                                             WideLayout layout);
std::unique_ptr<WideSolver> make_wide_solver(Gpu, Device& device, Communicator ranks, const Scheme& scheme,
                                             WideLayout layout);

}  // namespace sheaf
