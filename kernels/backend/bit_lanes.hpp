// Moves between the bits of a word and the lanes of a SIMD register. For CPU code only. Their forms that fill
// with zeros are avoided, since on AMD's CPUs they wait for the register's last value.
#pragma once

#if defined(__AVX512VL__) && defined(__AVX512BW__) && defined(__BMI2__)
#define SHEAF_HAS_LANE_MASKS
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <initializer_list>

#include "kernels/backend/types.hpp"

namespace sheaf {

/// Whether each of these takes a few instructions, and not a loop.
#ifdef SHEAF_HAS_LANE_MASKS
inline constexpr bool has_lane_masks = true;
#else
inline constexpr bool has_lane_masks = false;
#endif

/// The word's bits at the places that `places` sets, moved down to be consecutive.
SHEAF_INLINE std::uint64_t extract_bits(std::uint64_t word, std::uint64_t places) {
#ifdef SHEAF_HAS_LANE_MASKS
  return _pext_u64(word, places);
#else
  std::uint64_t bits = 0;
  for (int at = 0; places != 0; places &= places - 1) bits |= (word >> std::countr_zero(places) & 1) << at++;
  return bits;
#endif
}

inline constexpr int keys_copied_at_once = 16;

/// Copies the keys whose flags are 0, and returns the end of the copies. Each array needs keys_copied_at_once to spare.
SHEAF_INLINE Index* copy_unflagged(const Index* keys, const std::uint8_t* flags, Offset count, Index* into) {
#ifdef SHEAF_HAS_LANE_MASKS
  for (Offset k = 0; k < count; k += keys_copied_at_once) {
    const __m128i some = _mm_loadu_epi8(flags + k);
    const auto lanes =
        static_cast<std::uint16_t>(_bzhi_u32(_mm_testn_epi8_mask(some, some), std::min<Offset>(count - k, 16)));
    const __m512i all = _mm512_loadu_epi32(keys + k);
    _mm512_storeu_epi32(into, _mm512_mask_compress_epi32(all, lanes, all));
    into += std::popcount(lanes);
  }
#else
  for (Offset k = 0; k < count; ++k) {
    *into = keys[k];
    into += flags[k] == 0 ? 1 : 0;
  }
#endif
  return into;
}

/// Writes first + b for each bit b that is set, ascending, and returns the end of what it wrote.
SHEAF_INLINE Index* list_bits(std::uint32_t bits, Index first, Index* into) {
#if defined(SHEAF_HAS_LANE_MASKS) && defined(__AVX512VBMI2__)
  const __m256i numbers =
      _mm256_set_epi64x(0x1f1e1d1c1b1a1918, 0x1716151413121110, 0x0f0e0d0c0b0a0908, 0x0706050403020100);
  const __m256i listed = _mm256_mask_compress_epi8(numbers, bits, numbers);
  const int count = std::popcount(bits);
  const auto lanes = static_cast<std::uint32_t>((std::uint64_t{1} << count) - 1);
  const auto put = [&](int at, __m128i half) {
    _mm512_mask_storeu_epi32(into + at, lanes >> at,
                             _mm512_add_epi32(_mm512_cvtepu8_epi32(half), _mm512_set1_epi32(first)));
  };
  put(0, _mm256_castsi256_si128(listed));
  if (count > 16) put(16, _mm256_extracti128_si256(listed, 1));
  return into + count;
#elif defined(SHEAF_HAS_LANE_MASKS)
  const __m512i numbers = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
  for (const int at : {0, 16}) {
    const auto half = static_cast<std::uint16_t>(bits >> at);
    const int count = std::popcount(half);
    const __m512i all = _mm512_add_epi32(numbers, _mm512_set1_epi32(first + at));
    const __m512i listed = _mm512_mask_compress_epi32(all, half, all);
    _mm512_mask_storeu_epi32(into, (1U << count) - 1, listed);
    into += count;
  }
  return into;
#else
  for (; bits != 0; bits &= bits - 1) *into++ = first + std::countr_zero(bits);
  return into;
#endif
}

inline constexpr int spread_lanes = 8;

/// Eight indices, of which those in the lanes that a byte's bits name are set to consecutive ones.
class SpreadIndices {
 public:
#ifdef SHEAF_HAS_LANE_MASKS
  SHEAF_INLINE void store(Index* to, int count) const { _mm256_mask_storeu_epi32(to, (1U << count) - 1, indices_); }
  SHEAF_INLINE void set(std::uint8_t bits, const Index* from) {
    indices_ = _mm256_mask_expandloadu_epi32(indices_, bits, from);
  }

 private:
  __m256i indices_ = _mm256_setzero_si256();
#else
  void store(Index* to, int count) const { std::copy_n(indices_.data(), count, to); }
  void set(std::uint8_t bits, const Index* from) {
    for (; bits != 0; bits &= bits - 1) indices_[std::countr_zero(bits)] = *from++;
  }

 private:
  std::array<Index, spread_lanes> indices_ = {};
#endif
};

/// Eight sums, to which consecutive values are added in the lanes that a byte's bits name.
class SpreadSums {
 public:
#ifdef SHEAF_HAS_LANE_MASKS
  SHEAF_INLINE void store(Scalar* to, int count) const { _mm512_mask_storeu_pd(to, (1U << count) - 1, sums_); }
  SHEAF_INLINE void add(std::uint8_t bits, Scalar factor, const Scalar* values) {
    const __m512d factors = _mm512_set1_pd(factor);
    sums_ = _mm512_mask3_fmadd_pd(_mm512_mask_expandloadu_pd(factors, bits, values), factors, sums_, bits);
  }
  /// The same for sums in memory. Compilers would make add() a masked store, which the next load must wait for.
  SHEAF_INLINE static void add(std::uint8_t bits, Scalar factor, const Scalar* values, Scalar* sums) {
    const __m512d factors = _mm512_maskz_mov_pd(bits, _mm512_set1_pd(factor));
    _mm512_storeu_pd(
        sums, _mm512_fmadd_pd(_mm512_mask_expandloadu_pd(factors, bits, values), factors, _mm512_loadu_pd(sums)));
  }

 private:
  __m512d sums_ = _mm512_setzero_pd();
#else
  void store(Scalar* to, int count) const { std::copy_n(sums_.data(), count, to); }
  void add(std::uint8_t bits, Scalar factor, const Scalar* values) { add(bits, factor, values, sums_.data()); }
  static void add(std::uint8_t bits, Scalar factor, const Scalar* values, Scalar* sums) {
    for (; bits != 0; bits &= bits - 1) sums[std::countr_zero(bits)] += factor * *values++;
  }

 private:
  std::array<Scalar, spread_lanes> sums_ = {};
#endif
};

}  // namespace sheaf
