! The calls of petscsheaf.h for Fortran: the same names and arguments, and then ierr. docs/fortran.md has the exceptions.
#include <petsc/finclude/petscksp.h>

#if !defined(MPIU_Comm)
#define MPIU_Comm MPI_Comm
#endif

! Declares the C function `label` as `c`, with the declarations of its arguments between the two.
#define C_FUNCTION(label, arguments) interface; PetscErrorCode function c arguments bind(c, name=label); import
#define END_C end function; end interface

! Each of these defines a subroutine for the C calls of one form.
#define ACTION(routine, label) \
  subroutine routine(ierr); PetscErrorCode, intent(out) :: ierr; \
  C_FUNCTION(label, ()); END_C; \
  ierr = c(); end subroutine

#define SETTER(routine, label, Object, Setting) \
  subroutine routine(o, s, ierr); Object, intent(in) :: o; Setting, intent(in) :: s; PetscErrorCode, intent(out) :: ierr; \
  C_FUNCTION(label, (o, s)); PetscFortranAddr, value :: o; Setting, value :: s; END_C; \
  ierr = c(o%v, s); end subroutine

#define GETTER(routine, label, Object, Answer) \
  subroutine routine(o, a, ierr); Object, intent(in) :: o; Answer, target :: a; PetscErrorCode, intent(out) :: ierr; \
  C_FUNCTION(label, (o, a)); PetscFortranAddr, value :: o; type(c_ptr), value :: a; END_C; \
  ierr = c(o%v, c_loc(a)); end subroutine

#define PAIR_SETTER(routine, label, Part) \
  subroutine routine(o, rows, columns, ierr); PC, intent(in) :: o; Part, intent(in) :: rows, columns; \
  PetscErrorCode, intent(out) :: ierr; \
  C_FUNCTION(label, (o, rows, columns)); PetscFortranAddr, value :: o, rows, columns; END_C; \
  ierr = c(o%v, rows%v, columns%v); end subroutine

#define PAIR_GETTER(routine, label, Part) \
  subroutine routine(o, rows, columns, ierr); PC, intent(in) :: o; Part, target :: rows, columns; \
  PetscErrorCode, intent(out) :: ierr; \
  C_FUNCTION(label, (o, rows, columns)); PetscFortranAddr, value :: o; type(c_ptr), value :: rows, columns; END_C; \
  ierr = c(o%v, unless_null(rows%v), unless_null(columns%v)); end subroutine

#define LIST(routine, label, Object, Item) \
  subroutine routine(o, count, items, ierr); Object, intent(in) :: o; PetscInt, intent(out) :: count; \
  Item, pointer, intent(out) :: items(:); PetscErrorCode, intent(out) :: ierr; type(c_ptr) :: first; \
  C_FUNCTION(label, (o, count, first)); PetscFortranAddr, value :: o; PetscInt :: count; type(c_ptr) :: first; END_C; \
  count = 0; ierr = c(o%v, count, first); call c_f_pointer(start_of(first, count > 0), items, [count]); end subroutine

#define FAILURE(routine, label, Object) \
  subroutine routine(o, description, ierr); Object, intent(in) :: o; character(*), intent(out) :: description; \
  PetscErrorCode, intent(out) :: ierr; type(c_ptr) :: text; \
  C_FUNCTION(label, (o, text)); PetscFortranAddr, value :: o; type(c_ptr) :: text; END_C; \
  ierr = c(o%v, text); if (ierr == 0) call copy_text(text, description); end subroutine

#define CALLBACK(routine, label) \
  subroutine routine(o, callback, context, destroy, ierr); KSP, intent(in) :: o; PetscErrorCode, intent(out) :: ierr; \
  type(c_funptr), value :: callback, destroy; type(c_ptr), value :: context; \
  C_FUNCTION(label, (o, callback, context, destroy)); PetscFortranAddr, value :: o; \
  type(c_funptr), value :: callback, destroy; type(c_ptr), value :: context; END_C; \
  ierr = c(o%v, callback, context, destroy); end subroutine

module petscsheaf
  use, intrinsic :: iso_c_binding
  use petscksp
  implicit none
  private :: nothing, start_of, unless_null, copy_text

  character(*), parameter :: VECSHEAF = "sheaf", VECSEQSHEAF = "seqsheaf", VECMPISHEAF = "mpisheaf"
  character(*), parameter :: MATAIJSHEAF = "aijsheaf", MATSEQAIJSHEAF = "seqaijsheaf", MATMPIAIJSHEAF = "mpiaijsheaf"
  character(*), parameter :: MATSHEAFBATCH = "sheafbatch", MATCOLORINGSHEAF = "sheaf"
  character(*), parameter :: KSPSHEAFCG = "sheafcg", KSPSHEAFBCGS = "sheafbcgs"
  character(*), parameter :: KSPSHEAFGMRES = "sheafgmres", KSPSHEAFIDR = "sheafidr"
  character(*), parameter :: PCSHEAFAMG = "sheafamg", PCSHEAFILU = "sheafilu", PCSHEAFLINE = "sheafline"
  character(*), parameter :: PCSHEAFLU = "sheaflu", PCSHEAFSOR = "sheafsor"

  enum, bind(c) ! KSPSheafVerdict
    enumerator :: KSP_SHEAF_PROCEED, KSP_SHEAF_CONVERGED, KSP_SHEAF_DIVERGED
  end enum
  enum, bind(c) ! PCSheafLUStorage
    enumerator :: PC_SHEAFLU_STORAGE_AUTO, PC_SHEAFLU_STORAGE_DENSE, PC_SHEAFLU_STORAGE_BAND, &
      PC_SHEAFLU_STORAGE_SPARSE
  end enum
  enum, bind(c) ! PCSheafLUFactorization
    enumerator :: PC_SHEAFLU_LU, PC_SHEAFLU_CHOLESKY, PC_SHEAFLU_QR
  end enum
  enum, bind(c) ! PCSheafLUOrdering
    enumerator :: PC_SHEAFLU_ORDERING_MINDEGREE, PC_SHEAFLU_ORDERING_NATURAL
  end enum
  enum, bind(c) ! PCSheafLUStatus
    enumerator :: PC_SHEAFLU_FACTORED, PC_SHEAFLU_SINGULAR, PC_SHEAFLU_BAD_PIVOT, PC_SHEAFLU_NOT_POSITIVE_DEFINITE
  end enum
  enum, bind(c) ! PCSheafLineDirection
    enumerator :: PC_SHEAFLINE_DIRECTION_AUTO, PC_SHEAFLINE_DIRECTION_X, PC_SHEAFLINE_DIRECTION_Y, &
      PC_SHEAFLINE_DIRECTION_Z
  end enum
  enum, bind(c) ! PCSheafLineRelaxation
    enumerator :: PC_SHEAFLINE_JACOBI, PC_SHEAFLINE_GAUSS_SEIDEL, PC_SHEAFLINE_SYMMETRIC
  end enum
  enum, bind(c) ! PCSheafSORSweep
    enumerator :: PC_SHEAFSOR_FORWARD, PC_SHEAFSOR_BACKWARD, PC_SHEAFSOR_SYMMETRIC
  end enum
  enum, bind(c) ! PCSheafILUOrdering
    enumerator :: PC_SHEAFILU_ORDERING_NATURAL, PC_SHEAFILU_ORDERING_MULTICOLOUR
  end enum
  enum, bind(c) ! PCSheafAMGSmoother
    enumerator :: PC_SHEAFAMG_CHEBYSHEV, PC_SHEAFAMG_L1JACOBI, PC_SHEAFAMG_SOR, PC_SHEAFAMG_LINES, PC_SHEAFAMG_ILU
  end enum
  enum, bind(c) ! PCSheafAMGCycle
    enumerator :: PC_SHEAFAMG_CYCLE_V, PC_SHEAFAMG_CYCLE_W
  end enum
  enum, bind(c) ! PCSheafAMGPrecision
    enumerator :: PC_SHEAFAMG_PRECISION_AUTO, PC_SHEAFAMG_PRECISION_DOUBLE
  end enum

  type, bind(c) :: KSPSheafMember
    PetscInt :: first_row, rows, iterations
    PetscEnum :: reason
    PetscReal :: residual_norm
  end type

  type, bind(c) :: KSPSheafProgress
    PetscInt :: first_row, rows, iterations
    PetscReal :: residual_norm, rhs_norm
    PetscBool :: verified
  end type

  type, bind(c) :: PCSheafLUMember
    PetscInt :: first_row, rows
    PetscEnum :: status
    PetscInt :: failed_step
    PetscEnum :: storage
    PetscBool :: redone
  end type

  PetscInt64, target :: nothing

contains

  ! C may give NULL for an empty array, of which Fortran can make no pointer.
  type(c_ptr) function start_of(first, has_items)
    type(c_ptr), intent(in) :: first
    logical, intent(in) :: has_items
    start_of = c_loc(nothing)
    if (has_items) start_of = first
  end function

  ! Where C is to put an object, or NULL for the likes of PETSC_NULL_IS.
  type(c_ptr) function unless_null(handle)
    PetscFortranAddr, target :: handle
    unless_null = merge(c_null_ptr, c_loc(handle), handle == 0)
  end function

  subroutine copy_text(text, to)
    type(c_ptr), intent(in) :: text
    character(*), intent(out) :: to
    character(kind=c_char), pointer :: letters(:)
    integer :: k
    call c_f_pointer(text, letters, [len(to)])
    to = ""
    do k = 1, len(to)
      if (letters(k) == c_null_char) exit
      to(k:k) = letters(k)
    end do
  end subroutine

  ACTION(SheafRegister, "SheafRegister")
  ACTION(SheafSynchronize, "SheafSynchronize")

  subroutine SheafGetDeviceName(description, ierr)
    character(*), intent(out) :: description
    PetscErrorCode, intent(out) :: ierr
    type(c_ptr) :: text
    C_FUNCTION("SheafGetDeviceName", (text)); type(c_ptr) :: text; END_C
    ierr = c(text)
    if (ierr == 0) call copy_text(text, description)
  end subroutine

  subroutine SheafDeviceIsGPU(is_gpu, ierr)
    PetscBool, intent(out) :: is_gpu
    PetscErrorCode, intent(out) :: ierr
    C_FUNCTION("SheafDeviceIsGPU", (is_gpu)); PetscBool :: is_gpu; END_C
    ierr = c(is_gpu)
  end subroutine

  subroutine SheafMemcpy(to, from, bytes, ierr)
    type(c_ptr), value :: to, from
    integer(c_size_t), intent(in) :: bytes
    PetscErrorCode, intent(out) :: ierr
    C_FUNCTION("SheafMemcpy", (to, from, bytes)); type(c_ptr), value :: to, from; integer(c_size_t), value :: bytes; END_C
    ierr = c(to, from, bytes)
  end subroutine

  GETTER(MatSheafGetDeviceBytes, "MatSheafGetDeviceBytes", Mat, PetscInt64)
  GETTER(KSPSheafGetDeviceBytes, "KSPSheafGetDeviceBytes", KSP, PetscInt64)
  GETTER(PCSheafGetDeviceBytes, "PCSheafGetDeviceBytes", PC, PetscInt64)
  GETTER(VecSheafGetDeviceArray, "VecSheafGetDeviceArray", Vec, type(c_ptr))
  GETTER(VecSheafRestoreDeviceArray, "VecSheafRestoreDeviceArray", Vec, type(c_ptr))
  GETTER(VecSheafGetDeviceArrayRead, "VecSheafGetDeviceArrayRead", Vec, type(c_ptr))
  GETTER(VecSheafRestoreDeviceArrayRead, "VecSheafRestoreDeviceArrayRead", Vec, type(c_ptr))

  subroutine MatCreateSheafBatch(communicator, matrix, ierr)
    MPIU_Comm, intent(in) :: communicator
    Mat :: matrix
    PetscErrorCode, intent(out) :: ierr
    PetscCall(MatCreate(communicator, matrix, ierr))
    PetscCall(MatSetType(matrix, MATSHEAFBATCH, ierr))
  end subroutine

  subroutine MatSheafBatchAddDense(matrix, count, rows, ierr)
    Mat, intent(in) :: matrix
    PetscInt, intent(in) :: count, rows
    PetscErrorCode, intent(out) :: ierr
    C_FUNCTION("MatSheafBatchAddDense", (o, count, rows)); PetscFortranAddr, value :: o
    PetscInt, value :: count, rows; END_C
    ierr = c(matrix%v, count, rows)
  end subroutine

  subroutine MatSheafBatchAddBand(matrix, count, rows, lower, upper, ierr)
    Mat, intent(in) :: matrix
    PetscInt, intent(in) :: count, rows, lower, upper
    PetscErrorCode, intent(out) :: ierr
    C_FUNCTION("MatSheafBatchAddBand", (o, count, rows, lower, upper)); PetscFortranAddr, value :: o
    PetscInt, value :: count, rows, lower, upper; END_C
    ierr = c(matrix%v, count, rows, lower, upper)
  end subroutine

  subroutine MatSheafBatchAddCSR(matrix, count, rows, row_starts, columns, ierr)
    Mat, intent(in) :: matrix
    PetscInt, intent(in) :: count, rows, row_starts(*), columns(*)
    PetscErrorCode, intent(out) :: ierr
    C_FUNCTION("MatSheafBatchAddCSR", (o, count, rows, row_starts, columns)); PetscFortranAddr, value :: o
    PetscInt, value :: count, rows; PetscInt, intent(in) :: row_starts(*), columns(*); END_C
    ierr = c(matrix%v, count, rows, row_starts, columns)
  end subroutine

  subroutine MatSheafBatchGetSizes(matrix, members, values, ierr)
    Mat, intent(in) :: matrix
    PetscInt, intent(out) :: members
    PetscInt64, intent(out) :: values
    PetscErrorCode, intent(out) :: ierr
    C_FUNCTION("MatSheafBatchGetSizes", (o, members, values)); PetscFortranAddr, value :: o
    PetscInt :: members; PetscInt64 :: values; END_C
    ierr = c(matrix%v, members, values)
  end subroutine

  SETTER(MatSheafBatchUseDeviceValues, "MatSheafBatchUseDeviceValues", Mat, type(c_ptr))
  GETTER(MatSheafBatchGetDeviceValues, "MatSheafBatchGetDeviceValues", Mat, type(c_ptr))
  GETTER(MatSheafBatchRestoreDeviceValues, "MatSheafBatchRestoreDeviceValues", Mat, type(c_ptr))

  subroutine MatSheafBatchGetHostValues(matrix, values, ierr)
    Mat, intent(in) :: matrix
    PetscScalar, pointer, intent(out) :: values(:)
    PetscErrorCode, intent(out) :: ierr
    PetscInt :: members
    PetscInt64 :: count
    type(c_ptr) :: first
    C_FUNCTION("MatSheafBatchGetHostValues", (o, first)); PetscFortranAddr, value :: o; type(c_ptr) :: first; END_C
    PetscCall(MatSheafBatchGetSizes(matrix, members, count, ierr))
    ierr = c(matrix%v, first)
    if (ierr == 0) call c_f_pointer(start_of(first, count > 0), values, [count])
  end subroutine

  subroutine MatSheafBatchRestoreHostValues(matrix, values, ierr)
    Mat, intent(in) :: matrix
    PetscScalar, pointer :: values(:)
    PetscErrorCode, intent(out) :: ierr
    type(c_ptr) :: first
    C_FUNCTION("MatSheafBatchRestoreHostValues", (o, first)); PetscFortranAddr, value :: o; type(c_ptr) :: first; END_C
    ierr = c(matrix%v, first)
    if (ierr == 0) nullify (values)
  end subroutine

  SETTER(KSPSheafGMRESSetRestart, "KSPSheafGMRESSetRestart", KSP, PetscInt)
  SETTER(KSPSheafIDRSetS, "KSPSheafIDRSetS", KSP, PetscInt)
  SETTER(KSPSheafSetEquilibrate, "KSPSheafSetEquilibrate", KSP, PetscBool)
  SETTER(KSPSheafSetFallback, "KSPSheafSetFallback", KSP, PetscBool)
  SETTER(KSPSheafSetFallbackRows, "KSPSheafSetFallbackRows", KSP, PetscInt)
  SETTER(KSPSheafSetMonitorMembers, "KSPSheafSetMonitorMembers", KSP, PetscBool)
  LIST(KSPSheafGetMembers, "KSPSheafGetMembers", KSP, type(KSPSheafMember))
  LIST(KSPSheafListMembers, "KSPSheafListMembers", KSP, type(KSPSheafMember))
  LIST(KSPSheafGetFallbacks, "KSPSheafGetFallbacks", KSP, PetscEnum)
  FAILURE(KSPSheafGetFailure, "KSPSheafGetFailure", KSP)
  CALLBACK(KSPSheafSetStoppingRule, "KSPSheafSetStoppingRule")
  CALLBACK(KSPSheafSetLogger, "KSPSheafSetLogger")

  subroutine KSPSheafSetMemberTolerances(solver, count, tolerances, ierr)
    KSP, intent(in) :: solver
    PetscInt, intent(in) :: count
    PetscReal, intent(in) :: tolerances(*)
    PetscErrorCode, intent(out) :: ierr
    C_FUNCTION("KSPSheafSetMemberTolerances", (o, count, tolerances)); PetscFortranAddr, value :: o
    PetscInt, value :: count; PetscReal, intent(in) :: tolerances(*); END_C
    ierr = c(solver%v, count, tolerances)
  end subroutine

  SETTER(PCSheafLUSetStorage, "PCSheafLUSetStorage", PC, PetscEnum)
  SETTER(PCSheafLUSetFactorization, "PCSheafLUSetFactorization", PC, PetscEnum)
  SETTER(PCSheafLUSetPivot, "PCSheafLUSetPivot", PC, PetscBool)
  SETTER(PCSheafLUSetEquilibrate, "PCSheafLUSetEquilibrate", PC, PetscBool)
  SETTER(PCSheafLUSetOrdering, "PCSheafLUSetOrdering", PC, PetscEnum)
  PAIR_SETTER(PCSheafLUSetPermutations, "PCSheafLUSetPermutations", IS)
  PAIR_SETTER(PCSheafLUSetScalings, "PCSheafLUSetScalings", Vec)
  PAIR_GETTER(PCSheafLUGetPermutations, "PCSheafLUGetPermutations", IS)
  PAIR_GETTER(PCSheafLUGetScalings, "PCSheafLUGetScalings", Vec)
  LIST(PCSheafLUGetMembers, "PCSheafLUGetMembers", PC, type(PCSheafLUMember))
  FAILURE(PCSheafGetFailure, "PCSheafGetFailure", PC)

  SETTER(PCSheafLineSetLength, "PCSheafLineSetLength", PC, PetscInt)
  SETTER(PCSheafLineSetPeriodic, "PCSheafLineSetPeriodic", PC, PetscBool)
  SETTER(PCSheafLineSetDirection, "PCSheafLineSetDirection", PC, PetscEnum)
  SETTER(PCSheafLineSetRelaxation, "PCSheafLineSetRelaxation", PC, PetscEnum)
  SETTER(PCSheafLineSetSweeps, "PCSheafLineSetSweeps", PC, PetscInt)
  SETTER(PCSheafLineSetOmega, "PCSheafLineSetOmega", PC, PetscReal)
  SETTER(PCSheafLineSetPartLength, "PCSheafLineSetPartLength", PC, PetscInt)

  subroutine PCSheafLineSetLines(preconditioner, count, lines, periodic, ierr)
    PC, intent(in) :: preconditioner
    PetscInt, intent(in) :: count
    IS, intent(in) :: lines(*)
    PetscBool, intent(in) :: periodic(*)
    PetscErrorCode, intent(out) :: ierr
    C_FUNCTION("PCSheafLineSetLines", (o, count, lines, periodic)); PetscFortranAddr, value :: o
    PetscInt, value :: count; PetscFortranAddr, intent(in) :: lines(*); PetscBool, intent(in) :: periodic(*); END_C
    ierr = c(preconditioner%v, count, lines(:count)%v, periodic)
  end subroutine

  subroutine PCSheafLineGetLines(preconditioner, count, lines, periodic, ierr)
    PC, intent(in) :: preconditioner
    PetscInt, intent(out) :: count
    IS, pointer, intent(out) :: lines(:)
    PetscBool, pointer, intent(out) :: periodic(:)
    PetscErrorCode, intent(out) :: ierr
    type(c_ptr) :: first_line, first_flag
    C_FUNCTION("PCSheafLineGetLines", (o, count, lines, periodic)); PetscFortranAddr, value :: o
    PetscInt :: count; type(c_ptr) :: lines, periodic; END_C
    count = 0
    ierr = c(preconditioner%v, count, first_line, first_flag)
    call c_f_pointer(start_of(first_line, count > 0), lines, [count])
    call c_f_pointer(start_of(first_flag, count > 0), periodic, [count])
  end subroutine

  SETTER(PCSheafSORSetSweep, "PCSheafSORSetSweep", PC, PetscEnum)
  SETTER(PCSheafSORSetOmega, "PCSheafSORSetOmega", PC, PetscReal)
  SETTER(PCSheafSORSetSweeps, "PCSheafSORSetSweeps", PC, PetscInt)
  SETTER(PCSheafSORSetPoint, "PCSheafSORSetPoint", PC, PetscBool)
  GETTER(PCSheafSORGetColours, "PCSheafSORGetColours", PC, IS)

  SETTER(PCSheafILUSetLevels, "PCSheafILUSetLevels", PC, PetscInt)
  SETTER(PCSheafILUSetOrdering, "PCSheafILUSetOrdering", PC, PetscEnum)
  SETTER(PCSheafILUSetDiagonal, "PCSheafILUSetDiagonal", PC, PetscBool)
  SETTER(PCSheafILUSetPoint, "PCSheafILUSetPoint", PC, PetscBool)
  GETTER(PCSheafILUGetColours, "PCSheafILUGetColours", PC, IS)

  SETTER(PCSheafAMGSetSmoother, "PCSheafAMGSetSmoother", PC, PetscEnum)
  SETTER(PCSheafAMGSetSteps, "PCSheafAMGSetSteps", PC, PetscInt)
  SETTER(PCSheafAMGSetCycle, "PCSheafAMGSetCycle", PC, PetscEnum)
  SETTER(PCSheafAMGSetPrecision, "PCSheafAMGSetPrecision", PC, PetscEnum)
  SETTER(PCSheafAMGSetThreshold, "PCSheafAMGSetThreshold", PC, PetscReal)
  SETTER(PCSheafAMGSetCoarseRows, "PCSheafAMGSetCoarseRows", PC, PetscInt)
  SETTER(PCSheafAMGSetMaxLevels, "PCSheafAMGSetMaxLevels", PC, PetscInt)
  SETTER(PCSheafAMGSetRowsPerRank, "PCSheafAMGSetRowsPerRank", PC, PetscInt)
  SETTER(PCSheafAMGSetStaleShare, "PCSheafAMGSetStaleShare", PC, PetscReal)
  SETTER(PCSheafAMGSetPoint, "PCSheafAMGSetPoint", PC, PetscBool)
  SETTER(PCSheafAMGSetUseCoarseKSP, "PCSheafAMGSetUseCoarseKSP", PC, PetscBool)
  GETTER(PCSheafAMGGetCoarseKSP, "PCSheafAMGGetCoarseKSP", PC, KSP)

  subroutine PCSheafAMGGetLevels(preconditioner, levels, operator_complexity, grid_complexity, ierr)
    PC, intent(in) :: preconditioner
    PetscInt, intent(out) :: levels
    PetscReal, intent(out) :: operator_complexity, grid_complexity
    PetscErrorCode, intent(out) :: ierr
    C_FUNCTION("PCSheafAMGGetLevels", (o, levels, operators, grids)); PetscFortranAddr, value :: o
    PetscInt :: levels; PetscReal :: operators, grids; END_C
    ierr = c(preconditioner%v, levels, operator_complexity, grid_complexity)
  end subroutine

end module
