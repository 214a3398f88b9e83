// MatTranspose() of an aijsheaf on a GPU.
#pragma once

#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// Collective. Returns false on all ranks if the parent's is to run.
bool transpose_matrix(Mat matrix, MatReuse reuse, Mat* result);

}  // namespace sheaf::plugin
