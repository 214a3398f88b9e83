// The caller's matrix on the device, kept so that new values can be told from a new pattern.
#pragma once

#include <optional>

#include "mpi/device_row_block.hpp"
#include "solvers/block_rows.hpp"

namespace sheaf::amg {

class KeptMatrix {
 public:
  /// Not collective. Takes a matrix whose shape has been checked, and expands its tiles. Returns whether it has the
  /// last one's pattern. It may borrow the arrays, as DeviceCsr does.
  bool assign(Device& device, const BlockRows& matrix);
  /// Not collective. For the last matrix's pattern, which is taken on trust if the sizes agree. Returns whether they
  /// do.
  bool assign_values(Device& device, const BlockRows& matrix);
  /// Forgets the pattern, and frees the arrays unless `matrix` is a view of them.
  void clear_unless_in(const DeviceRowBlockView& matrix);

  DeviceRowBlockView view() const { return block_; }
  std::size_t device_bytes() const { return block_.device_bytes(); }

 private:
  DeviceRowBlock block_;
  /// As they were given; empty while there is no pattern.
  std::vector<Offset> sizes_;
  /// Borrowed arrays may have changed or gone, so they cannot be compared.
  std::optional<PatternKey> key_;
};

}  // namespace sheaf::amg
