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

template <class Word>
SHEAF_INLINE int bit_count(Word word) {
#ifdef __CUDA_ARCH__
  return sizeof word > sizeof(int) ? __popcll(word) : __popc(static_cast<unsigned>(word));
#else
  return std::popcount(word);
#endif
}

/// Returns the old word. Orders no other access.
SHEAF_INLINE unsigned set_bits_atomically(unsigned& word, unsigned bits) {
#ifdef __CUDA_ARCH__
  return atomicOr(&word, bits);
#else
  return std::atomic_ref(word).fetch_or(bits, std::memory_order_relaxed);
#endif
}

/// Stores `value` if the word is `vacant`, and returns the old word. Orders no other access.
SHEAF_INLINE Index claim_atomically(Index& word, Index vacant, Index value) {
#ifdef __CUDA_ARCH__
  return atomicCAS(&word, vacant, value);
#else
  std::atomic_ref(word).compare_exchange_strong(vacant, value, std::memory_order_relaxed);
  return vacant;
#endif
}

}  // namespace sheaf
