// Starts and stops MPI, PETSc, Kokkos and Sheaf in the order that its first argument spells out, as in
// "mpi+ petsc+ solve petsc- mpi-". The step "kokkos?" prints whether Kokkos is running.
#include <cmath>
#include <cstdio>
#include <sstream>
#include <string>

#include "petscsheaf.h"
#include "tests/plugin/application_kokkos.hpp"

namespace {

enum class Afterwards { destroy, leak, destroy_in_finalize };

PetscErrorCode solve(Afterwards afterwards) {
  constexpr PetscInt size = 40;
  Mat matrix = nullptr;
  Vec x = nullptr;
  Vec b = nullptr;
  KSP solver = nullptr;
  PC preconditioner = nullptr;
  PetscInt first = 0;
  PetscInt end = 0;
  PetscReal error = NAN;
  PetscFunctionBegin;
  PetscCall(MatCreate(PETSC_COMM_WORLD, &matrix));
  PetscCall(MatSetSizes(matrix, PETSC_DECIDE, PETSC_DECIDE, size, size));
  PetscCall(MatSetType(matrix, MATAIJSHEAF));
  PetscCall(MatSetUp(matrix));
  PetscCall(MatGetOwnershipRange(matrix, &first, &end));
  for (PetscInt row = first; row < end; ++row) {
    PetscCall(MatSetValue(matrix, row, row, 4, INSERT_VALUES));
    PetscCall(MatSetValue(matrix, row, (row + 1) % size, -1, INSERT_VALUES));
  }
  PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatCreateVecs(matrix, &x, &b));
  PetscCall(VecSet(x, 1));
  PetscCall(MatMult(matrix, x, b));
  PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
  PetscCall(KSPSetOperators(solver, matrix, matrix));
  PetscCall(KSPSetType(solver, KSPSHEAFBCGS));
  PetscCall(KSPGetPC(solver, &preconditioner));
  PetscCall(PCSetType(preconditioner, PCJACOBI));
  PetscCall(KSPSolve(solver, b, x));
  PetscCall(VecShift(x, -1));
  PetscCall(VecNorm(x, NORM_2, &error));
  PetscCheck(error < 1e-4, PETSC_COMM_WORLD, PETSC_ERR_PLIB, "the error is %g", error);
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "solved\n"));
  for (void* handle : std::initializer_list<void*>{solver, matrix, x, b}) {
    auto* object = static_cast<PetscObject>(handle);
    if (afterwards == Afterwards::destroy) PetscCall(PetscObjectDestroy(&object));
    if (afterwards == Afterwards::destroy_in_finalize) PetscCall(PetscObjectRegisterDestroy(object));
  }
  PetscFunctionReturn(PetscErrorCode{});
}

}  // namespace

int main(int count, char** arguments) {
  std::istringstream steps(count > 1 ? arguments[1] : "");
  int rank = 0;
  for (std::string step; steps >> step;) {
    int code = 0;
    if (step == "mpi+") {
      code = MPI_Init(&count, &arguments);
    } else if (step == "mpi-") {
      code = MPI_Finalize();
    } else if (step == "petsc+") {
      code = PetscInitialize(&count, &arguments, nullptr, nullptr);
      if (code == 0) code = SheafRegister();
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    } else if (step == "petsc-") {
      code = PetscFinalize();
    } else if (step == "kokkos+") {
      application::start_kokkos();
    } else if (step == "kokkos-") {
      application::stop_kokkos();
    } else if (step == "kokkos?") {
      if (rank == 0) std::puts(application::kokkos_is_running() ? "running" : "stopped");
    } else if (step == "solve") {
      code = solve(Afterwards::destroy);
    } else if (step == "leak") {
      code = solve(Afterwards::leak);
    } else if (step == "defer") {
      code = solve(Afterwards::destroy_in_finalize);
    } else {
      code = PETSC_ERR_ARG_WRONG;
    }
    if (code == 0) continue;
    std::fprintf(stderr, "step %s failed with code %d\n", step.c_str(), code);
    return 1;
  }
  return 0;
}
