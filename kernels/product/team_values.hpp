// The values of a product whose pattern is known, on a GPU. Only the right factors' row starts must begin at 0.
#pragma once

#include "kernels/product/team_bins.hpp"

namespace sheaf::product {

struct ValueOutput {
  Blocks pattern;
  Scalar* values = nullptr;
  /// Whether some products lie outside the pattern.
  bool is_masked = false;
};

/// Queues left times right.
void sum_products(Device& device, const RowBins& bins, const Blocks& left, const Blocks& right,
                  const ValueOutput& output);

/// Queues left times middle times right, for scalars without a mask or cut rows. `inner` is the pattern of the first
/// product, whose values never leave scratch.
void sum_fused_products(Device& device, const RowBins& bins, const Blocks& left, const Blocks& middle,
                        const DeviceCsrView& inner, const Blocks& right, const ValueOutput& output);

}  // namespace sheaf::product
