// Reading a type's options, and the arguments of its setters.
#pragma once

#include <vector>

#include "kernels/backend/error.hpp"
#include "plugin/errors.hpp"

namespace sheaf::plugin {

// PETSc's macros need the name PetscOptionsObject for an argument whose type depends on the version.

/// The body of a type's setfromoptions. `read` calls the readers below.
PetscErrorCode read_section(const char* function, auto PetscOptionsObject, const char* title, const auto& read) {
  PetscFunctionBegin;
  PetscOptionsHeadBegin(PetscOptionsObject, title);
  PetscCall(guarded(function, read));
  PetscOptionsHeadEnd();
  PetscFunctionReturn(PETSC_SUCCESS);
}

/// Hands an option's value, or else the present one, to its setter.
template <class Object, class Value>
void read_number(auto PetscOptionsObject, Object object, const char* option, const char* help, const char* setter_name,
                 PetscErrorCode (*setter)(Object, Value), auto present) {
  auto value = static_cast<Value>(present);
  if constexpr (std::is_same_v<Value, PetscInt>) {
    check(PetscOptionsInt(option, help, setter_name, value, &value, nullptr));
  } else {
    check(PetscOptionsReal(option, help, setter_name, value, &value, nullptr));
  }
  check(setter(object, value));
}

inline void read_flag(auto PetscOptionsObject, const char* option, const char* help, const char* setter,
                      bool& setting) {
  PetscBool flag = setting ? PETSC_TRUE : PETSC_FALSE;
  check(PetscOptionsBool(option, help, setter, flag, &flag, nullptr));
  setting = flag;
}

/// For an enumeration whose values are the places of `names`. Returns whether the option was given.
template <class Setting>
bool read_choice(auto PetscOptionsObject, const char* option, const char* help, const char* setter, const auto& names,
                 Setting& setting) {
  auto choice = static_cast<PetscInt>(setting);
  PetscBool given = PETSC_FALSE;
  check(PetscOptionsEList(option, help, setter, names, std::size(names), names[choice], &choice, &given));
  setting = static_cast<Setting>(choice);
  return given;
}

/// The value of such an enumeration that a C program means by `choice`.
template <class Setting>
Setting chosen(int choice, const auto& names, const char* what) {
  if (choice >= 0 && choice < std::ssize(names)) return static_cast<Setting>(choice);
  reject("there is no " + std::string(what) + " numbered " + std::to_string(choice));
}

inline Index as_index(PetscInt value, const char* option) {
  if (std::in_range<Index>(value)) return static_cast<Index>(value);
  reject(std::string(option) + " must fit in 32 bits, but is " + std::to_string(value));
}

inline Index at_least(PetscInt least, PetscInt value, const char* option) {
  if (value >= least) return as_index(value, option);
  reject(std::string(option) + " must be at least " + std::to_string(least) + ", but is " + std::to_string(value));
}

inline Scalar checked_omega(Scalar omega, const char* option) {
  if (omega > 0 && omega < 2) return omega;
  reject(std::string(option) + " must be strictly between 0 and 2, but is " + std::to_string(omega));
}

/// This rank's; none for null.
inline std::vector<Offset> entries_of(IS list) {
  if (list == nullptr) return {};
  PetscInt count = 0;
  const PetscInt* indices = nullptr;
  check(ISGetLocalSize(list, &count));
  check(ISGetIndices(list, &indices));
  std::vector<Offset> entries(indices, indices + count);
  check(ISRestoreIndices(list, &indices));
  return entries;
}

}  // namespace sheaf::plugin
