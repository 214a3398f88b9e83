// Other libraries' colourings.
#pragma once

#include "kernels/sparse/csr.hpp"

namespace sheaf::bench {

/// Only in a build that defines SHEAF_KOKKOS_COLOURING. Colours from 0, by its default method for the host or by its
/// parallel one with bit masks. At distance 1 the pattern must be symmetric; at 2 the columns of each row differ.
std::vector<Index> kokkos_kernels_colours(const CsrView& pattern, int distance, bool speculative);

}  // namespace sheaf::bench
