// Finds out whether a preconditioner carries one member's residual into another's rows. Geometric multigrid does, once
// boundary conditions have cut rows loose, and so may a shell or a separate preconditioning matrix.
#pragma once

#include "mpi/members.hpp"
#include "solvers/krylov/wide_solver.hpp"

namespace sheaf {

/// Applies the preconditioner to a few vectors that are zero on some members. A rare coupling may be missed, which
/// can cost convergence but never the truth of a result. Collective.
bool couples_members(Device& device, const Communicator& ranks, const Members& members,
                     const LinearMap& preconditioner);

}  // namespace sheaf
