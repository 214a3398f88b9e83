// Checks a Krylov solver's options, and boils them down to those that shape its plan.
#pragma once

#include "solvers/krylov/options.hpp"

namespace sheaf {

/// Throws Error for one that is out of range.
void check_options(const KrylovOptions& options);

/// Throws Error, naming the option, for one out of range. Options that do not apply are left at their defaults, so that
/// changing them makes no new plan.
Scheme make_scheme(const KrylovOptions& options, Method method, Preconditioner preconditioner);

}  // namespace sheaf
