/* Stiff kinetics in many independent cells, integrated by TS. This is a plain PETSc program, which options alone move
   to Sheaf:

       sheaf-reactions-example -cells 1000 -dll_append build/lib/libsheaf.so -options_file configs/reactions.opts

   The mechanism is HIRES (Schaefer's model of a plant's response to light), with rates that differ from cell to cell.
 */
#include <petscts.h>

enum { SPECIES = 8, MOST_IN_ROW = 5 };

/* First-order terms: species `to` gains `rate` times species `from`. */
static const struct {
  PetscInt to, from;
  PetscReal rate;
} terms[] = {{0, 0, -1.71}, {0, 1, 0.43}, {0, 2, 8.32},  {1, 0, 1.71},  {1, 1, -8.75},  {2, 2, -10.03}, {2, 3, 0.43},
             {2, 4, 0.035}, {3, 1, 8.32}, {3, 2, 1.71},  {3, 3, -1.12}, {4, 4, -1.745}, {4, 5, 0.43},   {4, 6, 0.43},
             {5, 3, 0.69},  {5, 4, 1.71}, {5, 5, -0.43}, {5, 6, 0.69},  {6, 6, -1.81},  {7, 6, 1.81}};
/* Species 0 has a constant source, and 5 binds to 7 to make 6. */
static const PetscReal source = 0.0007, binding_yield[] = {-1, 1, -1};
static const PetscInt binding_species[] = {5, 6, 7};

typedef struct {
  PetscInt count, first, own; /* in all; and this rank's */
} Cells;

/* The first cell has the usual rates. In the last, binding is 100 times as fast and the rest half as fast. */
static PetscReal Place(const Cells* cells, PetscInt cell) {
  return (PetscReal)(cells->first + cell) / PetscMax(cells->count - 1, 1);
}
static PetscReal Speed(const Cells* cells, PetscInt cell) { return 1 - Place(cells, cell) / 2; }
static PetscReal Binding(const Cells* cells, PetscInt cell) { return 280 * PetscPowReal(100, Place(cells, cell)); }

/* dy/dt less the reactions' rates. */
static PetscErrorCode Residual(TS ts, PetscReal time, Vec state, Vec derivative, Vec residual, void* context) {
  const Cells* cells = context;
  const PetscScalar* all_y;
  PetscScalar* all_f;

  PetscFunctionBeginUser;
  PetscCall(VecGetArrayRead(state, &all_y));
  PetscCall(VecGetArrayWrite(residual, &all_f));
  for (PetscInt cell = 0; cell < cells->own; ++cell) {
    const PetscScalar* y = all_y + cell * SPECIES;
    const PetscReal speed = Speed(cells, cell), binding = Binding(cells, cell);
    PetscScalar* f = all_f + cell * SPECIES;
    for (int i = 0; i < SPECIES; ++i) f[i] = i == 0 ? source : 0;
    for (size_t k = 0; k < PETSC_STATIC_ARRAY_LENGTH(terms); ++k)
      f[terms[k].to] += speed * terms[k].rate * y[terms[k].from];
    for (int k = 0; k < 3; ++k) f[binding_species[k]] += binding_yield[k] * binding * y[5] * y[7];
  }
  PetscCall(VecRestoreArrayWrite(residual, &all_f));
  PetscCall(VecRestoreArrayRead(state, &all_y));
  PetscCall(VecAYPX(residual, -1, derivative));
  PetscFunctionReturn(0);
}

/* `shift` times the identity, less the Jacobian of the rates. */
static PetscErrorCode Jacobian(TS ts, PetscReal time, Vec state, Vec derivative, PetscReal shift, Mat jacobian,
                               Mat same, void* context) {
  const Cells* cells = context;
  const PetscScalar* all_y;

  PetscFunctionBeginUser;
  PetscCall(MatZeroEntries(jacobian));
  PetscCall(VecGetArrayRead(state, &all_y));
  for (PetscInt cell = 0; cell < cells->own; ++cell) {
    const PetscScalar* y = all_y + cell * SPECIES;
    const PetscReal speed = Speed(cells, cell), binding = Binding(cells, cell);
    const PetscInt first = (cells->first + cell) * SPECIES;
    for (int i = 0; i < SPECIES; ++i) PetscCall(MatSetValue(jacobian, first + i, first + i, shift, ADD_VALUES));
    for (size_t k = 0; k < PETSC_STATIC_ARRAY_LENGTH(terms); ++k)
      PetscCall(MatSetValue(jacobian, first + terms[k].to, first + terms[k].from, -speed * terms[k].rate, ADD_VALUES));
    for (int k = 0; k < 3; ++k) {
      const PetscInt row = first + binding_species[k], columns[] = {first + 5, first + 7};
      const PetscScalar values[] = {-binding_yield[k] * binding * y[7], -binding_yield[k] * binding * y[5]};
      PetscCall(MatSetValues(jacobian, 1, &row, 2, columns, values, ADD_VALUES));
    }
  }
  PetscCall(VecRestoreArrayRead(state, &all_y));
  PetscCall(MatAssemblyBegin(jacobian, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(jacobian, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(0);
}

/* The first, middle and last cells. */
static PetscErrorCode PrintCells(const Cells* cells, Vec state) {
  const PetscScalar* y;

  PetscFunctionBeginUser;
  PetscCall(VecGetArrayRead(state, &y));
  for (PetscInt cell = 0; cell < cells->own; ++cell) {
    const PetscInt number = cells->first + cell;
    if (number != 0 && number != cells->count / 2 && number != cells->count - 1) continue;
    PetscCall(PetscSynchronizedPrintf(PETSC_COMM_WORLD, "cell %" PetscInt_FMT ":", number));
    for (int i = 0; i < SPECIES; ++i)
      PetscCall(PetscSynchronizedPrintf(PETSC_COMM_WORLD, " %.5e", y[cell * SPECIES + i]));
    PetscCall(PetscSynchronizedPrintf(PETSC_COMM_WORLD, "\n"));
  }
  PetscCall(PetscSynchronizedFlush(PETSC_COMM_WORLD, PETSC_STDOUT));
  PetscCall(VecRestoreArrayRead(state, &y));
  PetscFunctionReturn(0);
}

int main(int argc, char** argv) {
  Cells cells = {1000, 0, PETSC_DECIDE};
  Mat jacobian;
  Vec state;
  TS ts;
  PetscScalar* y;
  PetscInt steps, iterations;
  PetscReal time;

  PetscCall(PetscInitialize(&argc, &argv, NULL, "Stiff kinetics in many cells. -cells N sets how many.\n"));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-cells", &cells.count, NULL));
  PetscCheck(cells.count > 0, PETSC_COMM_WORLD, PETSC_ERR_ARG_OUTOFRANGE, "-cells must be positive");
  PetscCall(PetscSplitOwnership(PETSC_COMM_WORLD, &cells.own, &cells.count));

  PetscCall(MatCreate(PETSC_COMM_WORLD, &jacobian));
  PetscCall(MatSetSizes(jacobian, cells.own * SPECIES, cells.own * SPECIES, PETSC_DETERMINE, PETSC_DETERMINE));
  PetscCall(MatSetFromOptions(jacobian));
  PetscCall(MatSeqAIJSetPreallocation(jacobian, MOST_IN_ROW, NULL));
  PetscCall(MatMPIAIJSetPreallocation(jacobian, MOST_IN_ROW, NULL, 0, NULL));
  PetscCall(MatGetOwnershipRange(jacobian, &cells.first, NULL));
  cells.first /= SPECIES;

  PetscCall(MatCreateVecs(jacobian, &state, NULL));
  PetscCall(VecGetArrayWrite(state, &y));
  for (PetscInt i = 0; i < cells.own * SPECIES; ++i) y[i] = i % SPECIES == 0 ? 1 : i % SPECIES == 7 ? 0.0057 : 0;
  PetscCall(VecRestoreArrayWrite(state, &y));

  PetscCall(TSCreate(PETSC_COMM_WORLD, &ts));
  PetscCall(TSSetType(ts, TSROSW));
  PetscCall(TSSetIFunction(ts, NULL, Residual, &cells));
  PetscCall(TSSetIJacobian(ts, jacobian, jacobian, Jacobian, &cells));
  PetscCall(TSSetTimeStep(ts, 1e-3));
  PetscCall(TSSetMaxTime(ts, 321.8122));
  PetscCall(TSSetExactFinalTime(ts, TS_EXACTFINALTIME_MATCHSTEP));
  PetscCall(TSSetTolerances(ts, 1e-8, NULL, 1e-4, NULL));
  PetscCall(TSSetFromOptions(ts));
  PetscCall(TSSolve(ts, state));

  PetscCall(TSGetSolveTime(ts, &time));
  PetscCall(TSGetStepNumber(ts, &steps));
  PetscCall(TSGetKSPIterations(ts, &iterations));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD,
                        "time %.4f after %" PetscInt_FMT " steps and %" PetscInt_FMT " linear iterations\n", time,
                        steps, iterations));
  PetscCall(PrintCells(&cells, state));

  PetscCall(TSDestroy(&ts));
  PetscCall(VecDestroy(&state));
  PetscCall(MatDestroy(&jacobian));
  return PetscFinalize();
}
