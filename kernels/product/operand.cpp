#include "kernels/product/operand.hpp"

#include <numeric>

#include "kernels/product/shapes.hpp"

namespace sheaf::product {

std::vector<int> agree_on_blocks(Device& device, const Factors& factors, const Mask& mask) {
  struct Claim {
    DeviceCsrView matrix;
    int* height;
    int* width;
    std::size_t first_break = 0;
  };
  std::vector<int> sizes(factors.size() + 1, 0);
  std::vector<Claim> claims;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const Factor& factor = factors[i];
    const Claim claim{factor.matrix, &sizes[factor.transposed ? i + 1 : i], &sizes[factor.transposed ? i : i + 1]};
    *claim.height = std::gcd(*claim.height, std::gcd(factor.block_height, factor.matrix.rows));
    *claim.width = std::gcd(*claim.width, std::gcd(factor.block_width, factor.matrix.columns));
    claims.push_back(claim);
  }
  if (mask) claims.push_back({*mask, &sizes.front(), &sizes.back()});
  std::erase_if(claims, [](const Claim& claim) { return *claim.height == 1 && *claim.width == 1; });
  if (claims.empty()) return sizes;

  // The dimension that each flag speaks of, and the remainder at which it would break that dimension's blocks.
  std::vector<std::pair<int*, int>> meanings;
  for (Claim& claim : claims) {
    claim.first_break = meanings.size();
    for (int* size : {claim.height, claim.width}) {
      for (int remainder = 0; remainder < *size; ++remainder) meanings.emplace_back(size, remainder);
    }
  }
  const Array<Index> breaks(device, "sheaf::product::breaks", std::vector<Index>(meanings.size()));
  for (const Claim& claim : claims) {
    with_shapes(device, [&](auto shapes) {
      shapes.find_breaks(device, claim.matrix, *claim.height, *claim.width, breaks.data() + claim.first_break);
    });
  }
  for (std::size_t i = 0; const Index is_broken : breaks.to_host()) {
    const auto [size, remainder] = meanings[i++];
    if (is_broken != 0) *size = std::gcd(*size, remainder);
  }
  for (int& size : sizes) {
    int divisor = max_block_size;
    while (size % divisor != 0) --divisor;
    size = divisor;
  }
  return sizes;
}

Operand::Operand(Device& device, const Factor& factor, int height, int width)
    : height_(factor.transposed ? width : height), width_(factor.transposed ? height : width) {
  if (has_blocks())
    blocks_ = with_shapes(device, [&](auto shapes) { return shapes.compress(device, factor.matrix, height_, width_); });
  if (factor.transposed) transpose_ = {device, stored(factor)};
}

Blocks Operand::stored(const Factor& factor) const {
  Blocks blocks{has_blocks() ? blocks_.view() : factor.matrix, height_, width_};
  blocks.values = factor.matrix.values;
  return blocks;
}

Blocks Operand::pattern(const Factor& factor) const {
  Blocks blocks = factor.transposed ? Blocks{transpose_.view(), width_, height_} : stored(factor);
  blocks.values = nullptr;
  return blocks;
}

Blocks Operand::with_values(Device& device, const Factor& factor) {
  if (!factor.transposed) return stored(factor);
  if (values_.size() == 0) values_ = {device, "sheaf::product::transpose", std::size_t(factor.matrix.entries)};
  if (has_blocks()) {
    with_shapes(device,
                [&](auto shapes) { shapes.transpose_values(device, stored(factor), transpose_, values_.data()); });
  } else {
    transpose_.gather(factor.matrix.values, values_.data());
  }
  Blocks blocks = pattern(factor);
  blocks.values = values_.data();
  return blocks;
}

}  // namespace sheaf::product
