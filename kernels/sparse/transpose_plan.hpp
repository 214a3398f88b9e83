// The transpose of a pattern, kept so that new values cost one gather.
#pragma once

#include "kernels/sparse/device_csr.hpp"

namespace sheaf {

/// Takes 8 bytes for each entry, and 8 more once it has values. The device must outlive it.
class TransposePlan {
 public:
  TransposePlan() = default;
  /// Reads only the pattern, and keeps no pointer to it.
  TransposePlan(Device& device, const DeviceCsrView& matrix);

  /// The transpose. Its values are null until update().
  const DeviceCsrView& view() const { return transpose_.view(); }
  /// For each entry of the transpose, the matrix's entry.
  const Index* sources() const { return sources_.data(); }

  /// Queues the move of the matrix's values into the transpose's own array, which the first call allocates.
  const DeviceCsrView& update(const Scalar* values);
  /// The same, into another device array.
  void gather(const Scalar* values, Scalar* into) const;

  /// Ends the plan, and hands over the transpose.
  DeviceCsr release();
  std::size_t device_bytes() const { return transpose_.device_bytes() + sources_.bytes(); }

 private:
  Device* device_ = nullptr;
  Array<Index> sources_;
  DeviceCsr transpose_;
};

// What it is made of, for each back end.
DeviceCsr transpose_pattern(Cpu, Device& device, const DeviceCsrView& matrix, Array<Index>& sources);
DeviceCsr transpose_pattern(Gpu, Device& device, const DeviceCsrView& matrix, Array<Index>& sources);
Array<Index> rows_of_entries(Cpu, Device& device, const DeviceCsrView& matrix);
Array<Index> rows_of_entries(Gpu, Device& device, const DeviceCsrView& matrix);
void gather_entries(Cpu, Device& device, const Array<Index>& sources, const Scalar* values, Scalar* into);
void gather_entries(Gpu, Device& device, const Array<Index>& sources, const Scalar* values, Scalar* into);

}  // namespace sheaf
