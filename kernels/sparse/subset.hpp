// Sets of indices in device memory, as bits with running counts: a kernel flags the members, and others number them.
#pragma once

#include "kernels/backend/array.hpp"
#include "kernels/backend/bits.hpp"

namespace sheaf {

/// Some of the indices below a bound.
struct Subset {
  struct View {
    const std::uint32_t* bits;
    const Index* counts;
    SHEAF_INLINE bool has(Index i) const { return (bits[i >> 5] >> (i & 31) & 1) != 0; }
    /// The members below `i`, which may be the bound.
    SHEAF_INLINE Index below(Index i) const {
      return counts[i >> 5] + bit_count(bits[i >> 5] & ((1U << (i & 31)) - 1));
    }
  };
  View view() const { return {bits.data(), counts.data()}; }

  Index size = 0;
  Array<std::uint32_t> bits;
  Array<Index> counts;
};

/// 1 for a member, and else 0.
using Flag = std::uint8_t;

/// All 0, for the indices below `bound`.
Array<Flag> make_flags(Cpu, Device& device, Index bound);
Array<Flag> make_flags(Gpu, Device& device, Index bound);
/// Of flags from make_flags(). Waits for the device.
Subset flagged(Cpu, Device& device, const Array<Flag>& flags);
Subset flagged(Gpu, Device& device, const Array<Flag>& flags);
/// Ascending.
Array<Index> members(Cpu, Device& device, const Subset& subset);
Array<Index> members(Gpu, Device& device, const Subset& subset);

}  // namespace sheaf
