// Moves between the bits of a word and the lanes of a SIMD register. For CPU code only. Their forms that fill
// with zeros are avoided, since on AMD's CPUs they wait for the register's last value.
#pragma once

// AMD's first two Zens take a hundred cycles to extract bits.
#if defined(__AVX2__) && defined(__FMA__) && defined(__BMI2__) && !defined(__znver1__) && !defined(__znver2__)
#define SHEAF_HAS_AVX2
#if defined(__AVX512VL__) && defined(__AVX512BW__)
#define SHEAF_HAS_LANE_MASKS
#endif
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <initializer_list>

#include "kernels/backend/types.hpp"

namespace sheaf {

/// About how many scalar multiply-adds into memory take as long as one SpreadSums::add().
#ifdef SHEAF_HAS_LANE_MASKS
inline constexpr int spread_cost = 1;
#elif defined(SHEAF_HAS_AVX2)
inline constexpr int spread_cost = 3;
#else
inline constexpr int spread_cost = 16;
#endif

/// The word's bits at the places that `places` sets, moved down to be consecutive.
SHEAF_INLINE std::uint64_t extract_bits(std::uint64_t word, std::uint64_t places) {
#ifdef SHEAF_HAS_AVX2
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
inline constexpr bool spreads_in_simd = spread_cost < spread_lanes;

#if defined(SHEAF_HAS_AVX2) && !defined(SHEAF_HAS_LANE_MASKS)
/// How to spread items into Lanes lanes of a 256-bit register, in words of 32 bits.
template <int Lanes>
struct alignas(32) Spreading {
  using Words = std::array<std::int32_t, 8>;
  /// -1 in the words to load, and in the lanes that are named.
  Words loaded = {};
  Words named = {};
  /// The other lanes come from the last, which is then not loaded.
  Words sources = {};

  static constexpr auto make_all() {
    constexpr int words = 8 / Lanes;
    std::array<Spreading, 1 << Lanes> all;
    for (unsigned bits = 0; bits < all.size(); ++bits) {
      for (int word = 0, next = 0; word < 8; ++word) {
        const bool is_named = (bits >> word / words & 1) != 0;
        if (is_named) all[bits].named[word] = all[bits].loaded[next] = -1;
        all[bits].sources[word] = is_named ? next++ : 7;
      }
    }
    return all;
  }
  SHEAF_INLINE static __m256i get(const Words& words) {
    return _mm256_load_si256(reinterpret_cast<const __m256i*>(words.data()));
  }
  SHEAF_INLINE __m256 spread(const void* from) const {
    return _mm256_permutevar8x32_ps(_mm256_maskload_ps(static_cast<const float*>(from), get(loaded)), get(sources));
  }
};

template <int Lanes>
inline constexpr auto spreadings = Spreading<Lanes>::make_all();
#endif

/// Eight indices, of which those in the lanes that a byte's bits name are set to consecutive ones. A lane that is named
/// again must get the same index.
class SpreadIndices {
 public:
#ifdef SHEAF_HAS_LANE_MASKS
  SHEAF_INLINE void store(Index* to, int count) const { _mm256_mask_storeu_epi32(to, (1U << count) - 1, indices_); }
  SHEAF_INLINE void set(std::uint8_t bits, const Index* from) {
    indices_ = _mm256_mask_expandloadu_epi32(indices_, bits, from);
  }

 private:
  __m256i indices_ = _mm256_setzero_si256();
#elif defined(SHEAF_HAS_AVX2)
  SHEAF_INLINE void store(Index* to, int count) const {
    std::array<Index, spread_lanes> all;
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(all.data()), indices_);
    std::copy_n(all.data(), count, to);
  }
  SHEAF_INLINE void set(std::uint8_t bits, const Index* from) {
    indices_ = _mm256_or_si256(indices_, _mm256_castps_si256(spreadings<8>[bits].spread(from)));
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
#elif defined(SHEAF_HAS_AVX2)
  SHEAF_INLINE void store(Scalar* to, int count) const {
    const unsigned bits = (1U << count) - 1;
    if (count == spread_lanes) {
      _mm256_storeu_pd(to, low_);
      _mm256_storeu_pd(to + 4, high_);
    } else {
      _mm256_maskstore_pd(to, Spreading<4>::get(spreadings<4>[bits & 15].named), low_);
      _mm256_maskstore_pd(to + 4, Spreading<4>::get(spreadings<4>[bits >> 4].named), high_);
    }
  }
  SHEAF_INLINE void add(std::uint8_t bits, Scalar factor, const Scalar* values) {
    add_half(bits & 15U, factor, values, low_);
    add_half(bits >> 4U, factor, values + std::popcount(bits & 15U), high_);
  }
  SHEAF_INLINE static void add(std::uint8_t bits, Scalar factor, const Scalar* values, Scalar* sums) {
    SpreadSums held;
    held.low_ = _mm256_loadu_pd(sums);
    held.high_ = _mm256_loadu_pd(sums + 4);
    held.add(bits, factor, values);
    held.store(sums, spread_lanes);
  }

 private:
  SHEAF_INLINE static void add_half(unsigned bits, Scalar factor, const Scalar* values, __m256d& sums) {
    const Spreading<4>& how = spreadings<4>[bits];
    // The factor may be infinite, so it must not meet the zeros of the other lanes.
    const __m256d factors = _mm256_and_pd(_mm256_set1_pd(factor), _mm256_castsi256_pd(Spreading<4>::get(how.named)));
    sums = _mm256_fmadd_pd(_mm256_castps_pd(how.spread(values)), factors, sums);
  }

  __m256d low_ = _mm256_setzero_pd();
  __m256d high_ = _mm256_setzero_pd();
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
