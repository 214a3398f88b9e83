// Columns packed into bits, as both engines hold patterns.
#pragma once

#include "kernels/backend/types.hpp"

namespace sheaf::product {

/// Which of the 32 columns from 32 `index` on a row has.
struct alignas(8) Word {
  static constexpr int size = 32;
  Index index;
  unsigned bits;
};

}  // namespace sheaf::product
