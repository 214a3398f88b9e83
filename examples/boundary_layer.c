/* Steady convection, diffusion and reaction of several components above a wall, on a grid that is stretched towards it.
   This is a plain PETSc program, which options alone move to Sheaf:

       sheaf-boundary-layer-example -dll_append build/lib/libsheaf.so -options_file configs/lines.opts

   The wall is y = 0, the wind blows along x, and every component is 0 on the boundary. The scheme is finite volumes
   with upwinding. The exit status is 1 unless the true residual is within the KSP's tolerance.
 */
#include <petscdmda.h>
#include <petscksp.h>

#include "true_residual.h"

static const char help[] =
    "Convection and diffusion on a wall-stretched grid.\n"
    "  -da_grid_x N, -da_grid_y N  nodes along the wall and away from it\n"
    "  -components N               unknowns at each node\n"
    "  -aspect A                   length over height of the cells at the wall; the outermost are square\n"
    "  -peclet P                   the wind far from the wall, times a cell's length, over the diffusivity\n"
    "  -dm_mat_type aij|baij       how the matrix is stored\n";

enum { WEST, EAST, SOUTH, NORTH, CENTRE };

typedef struct {
  PetscReal aspect, peclet;
  PetscInt cells_x, cells_y; /* of the finest grid, whose cells have length 1 */
} Layer;

/* A node's control volume. */
typedef struct {
  PetscReal conductance[CENTRE], inflow, volume;
} Cell;

/* Of row j of nodes, on the finest grid or a coarser one. The cells' heights grow geometrically. */
static PetscReal Height(const Layer* layer, const DMDALocalInfo* grid, PetscInt j) {
  const PetscReal rate = PetscLogReal(layer->aspect) / (layer->cells_y - 1);
  const PetscReal cells = (PetscReal)j * layer->cells_y / (grid->my - 1);
  return (rate > 0 ? expm1(rate * cells) / expm1(rate) : cells) / layer->aspect;
}

static Cell InnerCell(const Layer* layer, const DMDALocalInfo* grid, PetscInt j) {
  const PetscReal y = Height(layer, grid, j), length = (PetscReal)layer->cells_x / (grid->mx - 1);
  const PetscReal below = y - Height(layer, grid, j - 1), above = Height(layer, grid, j + 1) - y;
  const PetscReal height = (below + above) / 2;
  const Cell cell = {{height / length, height / length, length / below, length / above},
                     layer->peclet * PetscTanhReal(y) * height,
                     length * height};
  return cell;
}

static PetscBool IsInner(const DMDALocalInfo* grid, PetscInt i, PetscInt j) {
  return (PetscBool)(i > 0 && i < grid->mx - 1 && j > 0 && j < grid->my - 1);
}

/* How component k at the node on `side` enters the equation of component c. Components diffuse along each other's
   gradients, and each turns into the next. */
static PetscScalar Coefficient(const Cell* cell, int side, PetscInt c, PetscInt k) {
  const PetscReal diffusivity = c == k ? 1 + 0.1 * c : (c < k ? 0.2 : 0.1) / ((c - k) * (c - k));
  const PetscReal inflow = c == k ? cell->inflow : 0;
  if (side != CENTRE) return -diffusivity * cell->conductance[side] - (side == WEST ? inflow : 0);
  PetscScalar sum = inflow + 0.1 * cell->volume * ((c == k) - (c == k + 1));
  for (int other = 0; other < CENTRE; ++other) sum += diffusivity * cell->conductance[other];
  return sum;
}

static PetscErrorCode Operator(KSP ksp, Mat same, Mat matrix, void* context) {
  DM dm;
  DMDALocalInfo grid;
  PetscScalar* block;

  PetscFunctionBeginUser;
  PetscCall(KSPGetDM(ksp, &dm));
  PetscCall(DMDAGetLocalInfo(dm, &grid));
  PetscCall(PetscMalloc1(grid.dof * grid.dof, &block));
  for (PetscInt j = grid.ys; j < grid.ys + grid.ym; ++j) {
    const Cell cell = InnerCell(context, &grid, j);
    for (PetscInt i = grid.xs; i < grid.xs + grid.xm; ++i) {
      const MatStencil nodes[] = {
          {.i = i - 1, .j = j}, {.i = i + 1, .j = j}, {.i = i, .j = j - 1}, {.i = i, .j = j + 1}, {.i = i, .j = j}};
      const PetscBool is_inner = IsInner(&grid, i, j);
      for (int side = 0; side <= CENTRE; ++side) {
        if (side != CENTRE && !(is_inner && IsInner(&grid, nodes[side].i, nodes[side].j))) continue;
        for (PetscInt c = 0; c < grid.dof; ++c) {
          for (PetscInt k = 0; k < grid.dof; ++k)
            block[c * grid.dof + k] = is_inner ? Coefficient(&cell, side, c, k) : c == k;
        }
        PetscCall(MatSetValuesBlockedStencil(matrix, 1, &nodes[CENTRE], 1, &nodes[side], block, INSERT_VALUES));
      }
    }
  }
  PetscCall(PetscFree(block));
  PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(0);
}

/* Component c has a source of c + 1 half waves along the wall. */
static PetscErrorCode Sources(KSP ksp, Vec sources, void* context) {
  DM dm;
  DMDALocalInfo grid;
  PetscScalar*** b;

  PetscFunctionBeginUser;
  PetscCall(KSPGetDM(ksp, &dm));
  PetscCall(DMDAGetLocalInfo(dm, &grid));
  PetscCall(DMDAVecGetArrayDOF(dm, sources, &b));
  for (PetscInt j = grid.ys; j < grid.ys + grid.ym; ++j) {
    const PetscReal volume = InnerCell(context, &grid, j).volume;
    for (PetscInt i = grid.xs; i < grid.xs + grid.xm; ++i) {
      for (PetscInt c = 0; c < grid.dof; ++c)
        b[j][i][c] = IsInner(&grid, i, j) ? volume * PetscSinReal(PETSC_PI * (c + 1) * i / (grid.mx - 1)) : 0;
    }
  }
  PetscCall(DMDAVecRestoreArrayDOF(dm, sources, &b));
  PetscFunctionReturn(0);
}

int main(int argc, char** argv) {
  Layer layer = {1e4, 1, 0, 0};
  PetscInt components = 5;
  DM dm;
  DMDALocalInfo grid;
  KSP ksp;
  PetscBool solved = PETSC_FALSE;

  PetscCall(PetscInitialize(&argc, &argv, NULL, help));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-components", &components, NULL));
  PetscCall(PetscOptionsGetReal(NULL, NULL, "-aspect", &layer.aspect, NULL));
  PetscCall(PetscOptionsGetReal(NULL, NULL, "-peclet", &layer.peclet, NULL));
  PetscCheck(components >= 1 && layer.aspect >= 1 && layer.peclet >= 0, PETSC_COMM_WORLD, PETSC_ERR_ARG_OUTOFRANGE,
             "-components and -aspect must be at least 1, and -peclet at least 0");

  PetscCall(DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, DM_BOUNDARY_NONE, DMDA_STENCIL_STAR, 65, 65, PETSC_DECIDE,
                         PETSC_DECIDE, components, 1, NULL, NULL, &dm));
  PetscCall(DMSetFromOptions(dm));
  PetscCall(DMSetUp(dm));
  PetscCall(DMDAGetLocalInfo(dm, &grid));
  PetscCheck(grid.mx >= 3 && grid.my >= 3, PETSC_COMM_WORLD, PETSC_ERR_ARG_OUTOFRANGE,
             "-da_grid_x and -da_grid_y must be at least 3");
  layer.cells_x = grid.mx - 1;
  layer.cells_y = grid.my - 1;
  PetscCall(PetscPrintf(PETSC_COMM_WORLD,
                        "%" PetscInt_FMT " by %" PetscInt_FMT " nodes, %" PetscInt_FMT " components, aspect %g\n",
                        grid.mx, grid.my, components, layer.aspect));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &ksp));
  PetscCall(KSPSetDM(ksp, dm));
  PetscCall(KSPSetComputeOperators(ksp, Operator, &layer));
  PetscCall(KSPSetComputeRHS(ksp, Sources, &layer));
  PetscCall(HoldToTrueResidual(ksp));
  PetscCall(KSPSetFromOptions(ksp));
  PetscCall(KSPSolve(ksp, NULL, NULL));
  PetscCall(Report(ksp, &solved));

  PetscCall(KSPDestroy(&ksp));
  PetscCall(DMDestroy(&dm));
  PetscCall(PetscFinalize());
  return solved ? 0 : 1;
}
