// Keeps a DirectSolver in step with a PC's matrix and with what the program has asked for.
#pragma once

#include <optional>

#include "mpi/deferred_error.hpp"
#include "plugin/aij_copy.hpp"
#include "plugin/preconditioner.hpp"
#include "solvers/direct_solver.hpp"

namespace sheaf::plugin {

// In the order of both the library's enumerations and the C interface's.
inline constexpr const char* storage_names[] = {"auto", "dense", "band", "sparse"};
inline constexpr const char* factorization_names[] = {"lu", "cholesky", "qr"};
inline constexpr const char* ordering_names[] = {"mindegree", "natural"};

class DirectBinding : public PreconditionerBinding {
 public:
  /// Changes to these three count from the next update().
  DirectSettings settings;
  /// In PETSc's global row numbers.
  void set_permutations(std::vector<Offset> rows, std::vector<Offset> columns);
  void set_scalings(Scalings scalings);

  void update(PC pc, bool keep_old_values) override;
  bool has_factors() const override { return version_.has_value(); }
  PreconditionerBinding* emptied() const override;
  std::vector<std::string> describe_settings() const override;
  std::vector<std::string> describe_factors() const override;
  Bytes bytes() const override;
  void apply(const Columns& columns, bool transposed) override;
  bool is_recordable(bool with_product) const override { return !with_product && solver_->is_recordable(); }
  std::optional<Offset> inverted_members() const override { return solver_->summary().members; }
  PCFailedReason failed_reason() const override;
  bool fails_by_member() const override { return true; }

  /// Throws Error without factors.
  DirectSolver& solver();
  /// Those whose first row is on this rank; none without factors.
  const std::vector<PCSheafLUMember>& members();

  /// Each application lists its work, which may fail on one rank alone. Between these two calls its result is then NaN,
  /// which ends any KSP, and the second raises the error. It is collective.
  void begin_solve(PC pc);
  void end_solve(PC pc);

 private:
  void prepare_solver(const Communicator& ranks, Mat matrix);
  void factor_batch(const Communicator& ranks, Mat matrix);
  void factor_rows(const Communicator& ranks, Mat matrix);
  void describe_failure();

  std::optional<DirectSolver> solver_;
  std::vector<Offset> row_order_;
  std::vector<Offset> column_order_;
  Scalings scalings_;
  bool has_new_permutations_ = false;
  bool has_new_scalings_ = false;
  /// Of the matrix that was factored.
  std::optional<Snapshot> version_;
  PetscInt blocks_ = 0;
  std::vector<PCSheafLUMember> members_;
  /// The PC, while it is within a solve.
  PC solving_ = nullptr;
  DeferredError deferred_;
};

}  // namespace sheaf::plugin
