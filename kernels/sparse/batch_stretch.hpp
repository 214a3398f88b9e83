// Some members of a batch as a matrix of their own, which reads the batch's values where they are.
#pragma once

#include "kernels/sparse/batch_matrix.hpp"
#include "kernels/sparse/csr.hpp"

namespace sheaf {

class BatchStretch {
 public:
  /// `chosen` are the ascending members of some whole groups. Stretch k has those from chosen[starts[k]] to
  /// chosen[starts[k + 1] - 1]. Equal stretches within one group share their pattern.
  static std::vector<BatchStretch> cut(Device& device, std::span<const BatchGroup> groups, bool transposed,
                                       std::span<const Index> chosen, std::span<const Index> starts);

  const BatchPattern& pattern() const { return shape_->pattern; }
  /// What pattern() takes as its values, given the whole batch's.
  const Scalar* values_in(const Scalar* batch_values) const { return batch_values + first_value_; }
  /// Copies only these members' values, and waits for them.
  Csr to_host(Device& device, const Scalar* batch_values) const;
  /// A shared pattern counts for the first that has it.
  std::size_t device_bytes() const { return is_repeat_ ? 0 : pattern().device_bytes(); }

 private:
  struct Shape {
    /// From that of the first member to that of the last, with only the members between those.
    std::vector<BatchGroup> groups;
    std::vector<bool> chosen;
    bool transposed;
    BatchPattern pattern;
  };

  std::shared_ptr<const Shape> shape_;
  Offset first_value_ = 0;
  bool is_repeat_ = false;
};

}  // namespace sheaf
