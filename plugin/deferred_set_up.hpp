// Puts off the host set-up of one of PETSc's own PCs until something needs its result.
#pragma once

#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// From now on PCSetUp() only notes that a set-up is owed. Applying the PC, or asking for its factor or its blocks'
/// solvers, carries that out and ends the arrangement; so does a new type. A PC with a factor is left alone if it
/// may have handed that out, since the program may be keeping it. For ilu, icc, pbjacobi and bjacobi. Not collective.
void defer_set_up(PC pc);

/// Whether PETSc takes the PC for set up although its host data are missing or old.
bool owes_set_up(PC pc);

/// Whether the type's own set-up has run since the PC was given its type or reset.
bool has_host_data(PC pc);

}  // namespace sheaf::plugin
