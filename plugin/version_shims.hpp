// Everything that differs between PETSc 3.18 and 3.26.
#pragma once

#include <petsc/private/kspimpl.h>
#include <petsc/private/matimpl.h>
#include <petsc/private/pcimpl.h>
#include <petsc/private/vecimpl.h>

#include <type_traits>

#include "plugin/petscsheaf.h"
#include "plugin/scalars.hpp"

#if PetscDefined(USE_DEBUG)
// An optimised PETSc has none, and must get as far as being refused.
#pragma weak petscstack
#endif

#if PETSC_VERSION_LT(3, 19, 0)
#define PETSC_SUCCESS 0
#endif

namespace sheaf::plugin {

/// False where VecSetType() is known to keep a vector's values.
inline constexpr bool retyping_may_drop_values = PETSC_VERSION_LT(3, 25, 0);

/// Whether MatGetValues() heeds MAT_ROW_ORIENTED.
inline constexpr bool gets_values_as_oriented = PETSC_VERSION_GE(3, 26, 0);

/// Whether a matrix may be filled without MatSetUp() or preallocation.
inline constexpr bool matrices_set_themselves_up = PETSC_VERSION_GE(3, 19, 0);

/// What VecPointwiseDivide() makes of 0/0: one, or zero.
inline constexpr bool zero_by_zero_is_one = PETSC_VERSION_GE(3, 26, 0);

template <class T>
PetscErrorCode delete_with_container(PetscContainer container) {
#if PETSC_VERSION_LT(3, 23, 0)
  return PetscContainerSetUserDestroy(container, [](void* object) -> PetscErrorCode {
    delete static_cast<T*>(object);
    return PETSC_SUCCESS;
  });
#else
  return PetscContainerSetCtxDestroy(container, [](auto pointer) -> PetscErrorCode {
    delete *reinterpret_cast<T**>(pointer);
    return PETSC_SUCCESS;
  });
#endif
}

/// Hands a product its data, which it deletes when it is cleared.
template <class T>
void keep_with_product(Mat_Product& product, T* data) {
  product.data = data;
  product.destroy = [](auto pointer) -> PetscErrorCode {
    delete (PETSC_VERSION_LT(3, 25, 0) ? reinterpret_cast<T*>(pointer) : *reinterpret_cast<T**>(pointer));
    return PETSC_SUCCESS;
  };
}

/// Whether a matrix keeps the objects composed with it when MatTranspose() rebuilds it.
inline constexpr bool merging_keeps_attachments = PETSC_VERSION_GE(3, 19, 0);

/// Fails for a virtual transpose that has been scaled or shifted, as newer PETScs allow.
inline PetscErrorCode require_plain_transpose([[maybe_unused]] Mat matrix) {
#ifdef MAT_SHELL_NOT_ALLOWED
  void* none = MAT_SHELL_NOT_ALLOWED;
  auto* scalar = static_cast<PetscScalar*>(none);
  auto* vector = static_cast<Vec*>(none);
  auto* indices = static_cast<IS*>(none);
  return MatShellGetScalingShifts(matrix, scalar, scalar, vector, vector, vector, static_cast<Mat*>(none), indices,
                                  indices);
#else
  return PETSC_SUCCESS;
#endif
}

/// Sets the operation that 3.20 added, where it exists.
template <class Operations, class Function>
void set_maxpby([[maybe_unused]] Operations& operations, [[maybe_unused]] Function function) {
  if constexpr (requires { operations.maxpby; }) operations.maxpby = function;
}

/// Likewise for a PC's transposed application to a dense matrix.
template <class Operations, class Function>
void set_matapplytranspose([[maybe_unused]] Operations& operations, [[maybe_unused]] Function function) {
  if constexpr (requires { operations.matapplytranspose; }) operations.matapplytranspose = function;
}

/// Whether KSPMatSolve() has a transposed form. Before it had, it also neither cleared the flag that
/// KSPSolveTranspose() leaves nor heeded -ksp_error_if_not_converged.
template <class Solver = KSP>
inline constexpr bool has_transposed_matsolve = requires(Solver ksp, Mat b) {
  KSPMatSolveTranspose(ksp, b, b);
};

/// Whether richardson's KSPMatSolve() calls PCApplyRichardson() itself, and not through KSPSolve().
inline constexpr bool matsolve_applies_richardson = PETSC_VERSION_GE(3, 26, 0);

/// Calls the function of PCSetPreSolve(), where that exists. PETSc passes it over if the PC's type has one of its own.
template <class Preconditioner>
PetscErrorCode call_programs_presolve([[maybe_unused]] Preconditioner pc, [[maybe_unused]] KSP ksp) {
  if constexpr (requires { pc->presolve; }) {
    if (pc->presolve != nullptr) return pc->presolve(pc, ksp);
  }
  return PETSC_SUCCESS;
}

/// Whether -ksp_diagonal_scale, which 3.26 removed, is on.
template <class Solver>
bool scales_diagonally([[maybe_unused]] Solver ksp) {
  if constexpr (requires { ksp->dscale; }) return ksp->dscale;
  return false;
}

/// Calls `use` with the viewer and format of -ksp_converged_reason, if that was given. It returns an error code.
template <class Solver, class Use>
PetscErrorCode with_reason_viewer(Solver ksp, const Use& use) {
  PetscFunctionBegin;
  if constexpr (requires { ksp->convergedreasonviewer; }) {
    if (ksp->convergedreasonviewer != nullptr) PetscCall(use(ksp->convergedreasonviewer, ksp->convergedreasonformat));
  } else {
    PetscViewer viewer = nullptr;
    PetscViewerFormat format = PETSC_VIEWER_DEFAULT;
    PetscCall(PetscOptionsGetViewer(ksp->hdr.comm, ksp->hdr.options, ksp->hdr.prefix, "-ksp_converged_reason", &viewer,
                                    &format, nullptr));
    if (viewer != nullptr) PetscCall(use(viewer, format));
#if PETSC_VERSION_GE(3, 21, 0) && PETSC_VERSION_LT(3, 22, 0)
    PetscCall(PetscOptionsRestoreViewer(&viewer));
#else
    PetscCall(PetscViewerDestroy(&viewer));
#endif
  }
  PetscFunctionReturn(PETSC_SUCCESS);
}

}  // namespace sheaf::plugin
