// 1 / sqrt(x), for a number or a pack. A GPU has an instruction for it, which saves a root and a division.
#pragma once

#include <cmath>

#include "kernels/backend/types.hpp"

namespace sheaf {

template <class Real>
SHEAF_INLINE Real inverse_root(const Real& value) {
#ifdef __CUDA_ARCH__
  return rsqrt(value);
#else
  using std::sqrt;
  return 1 / sqrt(value);
#endif
}

}  // namespace sheaf
