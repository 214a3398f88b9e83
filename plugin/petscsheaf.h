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
#define KSPSHEAFCG "sheafcg"
#define KSPSHEAFBCGS "sheafbcgs"

/* Registers Sheaf's types in a program that links libsheaf. Call it after each PetscInitialize(). */
PETSC_EXTERN PetscErrorCode SheafRegister(void);

/* Names the device that this rank computes on. The string lasts until PetscFinalize(). */
PETSC_EXTERN PetscErrorCode SheafGetDeviceName(const char** name);

/* Waits for this rank's device work. Results never need it; timings do. */
PETSC_EXTERN PetscErrorCode SheafSynchronize(void);

/* The device memory that this rank's part of an aijsheaf matrix, or of a Sheaf KSP, holds now. */
PETSC_EXTERN PetscErrorCode MatSheafGetDeviceBytes(Mat matrix, PetscInt64* bytes);
PETSC_EXTERN PetscErrorCode KSPSheafGetDeviceBytes(KSP ksp, PetscInt64* bytes);

/* How the last solve ended for one member: a connected component of the matrix. */
typedef struct {
  PetscInt first_row; /* its lowest global row */
  PetscInt rows;      /* on all ranks together */
  PetscInt iterations;
  KSPConvergedReason reason;
  PetscReal residual_norm; /* the 2-norm of b - Ax over its rows */
} KSPSheafMember;

/* The members whose first row is on this rank, in row order. Not collective. The KSP owns the array, which lasts
   until its next solve. */
PETSC_EXTERN PetscErrorCode KSPSheafGetMembers(KSP ksp, PetscInt* count, const KSPSheafMember** members);

/* One line on why the last solve failed, or "" if it converged: the first failed member, its reason, and any row
   without a nonzero. The same on every rank; not collective. It lasts until the next solve. */
PETSC_EXTERN PetscErrorCode KSPSheafGetFailure(KSP ksp, const char** description);

#endif
