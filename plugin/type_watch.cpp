#include "plugin/type_watch.hpp"

#include <set>

#include "plugin/handles.hpp"

namespace sheaf::plugin {
namespace {

struct Watchers {
  PetscErrorCode (*own_destroy)(PC) = nullptr;
  std::set<std::weak_ptr<KSP>, std::owner_less<>> solvers;
};

Watchers& watchers_of(PC pc) { return attached<Watchers>(as_object(pc), "SheafTypeWatch"); }

PetscErrorCode PCDestroy_Watched(PC pc) {
  return guarded(__func__, [&] {
    Watchers& watchers = watchers_of(pc);
    for (const std::weak_ptr<KSP>& watcher : std::exchange(watchers.solvers, {})) {
      const std::shared_ptr<KSP> solver = watcher.lock();
      if (!solver || (*solver)->dmActive || scales_diagonally(*solver)) continue;
      if ((*solver)->setupstage == KSP_SETUP_NEWRHS) (*solver)->setupstage = KSP_SETUP_NEWMATRIX;
    }
    if (watchers.own_destroy != nullptr) check(watchers.own_destroy(pc));
  });
}

}  // namespace

void TypeWatch::arm(KSP ksp) {
  if (!solver_) solver_ = std::make_shared<KSP>(ksp);
  Watchers& watchers = watchers_of(ksp->pc);
  std::erase_if(watchers.solvers, [](const std::weak_ptr<KSP>& watcher) { return watcher.expired(); });
  watchers.solvers.insert(solver_);
  auto& destroy = ksp->pc->ops->destroy;
  if (destroy != PCDestroy_Watched) watchers.own_destroy = std::exchange(destroy, PCDestroy_Watched);
}

}  // namespace sheaf::plugin
