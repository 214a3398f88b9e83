// A SIMD register of scalars, with the operations of lane.hpp. For CPU code only.
#pragma once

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
  return Pack([&](auto lane) { return exponent_power(Scalar{value[lane]}, sign); });
}

}  // namespace sheaf
