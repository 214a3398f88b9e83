// What a Krylov solve is asked for, and how it ends for each member.
#pragma once

#include "kernels/backend/types.hpp"

namespace sheaf {

enum class Method { cg, bicgstab };

/// A member has converged when |b - A x| <= max(relative_tolerance |b|, absolute_tolerance) over its own rows.
struct KrylovSettings {
  Scalar relative_tolerance = 1e-8;
  Scalar absolute_tolerance = 0;
  /// A member has diverged when its residual exceeds both |b| and its first residual by this factor.
  Scalar divergence_tolerance = 1e5;
  int max_iterations = 10000;
  /// Starts from the contents of x, not from zero.
  bool use_guess = false;

  bool operator==(const KrylovSettings&) const = default;
};

enum class Outcome : int {
  converged_relative,
  converged_absolute,
  iteration_limit,
  diverged,
  breakdown,
  /// The recurrence meets the tolerance, but restarts no longer lower the true residual.
  stagnated,
  indefinite_matrix,
  indefinite_preconditioner,
  not_finite,
};

SHEAF_INLINE constexpr bool is_converged(Outcome outcome) { return outcome <= Outcome::converged_absolute; }

struct alignas(16) MemberResult {
  /// |b - A x|, computed from x.
  Scalar residual_norm;
  int iterations;
  Outcome outcome;
};

/// One in place of a zero on the diagonal, as in PETSc.
SHEAF_INLINE Scalar jacobi_weight(Scalar diagonal) { return diagonal != 0 ? 1 / diagonal : 1; }

}  // namespace sheaf
