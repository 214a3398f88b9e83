// Shows a Supervisor the progress of the wide solver's members, and carries out its verdicts.
#pragma once

#include "solvers/krylov/progress.hpp"
#include "solvers/krylov/wide_solver.hpp"

namespace sheaf::krylov {

enum class Moment { begun, verified, iterated };

/// For one solve.
class ProgressReview {
 public:
  ProgressReview(const Supervisor& supervisor, std::span<const WideMember> members)
      : supervisor_(supervisor), members_(members), last_(members.size()), right_hand_sides_(members.size()) {}

  /// Takes host copies of the members' states. Returns whether it has changed any.
  bool review(Moment moment, std::span<Progress<Scalar>> states);

 private:
  const Supervisor& supervisor_;
  std::span<const WideMember> members_;
  std::vector<Progress<Scalar>> last_;
  std::vector<Scalar> right_hand_sides_;
};

}  // namespace sheaf::krylov
