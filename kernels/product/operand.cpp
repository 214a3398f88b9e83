#include "kernels/product/operand.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

#include "kernels/product/shapes.hpp"

namespace sheaf::product {
namespace {

/// That a matrix is made of blocks with the sizes of two of a chain's dimensions.
struct Claim {
  DeviceCsrView matrix;
  int* height;
  int* width;
  /// Those sizes before any is lowered, and where the flags of Shapes::find_breaks() for them start.
  std::array<int, 2> shape = {};
  std::size_t first_break = 0;

  auto key() const { return std::tuple(matrix.rows, matrix.row_starts, matrix.column_indices, shape); }
};

}  // namespace

std::vector<int> agree_on_blocks(Device& device, const Factors& factors, const Mask& mask) {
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

  // A matrix that comes twice, as a prolongator does, is searched once.
  std::vector<Claim> searches;
  std::size_t flags = 0;
  for (Claim& claim : claims) {
    claim.shape = {*claim.height, *claim.width};
    const auto same = std::ranges::find_if(searches, [&](const Claim& other) { return other.key() == claim.key(); });
    claim.first_break = same == searches.end() ? flags : same->first_break;
    if (same != searches.end()) continue;
    searches.push_back(claim);
    flags += std::size_t(claim.shape[0]) + claim.shape[1];
  }
  const Array<Index> breaks(device, "sheaf::product::breaks", std::vector<Index>(flags));
  for (const Claim& claim : searches) {
    with_shapes(device, [&](auto shapes) {
      shapes.find_breaks(device, claim.matrix, claim.shape[0], claim.shape[1], breaks.data() + claim.first_break);
    });
  }
  const std::vector<Index> found = breaks.to_host();
  for (const Claim& claim : claims) {
    const Index* is_broken = &found[claim.first_break];
    for (const auto& [size, claimed] : {std::pair{claim.height, claim.shape[0]}, {claim.width, claim.shape[1]}}) {
      for (int remainder = 0; remainder < claimed; ++remainder) {
        if (*is_broken++ != 0) *size = std::gcd(*size, remainder);
      }
    }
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

Blocks Operand::with_values(Device& device, const Factor& factor, bool in_place) {
  if (!factor.transposed) return stored(factor);
  Blocks blocks = pattern(factor);
  if (in_place) {
    blocks.values = factor.matrix.values;
    blocks.places = transpose_.sources();
    return blocks;
  }
  if (values_.size() == 0) values_ = {device, "sheaf::product::transpose", std::size_t(factor.matrix.entries)};
  if (has_blocks()) {
    with_shapes(device,
                [&](auto shapes) { shapes.transpose_values(device, stored(factor), transpose_, values_.data()); });
  } else {
    transpose_.gather(factor.matrix.values, values_.data());
  }
  blocks.values = values_.data();
  return blocks;
}

}  // namespace sheaf::product
