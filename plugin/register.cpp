// The ways into the plugin.
#include <cstdio>

#include "plugin/batch_type.hpp"
#include "plugin/compatibility.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

using namespace sheaf::plugin;

PetscErrorCode SheafRegister() {
  std::string refusal;
  const PetscErrorCode code = guarded(__func__, [&] {
    refusal = incompatibility();
    if (!refusal.empty()) return;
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
  if (refusal.empty()) return code;
  // PetscError() takes a communicator, which another MPI would misread.
  std::fprintf(stderr, "Sheaf: %s\n", refusal.c_str());
  return PETSC_ERR_SUP;
}

/// Called by -dll_append and -dll_prepend.
PETSC_EXTERN PetscErrorCode PetscDLLibraryRegister_sheaf() { return SheafRegister(); }

PetscErrorCode SheafGetDeviceName(const char** name) {
  return guarded(__func__, [&] { *name = device().properties().name.c_str(); });
}

PetscErrorCode SheafSynchronize() {
  return guarded(__func__, [] { device().fence(); });
}
