// A program's stopping rule and logger, as a KrylovSolver takes them.
#pragma once

#include <optional>
#include <utility>

#include "plugin/krylov_member_monitor.hpp"

namespace sheaf::plugin {

/// A C function, and the context that it owns.
template <class Function>
class Callback {
 public:
  Callback() = default;
  Callback(const Callback&) = delete;
  Callback& operator=(const Callback&) = delete;

  void set(Function* function, void* context, KSPSheafDestroyFn* destroy) {
    function_ = function;
    void* const old = std::exchange(context_, context);
    KSPSheafDestroyFn* const destroy_old = std::exchange(destroy_, destroy);
    if (destroy_old != nullptr && (old != context || context == nullptr)) check(destroy_old(old));
  }
  explicit operator bool() const { return function_ != nullptr; }
  template <class... Arguments>
  PetscErrorCode operator()(Arguments... arguments) const {
    return function_(arguments..., context_);
  }

 private:
  Function* function_ = nullptr;
  void* context_ = nullptr;
  KSPSheafDestroyFn* destroy_ = nullptr;
};

/// One rank cannot leave a solve alone, so an error in a callback is kept until all have finished it.
class MemberCallbacks {
 public:
  Callback<KSPSheafStoppingRuleFn> rule;
  Callback<KSPSheafLoggerFn> logger;
  bool monitors_members = false;

  /// Comes before the rest. A logger or the monitor may be on some ranks only, but a rule is then an error. Collective.
  void agree(KSP ksp);
  /// Each is empty if no rank has anything to call, and otherwise refers to this object.
  StoppingRule solver_rule(KSP ksp);
  MemberLogger solver_logger(KSP ksp);

  void begin_solve();
  /// Collective. Throws on every rank if a callback failed on any.
  void end_solve(KSP ksp);

 private:
  bool any_logs_ = false;
  bool any_monitors_ = false;
  std::optional<MemberMonitor> monitor_;
  PetscErrorCode error_ = PETSC_SUCCESS;
};

}  // namespace sheaf::plugin
