// The memory that some work takes.
#pragma once

#include "benchmarks/report.hpp"
#include "kernels/backend/peak_memory.hpp"

namespace sheaf::bench {

/// Counts from its construction.
class MemoryWatch {
 public:
  MemoryWatch();

  /// Collective. The measurement's bytes are the peak of what Sheaf's device allocated, if it allocated anything, and
  /// a figure says what it still holds.
  void record_device(Measurement& measurement) const;
  /// Collective. A figure says how much the heap has grown, where the C library tells. On a CPU that includes the
  /// device's memory.
  void record_heap(Measurement& measurement) const;

 private:
  PeakMemory peak_;
  Offset device_bytes_;
  Offset heap_bytes_;
};

}  // namespace sheaf::bench
