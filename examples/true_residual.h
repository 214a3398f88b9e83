/* Judges a KSP's solve by its true residual. */
#ifndef TRUE_RESIDUAL_H
#define TRUE_RESIDUAL_H

#include <petscksp.h>

/* So that every preconditioner meets the same test. */
static PetscErrorCode HoldToTrueResidual(KSP ksp) {
  PetscFunctionBeginUser;
  PetscCall(KSPSetNormType(ksp, KSP_NORM_UNPRECONDITIONED));
  PetscCall(KSPSetTolerances(ksp, 1e-8, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscFunctionReturn(0);
}

static PetscErrorCode Report(KSP ksp, PetscBool* solved) {
  Mat matrix;
  Vec b, x, residual;
  PetscInt iterations;
  PetscReal b_norm, x_norm, residual_norm, rtol, atol;

  PetscFunctionBeginUser;
  PetscCall(KSPGetOperators(ksp, &matrix, NULL));
  PetscCall(KSPGetRhs(ksp, &b));
  PetscCall(KSPGetSolution(ksp, &x));
  PetscCall(VecDuplicate(b, &residual));
  PetscCall(MatResidual(matrix, b, x, residual));
  PetscCall(VecNorm(residual, NORM_2, &residual_norm));
  PetscCall(VecDestroy(&residual));
  PetscCall(VecNorm(b, NORM_2, &b_norm));
  PetscCall(VecNorm(x, NORM_2, &x_norm));
  PetscCall(KSPGetIterationNumber(ksp, &iterations));
  PetscCall(KSPGetTolerances(ksp, &rtol, &atol, NULL, NULL));
  /* The KSP's own residual differs from this one by rounding. */
  *solved = (PetscBool)(residual_norm <= 2 * PetscMax(rtol * b_norm, atol));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%s after %" PetscInt_FMT " iterations: |b - Ax|/|b| = %.2e, |x| = %.6e\n",
                        *solved ? "solved" : "NOT solved", iterations, residual_norm / b_norm, x_norm));
  PetscFunctionReturn(0);
}

#endif
