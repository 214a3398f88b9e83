// The C calls that give a program device memory.
#include "kernels/backend/error.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"
#include "plugin/vector_mirror.hpp"

using namespace sheaf;
using namespace sheaf::plugin;

namespace {

VectorMirror& mirror_of(Vec vector) {
  VectorMirror* mirror = VectorMirror::of(vector);
  if (mirror == nullptr) reject("the vector is not of type sheaf");
  return *mirror;
}

}  // namespace

PetscErrorCode VecSheafGetDeviceArray(Vec vector, PetscScalar** array) {
  return guarded(__func__, [&] {
    VectorMirror& mirror = mirror_of(vector);
    check(VecSetErrorIfLocked(vector, 1));
    *array = as_petsc(mirror.on_device(false));
  });
}

PetscErrorCode VecSheafRestoreDeviceArray(Vec vector, PetscScalar** array) {
  return guarded(__func__, [&] {
    VectorMirror& mirror = mirror_of(vector);
    if (array == nullptr || !mirror.is_device_array(as_reals(*array))) {
      reject("this is not the array that VecSheafGetDeviceArray() gave");
    }
    mirror.device_changed();
    *array = nullptr;
    check(PetscObjectStateIncrease(as_object(vector)));
  });
}

PetscErrorCode VecSheafGetDeviceArrayRead(Vec vector, const PetscScalar** array) {
  return guarded(__func__, [&] { *array = as_petsc(mirror_of(vector).on_device(false)); });
}

PetscErrorCode VecSheafRestoreDeviceArrayRead(Vec vector, const PetscScalar** array) {
  return guarded(__func__, [&] {
    mirror_of(vector);
    if (array != nullptr) *array = nullptr;
  });
}

PetscErrorCode SheafDeviceIsGPU(PetscBool* is_gpu) {
  return guarded(__func__, [&] { *is_gpu = device().is_gpu() ? PETSC_TRUE : PETSC_FALSE; });
}

PetscErrorCode SheafMemcpy(void* to, const void* from, size_t bytes) {
  return guarded(__func__, [&] { device().transfer(to, from, bytes); });
}
