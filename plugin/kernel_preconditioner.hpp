// Tells which of PETSc's preconditioners the Krylov kernels can apply themselves.
#pragma once

#include <string>

#include "plugin/errors.hpp"
#include "solvers/krylov/options.hpp"

namespace sheaf::plugin {

struct KernelPreconditioner {
  /// Preconditioner::external if the kernels have no equal of the PC.
  Preconditioner kind = Preconditioner::external;
  Index block_size = 1;
  Scalar omega = 1;
  SorSweep sweep = SorSweep::symmetric;
  /// This is ILU(0) in place of an icc that would shift the diagonal if a pivot were not positive.
  bool omits_shift = false;
  /// It stands in for sheafsor or sheafilu, and only if the matrix turns out to be a batch of small members.
  bool only_for_batches = false;

  bool is_in_kernel() const { return kind < Preconditioner::external; }
  /// `options` with this preconditioner's own filled in, for a solver that is given the matrix or its transpose.
  KrylovOptions added_to(KrylovOptions options, bool transposed) const;
  /// For -ksp_view, if it is in the kernels.
  std::string describe() const;

  bool operator==(const KernelPreconditioner&) const = default;
};

/// What the kernels would apply in place of the KSP's PC, the same on all ranks. If there is such a thing, the set-up
/// of one of PETSc's types is deferred, so this must come before PCSetUp(). A PC without a type is given PETSc's
/// default. Collective.
KernelPreconditioner take_over(KSP ksp, Method method);

/// PETSc removes a null space as part of preconditioning.
bool has_null_space(PC pc);

}  // namespace sheaf::plugin
