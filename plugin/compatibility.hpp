// Whether this library can serve the program's PETSc.
#pragma once

#include <string>

namespace sheaf::plugin {

/// Says how the program's PETSc and MPI differ from those that the plugin was built with; empty if they do not.
/// The plugin uses PETSc's private structures, whose layout depends on the release and on how it was configured.
std::string incompatibility();

}  // namespace sheaf::plugin
