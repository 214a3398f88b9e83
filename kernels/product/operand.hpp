// From a product's factors to the untransposed blocks that an engine takes. SparseProduct's own.
#pragma once

#include "kernels/product/engine.hpp"
#include "kernels/product/factors.hpp"
#include "kernels/sparse/transpose_plan.hpp"

namespace sheaf::product {

/// The block size of each dimension of a chain, from the result's rows to its columns: the largest that the hints, the
/// patterns and the engines allow.
std::vector<int> agree_on_blocks(Device& device, const Factors& factors, const Mask& mask);

/// Holds a factor's pattern of blocks and its transpose, where it needs them.
class Operand {
 public:
  /// The block's shape is that after any transposition.
  Operand(Device& device, const Factor& factor, int height, int width);

  Blocks pattern(const Factor& factor) const;
  /// Queues the values of a transpose, and allocates them the first time; unless they may stay `in_place`.
  Blocks with_values(Device& device, const Factor& factor, bool in_place);

  std::size_t bytes() const { return blocks_.device_bytes() + transpose_.device_bytes() + values_.bytes(); }

 private:
  bool has_blocks() const { return height_ * width_ > 1; }
  Blocks stored(const Factor& factor) const;

  /// As stored.
  int height_;
  int width_;
  DeviceCsr blocks_;
  TransposePlan transpose_;
  Array<Scalar> values_;
};

}  // namespace sheaf::product
