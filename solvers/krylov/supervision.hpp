// Serves the caller's stopping rule and logger through one solve.
#pragma once

#include <exception>
#include <set>

#include "solvers/krylov/hooks.hpp"
#include "solvers/krylov/settings.hpp"

namespace sheaf {

class Supervision {
 public:
  /// The arguments must outlive it. The rule and the logger may be empty.
  Supervision(const Communicator& ranks, const Members& members, const StoppingRule& rule, const MemberLogger& logger)
      : ranks_(ranks), members_(members), rule_(rule), logger_(logger) {}

  bool has_rule() const { return static_cast<bool>(rule_); }
  /// For members whose results start at `results`, and which have already taken some iterations. Empty if there is
  /// neither a rule nor a logger. It communicates if any member spans ranks, unless it is for this rank's own alone.
  /// After an exception from those two it stops the members that this rank leads.
  Supervisor supervisor(const MemberResult* results, int earlier_iterations = 0, bool on_all_ranks = true);
  /// Whether the rule has called the member with this result diverged.
  bool gave_up(const MemberResult* result) const { return given_up_.contains(result); }
  /// Throws if the rule or the logger has, on any rank. Collective.
  void check() const;

 private:
  Verdict ask(Index member, const MemberProgress& progress);

  const Communicator& ranks_;
  const Members& members_;
  const StoppingRule& rule_;
  const MemberLogger& logger_;
  std::set<const MemberResult*> given_up_;
  std::exception_ptr thrown_;
};

}  // namespace sheaf
