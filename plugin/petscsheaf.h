/* Sheaf's C interface. A program that only loads the plugin with -dll_append needs none of it. */
#ifndef PETSCSHEAF_H
#define PETSCSHEAF_H

#include <petscksp.h>

#define VECSHEAF "sheaf"
#define VECSEQSHEAF "seqsheaf"
#define VECMPISHEAF "mpisheaf"
#define MATAIJSHEAF "aijsheaf"
#define MATSEQAIJSHEAF "seqaijsheaf"
#define MATMPIAIJSHEAF "mpiaijsheaf"
#define MATSHEAFBATCH "sheafbatch"
#define MATCOLORINGSHEAF "sheaf"
#define KSPSHEAFCG "sheafcg"
#define KSPSHEAFBCGS "sheafbcgs"
#define KSPSHEAFGMRES "sheafgmres"
#define KSPSHEAFIDR "sheafidr"
#define PCSHEAFAMG "sheafamg"
#define PCSHEAFILU "sheafilu"
#define PCSHEAFLINE "sheafline"
#define PCSHEAFLU "sheaflu"
#define PCSHEAFSOR "sheafsor"

/* Registers Sheaf's types in a program that links libsheaf. Call it after each PetscInitialize(). */
PETSC_EXTERN PetscErrorCode SheafRegister(void);

/* Names the device that this rank computes on. The string lasts until PetscFinalize(). */
PETSC_EXTERN PetscErrorCode SheafGetDeviceName(const char** name);

/* Waits for this rank's device work. Results never need it; timings do. */
PETSC_EXTERN PetscErrorCode SheafSynchronize(void);

/* The device memory that this rank's part of an aijsheaf or sheafbatch matrix, or of a Sheaf KSP or PC, holds now. */
PETSC_EXTERN PetscErrorCode MatSheafGetDeviceBytes(Mat matrix, PetscInt64* bytes);
PETSC_EXTERN PetscErrorCode KSPSheafGetDeviceBytes(KSP ksp, PetscInt64* bytes);
PETSC_EXTERN PetscErrorCode PCSheafGetDeviceBytes(PC pc, PetscInt64* bytes);

/* Whether device pointers are GPU memory, which only kernels may touch. Otherwise they are ordinary host memory.
   Sheaf's CUDA stream is a blocking one, so kernels on CUDA's legacy default stream are ordered with its work. With any
   other stream, call SheafSynchronize() after getting a pointer, and wait for that stream before restoring it. */
PETSC_EXTERN PetscErrorCode SheafDeviceIsGPU(PetscBool* is_gpu);

/* Copies between host and device memory, either way, after Sheaf's earlier work. It has finished on return. */
PETSC_EXTERN PetscErrorCode SheafMemcpy(void* to, const void* from, size_t bytes);

/* This rank's part of a sheaf vector, in device memory. Leave the vector alone until the array is restored. The first
   pair is logically collective. */
PETSC_EXTERN PetscErrorCode VecSheafGetDeviceArray(Vec vector, PetscScalar** array);
PETSC_EXTERN PetscErrorCode VecSheafRestoreDeviceArray(Vec vector, PetscScalar** array);
PETSC_EXTERN PetscErrorCode VecSheafGetDeviceArrayRead(Vec vector, const PetscScalar** array);
PETSC_EXTERN PetscErrorCode VecSheafRestoreDeviceArrayRead(Vec vector, const PetscScalar** array);

/* A sheafbatch with no members yet. Each rank adds its own groups, if any, and then all call MatSetUp(), which checks
   them and leaves an assembled matrix of zeros. */
PETSC_EXTERN PetscErrorCode MatCreateSheafBatch(MPI_Comm communicator, Mat* matrix);

/* Each adds `count` members of `rows` rows, whose rows and values follow those added before. Not collective.
   Entry (i, j) of a member is, among that member's values:
     dense  number i + j * rows;
     band   number upper + i - j + j * (lower + upper + 1), as for BLAS's gbmv, with the corners unused;
     CSR    in the order of `columns`, which count from 0 in the member. The pattern is copied from host memory. */
PETSC_EXTERN PetscErrorCode MatSheafBatchAddDense(Mat matrix, PetscInt count, PetscInt rows);
PETSC_EXTERN PetscErrorCode MatSheafBatchAddBand(Mat matrix, PetscInt count, PetscInt rows, PetscInt lower,
                                                 PetscInt upper);
PETSC_EXTERN PetscErrorCode MatSheafBatchAddCSR(Mat matrix, PetscInt count, PetscInt rows, const PetscInt row_starts[],
                                                const PetscInt columns[]);

/* Before MatSetUp(): makes the program's own device array the values, as they are. It must outlive the matrix, and be
   changed only between MatSheafBatchGetDeviceValues() and its restore. Not collective. */
PETSC_EXTERN PetscErrorCode MatSheafBatchUseDeviceValues(Mat matrix, PetscScalar* values);

/* The members and the values on this rank. Either pointer may be NULL. */
PETSC_EXTERN PetscErrorCode MatSheafBatchGetSizes(Mat matrix, PetscInt* members, PetscInt64* values);

/* This rank's values, to read and write: in place in device memory, or as a host copy that the restore sends back. The
   matrix cannot be used in between, and needs no assembly afterwards. Logically collective. */
PETSC_EXTERN PetscErrorCode MatSheafBatchGetDeviceValues(Mat matrix, PetscScalar** values);
PETSC_EXTERN PetscErrorCode MatSheafBatchRestoreDeviceValues(Mat matrix, PetscScalar** values);
PETSC_EXTERN PetscErrorCode MatSheafBatchGetHostValues(Mat matrix, PetscScalar** values);
PETSC_EXTERN PetscErrorCode MatSheafBatchRestoreHostValues(Mat matrix, PetscScalar** values);

/* The options of the same names. Every setter is logically collective, counts from the next solve, and leaves
   a KSP of another type alone. KSPGMRESSetRestart() works too. */
PETSC_EXTERN PetscErrorCode KSPSheafGMRESSetRestart(KSP ksp, PetscInt restart);
PETSC_EXTERN PetscErrorCode KSPSheafIDRSetS(KSP ksp, PetscInt s);
PETSC_EXTERN PetscErrorCode KSPSheafSetEquilibrate(KSP ksp, PetscBool equilibrate);
PETSC_EXTERN PetscErrorCode KSPSheafSetFallback(KSP ksp, PetscBool fallback);
PETSC_EXTERN PetscErrorCode KSPSheafSetFallbackRows(KSP ksp, PetscInt rows);
PETSC_EXTERN PetscErrorCode KSPSheafSetMonitorMembers(KSP ksp, PetscBool monitor);

/* How the last solve ended for one member: a connected component of the matrix. */
typedef struct {
  PetscInt first_row; /* its lowest global row */
  PetscInt rows;      /* on all ranks together */
  PetscInt iterations;
  KSPConvergedReason reason;
  PetscReal residual_norm; /* the 2-norm of b - Ax over its rows */
} KSPSheafMember;

/* The members whose first row is on this rank, in row order; after KSPMatSolve(), those of each column in turn. Not
   collective. The KSP owns the array, which lasts until its next solve. */
PETSC_EXTERN PetscErrorCode KSPSheafGetMembers(KSP ksp, PetscInt* count, const KSPSheafMember** members);

/* For each of those, how the method had failed if LU solved it, and otherwise KSP_CONVERGED_ITERATING, which is 0.
   KSP_DIVERGED_ITS means that it had stalled. Not collective; the array lasts as long. */
PETSC_EXTERN PetscErrorCode KSPSheafGetFallbacks(KSP ksp, PetscInt* count, const KSPConvergedReason** reasons);

/* One line on why the last solve failed, or "" if it converged: the first failed member, its reason, and any row
   without a nonzero. The same on every rank; not collective. It lasts until the next solve. */
PETSC_EXTERN PetscErrorCode KSPSheafGetFailure(KSP ksp, const char** description);

/* The members that the next solve will have, with only first_row and rows set. Collective, and sets the KSP up if need
   be. The KSP owns the array, which lasts until the next such call. */
PETSC_EXTERN PetscErrorCode KSPSheafListMembers(KSP ksp, PetscInt* count, const KSPSheafMember** members);

/* A relative tolerance for each of those, in place of the KSP's own and at no cost in speed. They are copied, and last
   until the members change or the KSP is reset. A count of 0 on every rank removes them. Collective. */
PETSC_EXTERN PetscErrorCode KSPSheafSetMemberTolerances(KSP ksp, PetscInt count, const PetscReal tolerances[]);

/* Where a member stands: at the start, after each iteration, and whenever its residual is computed from x. */
typedef struct {
  PetscInt first_row;
  PetscInt rows;
  PetscInt iterations;
  PetscReal residual_norm;
  PetscReal rhs_norm;
  PetscBool verified; /* otherwise the residual is the method's own estimate */
} KSPSheafProgress;

/* A member has converged only once that is said of a verified residual; said of an estimate, it asks for one. */
typedef enum { KSP_SHEAF_PROCEED, KSP_SHEAF_CONVERGED, KSP_SHEAF_DIVERGED } KSPSheafVerdict;

/* Both are called only on the rank that has the member's first row, so they must not communicate. An error ends the
   calls, and the solve returns its code on every rank. The verdict starts as KSP_SHEAF_PROCEED. */
typedef PetscErrorCode KSPSheafStoppingRuleFn(KSP ksp, const KSPSheafProgress* progress, KSPSheafVerdict* verdict,
                                              void* context);
typedef PetscErrorCode KSPSheafLoggerFn(KSP ksp, const KSPSheafProgress* progress, void* context);
typedef PetscErrorCode KSPSheafDestroyFn(void* context);

/* A rule takes the place of the tolerances, but not of the iteration limit. With a rule or a logger, members iterate in
   step, and the host waits for each iteration. NULL removes one. `destroy`, which may be NULL, gets the context when
   another replaces it, or the KSP changes type or is destroyed. Logically collective, but a logger may be on some ranks
   only. */
PETSC_EXTERN PetscErrorCode KSPSheafSetStoppingRule(KSP ksp, KSPSheafStoppingRuleFn* rule, void* context,
                                                    KSPSheafDestroyFn* destroy);
PETSC_EXTERN PetscErrorCode KSPSheafSetLogger(KSP ksp, KSPSheafLoggerFn* logger, void* context,
                                              KSPSheafDestroyFn* destroy);

typedef enum {
  PC_SHEAFLU_STORAGE_AUTO,
  PC_SHEAFLU_STORAGE_DENSE,
  PC_SHEAFLU_STORAGE_BAND,
  PC_SHEAFLU_STORAGE_SPARSE
} PCSheafLUStorage;
typedef enum { PC_SHEAFLU_LU, PC_SHEAFLU_CHOLESKY, PC_SHEAFLU_QR } PCSheafLUFactorization;
typedef enum { PC_SHEAFLU_ORDERING_MINDEGREE, PC_SHEAFLU_ORDERING_NATURAL } PCSheafLUOrdering;

/* The -pc_sheaflu_* options. Every setter is logically collective, counts from the next solve, and leaves a PC of
   another type alone. */
PETSC_EXTERN PetscErrorCode PCSheafLUSetStorage(PC pc, PCSheafLUStorage storage);
PETSC_EXTERN PetscErrorCode PCSheafLUSetFactorization(PC pc, PCSheafLUFactorization kind);
PETSC_EXTERN PetscErrorCode PCSheafLUSetPivot(PC pc, PetscBool pivot);
PETSC_EXTERN PetscErrorCode PCSheafLUSetEquilibrate(PC pc, PetscBool equilibrate);
PETSC_EXTERN PetscErrorCode PCSheafLUSetOrdering(PC pc, PCSheafLUOrdering order);

/* For sparse members that lie on one rank, in place of Sheaf's own. Each argument has an entry for each of this rank's
   rows, and is copied. The entry at a member's k-th row is the global row, or column, that it eliminates k-th; what is
   factored is diag(rows) A diag(columns). A NULL permutation is the same as the other, and a NULL scaling is all ones.
   Two NULLs bring back Sheaf's own. The next factorisation checks them. */
PETSC_EXTERN PetscErrorCode PCSheafLUSetPermutations(PC pc, IS rows, IS columns);
PETSC_EXTERN PetscErrorCode PCSheafLUSetScalings(PC pc, Vec rows, Vec columns);

/* Those of the last factorisation, as new objects for the caller to destroy. Either may be NULL. Collective. */
PETSC_EXTERN PetscErrorCode PCSheafLUGetPermutations(PC pc, IS* rows, IS* columns);
PETSC_EXTERN PetscErrorCode PCSheafLUGetScalings(PC pc, Vec* rows, Vec* columns);

typedef enum {
  PC_SHEAFLU_FACTORED,
  PC_SHEAFLU_SINGULAR,             /* or not finite */
  PC_SHEAFLU_BAD_PIVOT,            /* pivoting is off, and a pivot is zero, too small or not finite */
  PC_SHEAFLU_NOT_POSITIVE_DEFINITE /* for Cholesky; or not symmetric, or not finite */
} PCSheafLUStatus;

/* How the last factorisation ended for one member: a variable block, or else a connected component. */
typedef struct {
  PetscInt first_row; /* its lowest global row */
  PetscInt rows;      /* on all ranks together */
  PCSheafLUStatus status;
  PetscInt failed_step; /* of the elimination, from 0, or -1 */
  PCSheafLUStorage storage;
  PetscBool redone; /* its sparse pivot order was unstable, so it was factored again with pivoting */
} PCSheafLUMember;

/* As KSPSheafGetMembers() and KSPSheafGetFailure(), for the last factorisation. They last until the next one. The
   second takes any of Sheaf's PCs: it names a sheafline's first failed line, or the others' row. */
PETSC_EXTERN PetscErrorCode PCSheafLUGetMembers(PC pc, PetscInt* count, const PCSheafLUMember** members);
PETSC_EXTERN PetscErrorCode PCSheafGetFailure(PC pc, const char** description);

typedef enum {
  PC_SHEAFLINE_DIRECTION_AUTO, /* the matrix's strongest couplings; the others are axes of a DMDA */
  PC_SHEAFLINE_DIRECTION_X,
  PC_SHEAFLINE_DIRECTION_Y,
  PC_SHEAFLINE_DIRECTION_Z
} PCSheafLineDirection;
typedef enum { PC_SHEAFLINE_JACOBI, PC_SHEAFLINE_GAUSS_SEIDEL, PC_SHEAFLINE_SYMMETRIC } PCSheafLineRelaxation;

/* The -pc_sheafline_* options. Every setter is logically collective, counts from the next solve, and leaves a PC of
   another type alone. Of a length, a direction and given lines, the last that was set counts. Setting the direction to
   AUTO has the lines found again, in the values that the matrix has at the next solve. */
PETSC_EXTERN PetscErrorCode PCSheafLineSetLength(PC pc, PetscInt length);
PETSC_EXTERN PetscErrorCode PCSheafLineSetPeriodic(PC pc, PetscBool periodic);
PETSC_EXTERN PetscErrorCode PCSheafLineSetDirection(PC pc, PCSheafLineDirection direction);
PETSC_EXTERN PetscErrorCode PCSheafLineSetRelaxation(PC pc, PCSheafLineRelaxation relaxation);
PETSC_EXTERN PetscErrorCode PCSheafLineSetSweeps(PC pc, PetscInt sweeps);
PETSC_EXTERN PetscErrorCode PCSheafLineSetOmega(PC pc, PetscReal omega);
PETSC_EXTERN PetscErrorCode PCSheafLineSetPartLength(PC pc, PetscInt length);

/* Each index set lists the global block rows of one line, in their order along it. One rank lists the whole line,
   whichever ranks own its rows; lines are numbered in the order of the ranks. A block row on no line is solved alone.
   `periodic` says of each whether its last row is coupled to its first, and may be NULL. All is copied, and lasts until
   PCReset(). The next factorisation refuses lines that overlap or are out of range. Collective. */
PETSC_EXTERN PetscErrorCode PCSheafLineSetLines(PC pc, PetscInt count, const IS lines[], const PetscBool periodic[]);

/* The lines that the next solve will use, from whatever source, in the same form. Any pointer may be NULL. Collective,
   and sets the PC up if need be. The PC owns the arrays and the index sets, which last until the next such call or
   PCReset(). */
PETSC_EXTERN PetscErrorCode PCSheafLineGetLines(PC pc, PetscInt* count, const IS** lines, const PetscBool** periodic);

typedef enum { PC_SHEAFSOR_FORWARD, PC_SHEAFSOR_BACKWARD, PC_SHEAFSOR_SYMMETRIC } PCSheafSORSweep;
typedef enum { PC_SHEAFILU_ORDERING_NATURAL, PC_SHEAFILU_ORDERING_MULTICOLOUR } PCSheafILUOrdering;

/* The -pc_sheafsor_* and -pc_sheafilu_* options. Every setter is logically collective, counts from the next solve, and
   leaves a PC of another type alone. */
PETSC_EXTERN PetscErrorCode PCSheafSORSetSweep(PC pc, PCSheafSORSweep sweep);
PETSC_EXTERN PetscErrorCode PCSheafSORSetOmega(PC pc, PetscReal omega);
PETSC_EXTERN PetscErrorCode PCSheafSORSetSweeps(PC pc, PetscInt sweeps);
PETSC_EXTERN PetscErrorCode PCSheafSORSetPoint(PC pc, PetscBool point);
PETSC_EXTERN PetscErrorCode PCSheafILUSetLevels(PC pc, PetscInt levels);
PETSC_EXTERN PetscErrorCode PCSheafILUSetOrdering(PC pc, PCSheafILUOrdering order);
PETSC_EXTERN PetscErrorCode PCSheafILUSetDiagonal(PC pc, PetscBool diagonal);
PETSC_EXTERN PetscErrorCode PCSheafILUSetPoint(PC pc, PetscBool point);

/* The colour, from 0, that the next solve gives each of this rank's block rows, or rows in the point form; none for a
   sheafilu in natural order. A forward sweep, or an elimination, takes them by ascending colour. The caller destroys
   the index set. Collective, and sets the PC up if need be. */
PETSC_EXTERN PetscErrorCode PCSheafSORGetColours(PC pc, IS* colours);
PETSC_EXTERN PetscErrorCode PCSheafILUGetColours(PC pc, IS* colours);

typedef enum {
  PC_SHEAFAMG_CHEBYSHEV,
  PC_SHEAFAMG_L1JACOBI,
  PC_SHEAFAMG_SOR,
  PC_SHEAFAMG_LINES,
  PC_SHEAFAMG_ILU
} PCSheafAMGSmoother;
typedef enum { PC_SHEAFAMG_CYCLE_V, PC_SHEAFAMG_CYCLE_W } PCSheafAMGCycle;
typedef enum { PC_SHEAFAMG_PRECISION_AUTO, PC_SHEAFAMG_PRECISION_DOUBLE } PCSheafAMGPrecision;

/* The -pc_sheafamg_* options. Every setter is logically collective, counts from the next solve, and leaves a PC of
   another type alone. MatSetNearNullSpace(), PCSetCoordinates() and MatSetBlockSize() describe the problem. */
PETSC_EXTERN PetscErrorCode PCSheafAMGSetSmoother(PC pc, PCSheafAMGSmoother smoother);
PETSC_EXTERN PetscErrorCode PCSheafAMGSetSteps(PC pc, PetscInt steps);
PETSC_EXTERN PetscErrorCode PCSheafAMGSetCycle(PC pc, PCSheafAMGCycle cycle);
PETSC_EXTERN PetscErrorCode PCSheafAMGSetPrecision(PC pc, PCSheafAMGPrecision precision);
PETSC_EXTERN PetscErrorCode PCSheafAMGSetThreshold(PC pc, PetscReal threshold);
PETSC_EXTERN PetscErrorCode PCSheafAMGSetCoarseRows(PC pc, PetscInt rows);
PETSC_EXTERN PetscErrorCode PCSheafAMGSetMaxLevels(PC pc, PetscInt levels);
PETSC_EXTERN PetscErrorCode PCSheafAMGSetRowsPerRank(PC pc, PetscInt rows);
PETSC_EXTERN PetscErrorCode PCSheafAMGSetStaleShare(PC pc, PetscReal share);
PETSC_EXTERN PetscErrorCode PCSheafAMGSetPoint(PC pc, PetscBool point);
PETSC_EXTERN PetscErrorCode PCSheafAMGSetUseCoarseKSP(PC pc, PetscBool use);

/* These two are collective, and set the PC up if need be. The first gives NULL unless a KSP solves the last level and
   this rank has rows of it. The PC owns the KSP, which may be replaced at the next set-up. Any result of the second may
   be NULL. */
PETSC_EXTERN PetscErrorCode PCSheafAMGGetCoarseKSP(PC pc, KSP* ksp);
PETSC_EXTERN PetscErrorCode PCSheafAMGGetLevels(PC pc, PetscInt* levels, PetscReal* operator_complexity,
                                                PetscReal* grid_complexity);

#endif
