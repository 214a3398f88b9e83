// A SIMD register of scalars, with the operations of lane.hpp. For CPU code only.
#pragma once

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
  return Pack([&](auto lane) { return from[indices[lane] * stride]; });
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
