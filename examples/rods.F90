! Finds the steady temperature of heated rods, each of which loses heat at its own rate, and prints each one's result.
program rods
#include <petsc/finclude/petscksp.h>
  use petscsheaf
  implicit none

  PetscInt, parameter :: rods_per_rank = 4, nodes = 50, bandwidth = 1
  PetscScalar, parameter :: heating = 1
  Mat :: matrix
  Vec :: x, b
  KSP :: solver
  PetscScalar, pointer :: values(:), diagonals(:, :, :)
  type(KSPSheafMember), pointer :: members(:)
  PetscInt :: first_row, end_row, rod, count
  PetscReal :: hottest
  PetscErrorCode :: ierr
  character(200) :: text

  PetscCallA(PetscInitialize(ierr))
  PetscCallA(SheafRegister(ierr))
  PetscCallA(MatCreateSheafBatch(PETSC_COMM_WORLD, matrix, ierr))
  PetscCallA(MatSheafBatchAddBand(matrix, rods_per_rank, nodes, bandwidth, bandwidth, ierr))
  PetscCallA(MatSetUp(matrix, ierr))
  PetscCallA(MatGetOwnershipRange(matrix, first_row, end_row, ierr))

  ! Entry (i, j) of a rod is diagonals(i - j, j, rod).
  PetscCallA(MatSheafBatchGetHostValues(matrix, values, ierr))
  diagonals(-bandwidth:bandwidth, 1:nodes, 1:rods_per_rank) => values
  diagonals = -1
  do rod = 1, rods_per_rank
    diagonals(0, :, rod) = 2 + 4d0/(first_row/nodes + rod)
  end do
  PetscCallA(MatSheafBatchRestoreHostValues(matrix, values, ierr))

  PetscCallA(MatCreateVecs(matrix, x, b, ierr))
  PetscCallA(VecSet(b, heating, ierr))
  PetscCallA(KSPCreate(PETSC_COMM_WORLD, solver, ierr))
  PetscCallA(KSPSetOperators(solver, matrix, matrix, ierr))
  PetscCallA(KSPSetType(solver, KSPSHEAFCG, ierr))
  PetscCallA(KSPSetFromOptions(solver, ierr))
  PetscCallA(KSPSolve(solver, b, x, ierr))

  PetscCallA(KSPSheafGetMembers(solver, count, members, ierr))
  do rod = 1, count
    print '("rod ", i0, ": reason ", i0, ", ", i0, " iterations, residual", es9.2)', members(rod)%first_row/nodes + 1, &
      members(rod)%reason, members(rod)%iterations, members(rod)%residual_norm
  end do
  PetscCallA(KSPSheafGetFailure(solver, text, ierr))
  PetscCallA(VecNorm(x, NORM_INFINITY, hottest, ierr))
  if (first_row == 0 .and. text == "") print '("highest temperature", f9.6)', hottest
  if (first_row == 0 .and. text /= "") print '(a)', trim(text)

  PetscCallA(KSPDestroy(solver, ierr))
  PetscCallA(VecDestroy(b, ierr))
  PetscCallA(VecDestroy(x, ierr))
  PetscCallA(MatDestroy(matrix, ierr))
  PetscCallA(PetscFinalize(ierr))
  if (text /= "") stop 1
end program
