// Moves between packs and memory in which each lane has a place of its own, and control of the caches. For CPU code
// only.
#pragma once

#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "kernels/backend/pack.hpp"

namespace sheaf {

inline constexpr int cache_line_scalars = 64 / sizeof(Scalar);

/// Lane l of `first` gets from[l][at], and of `second` the scalar after that.
SHEAF_INLINE void load_pairs(const std::array<const Scalar*, pack_lanes>& from, Offset at, Pack& first, Pack& second) {
#ifdef __AVX__
  const auto two = [&](int l) { return _mm256_loadu2_m128d(from[l + 2] + at, from[l] + at); };
#endif
#ifdef __AVX512F__
  const __m512d even = _mm512_insertf64x4(_mm512_castpd256_pd512(two(0)), two(4), 1);
  const __m512d odd = _mm512_insertf64x4(_mm512_castpd256_pd512(two(1)), two(5), 1);
  first = Pack(_mm512_unpacklo_pd(even, odd));
  second = Pack(_mm512_unpackhi_pd(even, odd));
#elif defined(__AVX__)
  const __m256d even = two(0);
  const __m256d odd = two(1);
  first = Pack(_mm256_unpacklo_pd(even, odd));
  second = Pack(_mm256_unpackhi_pd(even, odd));
#else
  first = Pack([&](auto lane) { return from[lane][at]; });
  second = Pack([&](auto lane) { return from[lane][at + 1]; });
#endif
}

/// The reverse of load_pairs().
SHEAF_INLINE void store_pairs(const std::array<Scalar*, pack_lanes>& to, Offset at, const Pack first,
                              const Pack second) {
#ifdef __AVX__
  const auto two = [&](int l, __m256d pairs) { _mm256_storeu2_m128d(to[l + 2] + at, to[l] + at, pairs); };
#endif
#ifdef __AVX512F__
  const __m512d even = _mm512_unpacklo_pd(__m512d(first), __m512d(second));
  const __m512d odd = _mm512_unpackhi_pd(__m512d(first), __m512d(second));
  two(0, _mm512_castpd512_pd256(even));
  two(1, _mm512_castpd512_pd256(odd));
  two(4, _mm512_extractf64x4_pd(even, 1));
  two(5, _mm512_extractf64x4_pd(odd, 1));
#elif defined(__AVX__)
  two(0, _mm256_unpacklo_pd(__m256d(first), __m256d(second)));
  two(1, _mm256_unpackhi_pd(__m256d(first), __m256d(second)));
#else
  for (int lane = 0; lane < pack_lanes; ++lane) {
    to[lane][at] = first[lane];
    to[lane][at + 1] = second[lane];
  }
#endif
}

/// Stores past the caches, to an aligned place. Other threads see it after the next finish_streams().
SHEAF_INLINE void stream_pack(Scalar* to, const Pack& pack) {
#ifdef __AVX512F__
  _mm512_stream_pd(to, __m512d(pack));
#elif defined(__AVX__)
  _mm256_stream_pd(to, __m256d(pack));
#else
  store_pack(to, pack);
#endif
}

SHEAF_INLINE void finish_streams() {
#ifdef __AVX__
  _mm_sfence();
#endif
}

/// Asks for the cache lines of from[0], from[cache_line_scalars], and so on below `count`. They need not exist.
SHEAF_INLINE void prefetch(const Scalar* from, int count = 1) {
  for (int at = 0; at < count; at += cache_line_scalars) __builtin_prefetch(from + at);
}

/// While this lives, the thread's results that would be subnormal are zero. Some CPUs take a hundred times as long over
/// them.
class FlushedSubnormals {
 public:
  FlushedSubnormals(const FlushedSubnormals&) = delete;
  FlushedSubnormals& operator=(const FlushedSubnormals&) = delete;
#ifdef __SSE2__
  FlushedSubnormals() { _mm_setcsr(before_ | _MM_FLUSH_ZERO_ON); }
  ~FlushedSubnormals() { _mm_setcsr(before_); }

 private:
  unsigned before_ = _mm_getcsr();
#else
  FlushedSubnormals() = default;
#endif
};

}  // namespace sheaf
