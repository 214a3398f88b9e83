#include "benchmarks/memory_watch.hpp"

#include <malloc.h>

#include "benchmarks/petsc_problem.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::bench {
namespace {

Offset device_bytes() { return static_cast<Offset>(plugin::device().allocated_bytes()); }

Offset heap_bytes() {
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 33
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<Offset>(heap.uordblks + heap.hblkhd);
#else
  return 0;
#endif
}

}  // namespace

MemoryWatch::MemoryWatch() : peak_(plugin::device()), device_bytes_(device_bytes()), heap_bytes_(heap_bytes()) {}

void MemoryWatch::record_device(Measurement& measurement) const {
  const Offset peak = sum_over_ranks(static_cast<Offset>(peak_.bytes()));
  if (peak == 0) return;
  measurement.bytes = peak;
  measurement.figures.push_back(
      {"kept_bytes", "MB kept", double(sum_over_ranks(device_bytes() - device_bytes_)), 1e-6});
}

void MemoryWatch::record_heap(Measurement& measurement) const {
  const Offset growth = sum_over_ranks(heap_bytes() - heap_bytes_);
  if (growth > 0) measurement.figures.push_back({"heap_bytes", "MB of heap kept", double(growth), 1e-6});
}

}  // namespace sheaf::bench
