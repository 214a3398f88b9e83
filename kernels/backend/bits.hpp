// Sets of small numbers as the bits of words, for kernels.
#pragma once

#include <atomic>
#include <bit>

#include "kernels/backend/types.hpp"

namespace sheaf {

/// The word, which is unsigned, must not be 0.
template <class Word>
SHEAF_INLINE int lowest_bit(Word word) {
#ifdef __CUDA_ARCH__
  return (sizeof word > sizeof(int) ? __ffsll(static_cast<long long>(word)) : __ffs(static_cast<int>(word))) - 1;
#else
  return std::countr_zero(word);
#endif
}

/// Orders no other access.
SHEAF_INLINE void set_bits_atomically(unsigned& word, unsigned bits) {
#ifdef __CUDA_ARCH__
  atomicOr(&word, bits);
#else
  std::atomic_ref(word).fetch_or(bits, std::memory_order_relaxed);
#endif
}

}  // namespace sheaf
