// The choices that shape a Krylov solver's plan, as opposed to those of one solve (settings.hpp).
#pragma once

#include "kernels/backend/lane.hpp"

namespace sheaf {

enum class Method { cg, bicgstab, gmres, idr };

enum class Preconditioner {
  none,
  jacobi,
  /// The inverses of diagonal blocks, as PETSc's pbjacobi.
  block_jacobi,
  /// One sweep in the order of the rows. This and ILU(0) leave out entries in other ranks' columns.
  sor,
  ilu,
  /// A LinearMap given to each solve, which keeps members apart.
  external,
  /// One that may carry a member's residual into another's rows. The members then iterate as one system, and any left
  /// short of its own tolerance is finished with Jacobi.
  external_coupling,
};

enum class SorSweep { symmetric, forward, backward };

inline constexpr int max_restart = 1000;
inline constexpr int max_shadows = 8;
inline constexpr Index max_jacobi_block = 64;
inline constexpr Index max_batch_rows = 2048;

struct KrylovOptions {
  /// GMRES starts again after this many iterations.
  int restart = 30;
  /// The s of IDR(s).
  int shadows = 4;

  /// For block_jacobi. Blocks are counted from a rank's first row; in a declared batch, from each member's.
  Index block_size = 1;
  /// For sor, between 0 and 2.
  Scalar omega = 1;
  SorSweep sweep = SorSweep::symmetric;
  /// Iterates as if each row were scaled to a largest entry near 1. Convergence is still judged without the scaling.
  bool equilibrate = false;

  /// Members of at most this many rows are solved again by pivoted LU if they break down or stall. 0 turns that off.
  Index fallback_rows = 4096;
  /// Plans for solve_columns(). A lone small member is then batched too, so an observer does not see its iterations.
  bool many_columns = false;
  /// The preconditioner that is named serves only a batch: several members, of at most `max_batch_rows` rows each. Any
  /// other matrix is set for an external one.
  bool only_for_batches = false;

  bool operator==(const KrylovOptions&) const = default;
};

/// All that the solvers under a KrylovSolver are built for.
struct Scheme : KrylovOptions {
  Method method = Method::cg;
  /// Never external_coupling.
  Preconditioner preconditioner = Preconditioner::none;

  SHEAF_INLINE bool has_triangles() const {
    return preconditioner == Preconditioner::sor || preconditioner == Preconditioner::ilu;
  }
  /// For triangles: forward is the lower one, and backward the upper.
  bool sweeps(SorSweep direction) const {
    return preconditioner == Preconditioner::ilu || sweep == SorSweep::symmetric || sweep == direction;
  }
  /// Whether the kernels need more than the matrix and the inverse of its diagonal.
  bool has_factors() const { return equilibrate || has_triangles() || preconditioner == Preconditioner::block_jacobi; }
  bool operator==(const Scheme&) const = default;
};

/// One in place of a zero on the diagonal, as in PETSc. The other preconditioners treat a zero pivot likewise.
template <class Real>
SHEAF_INLINE Real jacobi_weight(Real diagonal) {
  assign_where(diagonal == 0, diagonal, Real(1));
  return 1 / diagonal;
}

/// The power of two that equilibrates a row with this largest magnitude. It is limited so that its square, by which
/// inner products weigh the row, is far from overflow. Without a preconditioner, the scales act as one.
template <class Real>
SHEAF_INLINE Real row_scale(Real largest) {
  assign_where(!(largest > 0), largest, Real(1));
  assign_where(largest < 0x1p-250, largest, Real(0x1p-250));
  assign_where(largest > 0x1p250, largest, Real(0x1p250));
  return exponent_power(largest, -1);
}

}  // namespace sheaf
