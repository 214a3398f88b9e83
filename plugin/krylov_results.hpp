// What a KSP says of its last solve, in PETSc's terms.
#pragma once

#include "plugin/krylov_binding.hpp"

namespace sheaf::plugin {

/// KSPMatSolve() may reach the solver in several parts, each with the next few columns. A KSPSolve() is one part.
class KrylovResults {
 public:
  /// Before the solver is touched, since it holds the reports of the part before.
  void begin_part(int columns, bool limit_is_success);
  /// Gives the KSP this part's reason, iterations and residual. `right_hand_side` gives one of its columns in host
  /// memory, and is called only after a failure. Collective.
  void end_part(KSP ksp, const KrylovBinding& binding, const SolveSummary& summary,
                const std::function<const Scalar*(int column)>& right_hand_side);
  /// Gives the KSP those of all parts so far.
  void publish(KSP ksp) const;

  const std::vector<KSPSheafMember>& members();
  const std::vector<KSPConvergedReason>& fallbacks();
  /// Empty if all converged.
  const std::string& failure() const { return failure_; }
  /// Lines that count the last part's members and name the worst; none if it is gone. Collective.
  std::vector<std::string> summarise() const;

 private:
  KSPConvergedReason reason_of(Outcome outcome) const;
  void collect();
  bool has_columns() const { return first_column_ + columns_ > 1; }

  /// Of the last part, once it has ended.
  const KrylovBinding* binding_ = nullptr;
  bool is_collected_ = false;
  int first_column_ = 0;
  int columns_ = 0;
  bool limit_is_success_ = false;

  KSPConvergedReason reason_ = KSP_CONVERGED_ITERATING;
  /// The first failure, with the count, the iterations and the residual of all parts.
  SolveSummary overall_;
  std::string cause_;
  std::string failure_;
  std::vector<KSPSheafMember> members_;
  std::vector<KSPConvergedReason> fallbacks_;
};

}  // namespace sheaf::plugin
