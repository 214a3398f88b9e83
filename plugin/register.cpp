// The ways into the plugin.
#include "kernels/backend/error.hpp"
#include "plugin/batch_type.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

using namespace sheaf::plugin;

namespace {

/// The plugin uses PETSc's private structures, whose layout changes with each release.
void check_petsc_version() {
  PetscInt major = 0;
  PetscInt minor = 0;
  check(PetscGetVersionNumber(&major, &minor, nullptr, nullptr));
  if (major == PETSC_VERSION_MAJOR && minor == PETSC_VERSION_MINOR) return;
  using std::to_string;
  throw sheaf::Error(sheaf::Error::Cause::unsupported, "this libsheaf was built for PETSc " +
                                                           to_string(PETSC_VERSION_MAJOR) + "." +
                                                           to_string(PETSC_VERSION_MINOR) + ", but the program uses " +
                                                           to_string(major) + "." + to_string(minor));
}

}  // namespace

PetscErrorCode SheafRegister() {
  return guarded(__func__, [] {
    check_petsc_version();
    if (!start_runtime()) return;
    register_vector_types();
    register_matrix_types();
    register_batch_type();
    register_colouring_type();
    register_krylov_types();
    register_direct_types();
    register_line_type();
    register_sor_type();
    register_ilu_type();
    register_amg_type();
  });
}

/// Called by -dll_append and -dll_prepend.
PETSC_EXTERN PetscErrorCode PetscDLLibraryRegister_sheaf() { return SheafRegister(); }

PetscErrorCode SheafGetDeviceName(const char** name) {
  return guarded(__func__, [&] { *name = device().properties().name.c_str(); });
}

PetscErrorCode SheafSynchronize() {
  return guarded(__func__, [] { device().fence(); });
}
