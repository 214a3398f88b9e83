// One of PETSc's solvers on multigrid's last level.
#pragma once

#include "plugin/handles.hpp"
#include "solvers/amg_solver.hpp"

namespace sheaf::plugin {

/// Its KSP lives on the ranks that have rows of that level. Calls are collective on the PC's ranks, and so are errors
/// of the set-up.
class AmgCoarseSolver {
 public:
  /// Follows the PC's own options prefix.
  static constexpr const char* prefix = "sheafamg_coarse_";

  /// As MakeCoarsestSolve. Throws Error if the KSP's PC reports a failure.
  CoarsestSolve set_matrix(PC pc, const DeviceRowBlockView& rows, int block_size);

  /// Null on the other ranks. Not collective.
  KSP get() const { return solver_.get(); }
  /// A line for PCView(). Needs a matrix.
  std::string describe() const;

 private:
  void make_solver(PC pc, bool has_rows);
  /// Returns whether it has failed.
  bool set_up(const DeviceRowBlockView& rows, int block_size);
  void solve(const Scalar* b, Scalar* x, bool transposed) const;

  Communicator ranks_;
  /// The lowest of them that has rows, or -1.
  int leader_ = -1;
  Owned<KSP> solver_;
  Owned<Vec> b_;
  Owned<Vec> x_;
};

}  // namespace sheaf::plugin
