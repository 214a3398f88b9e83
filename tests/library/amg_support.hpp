// Multigrid on a whole matrix, known on every rank, with its rows split over the ranks.
#pragma once

#include <optional>

#include "solvers/amg_solver.hpp"
#include "solvers/krylov_solver.hpp"
#include "tests/library/stretched_grids.hpp"

namespace sheaf::test {

struct AmgCase {
  AmgSettings settings = {};
  int block_size = 1;
  int tile = 1;
  /// 0 splits the rows evenly.
  std::uint32_t split_seed = 1;
  /// Each rank takes the whole matrix.
  bool is_alone = false;
};

class Multigrid {
 public:
  Multigrid(Index rows, AmgCase given = {});
  explicit Multigrid(const Csr& matrix, AmgCase given = {}) : Multigrid(matrix.rows(), given) { set_matrix(matrix); }

  const AmgSummary& set_matrix(const Csr& matrix, bool same_pattern = false);
  /// Vectors have all ranks' rows.
  Values apply(const Values& b, bool transposed = false);
  /// Expects a true residual within `tolerance`, for a b in the matrix's range, and returns the iterations.
  int iterations(Method method = Method::cg, Scalar tolerance = 1e-8);
  Values own_part(const Values& whole) const { return {whole.begin() + first_, whole.begin() + end_}; }

 private:
  Values whole_of(const Array<Scalar>& own) const;

  AmgCase given_;
  Communicator ranks_;
  Index first_ = 0;
  Index end_ = 0;
  Csr matrix_;
  std::optional<OwnRows> rows_;

 public:
  AmgSolver solver;
};

/// Entry (i, j) becomes change(i, j, value).
Csr changed(Csr matrix, const std::function<Scalar(Index, Index, Scalar)>& change);
/// Sets each diagonal entry so that its row sums to 0.
Csr with_zero_row_sums(const Csr& matrix);
/// Adds upwind convection along the fastest axis of a grid.
Csr with_convection(const Csr& matrix, Scalar wind);
Scalar dot(const Values& x, const Values& y);

}  // namespace sheaf::test
