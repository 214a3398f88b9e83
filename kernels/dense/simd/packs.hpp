// The SIMD packs of each type.
#pragma once

#include "kernels/backend/pack_moves.hpp"
#include "kernels/dense/member/numbers.hpp"

namespace sheaf::dense {

template <class T>
using RealPack = std::experimental::native_simd<ElementOf<T>>;
template <class T>
using PackOf = std::conditional_t<is_complex<T>, Complex<RealPack<T>>, RealPack<T>>;

template <class V>
inline constexpr bool is_real_pack = lanes_of<V> != 1 && !is_complex<V>;

/// AVX-512 has twice the registers.
inline constexpr bool has_many_registers = pack_lanes >= 8;

// Packs must round as plain numbers do, or equal rows would not cancel in LU. A compiler fuses only when it optimises.
#ifdef __FMA__
inline constexpr bool packs_fuse = true;
#define SHEAF_FUSE(T, Register, instruction)                                                                   \
  template <>                                                                                                  \
  SHEAF_INLINE RealPack<T> minus_product(const RealPack<T>& sum, const RealPack<T>& a, const RealPack<T>& b) { \
    return RealPack<T>(instruction(Register(a), Register(b), Register(sum)));                                  \
  }
#ifdef __AVX512F__
SHEAF_FUSE(float, __m512, _mm512_fnmadd_ps)
SHEAF_FUSE(double, __m512d, _mm512_fnmadd_pd)
#else
SHEAF_FUSE(float, __m256, _mm256_fnmadd_ps)
SHEAF_FUSE(double, __m256d, _mm256_fnmadd_pd)
#endif
#undef SHEAF_FUSE
#else
inline constexpr bool packs_fuse = false;
#endif

/// The whole numbers in the lanes of a pack.
template <class Real>
SHEAF_INLINE auto whole_numbers(const Real& pack) {
  using Reals [[gnu::vector_size(sizeof(Real))]] = ElementOf<Real>;
  using Integers [[gnu::vector_size(lanes_of<Real> * sizeof(Index))]] = std::conditional_t<true, Index, Real>;
  return __builtin_convertvector(std::bit_cast<Reals>(pack), Integers);
}

}  // namespace sheaf::dense
