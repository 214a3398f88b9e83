// KSP sheafcg, sheafbcgs, sheafgmres and sheafidr: their life, and the solve for one vector.
#include "plugin/batch_type.hpp"
#include "plugin/krylov_context.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

/// Serves the monitors and the residual history through one solve.
class Watcher {
 public:
  explicit Watcher(KSP ksp) : ksp_(ksp) {}

  void show(int iteration, Scalar residual_norm) {
    // A second word on an iteration takes the place of the first in the history.
    if (iteration == iteration_) ksp_->res_hist_len = history_before_;
    history_before_ = ksp_->res_hist_len;
    ksp_->its = iteration_ = iteration;
    ksp_->rnorm = residual_norm;
    check(KSPLogResidualHistory(ksp_, residual_norm));
    check(KSPMonitor(ksp_, iteration, residual_norm));
  }

  /// The iterations leave out batched members and LU, so the last call speaks for all.
  void finish(const SolveSummary& summary, const MemberCounts& counts) {
    if (iteration_ != summary.most_iterations || counts.all > 1 || summary.fell_back > 0) {
      show(summary.most_iterations, summary.largest_residual);
    }
  }

 private:
  KSP ksp_;
  int iteration_ = -1;
  decltype(_p_KSP::res_hist_len) history_before_ = 0;
};

PetscErrorCode KSPSolve_Sheaf(KSP ksp) {
  const PetscErrorCode code = guarded(__func__, [&] {
    KrylovState& state = *krylov_context(ksp).state;
    if (!state.is_within_columns) {
      state.results = {};
      state.next_column.reset();
    }
    Watcher watcher(ksp);
    KrylovBinding* binding = nullptr;
    SolveSummary summary;
    ranks_of(as_object(ksp)).together([&] {
      binding = &begin_solve(ksp, 1);
      Observer observer;
      if (is_watched(ksp)) observer = [&](int iteration, Scalar norm) { watcher.show(iteration, norm); };
      summary = binding->solve(ksp, settings_of(ksp), binding->prepare(ksp), observer);
    });
    watcher.finish(summary, binding->counts());
    std::optional<const PetscScalar*> b;
    end_solve(ksp, *binding, summary, [&](int /*column*/) {
      check(VecGetArrayRead(ksp->vec_rhs, &b.emplace()));
      return as_reals(*b);
    });
    if (b) check(VecRestoreArrayRead(ksp->vec_rhs, &*b));
    if (binding->counts().all > 1 || summary.fell_back > 0) view_reasons(ksp);
    check(raise_failure(ksp));
  });
  // KSPSolve() will not get as far as PCPostSolve(), and would refuse to solve after two such errors.
  if (code == PETSC_ERR_MEM && ksp->pc->presolvedone > 0) --ksp->pc->presolvedone;
  return code;
}

PetscErrorCode KSPSetUp_Sheaf(KSP ksp) {
  return guarded(__func__, [&] {
    Mat matrix = nullptr;
    Mat preconditioning = nullptr;
    // If the program has given only one of the two, asking for each alone makes it serve as both.
    check(KSPGetOperators(ksp, &matrix, nullptr));
    check(KSPGetOperators(ksp, nullptr, &preconditioning));
    ranks_of(as_object(ksp)).together([&] {
      // Whether such a PC is to be set up depends on the members.
      const bool needs_members = take_over(ksp, krylov_context(ksp).method).only_for_batches;
      watch_pc_type(ksp);
      if ((needs_members || is_aij(matrix) || is_batch(matrix)) && !ranks_of(as_object(ksp)).any(!matrix->assembled))
        updated_binding(ksp);
    });
  });
}

// The default would apply the preconditioner, as it must for PETSc's right-preconditioned methods.
PetscErrorCode KSPBuildSolution_Sheaf(KSP ksp, Vec copy, Vec* solution) {
  if (solution != nullptr) *solution = copy != nullptr ? copy : ksp->vec_sol;
  return copy != nullptr ? VecCopy(ksp->vec_sol, copy) : PETSC_SUCCESS;
}

PetscErrorCode KSPReset_Sheaf(KSP ksp) {
  return guarded(__func__, [&] { krylov_context(ksp).state = std::make_unique<KrylovState>(); });
}

PetscErrorCode KSPDestroy_Sheaf(KSP ksp) {
  return guarded(__func__, [&] {
    const std::unique_ptr<KrylovContext> context(static_cast<KrylovContext*>(std::exchange(ksp->data, nullptr)));
    withdraw_krylov_options(ksp);
    context->callbacks.rule.set(nullptr, nullptr, nullptr);
    context->callbacks.logger.set(nullptr, nullptr, nullptr);
  });
}

template <Method Which>
PetscErrorCode KSPCreate_Sheaf(KSP ksp) {
  return guarded(__func__, [&] {
    ksp->data = new KrylovContext{Which};
    ksp->setupnewmatrix = PETSC_TRUE;
    ksp->ops->setup = KSPSetUp_Sheaf;
    ksp->ops->solve = KSPSolve_Sheaf;
    ksp->ops->matsolve = KSPMatSolve_Sheaf;
    ksp->ops->view = KSPView_Sheaf;
    ksp->ops->reset = KSPReset_Sheaf;
    ksp->ops->destroy = KSPDestroy_Sheaf;
    ksp->ops->buildsolution = KSPBuildSolution_Sheaf;
    ksp->ops->buildresidual = KSPBuildResidualDefault;
    offer_krylov_options(ksp, Which);
    // Convergence is always judged on the true residual, so whichever side and norm a program names will do.
    for (const PCSide side : {PC_LEFT, PC_RIGHT}) {
      const bool natural = (side == PC_LEFT) == (Which == Method::cg);
      check(KSPSetSupportedNorm(ksp, KSP_NORM_UNPRECONDITIONED, side, natural ? 3 : 2));
      for (const KSPNormType norm : {KSP_NORM_NONE, KSP_NORM_PRECONDITIONED, KSP_NORM_NATURAL}) {
        check(KSPSetSupportedNorm(ksp, norm, side, 1));
      }
    }
  });
}

}  // namespace

void register_krylov_types() {
  check(KSPRegister(KSPSHEAFCG, KSPCreate_Sheaf<Method::cg>));
  check(KSPRegister(KSPSHEAFBCGS, KSPCreate_Sheaf<Method::bicgstab>));
  check(KSPRegister(KSPSHEAFGMRES, KSPCreate_Sheaf<Method::gmres>));
  check(KSPRegister(KSPSHEAFIDR, KSPCreate_Sheaf<Method::idr>));
}

}  // namespace sheaf::plugin
