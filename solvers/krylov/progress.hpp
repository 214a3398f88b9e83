// One member's progress, and the stopping rules that every method shares. Real is a scalar, or a pack with a member
// in each lane, so there are no branches.
#pragma once

#include <type_traits>

#include "kernels/backend/lane.hpp"
#include "solvers/krylov/settings.hpp"

#ifndef SHEAF_FOR_GPU
#include "kernels/backend/pack.hpp"
#endif

namespace sheaf::krylov {

/// `running` is 0, so that a product can take a member's phase as its skip flag.
enum Phase : int { running, verifying, starting, done };

template <class Real>
struct Progress {
  using Count = std::conditional_t<std::is_same_v<Real, Scalar>, int, Real>;
  using Mask = decltype(Real{} < Real{});
  /// The part of a state that still matters once its member has stopped.
  using Lasting = Progress;

  /// Residuals are multiplied by this power of two, near 1 / |b|, so that their squares stay in range.
  Real scale = 1;
  /// These four are squares of scaled norms; but until the first residual is known, `target` is the relative tolerance.
  Real residual = 0;
  Real target = 0;
  Real ceiling = 0;
  Real best_verified = std::numeric_limits<Scalar>::infinity();
  Count phase = int{starting};
  /// Final once the phase is `done`; before that, what it will be unless the true residual says otherwise.
  Count outcome = static_cast<int>(Outcome::stagnated);
  Count iterations = 0;
  Count stalls = 0;
  Count limit = 0;

  SHEAF_INLINE void prepare(const SolveTask& task, const Real& relative_tolerance, Offset rows) {
    target = relative_tolerance;
    limit = task.iteration_limit(rows);
  }

  /// Takes the squared norm that the relative tolerance refers to.
  SHEAF_INLINE Real target_for(const Real& reference, const KrylovSettings& settings) const {
    const Real absolute = scale * settings.absolute_tolerance;
    Real result = reference * (target * target);
    assign_where(absolute * absolute > result, result, absolute * absolute);
    return result;
  }

  SHEAF_INLINE Real unscale() const { return exponent_power(scale, -1); }
  SHEAF_INLINE Mask has(Outcome value) const { return outcome == static_cast<int>(value); }
  SHEAF_INLINE void set_outcome(const Mask& where, Outcome value) {
    assign_where(where, outcome, Count(static_cast<int>(value)));
  }

  /// Ends the recurrence of a member that is still running; the first reason given stands.
  SHEAF_INLINE void stop(const Mask& where, Outcome reason) {
    const Mask stopping = where && phase == int{running};
    set_outcome(stopping, reason);
    assign_where(stopping, phase, Count(int{verifying}));
  }

  /// For the middle of a cycle, whose end often takes back a spike; so divergence is not judged.
  SHEAF_INLINE void estimate_midway(const Real& squared_norm) {
    residual = squared_norm;
    stop(squared_norm <= target, Outcome::stagnated);
  }

  /// Takes the recurrence's own residual, which can only ask for the true one to be computed.
  SHEAF_INLINE void estimate(const Real& squared_norm) {
    estimate_midway(squared_norm);
    stop(!(squared_norm <= ceiling), Outcome::diverged);
  }

  SHEAF_INLINE void end_iteration() { stop(iterations >= limit, Outcome::iteration_limit); }

  /// Takes the true residual, and finishes the member or restarts it.
  SHEAF_INLINE void verify(const Real& squared_norm, const KrylovSettings& settings) {
    constexpr int max_stalls = 3;
    residual = squared_norm;
    stalls += 1;
    const Mask improved = squared_norm < best_verified;
    assign_where(improved, stalls, Count(0));
    assign_where(improved, best_verified, squared_norm);
    const Mask curable = has(Outcome::stagnated) || has(Outcome::breakdown);
    set_outcome(curable && iterations >= limit, Outcome::iteration_limit);
    const Real absolute = scale * settings.absolute_tolerance;
    set_outcome(squared_norm <= target, Outcome::converged_relative);
    set_outcome(squared_norm <= absolute * absolute, Outcome::converged_absolute);
    set_outcome(!is_finite(squared_norm), Outcome::not_finite);
    phase = int{done};
    assign_where((has(Outcome::stagnated) || has(Outcome::breakdown)) && stalls < max_stalls, phase,
                 Count(int{running}));
  }
};

template <class Real>
SHEAF_INLINE Real residual_norm(const Progress<Real>& progress) {
  using std::sqrt;
  return sqrt(progress.residual) * progress.unscale();
}

SHEAF_INLINE MemberResult result_of(const Progress<Scalar>& progress) {
  return {residual_norm(progress), progress.iterations, static_cast<Outcome>(progress.outcome)};
}

}  // namespace sheaf::krylov
