// Fills large device arrays quickly from a little host data.
#pragma once

#include <algorithm>

#include "kernels/backend/array.hpp"

namespace sheaf::bench {

/// Fills an array with repeats of `start`, by copies that double in length.
template <class T, class Start>
void repeat(Device& device, const Array<T>& array, const std::vector<Start>& start) {
  auto* bytes = reinterpret_cast<std::byte*>(array.data());
  std::size_t done = std::min(start.size() * sizeof(Start), array.bytes());
  if (done > 0) device.transfer(bytes, start.data(), done);
  for (; done < array.bytes(); done *= 2) device.copy(bytes + done, bytes, std::min(done, array.bytes() - done));
}

/// Sets every bit, which is NaN in every floating-point type.
template <class T>
void wipe(Device& device, const Array<T>& array) {
  repeat(device, array, std::vector<Index>(4096, -1));
}

}  // namespace sheaf::bench
