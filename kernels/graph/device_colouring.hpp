// Colours a pattern in device memory. The colours are the same on every device, and for every method.
#pragma once

#include "kernels/sparse/device_csr.hpp"

namespace sheaf {

/// How a GPU shares out the work.
enum class ColouringMethod {
  automatic,  ///< for each vertex, by its degree
  vertices,   ///< a thread for each vertex, with the colours around it in a bit mask
  edges,      ///< threads share a vertex's edges: for large or skewed degrees
};

struct DeviceColouring {
  /// From 0, and each below `count` is used.
  Array<Index> colours;
  Index count = 0;
};

// Both give each vertex in turn the lowest colour that it can have. They ignore values, and wait for the device.

/// Distance 1: rows i and j differ if (i, j) or (j, i) is an entry. The diagonal and columns from `rows` on are
/// ignored. If two colours will do, it uses two, and the first row of each connected component has colour 0.
DeviceColouring colour_rows(Device& device, const DeviceCsrView& pattern,
                            ColouringMethod method = ColouringMethod::automatic);

/// Distance 2: columns differ if they share a row. The pattern may have any shape.
DeviceColouring colour_columns(Device& device, const DeviceCsrView& pattern,
                               ColouringMethod method = ColouringMethod::automatic);

}  // namespace sheaf
