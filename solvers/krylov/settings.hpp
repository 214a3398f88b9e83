// What a Krylov solve is asked for, and how it ends for each member.
#pragma once

#include "solvers/krylov/options.hpp"

namespace sheaf {

/// What the relative tolerance multiplies. They differ only with a guess.
enum class Reference { right_hand_side, first_residual, smaller };

/// A member has converged when |b - A x| <= max(relative_tolerance |b|, absolute_tolerance) over its own rows.
struct KrylovSettings {
  Scalar relative_tolerance = 1e-8;
  Scalar absolute_tolerance = 0;
  /// A member has diverged when its residual exceeds both |b| and its first residual by this factor.
  Scalar divergence_tolerance = 1e5;
  int max_iterations = 10000;
  /// Starts from the contents of x, not from zero.
  bool use_guess = false;
  /// Takes the place of |b| in the test above.
  Reference reference = Reference::right_hand_side;
  /// Without it, this solve has no LU fallback and gives up no member as stalled, whatever the options say.
  bool fall_back = true;

  bool operator==(const KrylovSettings&) const = default;
};

enum class Outcome : int {
  converged_relative,
  converged_absolute,
  iteration_limit,
  diverged,
  breakdown,
  /// Restarts no longer lower the true residual.
  stagnated,
  indefinite_matrix,
  indefinite_preconditioner,
  not_finite,
};
inline constexpr int outcome_count = static_cast<int>(Outcome::not_finite) + 1;

SHEAF_INLINE constexpr bool is_converged(Outcome outcome) { return outcome <= Outcome::converged_absolute; }

struct alignas(16) MemberResult {
  /// |b - A x|, computed from x.
  Scalar residual_norm;
  int iterations;
  Outcome outcome;
};

/// Right-hand sides and solutions: columns in device memory, the given distances apart.
struct Columns {
  const Scalar* b;
  Scalar* x;
  int count = 1;
  Offset b_leading = 0;
  Offset x_leading = 0;
};

/// One solve, as the solvers under a KrylovSolver take it. The arrays are in device memory.
struct SolveTask {
  KrylovSettings settings;
  Columns columns;
  /// For each column, `members` of them.
  MemberResult* results;
  Index members;
  /// If set, each member's relative tolerance.
  const Scalar* tolerances = nullptr;
  /// As KrylovOptions::fallback_rows, or 0 if this solve has no fallback.
  Index fallback_rows = 0;

  /// Exact arithmetic would need about as many iterations as rows. A member that LU can take over is given up as
  /// stalled well beyond that, with Outcome::iteration_limit.
  SHEAF_INLINE int iteration_limit(Offset rows) const {
    const Offset patience = 4 * rows + 100;
    return rows <= fallback_rows && patience < settings.max_iterations ? int(patience) : settings.max_iterations;
  }
  SHEAF_INLINE Scalar tolerance(Index member) const {
    return tolerances != nullptr ? tolerances[member] : settings.relative_tolerance;
  }
};

}  // namespace sheaf
