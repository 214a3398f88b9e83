// Finds lines in a matrix by following its strongest couplings.
#pragma once

#include "solvers/block_rows.hpp"
#include "solvers/lines/lines.hpp"

namespace sheaf {

/// Collective, for a valid matrix. Lines may cross ranks, and those that close on themselves are periodic. A matrix
/// that is block tridiagonal in some numbering gives exactly its lines. If it is symmetric positive definite, so is the
/// part of it that lies along the lines.
///
/// A line runs from the lower of its ends, and a rank lists its lines in the order of those. Lines within a rank are
/// listed by that rank, and the others are dealt out in about equal shares. Rows that stay alone are not listed.
///
/// With T that part, and C the other couplings within lines, T - `chord_share` C is then positive definite too.
Lines find_lines(const Communicator& ranks, const BlockRows& matrix, Scalar chord_share = 0);

}  // namespace sheaf
