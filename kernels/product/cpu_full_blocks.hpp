// The quick check on a CPU that a hint of blocks is true.
#pragma once

#include "kernels/sparse/device_csr.hpp"

namespace sheaf::product {

/// The sizes must divide the matrix's.
bool has_full_blocks(const DeviceCsrView& matrix, int height, int width);

}  // namespace sheaf::product
