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

namespace vendor {
DensePeer dense_peer();
}

}  // namespace sheaf::bench
