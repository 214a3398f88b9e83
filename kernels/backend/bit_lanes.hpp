// Moves between the bits of a word and the lanes of a SIMD register. For CPU code only.
#pragma once

#ifdef __AVX512F__
#include <immintrin.h>
#endif

#include <bit>
#include <initializer_list>

#include "kernels/backend/types.hpp"

namespace sheaf {

/// Writes first + b for each bit b that is set, ascending, and returns the end of what it wrote.
SHEAF_INLINE Index* list_bits(std::uint32_t bits, Index first, Index* into) {
#ifdef __AVX512VBMI2__
  const __m256i numbers =
      _mm256_set_epi64x(0x1f1e1d1c1b1a1918, 0x1716151413121110, 0x0f0e0d0c0b0a0908, 0x0706050403020100);
  const __m256i listed = _mm256_maskz_compress_epi8(bits, numbers);
  const int count = std::popcount(bits);
  const auto lanes = static_cast<std::uint32_t>((std::uint64_t{1} << count) - 1);
  const auto put = [&](int at, __m128i half) {
    _mm512_mask_storeu_epi32(into + at, lanes >> at,
                             _mm512_add_epi32(_mm512_cvtepu8_epi32(half), _mm512_set1_epi32(first)));
  };
  put(0, _mm256_castsi256_si128(listed));
  if (count > 16) put(16, _mm256_extracti128_si256(listed, 1));
  return into + count;
#elif defined(__AVX512F__)
  const __m512i numbers = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
  for (const int at : {0, 16}) {
    const auto half = static_cast<std::uint16_t>(bits >> at);
    const int count = std::popcount(half);
    const __m512i listed = _mm512_maskz_compress_epi32(half, _mm512_add_epi32(numbers, _mm512_set1_epi32(first + at)));
    _mm512_mask_storeu_epi32(into, (1U << count) - 1, listed);
    into += count;
  }
  return into;
#else
  for (; bits != 0; bits &= bits - 1) *into++ = first + std::countr_zero(bits);
  return into;
#endif
}

#ifdef __AVX512F__
inline constexpr bool spreads_in_one_step = true;
#else
inline constexpr bool spreads_in_one_step = false;
#endif

/// Adds factor times the next of `values` to sums[b], for each bit b that is set. `sums` starts a cache line.
SHEAF_INLINE void add_spread(std::uint8_t bits, Scalar factor, const Scalar* values, Scalar* sums) {
#ifdef __AVX512F__
  const __m512d spread = _mm512_maskz_expandloadu_pd(bits, values);
  _mm512_store_pd(sums, _mm512_mask3_fmadd_pd(spread, _mm512_set1_pd(factor), _mm512_load_pd(sums), bits));
#else
  for (; bits != 0; bits &= bits - 1) sums[std::countr_zero(bits)] += factor * *values++;
#endif
}

}  // namespace sheaf
