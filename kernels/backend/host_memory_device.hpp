// A device whose memory is the host's and whose work is done when the call returns.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "kernels/backend/device.hpp"

namespace sheaf {

/// Large arrays are streamed, and huge pages spare them most TLB misses and page faults.
inline void advise_huge_pages([[maybe_unused]] void* first, [[maybe_unused]] std::size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr std::size_t huge_page = std::size_t{2} << 20;
  if (first != nullptr && bytes >= 2 * huge_page && std::align(huge_page, huge_page, first, bytes) != nullptr) {
    madvise(first, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  }
#endif
}

class HostMemoryDevice final : public Device {
 public:
  explicit HostMemoryDevice(DeviceProperties properties) : Device(std::move(properties)) {}
  ~HostMemoryDevice() override { close(); }

  void copy(void* to, const void* from, std::size_t bytes) override {
    if (bytes != 0 && to != from) std::memcpy(to, from, bytes);
  }
  void fence() override {}

 private:
  void* obtain(const char* /*label*/, std::size_t bytes, Memory /*memory*/) override {
    constexpr std::size_t cache_line = 64;
    // Unlike aligned_alloc(), this takes the exact size, so that a sanitizer sees the first byte of an overrun.
    void* pointer = nullptr;
    if (posix_memalign(&pointer, cache_line, bytes) != 0) return nullptr;
    advise_huge_pages(pointer, bytes);
    return pointer;
  }
  void give_back(void* pointer, Memory /*memory*/) noexcept override { std::free(pointer); }
};

}  // namespace sheaf
