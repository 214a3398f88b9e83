// Sums and transposes of an aijsheaf. Each is collective, and returns false on all ranks if the parent's is to run.
#pragma once

#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// MatAXPY()
bool add_matrix(Mat y, Scalar alpha, Mat x, MatStructure structure);
/// MatTranspose()
bool transpose_matrix(Mat matrix, MatReuse reuse, Mat* result);

}  // namespace sheaf::plugin
