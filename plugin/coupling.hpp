// Finds out whether a preconditioner carries one member's residual into another's rows. Geometric multigrid does, once
// boundary conditions have cut rows loose, and so may a shell or a separate preconditioning matrix.
#pragma once

#include <functional>

#include "mpi/members.hpp"
#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// Calls `apply`, which maps `input` to `output`, on a few vectors that are zero on some members. A rare coupling may
/// be missed. Collective.
bool couples_members(const Communicator& ranks, const Members& members, Vec input, Vec output,
                     const std::function<void()>& apply);

}  // namespace sheaf::plugin
