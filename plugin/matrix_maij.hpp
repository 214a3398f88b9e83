// MAIJ matrices, with which a DMDA interpolates several unknowns at each node.
#pragma once

#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// The entries of a sequential MAIJ matrix as an aijsheaf, valid until they change. From then on a GPU multiplies
/// vectors by the MAIJ matrix too.
Mat expansion_of(Mat maij);

}  // namespace sheaf::plugin
