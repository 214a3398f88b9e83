// Ownership of PETSc objects, and of C++ objects attached to them.
#pragma once

#include <memory>
#include <utility>

#include "plugin/errors.hpp"

namespace sheaf::plugin {

template <class Handle>
PetscObject as_object(Handle handle) {
  return reinterpret_cast<PetscObject>(handle);
}

/// One reference to a PETSc object.
template <class Handle>
class Owned {
 public:
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { reset(); }

  Handle get() const { return handle_; }
  /// For a PETSc call that creates the object.
  Handle* out() {
    reset();
    return &handle_;
  }
  Handle release() { return std::exchange(handle_, nullptr); }
  void reset() { static_cast<void>(PetscObjectDestroy(reinterpret_cast<PetscObject*>(&handle_))); }

 private:
  Handle handle_ = nullptr;
};

/// The T attached to `object` under `name`; made on first use and deleted with the object.
template <class T>
T& attached(PetscObject object, const char* name) {
  PetscObject found = nullptr;
  check(PetscObjectQuery(object, name, &found));
  if (found != nullptr) {
    void* pointer = nullptr;
    check(PetscContainerGetPointer(reinterpret_cast<PetscContainer>(found), &pointer));
    return *static_cast<T*>(pointer);
  }
  Owned<PetscContainer> container;
  check(PetscContainerCreate(PETSC_COMM_SELF, container.out()));
  check(delete_with_container<T>(container.get()));
  T* made = new T;
  check(PetscContainerSetPointer(container.get(), made));
  check(PetscObjectCompose(object, name, as_object(container.get())));
  return *made;
}

/// Whether the object's type is one of these, or derives from one.
template <class Handle, class... Names>
bool derives_from(Handle handle, Names... names) {
  PetscBool match = PETSC_FALSE;
  check(PetscObjectBaseTypeCompareAny(as_object(handle), &match, names..., ""));
  return match;
}

}  // namespace sheaf::plugin
