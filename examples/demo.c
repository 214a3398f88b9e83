/* Solves a sparse system and a batch of small ones, with PETSc's own types and with Sheaf's. Only type names differ. */
#include <petscsheaf.h>

enum { SIDE = 64, MEMBERS = 20000, MEMBER_ROWS = 24 };

/* A seven-point Laplacian on a cube. */
static PetscErrorCode CreateSparse(Mat* matrix) {
  const PetscInt rows = SIDE * SIDE * SIDE;
  PetscInt first, end;

  PetscFunctionBeginUser;
  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, PETSC_DECIDE, PETSC_DECIDE, rows, rows, 7, NULL, 6, NULL, matrix));
  PetscCall(MatGetOwnershipRange(*matrix, &first, &end));
  for (PetscInt row = first; row < end; ++row) {
    PetscCall(MatSetValue(*matrix, row, row, 6, INSERT_VALUES));
    for (PetscInt stride = 1; stride < rows; stride *= SIDE) {
      if (row / stride % SIDE > 0) PetscCall(MatSetValue(*matrix, row, row - stride, -1, INSERT_VALUES));
      if (row / stride % SIDE < SIDE - 1) PetscCall(MatSetValue(*matrix, row, row + stride, -1, INSERT_VALUES));
    }
  }
  PetscFunctionReturn(0);
}

/* Dense blocks along the diagonal, as from the chemistry in each cell of a flow. Sheaf finds them by itself. */
static PetscErrorCode CreateBatch(PetscRandom random, Mat* matrix) {
  PetscInt own = PETSC_DECIDE, members = MEMBERS, first, end;

  PetscFunctionBeginUser;
  PetscCall(PetscSplitOwnership(PETSC_COMM_WORLD, &own, &members));
  PetscCall(MatCreateAIJ(PETSC_COMM_WORLD, own * MEMBER_ROWS, own * MEMBER_ROWS, PETSC_DETERMINE, PETSC_DETERMINE,
                         MEMBER_ROWS, NULL, 0, NULL, matrix));
  PetscCall(MatGetOwnershipRange(*matrix, &first, &end));
  for (PetscInt row = first; row < end; ++row) {
    PetscInt columns[MEMBER_ROWS];
    PetscScalar values[MEMBER_ROWS];
    for (PetscInt k = 0; k < MEMBER_ROWS; ++k) {
      columns[k] = row - row % MEMBER_ROWS + k;
      PetscCall(PetscRandomGetValue(random, &values[k]));
      values[k] += columns[k] == row ? 5 : -0.5;
    }
    PetscCall(MatSetValues(*matrix, 1, &row, MEMBER_ROWS, columns, values, INSERT_VALUES));
  }
  PetscFunctionReturn(0);
}

static PetscErrorCode Solve(Mat original, Vec right_hand_side, MatType matrix_type, KSPType solver_type) {
  Mat matrix;
  Vec x, b, residual;
  KSP solver;
  PC preconditioner;
  PetscInt iterations;
  PetscReal residual_norm, norm;
  PetscLogDouble start, first_end, second_end;

  PetscFunctionBeginUser;
  PetscCall(MatConvert(original, matrix_type, MAT_INITIAL_MATRIX, &matrix));
  PetscCall(MatCreateVecs(matrix, &x, &b));
  PetscCall(VecCopy(right_hand_side, b));
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
  PetscCall(KSPSetOperators(solver, matrix, matrix));
  PetscCall(KSPSetType(solver, solver_type));
  PetscCall(KSPSetNormType(solver, KSP_NORM_UNPRECONDITIONED));
  PetscCall(KSPSetTolerances(solver, 1e-8, 0, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPSetErrorIfNotConverged(solver, PETSC_TRUE));
  PetscCall(KSPGetPC(solver, &preconditioner));
  PetscCall(PCSetType(preconditioner, PCJACOBI));

  PetscCall(PetscBarrier(NULL));
  PetscCall(PetscTime(&start));
  PetscCall(KSPSolve(solver, b, x));
  PetscCall(PetscTime(&first_end));
  PetscCall(KSPSolve(solver, b, x));
  PetscCall(PetscTime(&second_end));

  PetscCall(KSPGetIterationNumber(solver, &iterations));
  PetscCall(VecDuplicate(right_hand_side, &residual));
  PetscCall(MatResidual(original, right_hand_side, x, residual));
  PetscCall(VecNorm(residual, NORM_2, &residual_norm));
  PetscCall(VecNorm(right_hand_side, NORM_2, &norm));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "  %-9s %-10s %10d %14.1e %12.3f %12.3f\n", matrix_type, solver_type,
                        (int)iterations, residual_norm / norm, first_end - start, second_end - first_end));
  PetscCall(VecDestroy(&residual));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(KSPDestroy(&solver));
  PetscCall(MatDestroy(&matrix));
  PetscFunctionReturn(0);
}

/* Destroys the matrix. */
static PetscErrorCode Compare(Mat matrix, PetscRandom random, KSPType stock, KSPType sheaf) {
  Vec b;

  PetscFunctionBeginUser;
  PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatCreateVecs(matrix, NULL, &b));
  PetscCall(VecSetRandom(b, random));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "  %-9s %-10s %10s %14s %12s %12s\n", "Mat", "KSP", "iterations",
                        "|b - Ax|/|b|", "first (s)", "again (s)"));
  PetscCall(Solve(matrix, b, MATAIJ, stock));
  PetscCall(Solve(matrix, b, MATAIJSHEAF, sheaf));
  PetscCall(VecDestroy(&b));
  PetscCall(MatDestroy(&matrix));
  PetscFunctionReturn(0);
}

int main(int argc, char** argv) {
  Mat matrix;
  PetscRandom random;
  PetscMPIInt ranks;
  const char* device;

  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(SheafRegister());
  PetscCall(SheafGetDeviceName(&device));
  PetscCallMPI(MPI_Comm_size(PETSC_COMM_WORLD, &ranks));
  PetscCall(PetscRandomCreate(PETSC_COMM_WORLD, &random));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%d ranks, each on: %s\n", ranks, device));

  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "\nSparse solve: a Laplacian on a grid of %d^3\n", SIDE));
  PetscCall(CreateSparse(&matrix));
  PetscCall(Compare(matrix, random, KSPCG, KSPSHEAFCG));

  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "\nBatched solve: %d systems of %d rows\n", MEMBERS, MEMBER_ROWS));
  PetscCall(CreateBatch(random, &matrix));
  PetscCall(Compare(matrix, random, KSPBCGS, KSPSHEAFBCGS));

  PetscCall(PetscRandomDestroy(&random));
  PetscCall(PetscFinalize());
  return 0;
}
