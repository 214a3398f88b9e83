// Keeps what an engine allocates within its budget.
#pragma once

#include <algorithm>

#include "kernels/backend/array.hpp"

namespace sheaf::product {

/// Throws Error, naming both figures, if more is needed than allowed.
void require_workspace(std::size_t needed, std::size_t allowed);

/// Lasts for one call of the engine, and counts whatever the device allocates meanwhile.
class Workspace {
 public:
  /// The engine holds `held` bytes already.
  Workspace(Device& device, std::size_t allowed, std::size_t held)
      : device(device), allowed_(allowed), others_(device.allocated_bytes() - held) {}

  std::size_t allowed() const { return allowed_; }
  std::size_t room() const { return allowed_ - std::min(allowed_, held()); }
  void require(std::size_t bytes) const { require_workspace(held() + bytes, allowed_); }
  template <class T>
  Array<T> array(const char* label, std::size_t size) const {
    require(size * sizeof(T));
    return {device, label, size};
  }
  template <class T>
  Array<T> copy(const char* label, std::span<const T> contents) const {
    require(contents.size_bytes());
    return {device, label, contents};
  }

  Device& device;

 private:
  std::size_t held() const { return device.allocated_bytes() - others_; }

  std::size_t allowed_;
  std::size_t others_;
};

}  // namespace sheaf::product
