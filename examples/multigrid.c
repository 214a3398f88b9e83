/* Three problems for algebraic multigrid on a unit cube. This is a plain PETSc program, which options alone move to
   Sheaf:

       sheaf-multigrid-example -dll_append build/lib/libsheaf.so -options_file configs/amg-poisson.opts

   The unknowns are 0 on the faces x = 0, y = 0 and z = 0, which have no nodes, and the other faces are free. Elements
   are trilinear; for diffusion their masses are lumped, which leaves seven points. The exit status is 1 unless the true
   residual is within the KSP's tolerance.
 */
#include <petscdmda.h>
#include <petscksp.h>

#include "true_residual.h"

static const char help[] =
    "Diffusion or elasticity on a cube.\n"
    "  -problem poisson|elasticity|stretched\n"
    "  -side N    nodes along each axis\n"
    "  -aspect A  the widest cell of the stretched grid over the narrowest\n";

enum { POISSON, ELASTICITY, STRETCHED };

typedef struct {
  PetscInt problem, side;
  PetscReal aspect;
} Cube;

/* Along any axis; node -1 is on the fixed face. Cell n ends at node n, and the widths grow geometrically. */
static PetscReal Position(const Cube* cube, PetscInt node) {
  const PetscReal rate = cube->problem == STRETCHED ? PetscLogReal(cube->aspect) / (cube->side - 1) : 0;
  return rate > 0 ? expm1(rate * (node + 1)) / expm1(rate * cube->side) : (node + 1.0) / cube->side;
}

/* The integral along one axis of the product of the hat functions of nodes m and n, or of their slopes. */
static PetscReal AlongAxis(const Cube* cube, PetscInt m, int slope_of_m, PetscInt n, int slope_of_n) {
  const PetscReal own_mass = cube->problem == ELASTICITY ? 1.0 / 3 : 0.5;
  PetscReal sum = 0;
  for (PetscInt cell = PetscMax(m, n); cell <= PetscMin(m, n) + 1 && cell < cube->side; ++cell) {
    const PetscReal width = Position(cube, cell) - Position(cube, cell - 1);
    const PetscReal mean_m = slope_of_m ? (m == cell ? 1 : -1) / width : 0.5;
    const PetscReal mean_n = slope_of_n ? (n == cell ? 1 : -1) / width : 0.5;
    sum += width * (slope_of_m || slope_of_n ? mean_m * mean_n : m == n ? own_mass : 0.5 - own_mass);
  }
  return sum;
}

/* The integral of one node's derivative along axis a times another's along axis b. */
static PetscReal Gradients(const Cube* cube, const MatStencil* m, int a, const MatStencil* n, int b) {
  return AlongAxis(cube, m->i, a == 0, n->i, b == 0) * AlongAxis(cube, m->j, a == 1, n->j, b == 1) *
         AlongAxis(cube, m->k, a == 2, n->k, b == 2);
}

/* Both of Lame's constants are 1. */
static void Couple(const Cube* cube, const MatStencil* m, const MatStencil* n, PetscScalar block[9]) {
  block[0] = Gradients(cube, m, 0, n, 0) + Gradients(cube, m, 1, n, 1) + Gradients(cube, m, 2, n, 2);
  if (cube->problem != ELASTICITY) return;
  const PetscScalar diffusion = block[0];
  for (int a = 0; a < 3; ++a) {
    for (int b = 0; b < 3; ++b)
      block[3 * a + b] = Gradients(cube, m, a, n, b) + Gradients(cube, m, b, n, a) + (a == b ? diffusion : 0);
  }
}

static PetscErrorCode AddRow(const Cube* cube, Mat matrix, MatStencil node) {
  PetscFunctionBeginUser;
  for (int place = 0; place < 27; ++place) {
    const int x = place % 3 - 1, y = place / 3 % 3 - 1, z = place / 9 - 1;
    const MatStencil other = {.i = node.i + x, .j = node.j + y, .k = node.k + z};
    PetscScalar block[9];
    if (PetscMin(other.i, PetscMin(other.j, other.k)) < 0) continue;
    if (PetscMax(other.i, PetscMax(other.j, other.k)) >= cube->side) continue;
    if (cube->problem != ELASTICITY && x * x + y * y + z * z > 1) continue;
    Couple(cube, &node, &other, block);
    PetscCall(MatSetValuesBlockedStencil(matrix, 1, &node, 1, &other, block, INSERT_VALUES));
  }
  PetscFunctionReturn(0);
}

/* Multigrid needs the rotations, which it cannot see in the matrix. */
static PetscErrorCode AttachRigidBodyModes(const Cube* cube, DM dm, Mat matrix) {
  const PetscReal first = Position(cube, 0);
  Vec coordinates;
  MatNullSpace modes;

  PetscFunctionBeginUser;
  PetscCall(DMDASetUniformCoordinates(dm, first, 1, first, 1, first, 1));
  PetscCall(DMGetCoordinates(dm, &coordinates));
  PetscCall(MatNullSpaceCreateRigidBody(coordinates, &modes));
  PetscCall(MatSetNearNullSpace(matrix, modes));
  PetscCall(MatNullSpaceDestroy(&modes));
  PetscFunctionReturn(0);
}

/* Every component has a uniform load. */
static PetscErrorCode Assemble(const Cube* cube, DM dm, Mat matrix, Vec load) {
  DMDALocalInfo grid;
  PetscScalar**** b;

  PetscFunctionBeginUser;
  PetscCall(DMDAGetLocalInfo(dm, &grid));
  PetscCall(DMDAVecGetArrayDOF(dm, load, &b));
  for (PetscInt k = grid.zs; k < grid.zs + grid.zm; ++k) {
    for (PetscInt j = grid.ys; j < grid.ys + grid.ym; ++j) {
      for (PetscInt i = grid.xs; i < grid.xs + grid.xm; ++i) {
        const PetscInt index[] = {i, j, k};
        PetscReal volume = 1;
        for (int axis = 0; axis < 3; ++axis)
          volume *= (Position(cube, PetscMin(index[axis] + 1, cube->side - 1)) - Position(cube, index[axis] - 1)) / 2;
        for (PetscInt c = 0; c < grid.dof; ++c) b[k][j][i][c] = volume;
        PetscCall(AddRow(cube, matrix, (MatStencil){.i = i, .j = j, .k = k}));
      }
    }
  }
  PetscCall(DMDAVecRestoreArrayDOF(dm, load, &b));
  PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  if (cube->problem == ELASTICITY) PetscCall(AttachRigidBodyModes(cube, dm, matrix));
  PetscFunctionReturn(0);
}

int main(int argc, char** argv) {
  const char* const problems[] = {"poisson", "elasticity", "stretched"};
  Cube cube = {POISSON, 32, 2e4};
  DM dm;
  Mat matrix;
  Vec b, x;
  KSP ksp;
  PetscBool solved = PETSC_FALSE;

  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  PetscCall(PetscOptionsGetEList(NULL, NULL, "-problem", problems, 3, &cube.problem, NULL));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-side", &cube.side, NULL));
  PetscCall(PetscOptionsGetReal(NULL, NULL, "-aspect", &cube.aspect, NULL));
  PetscCheck(cube.side >= 2 && cube.aspect >= 1, PETSC_COMM_WORLD, PETSC_ERR_ARG_OUTOFRANGE,
             "-side must be at least 2, and -aspect at least 1");

  const PetscBool is_solid = (PetscBool)(cube.problem == ELASTICITY);
  PetscCall(DMDACreate3d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE,
                         is_solid ? DMDA_STENCIL_BOX : DMDA_STENCIL_STAR, cube.side, cube.side, cube.side, PETSC_DECIDE,
                         PETSC_DECIDE, PETSC_DECIDE, is_solid ? 3 : 1, 1, NULL, NULL, NULL, &dm));
  PetscCall(DMSetFromOptions(dm));
  PetscCall(DMSetUp(dm));
  PetscCall(DMCreateMatrix(dm, &matrix));
  PetscCall(DMCreateGlobalVector(dm, &b));
  PetscCall(VecDuplicate(b, &x));
  PetscCall(Assemble(&cube, dm, matrix, b));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetOperators(ksp, matrix, matrix));
  PetscCall(HoldToTrueResidual(ksp));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSolve(ksp, b, x));
  PetscCall(Report(ksp, &solved));

  PetscCall(KSPDestroy(&ksp));
  PetscCall(VecDestroy(&x));
  PetscCall(VecDestroy(&b));
  PetscCall(MatDestroy(&matrix));
  PetscCall(DMDestroy(&dm));
  PetscCall(PetscFinalize());
  return solved ? 0 : 1;
}
