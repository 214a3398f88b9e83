// The values of a product whose pattern is known, on a GPU. Only the right factors' row starts must begin at 0.
#pragma once

#include "kernels/product/team_work.hpp"

namespace sheaf::product {

/// Queues a bin of left times right. If it `is_masked`, some products lie outside the result's pattern.
void sum_products(Device& device, const Bin& bin, const Operands& operands, Scalar* values, bool is_masked);

/// Queues a bin of whole rows of left times middle times right, for scalars without a mask. `inner` is the pattern of
/// the first product, whose values never leave scratch.
void sum_fused_products(Device& device, const Bin& bin, const Operands& operands, const Blocks& middle,
                        const DeviceCsrView& inner, Scalar* values);

}  // namespace sheaf::product
