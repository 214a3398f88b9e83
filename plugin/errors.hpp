// Exceptions inside, PETSc's error codes at every callback.
#pragma once

#include "plugin/version_shims.hpp"

namespace sheaf::plugin {

/// An error that PETSc has already raised.
struct PetscFailure {
  PetscErrorCode code;
};

/// Throws a PetscFailure. For want of memory it is also an Error, which Communicator::together() shares.
[[noreturn]] void throw_failure(PetscErrorCode code);

inline void check(PetscErrorCode code) {
  if (code != PETSC_SUCCESS) throw_failure(code);
}

/// Raises the exception being handled as a PETSc error.
PetscErrorCode raise_current_exception(const char* function) noexcept;

/// The body of every function that PETSc or a C program calls. `function` names it in PETSc's traceback.
template <class Body>
PetscErrorCode guarded(const char* function, const Body& body) noexcept {
  try {
    body();
    return PETSC_SUCCESS;
  } catch (...) {
    return raise_current_exception(function);
  }
}

}  // namespace sheaf::plugin
