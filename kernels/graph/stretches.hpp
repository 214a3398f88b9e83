// Cuts a square pattern into its diagonal blocks, and notices those that repeat the one before.
#pragma once

#include "kernels/sparse/csr.hpp"

namespace sheaf {

/// `count` consecutive stretches of `rows` rows each, with the same pattern. No entry leaves its row's stretch.
struct StretchRun {
  Index first;
  Index rows;
  Index count;

  Index end() const { return first + rows * count; }
};

/// The shortest stretches of a valid matrix, in order. They cover its rows.
std::vector<StretchRun> independent_stretches(const CsrView& matrix);

}  // namespace sheaf
