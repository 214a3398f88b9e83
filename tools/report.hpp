// Checks a solution against the matrix as it was read, without PETSc or Sheaf, and prints the result.
#pragma once

#include <string>

#include "tools/outcome.hpp"
#include "tools/problem.hpp"

namespace sheaf::tool {

void print_problem(const std::string& path, const Problem& problem);

// Returns whether the solve succeeded; if not, says why on standard error.
bool print_outcome(const Problem& problem, const Outcome& outcome, bool list_members);

}  // namespace sheaf::tool
