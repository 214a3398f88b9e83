// The wide solver's own SOR, ILU(0), block Jacobi and row scales. All are applied on the device, and all but ILU(0)
// are made on the host.
#pragma once

#include <optional>

#include "kernels/sparse/sparse_matrix.hpp"
#include "kernels/sparse/sparse_triangle.hpp"
#include "mpi/row_block.hpp"
#include "solvers/ilu_solver.hpp"
#include "solvers/krylov/factor_pattern.hpp"

namespace sheaf {

class WideFactors {
 public:
  /// For a scheme that has factors. `block_starts` are for block Jacobi: the first row of each block, and the end.
  WideFactors(Device& device, const Scheme& scheme, std::vector<Index> block_starts);

  /// Every call must give the same pattern, which only the first inspects. If the scheme equilibrates, `scales` is
  /// device memory that receives each row's.
  void set_values(const RowBlockView& block, Scalar* scales);

  /// Whether there is anything to apply, beside the scales.
  static bool preconditions(const Scheme& scheme) {
    return scheme.has_triangles() || scheme.preconditioner == Preconditioner::block_jacobi;
  }
  /// Only launches kernels. The two device arrays are distinct.
  void apply(const Scalar* from, Scalar* to);

  std::size_t device_bytes() const;

 private:
  /// The entries that repeat a column of their row, each with the first in that column.
  class Repeats {
   public:
    Repeats() = default;
    explicit Repeats(const CsrView& matrix);
    /// The matrix with repeats added into the first and left 0. It may point into `storage`.
    CsrView merge(CsrView matrix, std::vector<Scalar>& storage) const;

   private:
    std::vector<std::pair<Index, Index>> pairs_;
  };

  bool is_block_jacobi() const { return scheme_.preconditioner == Preconditioner::block_jacobi; }
  void inspect(const RowBlockView& block);
  void plan_triangles(const CsrView& matrix);
  void make_triangles(const CsrView& matrix);
  void factor(const CsrView& matrix);
  void invert_blocks(const CsrView& matrix);

  std::shared_ptr<Device> device_;
  Scheme scheme_;
  bool inspected_ = false;
  Repeats owned_repeats_;
  Repeats remote_repeats_;

  std::unique_ptr<IluSolver> ilu_;
  bool lacks_diagonal_ = false;

  /// For SOR.
  krylov::SortedPattern sorted_;
  /// Of the entries that have targets.
  std::vector<Index> factor_starts_;
  std::optional<SparseTriangle> lower_;
  std::optional<SparseTriangle> upper_;

  std::vector<Index> block_starts_;
  /// Full blocks, without values.
  Csr block_pattern_;
  SparseMatrix inverses_;
};

}  // namespace sheaf
