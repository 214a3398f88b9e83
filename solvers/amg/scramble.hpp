// Random numbers that depend only on a global row, and so not on the device or the ranks.
#pragma once

#include "kernels/backend/types.hpp"

namespace sheaf::amg {

SHEAF_INLINE std::uint32_t scramble(Offset row) {
  std::uint64_t bits = (static_cast<std::uint64_t>(row) + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93ULL;
  return static_cast<std::uint32_t>(bits >> 32);
}

}  // namespace sheaf::amg
