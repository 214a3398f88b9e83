// The device copies of an aijsheaf matrix, and the operations on vectors that use them. device_matrix() is in
// types.hpp.
#pragma once

#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// The products with a vector, and the residual.
void set_vector_products(_MatOps& operations);
/// Returns false if the parent's is to run.
bool diagonal_on_device(Mat matrix, Vec result);
void drop_device_copies(Mat matrix);

}  // namespace sheaf::plugin
