// From the lengths of rows to their starts, on a GPU. Unlike count_to_starts(), this does not wait.
#pragma once

#include "kernels/product/workspace.hpp"

namespace sheaf::product {

class QueuedStarts {
 public:
  /// Queues count + 1 starts, which may lie over the lengths. They wrap round if Index cannot count the total.
  QueuedStarts(const Workspace& workspace, const Index* lengths, Index count, Index* starts);

  /// Waits.
  Offset total() const;

 private:
  Device& device_;
  /// Of each run of lengths, but that the last is of all.
  Array<Offset> sums_;
};

}  // namespace sheaf::product
