// Reading a type's options.
#pragma once

#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// PETSc's macros need this name for the first argument, whose type depends on the version.
inline void read_flag(auto PetscOptionsObject, const char* option, const char* help, const char* setter,
                      bool& setting) {
  PetscBool flag = setting ? PETSC_TRUE : PETSC_FALSE;
  check(PetscOptionsBool(option, help, setter, flag, &flag, nullptr));
  setting = flag;
}

}  // namespace sheaf::plugin
