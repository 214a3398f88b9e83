#include "tests/allocation/heap.hpp"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace sheaf::test {
namespace {

std::atomic<std::int64_t> blocks;
std::atomic<std::int64_t> bytes;
std::atomic<std::int64_t> peak;

void* obtain(std::size_t size, std::size_t alignment) {
  if (Faults& own = faults(); own.is_armed) {
    const std::int64_t number = own.count++;
    if (number >= own.first && number < own.end) return nullptr;
  }
  void* block = nullptr;
  return posix_memalign(&block, std::max(alignment, alignof(std::max_align_t)), size) == 0 ? block : nullptr;
}

void* take(std::size_t size, std::size_t alignment) {
  void* block = obtain(size, alignment);
  if (block == nullptr) throw std::bad_alloc();
  ++blocks;
  peak = std::max<std::int64_t>(peak, bytes += std::int64_t(malloc_usable_size(block)));
  return block;
}

void give_back(void* block) {
  if (block == nullptr) return;
  --blocks;
  bytes -= std::int64_t(malloc_usable_size(block));
  std::free(block);
}

}  // namespace

Faults& faults() {
  thread_local Faults own;
  return own;
}

std::int64_t live_blocks() { return blocks; }
std::int64_t live_bytes() { return bytes; }
std::int64_t take_peak_bytes() { return peak.exchange(bytes); }

}  // namespace sheaf::test

using sheaf::test::give_back;
using sheaf::test::take;

extern "C" void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return sheaf::test::obtain(size, alignment);
}

// The standard library makes its other forms of these.
void* operator new(std::size_t size) { return take(size, 1); }
void* operator new(std::size_t size, std::align_val_t alignment) { return take(size, std::size_t(alignment)); }
void operator delete(void* block) noexcept { give_back(block); }
void operator delete(void* block, std::size_t) noexcept { give_back(block); }
void operator delete(void* block, std::align_val_t) noexcept { give_back(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept { give_back(block); }
