// Other libraries' calls for a problem. Each works in place, and gives an empty call for what it cannot do.
#pragma once

#include "benchmarks/dense/trial.hpp"

namespace sheaf::bench {

struct DensePeer {
  std::string name;
  Layout layout;
  Call (*call)(const Problem&);
};

/// A loop, on one thread, over the BLAS and LAPACK that PETSc uses.
DensePeer lapack_peer();

/// Only in a build that found them, which defines SHEAF_MKL_LIBRARY or SHEAF_KOKKOS_KERNELS.
DensePeer mkl_peer();
std::vector<DensePeer> kokkos_kernels_peers();

namespace vendor {
DensePeer dense_peer();
}

}  // namespace sheaf::bench
