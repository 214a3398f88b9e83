! Makes each form of call in the Fortran module. The last of several ranks has no members.
#include <petsc/finclude/petscksp.h>
#define EXPECT(condition) if (.not. (condition)) call fail(__LINE__)
#define I(number) int(number, kind(first_row))

module callbacks
  use petscsheaf
  implicit none
contains
  ! Gives up on members of two rows, and asks the others for a small residual.
  PetscErrorCode function rule(solver, progress, verdict, context) bind(c)
    type(c_ptr), value :: solver, context
    type(KSPSheafProgress), intent(in) :: progress
    PetscEnum, intent(inout) :: verdict
    if (progress%residual_norm < 1d-9*progress%rhs_norm) verdict = KSP_SHEAF_CONVERGED
    if (progress%rows == 2) verdict = KSP_SHEAF_DIVERGED
    rule = 0
  end function

  PetscErrorCode function logger(solver, progress, context) bind(c)
    type(c_ptr), value :: solver
    type(KSPSheafProgress), intent(in) :: progress
    integer(c_int) :: context
    if (progress%verified .and. progress%iterations > 0) context = context + 1
    logger = 0
  end function

  subroutine fail(line)
    integer, intent(in) :: line
    print '("the expectation on line ", i0, " failed")', line
    error stop
  end subroutine
end module

program calls
  use callbacks
  implicit none
  ! [2 1; 0 4], by columns; diag(1, 2, 4); and [0 1 0; 1 0 1; 0 0 2], by rows.
  PetscScalar, target :: entries(11) = [2, 0, 1, 4, 1, 2, 4, 1, 1, 1, 2]
  PetscScalar, parameter :: one = 1, solution(8) = [0.375, 0.25, 1., 0.5, 0.25, 0.5, 1., 0.5]
  Mat :: batch, matrix
  Vec :: x, b
  KSP :: solver
  PC :: preconditioner
  PetscInt :: first_row, end_row, count, each
  PetscMPIInt :: rank, ranks
  PetscErrorCode :: ierr
  character(200) :: text

  PetscCallA(PetscInitialize(ierr))
  PetscCallMPIA(MPI_Comm_rank(PETSC_COMM_WORLD, rank, ierr))
  PetscCallMPIA(MPI_Comm_size(PETSC_COMM_WORLD, ranks, ierr))
  each = merge(0, 1, rank > 0 .and. rank == ranks - 1)
  call make_batch()
  call iterate()
  call factor()
  call relax()
  call coarsen()
  PetscCallA(VecDestroy(b, ierr))
  PetscCallA(VecDestroy(x, ierr))
  PetscCallA(MatDestroy(matrix, ierr))
  PetscCallA(MatDestroy(batch, ierr))
  PetscCallA(PetscFinalize(ierr))

contains

  subroutine make_batch()
    PetscScalar, pointer :: values(:)
    PetscInt64 :: number
    PetscBool :: is_gpu
    type(c_ptr) :: on_device
    PetscCallA(MatCreateSheafBatch(PETSC_COMM_WORLD, batch, ierr))
    PetscCallA(MatSheafBatchAddDense(batch, each, I(2), ierr))
    PetscCallA(MatSheafBatchAddBand(batch, each, I(3), I(0), I(0), ierr))
    PetscCallA(MatSheafBatchAddCSR(batch, each, I(3), [I(0), I(1), I(3), I(4)], [I(1), I(0), I(2), I(2)], ierr))
    PetscCallA(MatSetUp(batch, ierr))
    PetscCallA(MatGetOwnershipRange(batch, first_row, end_row, ierr))
    PetscCallA(MatSheafBatchGetSizes(batch, count, number, ierr))
    EXPECT(count == 3*each .and. number == 11*each)
    PetscCallA(MatSheafBatchGetDeviceValues(batch, on_device, ierr))
    PetscCallA(SheafMemcpy(on_device, c_loc(entries), each*c_sizeof(entries), ierr))
    PetscCallA(MatSheafBatchRestoreDeviceValues(batch, on_device, ierr))
    PetscCallA(MatSheafBatchGetHostValues(batch, values, ierr))
    EXPECT(size(values) == number .and. all(values == entries(:number)))
    PetscCallA(MatSheafBatchRestoreHostValues(batch, values, ierr))
    EXPECT(.not. (associated(values) .or. c_associated(on_device)))
    PetscCallA(MatSheafGetDeviceBytes(batch, number, ierr))
    EXPECT(number >= each*c_sizeof(entries))
    PetscCallA(SheafSynchronize(ierr))
    PetscCallA(SheafDeviceIsGPU(is_gpu, ierr))
    PetscCallA(SheafGetDeviceName(text, ierr))
    EXPECT(len_trim(text) > 2 .and. scan(text, c_null_char) == 0 .and. (logical(is_gpu) .neqv. text(:3) == "CPU"))
    PetscCallA(MatCreateVecs(batch, x, b, ierr))
    PetscCallA(VecSet(b, one, ierr))
    PetscCallA(MatConvert(batch, MATAIJ, MAT_INITIAL_MATRIX, matrix, ierr))
  end subroutine

  subroutine start(operator, method, pc_type)
    Mat :: operator
    character(*) :: method, pc_type
    PetscCallA(KSPCreate(PETSC_COMM_WORLD, solver, ierr))
    PetscCallA(KSPSetOperators(solver, operator, operator, ierr))
    PetscCallA(KSPSetType(solver, method, ierr))
    PetscCallA(KSPGetPC(solver, preconditioner, ierr))
    PetscCallA(PCSetType(preconditioner, pc_type, ierr))
  end subroutine

  subroutine expect_solution()
    PetscScalar, target :: found(8)
    type(c_ptr) :: on_device
    PetscCallA(KSPSolve(solver, b, x, ierr))
    PetscCallA(VecSheafGetDeviceArrayRead(x, on_device, ierr))
    PetscCallA(SheafMemcpy(c_loc(found), on_device, each*c_sizeof(found), ierr))
    PetscCallA(VecSheafRestoreDeviceArrayRead(x, on_device, ierr))
    EXPECT(all(abs(found(:8*each) - solution(:8*each)) < 1d-9))
  end subroutine

  subroutine finish()
    PetscCallA(KSPView(solver, PETSC_VIEWER_STDOUT_WORLD, ierr))
    PetscCallA(KSPDestroy(solver, ierr))
  end subroutine

  subroutine iterate()
    type(KSPSheafMember), pointer :: members(:)
    PetscEnum, pointer :: fallbacks(:)
    integer(c_int), target :: verified
    call start(batch, KSPSHEAFGMRES, PCNONE)
    PetscCallA(KSPSheafGMRESSetRestart(solver, I(7), ierr))
    PetscCallA(KSPSheafSetFallback(solver, PETSC_FALSE, ierr))
    PetscCallA(KSPSheafListMembers(solver, count, members, ierr))
    PetscCallA(KSPSheafSetMemberTolerances(solver, count, [1d-12, 1d-12, 1d-12], ierr))
    call expect_solution()
    PetscCallA(KSPSheafGetMembers(solver, count, members, ierr))
    EXPECT(size(members) == 3*each .and. all(members%reason > 0) .and. all(members%residual_norm < 1d-11))
    EXPECT(sum(members%rows) == 8*each .and. sum(members%first_row - first_row) == 7*each)
    PetscCallA(KSPSheafGetFallbacks(solver, count, fallbacks, ierr))
    EXPECT(size(fallbacks) == 3*each .and. all(fallbacks == 0))

    verified = 0
    PetscCallA(KSPSheafSetStoppingRule(solver, c_funloc(rule), c_null_ptr, c_null_funptr, ierr))
    PetscCallA(KSPSheafSetLogger(solver, c_funloc(logger), c_loc(verified), c_null_funptr, ierr))
    PetscCallA(KSPSolve(solver, b, x, ierr))
    PetscCallA(KSPSheafGetMembers(solver, count, members, ierr))
    EXPECT(all(members%reason < 0 .eqv. members%rows == 2) .and. verified == 2*each)
    PetscCallA(KSPSheafGetFailure(solver, text, ierr))
    EXPECT(index(text, "member 0 (2 rows from row 0)") > 0)
    PetscCallA(KSPSheafGetFailure(solver, text(:4), ierr))
    EXPECT(text(5:5) /= c_null_char)
    call finish()
  end subroutine

  subroutine factor()
    type(PCSheafLUMember), pointer :: members(:)
    IS :: order
    Vec :: rows, columns
    PetscReal :: largest
    call start(batch, KSPPREONLY, PCSHEAFLU)
    PetscCallA(PCSheafLUSetStorage(preconditioner, PC_SHEAFLU_STORAGE_SPARSE, ierr))
    PetscCallA(PCSheafLUSetScalings(preconditioner, b, PETSC_NULL_VEC, ierr))
    call expect_solution()
    PetscCallA(PCSheafLUGetScalings(preconditioner, rows, columns, ierr))
    PetscCallA(VecNorm(rows, NORM_INFINITY, largest, ierr))
    EXPECT(largest == 1)
    PetscCallA(VecDestroy(rows, ierr))
    PetscCallA(VecDestroy(columns, ierr))
    PetscCallA(PCSheafLUGetPermutations(preconditioner, order, PETSC_NULL_IS, ierr))
    PetscCallA(ISGetLocalSize(order, count, ierr))
    EXPECT(count == 8*each)
    PetscCallA(ISDestroy(order, ierr))

    PetscCallA(PCSheafLUSetStorage(preconditioner, PC_SHEAFLU_STORAGE_DENSE, ierr))
    PetscCallA(PCSheafLUSetPivot(preconditioner, PETSC_FALSE, ierr))
    PetscCallA(KSPSolve(solver, b, x, ierr))
    PetscCallA(PCSheafLUGetMembers(preconditioner, count, members, ierr))
    EXPECT(all(members%status == PC_SHEAFLU_BAD_PIVOT .eqv. members%first_row == first_row + 5))
    EXPECT(sum(members%failed_step) == -2*each .and. all(members%storage == PC_SHEAFLU_STORAGE_DENSE))
    EXPECT(count == 3*each .and. .not. any(members%redone))
    PetscCallA(PCSheafGetFailure(preconditioner, text, ierr))
    EXPECT(index(text, "member 2") > 0)
    call finish()
  end subroutine

  subroutine relax()
    IS :: line(1), colours
    IS, pointer :: lines(:)
    PetscBool, pointer :: periodic(:)
    PetscInt :: rows
    PetscCallA(MatSetOption(matrix, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE, ierr))
    PetscCallA(MatShift(matrix, 3*one, ierr))
    call start(matrix, KSPSHEAFIDR, PCSHEAFLINE)
    PetscCallA(PCSheafLineSetOmega(preconditioner, 0.75d0, ierr))
    PetscCallA(ISCreateStride(PETSC_COMM_SELF, 8*each, first_row, I(1), line(1), ierr))
    PetscCallA(PCSheafLineSetLines(preconditioner, each, line, [PETSC_TRUE], ierr))
    PetscCallA(ISDestroy(line(1), ierr))
    PetscCallA(KSPSolve(solver, b, x, ierr))
    PetscCallA(PCSheafLineGetLines(preconditioner, count, lines, periodic, ierr))
    EXPECT(size(lines) == each .and. all(periodic))
    if (each > 0) then
      PetscCallA(ISGetLocalSize(lines(1), rows, ierr))
      EXPECT(rows == 8)
    end if
    call finish()

    call start(matrix, KSPSHEAFBCGS, PCSHEAFSOR)
    PetscCallA(PCSheafSORSetSweep(preconditioner, PC_SHEAFSOR_BACKWARD, ierr))
    PetscCallA(PCSheafSORGetColours(preconditioner, colours, ierr))
    PetscCallA(ISGetLocalSize(colours, rows, ierr))
    EXPECT(rows == 8*each)
    PetscCallA(ISDestroy(colours, ierr))
    call finish()
  end subroutine

  subroutine coarsen()
    PetscReal :: operator_complexity, grid_complexity
    call start(matrix, KSPPREONLY, PCSHEAFAMG)
    PetscCallA(PCSheafAMGGetLevels(preconditioner, count, operator_complexity, grid_complexity, ierr))
    EXPECT(count == 1 .and. operator_complexity == 1 .and. grid_complexity == 1)
    call finish()
  end subroutine
end program
