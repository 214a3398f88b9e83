// The caller's own code in a Krylov solve. All of it runs on the host.
#pragma once

#include <concepts>
#include <functional>
#include <span>

#include "mpi/members.hpp"

namespace sheaf {

/// Computes `to` from `from`, both device pointers to this rank's rows. Collective.
using LinearMap = std::function<void(const Scalar* from, Scalar* to)>;

/// A preconditioner from outside, and what a solver may assume of it. Any function converts to one that promises
/// nothing.
struct ExternalPreconditioner {
  ExternalPreconditioner() = default;
  template <std::convertible_to<LinearMap> Function>
  ExternalPreconditioner(Function function) : apply(std::move(function)) {}

  explicit operator bool() const { return static_cast<bool>(apply); }

  LinearMap apply;
  /// If given, CG calls this in place of both `apply` and the product: `to` as before, and `image` = A `to`, for the
  /// matrix that has been set. Give it on all ranks or none. The true residual is still computed with that matrix.
  std::function<void(const Scalar* from, Scalar* to, Scalar* image)> apply_and_multiply;
  /// Whether, after the first call in a solve, they do only what Device::replay() allows. A GPU then records them and
  /// queues iterations ahead, so they are not called for each, and may run a few times more than needed. Recordings end
  /// with the solve.
  bool is_recordable = false;
  /// Whether it is the matrix's inverse, to rounding. M^-1 b is then the first iteration of a solve that has no guess
  /// and nobody watching, and the method takes only members that this leaves short. The same on all ranks.
  bool is_inverse = false;
};

/// Told of each iteration, from 0, and the largest member's residual, with x up to date. Give it on all ranks or none.
using Observer = std::function<void(int iteration, Scalar residual_norm)>;

/// Where a member stands: at the start, after each iteration, and whenever its residual is computed from x.
struct MemberProgress {
  int iterations;
  Scalar residual_norm;
  Scalar right_hand_side_norm;
  /// Otherwise the residual is the method's own estimate.
  bool is_verified;
};

/// A member is converged only once that is said of a verified residual; said of an estimate, it asks for one.
enum class Verdict { proceed, converged, diverged };

/// Both are called on the rank that has the member's first row.
using StoppingRule = std::function<Verdict(const Member& member, const MemberProgress& progress)>;
using MemberLogger = std::function<void(const Member& member, const MemberProgress& progress)>;

/// How the wide solver serves those two: it shows all members with news, and takes back their verdicts. It is called
/// on all ranks together if any member spans them, and those members come first.
struct MemberNews {
  /// The member's place among the results.
  Index result;
  MemberProgress progress;
  Verdict verdict = Verdict::proceed;
};
using Supervisor = std::function<void(std::span<MemberNews> news)>;

/// Any may be empty.
struct SolveHooks {
  /// Takes the place of the solver's own.
  ExternalPreconditioner preconditioner = {};
  Observer observer = {};
  Supervisor supervisor = {};
};

}  // namespace sheaf
