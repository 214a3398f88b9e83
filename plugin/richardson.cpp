#include "plugin/richardson.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "plugin/operands.hpp"
#include "plugin/rows_binding.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

struct Tolerances {
  Scalar relative;
  Scalar absolute;
  Scalar divergence;
};

/// Richardson's method with a residual of its own, judged as PCMG's is: by its 2-norm, against that of the first.
PCRichardsonConvergedReason iterate(PC pc, Vec b, Vec x, Vec residual, const Tolerances& tolerances, PetscInt limit,
                                    PetscInt& iterations) {
  Owned<Vec> step;
  check(VecDuplicate(x, step.out()));
  Scalar first = 0;
  for (iterations = 0;; ++iterations) {
    Scalar norm = 0;
    check(MatResidual(pc->mat, b, x, residual));
    check(VecNorm(residual, NORM_2, &norm));
    if (iterations == 0) first = norm;
    if (!std::isfinite(norm)) return PCRICHARDSON_DIVERGED_DTOL;
    if (norm < tolerances.absolute) return PCRICHARDSON_CONVERGED_ATOL;
    if (tolerances.relative > 0 && norm <= tolerances.relative * first) return PCRICHARDSON_CONVERGED_RTOL;
    if (tolerances.divergence >= 1 && norm > tolerances.divergence * first) return PCRICHARDSON_DIVERGED_DTOL;
    if (iterations >= limit) return PCRICHARDSON_CONVERGED_ITS;
    check(PCApply(pc, residual, step.get()));
    check(VecAXPY(x, 1, step.get()));
  }
}

bool can_smooth(PC pc) {
  auto& binding = binding_of<RowsBinding>(pc);
  return dynamic_cast<Smoother*>(&binding) != nullptr && binding.has_operator(pc);
}

void smooth(PC pc, Vec b, Vec x, Index iterations, bool x_is_zero) {
  auto& smoother = binding_of<Smoother>(pc);
  smoother.prepare_to_smooth(pc);
  const Logged logged(Event::preconditioner_apply);
  Operands operands(as_object(pc), {b, x});
  const Scalar* right = operands.read(b);
  Scalar* solution = x_is_zero ? operands.overwrite(x) : operands.update(x);
  constexpr Offset most = std::numeric_limits<int>::max();
  for (Offset left = Offset{iterations} * smoother.sweeps_per_application(); left > 0; left -= most) {
    smoother.smooth(right, solution, int(std::min(left, most)), std::exchange(x_is_zero, false));
  }
  operands.commit();
}

PetscErrorCode PCApplyRichardson_Smoother(PC pc, Vec b, Vec x, Vec work, PetscReal relative, PetscReal absolute,
                                          PetscReal divergence, PetscInt limit, PetscBool x_is_zero,
                                          PetscInt* iterations, PCRichardsonConvergedReason* reason) {
  return guarded(__func__, [&] {
    auto& binding = binding_of<RowsBinding>(pc);
    begin_application(pc, {b, x});
    // KSPSolve() comes here only if it tests nothing, but passes its tolerances all the same.
    const bool tests = stands_alone(pc) && (relative > 0 || absolute > 0);
    if (!tests && limit > 0 && can_smooth(pc)) {
      smooth(pc, b, x, narrow(limit, "iterations"), x_is_zero);
      *iterations = limit;
      *reason = PCRICHARDSON_CONVERGED_ITS;
    } else {
      if (x_is_zero) check(VecSet(x, 0));
      const Tolerances tolerances = tests ? Tolerances{relative, absolute, divergence} : Tolerances{};
      *reason = iterate(pc, b, x, work, tolerances, limit, *iterations);
    }
    if (!binding.failure().empty()) {
      // KSPSolve() takes the value for a reason of its own, of which this type lists only a few.
      const KSPConvergedReason failed = stands_alone(pc) ? KSP_DIVERGED_DTOL : KSP_DIVERGED_PC_FAILED;
      static_assert(sizeof failed == sizeof *reason);
      std::memcpy(reason, &failed, sizeof failed);
    }
    end_application(pc);
  });
}

// Wherever PCApplyRichardson() exists, richardson leaves the whole solve to it, and tells it nothing of its norm or its
// test. So it is withdrawn for each solve that is not just a number of plain steps.
PetscErrorCode PCPreSolve_Smoother(PC pc, KSP ksp, Vec b, Vec x) {
  return guarded(__func__, [&] {
    check(PCPreSolve_Sheaf(pc, ksp, b, x));
    // Only its two further work vectors show -ksp_richardson_self_scale.
    const bool is_plain = ksp->normtype == KSP_NORM_NONE && ksp->nwork <= 2 && !ksp->transpose_solve;
    const bool fuses = is_plain && can_smooth(pc);
    pc->ops->applyrichardson = fuses ? PCApplyRichardson_Smoother : nullptr;
  });
}

PetscErrorCode PCPostSolve_Smoother(PC pc, KSP ksp, Vec b, Vec x) {
  pc->ops->applyrichardson = PCApplyRichardson_Smoother;
  return PCPostSolve_Sheaf(pc, ksp, b, x);
}

// This is the only call that KSPMatSolve() makes first.
PetscErrorCode PCSetUpOnBlocks_Smoother(PC pc) {
  if (matsolve_applies_richardson) pc->ops->applyrichardson = nullptr;
  return PCSetUpOnBlocks_Sheaf(pc);
}

}  // namespace

void offer_richardson(PC pc) {
  pc->ops->setuponblocks = PCSetUpOnBlocks_Smoother;
  pc->ops->presolve = PCPreSolve_Smoother;
  pc->ops->postsolve = PCPostSolve_Smoother;
  pc->ops->applyrichardson = PCApplyRichardson_Smoother;
}

}  // namespace sheaf::plugin
