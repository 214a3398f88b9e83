/* One implicit step of collisions at many points of a plasma. Each point has a system of 992 rows for its ions, which
   is easy, and one for its electrons, which is harder. Their coefficients depend on the solution, so a few Picard
   iterations solve the whole batch, each from the last one's answer.

       sheaf-plasma-example -points 100 -options_file configs/plasma.opts */
#include <petscsheaf.h>

#include "collisions.h"

/* Member 2p holds the ions of point p, and 2p + 1 its electrons. */
enum { IONS, ELECTRONS, KINDS };
static const char* const kind_names[] = {"ions", "electrons"};

typedef struct {
  double density, flow, parallel_temperature, perpendicular_temperature;
} Moments;

static Moments MomentsOf(const PetscScalar* f) {
  double density = 0, momentum = 0, along = 0, across = 0;
  for (int j = 0, row = 0; j < PERPENDICULAR_NODES; ++j) {
    for (int i = 0; i < PARALLEL_NODES; ++i, ++row) {
      const double mass = Volume(row) * f[row];
      density += mass;
      momentum += mass * Parallel(i);
      along += mass * Parallel(i) * Parallel(i);
      across += mass * Perpendicular(j) * Perpendicular(j);
    }
  }
  const double flow = momentum / density;
  return (Moments){density, flow, along / density - flow * flow, across / density / 2};
}

static PetscErrorCode Start(PetscInt points, Vec distribution) {
  PetscInt first, end;
  PetscScalar* f;

  PetscFunctionBeginUser;
  PetscCall(VecGetOwnershipRange(distribution, &first, &end));
  PetscCall(VecGetArrayWrite(distribution, &f));
  for (PetscInt row = first; row < end; ++row) {
    const PetscInt point = row / (KINDS * VELOCITIES);
    const double radius = (point + 0.5) / points;
    f[row - first] = Beam(row % VELOCITIES, radius - 0.5, 1.25 - radius / 2);
  }
  PetscCall(VecRestoreArrayWrite(distribution, &f));
  PetscFunctionReturn(0);
}

/* Collisions drive each species toward the flow and temperature that it has in `distribution`. */
static PetscErrorCode Assemble(Vec distribution, Mat matrix) {
  PetscInt first, end;
  const PetscScalar* f;

  PetscFunctionBeginUser;
  PetscCall(VecGetOwnershipRange(distribution, &first, &end));
  PetscCall(VecGetArrayRead(distribution, &f));
  for (PetscInt start = first; start < end; start += VELOCITIES) {
    const Moments moments = MomentsOf(f + (start - first));
    const Species species = {start / VELOCITIES % KINDS == IONS ? ion_collisions : electron_collisions, moments.flow,
                             (moments.parallel_temperature + 2 * moments.perpendicular_temperature) / 3};
    for (PetscInt row = start; row < start + VELOCITIES; ++row) {
      int nodes[9];
      PetscInt columns[9];
      double values[9];
      const int length = CollisionRow(species, row - start, nodes, values);
      for (int k = 0; k < length; ++k) columns[k] = start + nodes[k];
      PetscCall(MatSetValues(matrix, 1, &row, length, columns, values, INSERT_VALUES));
    }
  }
  PetscCall(VecRestoreArrayRead(distribution, &f));
  PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(0);
}

/* Each member stopped on its own, so the ions did not wait for the electrons. */
static PetscErrorCode PrintMembers(KSP ksp, PetscInt picard) {
  PetscInt count;
  const KSPSheafMember* members;
  PetscReal iterations[KINDS] = {0}, residuals[KINDS] = {0};

  PetscFunctionBeginUser;
  PetscCall(KSPSheafGetMembers(ksp, &count, &members));
  for (PetscInt k = 0; k < count; ++k) {
    const PetscInt kind = members[k].first_row / VELOCITIES % KINDS;
    iterations[kind] = PetscMax(iterations[kind], members[k].iterations);
    residuals[kind] = PetscMax(residuals[kind], members[k].residual_norm);
  }
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, iterations, KINDS, MPIU_REAL, MPI_MAX, PETSC_COMM_WORLD));
  PetscCallMPI(MPI_Allreduce(MPI_IN_PLACE, residuals, KINDS, MPIU_REAL, MPI_MAX, PETSC_COMM_WORLD));
  for (int kind = 0; kind < KINDS; ++kind) {
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "Picard %" PetscInt_FMT ", %s: at most %.0f iterations, residual %.1e\n",
                          picard, kind_names[kind], iterations[kind], residuals[kind]));
  }
  PetscFunctionReturn(0);
}

/* Collisions keep the density, and bring the two temperatures together. The first rank has the first point. */
static PetscErrorCode PrintFirstPoint(const char* when, Vec distribution) {
  PetscInt rows;
  const PetscScalar* f;

  PetscFunctionBeginUser;
  PetscCall(VecGetLocalSize(distribution, &rows));
  PetscCall(VecGetArrayRead(distribution, &f));
  for (int kind = 0; kind < KINDS && rows > 0; ++kind) {
    const Moments moments = MomentsOf(f + kind * VELOCITIES);
    PetscCall(PetscPrintf(PETSC_COMM_WORLD, "%s, %s: density %.6f, temperature %.6f along and %.6f across\n", when,
                          kind_names[kind], moments.density, moments.parallel_temperature,
                          moments.perpendicular_temperature));
  }
  PetscCall(VecRestoreArrayRead(distribution, &f));
  PetscFunctionReturn(0);
}

int main(int argc, char** argv) {
  PetscInt points = 100, picard_iterations = 4, own_points = PETSC_DECIDE;
  Mat matrix;
  Vec before, after;
  KSP ksp;

  PetscCall(PetscInitialize(&argc, &argv, NULL, "Collisions in a plasma. Options: -points N, -picard N.\n"));
  PetscCall(SheafRegister());
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-points", &points, NULL));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-picard", &picard_iterations, NULL));
  PetscCheck(points > 0, PETSC_COMM_WORLD, PETSC_ERR_ARG_OUTOFRANGE, "-points must be positive");
  PetscCall(PetscSplitOwnership(PETSC_COMM_WORLD, &own_points, &points));

  const PetscInt rows = own_points * KINDS * VELOCITIES;
  PetscCall(MatCreate(PETSC_COMM_WORLD, &matrix));
  PetscCall(MatSetSizes(matrix, rows, rows, PETSC_DETERMINE, PETSC_DETERMINE));
  PetscCall(MatSetFromOptions(matrix));
  PetscCall(MatSeqAIJSetPreallocation(matrix, 9, NULL));
  PetscCall(MatMPIAIJSetPreallocation(matrix, 9, NULL, 0, NULL));
  PetscCall(MatCreateVecs(matrix, &after, &before));
  PetscCall(Start(points, before));
  PetscCall(VecCopy(before, after));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, matrix, matrix));
  PetscCall(KSPSetType(ksp, KSPSHEAFBCGS));
  PetscCall(KSPSetTolerances(ksp, 1e-10, 0, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPSetInitialGuessNonzero(ksp, PETSC_TRUE));
  PetscCall(KSPSetErrorIfNotConverged(ksp, PETSC_TRUE));
  PetscCall(KSPSetFromOptions(ksp));

  PetscCall(PrintFirstPoint("before", before));
  for (PetscInt picard = 1; picard <= picard_iterations; ++picard) {
    PetscCall(Assemble(after, matrix));
    PetscCall(KSPSolve(ksp, before, after));
    PetscCall(PrintMembers(ksp, picard));
  }
  PetscCall(PrintFirstPoint("after", after));
  PetscCall(MatViewFromOptions(matrix, NULL, "-last_matrix_view"));
  PetscCall(VecViewFromOptions(before, NULL, "-before_view"));
  PetscCall(VecViewFromOptions(after, NULL, "-after_view"));

  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&before));
  PetscCall(VecDestroy(&after));
  PetscCall(MatDestroy(&matrix));
  return PetscFinalize();
}
