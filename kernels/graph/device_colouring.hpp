// Colours a pattern in device memory. The colours repeat, whatever the number of threads.
#pragma once

#include "kernels/sparse/device_csr.hpp"

namespace sheaf {

enum class ColouringMethod {
  automatic,
  vertices,  ///< a thread for each vertex
  edges,     ///< threads share a vertex's edges: for large or skewed degrees
};

struct DeviceColouring {
  /// From 0, and each below `count` is used.
  Array<Index> colours;
  Index count = 0;
};

/// Distance 1: rows i and j differ if (i, j) or (j, i) is an entry. The diagonal, columns from `rows` on, and values
/// are ignored. Waits for the device.
DeviceColouring colour_rows(Device& device, const DeviceCsrView& pattern,
                            ColouringMethod method = ColouringMethod::automatic);

}  // namespace sheaf
