// Measures the most memory that a device holds during some work.
#pragma once

#include "kernels/backend/device.hpp"

namespace sheaf {

/// Watches what the calling thread allocates while it lives. Watches may nest.
class PeakMemory {
 public:
  explicit PeakMemory(const Device& device);
  PeakMemory(const PeakMemory&) = delete;
  PeakMemory& operator=(const PeakMemory&) = delete;
  ~PeakMemory();

  /// Above what the device held at the start.
  std::size_t bytes() const { return peak_ - start_; }

 private:
  friend class Device;

  const Device& device_;
  std::size_t start_;
  std::size_t peak_;
};

}  // namespace sheaf
