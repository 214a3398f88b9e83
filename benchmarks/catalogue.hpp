// From the names that users type to problems.
#pragma once

#include <map>
#include <string>

#include "benchmarks/petsc_problem.hpp"

namespace sheaf::bench {

/// p7:SIDE, p27:SIDE, b3:SIDE, jumps:SIDE, stretched:SIDE, elasticity:SIDE, rmat:SCALE, bordered:ROWS, morton:POINTS,
/// shuffled:POINTS, or a Matrix Market or PETSc binary file.
Rows load_matrix(const std::string& name);

/// Keeps matrices between suites, since making a large one takes longer than timing it.
class MatrixStore {
 public:
  /// Loads it if it is not kept. The caller leaves it as it is.
  Rows& get(const std::string& name);
  void forget(const std::string& name) { kept_.erase(name); }

 private:
  std::map<std::string, Rows> kept_;
};

/// The parts of a batch's name: those that '+' joins.
std::vector<std::string> parts_of(const std::string& name);

/// This rank's share of COUNTxNAME, or of several such parts shuffled together. NAME is p7:SIDE, p27:SIDE,
/// band:ROWS:BANDS, ion, electron, plasma, or a folder of A_*.mtx and b_*.mtx whose members are repeated. NAME@SHIFT
/// has a diagonal 1 + SHIFT times as large.
RepeatedBatch load_members(const std::string& name);

struct Batch {
  /// Whole members.
  Rows rows;
  std::vector<Scalar> b;
  /// Each local member's first row, and then the end.
  std::vector<Index> starts;
};

Batch assemble(const RepeatedBatch& members);

}  // namespace sheaf::bench
