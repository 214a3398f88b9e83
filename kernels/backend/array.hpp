// An owned run of device memory.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "kernels/backend/device.hpp"

namespace sheaf {

template <class T>
class Array {
 public:
  Array() = default;
  /// The contents start undefined.
  Array(Device& device, const char* label, std::size_t size, Memory memory = Memory::device)
      : data_(static_cast<T*>(device.allocate(label, size * sizeof(T), memory)), Release{device.shared_from_this()}),
        size_(size) {}
  Array(Device& device, const char* label, std::span<const T> contents) : Array(device, label, contents.size()) {
    upload(contents.data());
  }

  T* data() const { return data_.get(); }
  std::size_t size() const { return data_ ? size_ : 0; }
  std::size_t bytes() const { return size() * sizeof(T); }

  /// Both have finished on return.
  void upload(const T* host) {
    if (data_) device().transfer(data(), host, bytes());
  }
  void download(T* host) const {
    if (data_) device().transfer(host, data(), bytes());
  }

  std::vector<T> to_host() const {
    std::vector<T> host(size());
    download(host.data());
    return host;
  }

 private:
  struct Release {
    std::shared_ptr<Device> device;
    void operator()(T* pointer) const { device->release(pointer); }
  };
  Device& device() const { return *data_.get_deleter().device; }

  std::unique_ptr<T, Release> data_;
  std::size_t size_ = 0;
};

}  // namespace sheaf
