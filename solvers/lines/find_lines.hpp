// Finds lines in a matrix by following its strongest couplings.
#pragma once

#include "solvers/lines/block_rows.hpp"
#include "solvers/lines/lines.hpp"

namespace sheaf {

/// Collective. Lines may cross ranks, and those that close on themselves are periodic. The ranks list about equal shares.
Lines find_lines(const Communicator& ranks, const BlockRows& matrix);

}  // namespace sheaf
