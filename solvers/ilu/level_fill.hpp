// The symbolic phase of ILU(k), on the host.
#pragma once

#include "kernels/sparse/csr.hpp"

namespace sheaf::ilu {

/// The entries of a square pattern, which have level 0, and its fill up to `levels`. Eliminating (i, k) by (k, j) gives
/// (i, j) one more than the sum of their levels, and it keeps the least that it is given. The pattern's rows must be
/// sorted; the result's are not, and it has no values. Throws Error if blocks of that size would exceed 32-bit indices.
Csr fill_to_level(const CsrView& pattern, int levels, int block_size);

}  // namespace sheaf::ilu
