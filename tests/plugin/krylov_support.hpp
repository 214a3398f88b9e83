// Which way a Krylov solve went.
#pragma once

#include "tests/plugin/direct_support.hpp"

namespace sheaf::test {

/// LU would hide a method or a preconditioner that does not work.
inline const std::string without_fallback = " -ksp_sheaf_fallback_rows 0 ";

/// Too many to be batched on any device.
inline constexpr int large_member_rows = 9000;

inline bool is_in_kernel(KSP solver) { return view_of(solver).find("inside Sheaf's kernels") != std::string::npos; }

}  // namespace sheaf::test
