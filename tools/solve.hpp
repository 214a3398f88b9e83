// Runs one timed KSPSolve() on a problem.
#pragma once

#include "tools/outcome.hpp"
#include "tools/problem.hpp"

namespace sheaf::tool {

// Collective. Only the first rank's problem is read, and only its outcome is complete.
Outcome solve(const Problem& problem);

}  // namespace sheaf::tool
