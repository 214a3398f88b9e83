// From the names that users type to problems.
#pragma once

#include <string>

#include "benchmarks/petsc_problem.hpp"

namespace sheaf::bench {

/// p7:SIDE, p27:SIDE, b3:SIDE, rmat:SCALE, morton:POINTS, shuffled:POINTS, or a Matrix Market file.
Rows load_matrix(const std::string& name);

struct Batch {
  /// Whole members.
  Rows rows;
  std::vector<Scalar> b;
  /// Each local member's first row, and then the end.
  std::vector<Index> starts;
  bool symmetric = false;
};

/// COUNTxNAME, where NAME is p7:SIDE, p27:SIDE, band:ROWS:BANDS, or a folder of A_*.mtx and b_*.mtx whose members are
/// repeated.
Batch load_batch(const std::string& name);

/// Consecutive members of one pattern make a CSR group.
std::vector<BatchGroup> groups_of(const Batch& batch);

}  // namespace sheaf::bench
