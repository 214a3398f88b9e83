// How a kernel reports the first row that has a fault.
#pragma once

#include "kernels/backend/array.hpp"

namespace sheaf {

/// The lowest row that a kernel names, with lower_atomically().
class LowestRow {
 public:
  explicit LowestRow(Device& device) : row_(device, "sheaf::lowest_row", std::vector<unsigned>{~0U}) {}
  unsigned* data() const { return row_.data(); }
  /// Waits. -1 if there is none.
  Index get() const { return static_cast<Index>(row_.to_host()[0]); }

 private:
  Array<unsigned> row_;
};

}  // namespace sheaf
