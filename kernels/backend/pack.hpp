// A SIMD register of scalars, with the operations of lane.hpp. For CPU code only.
#pragma once

#include <array>
#include <bit>
#include <experimental/simd>

#include "kernels/backend/lane.hpp"

namespace sheaf {

using Pack = std::experimental::native_simd<Scalar>;
using PackMask = Pack::mask_type;
inline constexpr int pack_lanes = static_cast<int>(Pack::size());

SHEAF_INLINE Pack load_pack(const Scalar* from) { return {from, std::experimental::element_aligned}; }
SHEAF_INLINE void store_pack(Scalar* to, const Pack& pack) { pack.copy_to(to, std::experimental::element_aligned); }

/// Lane l gets from[indices[l] * stride].
template <class Integer>
SHEAF_INLINE Pack gather_pack(const Scalar* from, const Integer* indices, Offset stride = 1) {
  // Loads are the limit, so indices come a word at a time.
  static_assert(std::endian::native == std::endian::little);
  constexpr int bits = 8 * sizeof(Integer);
  constexpr int in_word = std::min(64 / bits, pack_lanes);
  std::array<std::uint64_t, pack_lanes / in_word> words{};
  SHEAF_UNROLL
  for (std::size_t k = 0; k < words.size(); ++k) memcpy(&words[k], indices + k * in_word, in_word * sizeof(Integer));
  return Pack(
      [&](auto lane) { return from[static_cast<Integer>(words[lane / in_word] >> lane % in_word * bits) * stride]; });
}

SHEAF_INLINE Scalar sum_lanes(const Pack& pack) { return std::experimental::reduce(pack); }

SHEAF_INLINE void assign_where(const PackMask& condition, Pack& target, const Pack& value) {
  where(condition, target) = value;
}

SHEAF_INLINE bool any_lane(const PackMask& condition) { return any_of(condition); }

SHEAF_INLINE PackMask is_finite(const Pack& value) { return abs(value) <= std::numeric_limits<Scalar>::max(); }

SHEAF_INLINE Pack exponent_power(const Pack& value, int sign) {
  using Bits = std::experimental::rebind_simd_t<std::int64_t, Pack>;
  constexpr std::int64_t unit = std::int64_t{1} << 52;
  const Pack power = std::bit_cast<Pack>(std::bit_cast<Bits>(value) & 0x7ff * unit);
  const Pack limited = min(max(power, Pack(0x1p-1021)), Pack(0x1p1021));
  return sign > 0 ? limited : std::bit_cast<Pack>(2046 * unit - std::bit_cast<Bits>(limited));
}

}  // namespace sheaf
