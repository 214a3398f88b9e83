/* Starts and stops any PETSc, for -dll_append to load Sheaf into. */
#include <petscsys.h>

int main(int argc, char** argv) {
  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(PetscFinalize());
  return 0;
}
