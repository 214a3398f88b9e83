/* Steps many small stiff systems y' = -K y by backward Euler, refilling their matrices in device memory each time. */
#include <petscsheaf.h>

enum { MEMBERS = 200, ROWS = 8, STEPS = 3 };

/* Writes each member's I + step K, column by column. K passes material along a chain, so the total is conserved. */
static void Fill(PetscReal step, PetscScalar* values) {
  for (PetscInt member = 0; member < MEMBERS; ++member) {
    for (PetscInt j = 0; j < ROWS; ++j) {
      const PetscReal flow = j + 1 < ROWS ? step * (1 + member + j) : 0;
      for (PetscInt i = 0; i < ROWS; ++i) *values++ = i == j ? 1 + flow : i == j + 1 ? -flow : 0;
    }
  }
}

static PetscErrorCode Refill(Mat matrix, PetscReal step) {
  PetscScalar* values;
  PetscBool on_gpu;

  PetscFunctionBeginUser;
  PetscCall(SheafDeviceIsGPU(&on_gpu));
  PetscCall(MatSheafBatchGetDeviceValues(matrix, &values));
  if (on_gpu) {
    /* A GPU program launches its own kernel on `values` here. Plain C has none, so this copies instead. */
    static PetscScalar computed[MEMBERS * ROWS * ROWS];
    Fill(step, computed);
    PetscCall(SheafMemcpy(values, computed, sizeof computed));
  } else {
    Fill(step, values);
  }
  PetscCall(MatSheafBatchRestoreDeviceValues(matrix, &values));
  PetscFunctionReturn(0);
}

int main(int argc, char** argv) {
  Mat matrix;
  Vec old, y;
  KSP ksp;
  PC pc;

  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(SheafRegister());
  PetscCall(MatCreateSheafBatch(PETSC_COMM_WORLD, &matrix));
  PetscCall(MatSheafBatchAddDense(matrix, MEMBERS, ROWS)); /* on each rank */
  PetscCall(MatSetUp(matrix));
  PetscCall(MatCreateVecs(matrix, &y, &old));
  PetscCall(VecSet(y, 1));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, matrix, matrix));
  PetscCall(KSPSetType(ksp, KSPSHEAFBCGS));
  PetscCall(KSPGetPC(ksp, &pc));
  PetscCall(PCSetType(pc, PCJACOBI));
  PetscCall(KSPSetTolerances(ksp, 1e-10, 0, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPSetErrorIfNotConverged(ksp, PETSC_TRUE));
  PetscCall(KSPSetFromOptions(ksp));

  for (int step = 1; step <= STEPS; ++step) {
    PetscScalar total;
    PetscReal most;
    PetscInt rows;
    PetscCall(Refill(matrix, 0.01 * step));
    PetscCall(VecCopy(y, old));
    PetscCall(KSPSolve(ksp, old, y));
    PetscCall(VecSum(y, &total));
    PetscCall(VecMax(y, NULL, &most));
    PetscCall(VecGetSize(y, &rows));
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "step %d: mean %.6f, largest %.6f\n", step, total / rows, most));
  }
  PetscCall(MatViewFromOptions(matrix, NULL, "-batch_view"));

  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&old));
  PetscCall(VecDestroy(&y));
  PetscCall(MatDestroy(&matrix));
  return PetscFinalize();
}
