// What the plugin needs around Communicator::together(), so that one rank's lack of memory stops them all.
#pragma once

#include "mpi/without_agreement.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {

/// Collective. For PETSc's own collectives, and the program's callbacks, within a together().
template <class Handle, class Work>
void call_petsc(Handle object, const Work& work) {
  without_agreement(ranks_of(as_object(object)), work);
}

/// Collective. For making one PETSc object, or giving it a type. Each takes message tags from the communicator, so if
/// only some ranks got that far, PETSc's later messages would not match.
template <class Handle, class Work>
void create_together(Handle neighbour, const Work& work) {
  const Communicator& ranks = ranks_of(as_object(neighbour));
  ranks.agree();
  ranks.together(work);
}

/// As attached(), for a caller that makes a collective call at once if the T is new.
template <class T>
T& attached_before_collective(PetscObject object, const char* name) {
  try {
    return attached<T>(object, name);
  } catch (...) {
    share_through_collective(ranks_of(object));
  }
}

}  // namespace sheaf::plugin
