#include "kernels/backend/device.hpp"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "kernels/backend/error.hpp"
#include "kernels/backend/open.hpp"
#include "kernels/backend/peak_memory.hpp"

namespace sheaf {
namespace {

thread_local std::vector<PeakMemory*> watches;

}  // namespace

PeakMemory::PeakMemory(const Device& device) : device_(device), start_(device.allocated_bytes()), peak_(start_) {
  watches.push_back(this);
}

PeakMemory::~PeakMemory() { std::erase(watches, this); }

void* Device::allocate(const char* label, std::size_t bytes, Memory memory) {
  if (bytes == 0) return nullptr;
  void* pointer = obtain(label, bytes, memory);
  if (pointer == nullptr) {
    throw Error(Error::Cause::out_of_memory, std::string(label) + " needs " + std::to_string(bytes) + " bytes on " +
                                                 properties_.name + ", where Sheaf already holds " +
                                                 std::to_string(allocated_bytes_));
  }
  try {
    if (properties_.poison) transfer(pointer, std::vector<unsigned char>(bytes, 0xff).data(), bytes);
    allocations_.emplace(pointer, Allocation{bytes, memory});
  } catch (...) {
    give_back(pointer, memory);
    throw;
  }
  allocated_bytes_ += bytes;
  for (PeakMemory* watch : watches) {
    if (&watch->device_ == this) watch->peak_ = std::max(watch->peak_, allocated_bytes_);
  }
  return pointer;
}

void Device::release(void* pointer) noexcept {
  const auto found = allocations_.find(pointer);
  if (found == allocations_.end()) return;
  give_back(pointer, found->second.memory);
  allocated_bytes_ -= found->second.bytes;
  allocations_.erase(found);
}

void* Device::staging(std::size_t bytes) {
  if (staging_ == nullptr || allocations_.at(staging_).bytes < bytes) {
    release(std::exchange(staging_, nullptr));
    staging_ = allocate("sheaf::device::staging", std::bit_ceil(bytes), Memory::pinned);
  }
  return staging_;
}

void Device::close() noexcept {
  staging_ = nullptr;
  while (!allocations_.empty()) release(allocations_.begin()->first);
}

std::shared_ptr<Device> open_device(const DeviceRequest& request) {
  std::string why_not = "this build of Sheaf has no GPU back end";
#ifdef SHEAF_HAS_GPU
  if (request.kind != DeviceKind::cpu) {
    if (auto gpu = open_gpu(request, why_not)) return gpu;
  }
#endif
  if (request.kind == DeviceKind::gpu) throw Error(Error::Cause::device, "a GPU was asked for, but " + why_not);
  return open_cpu(request);
}

}  // namespace sheaf
