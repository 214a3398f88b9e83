// Large copies between a GPU and pageable host memory. The driver passes them through pinned memory on one thread, at a
// fraction of the link's speed. Here several threads fill or empty one buffer while another crosses the link.
#pragma once

#include "kernels/backend/device.hpp"

namespace sheaf {

class HelperThreads;

/// Helper threads for one rank: its share of the node's cores, within those that it is bound to.
int copy_thread_count(const DeviceRequest& request);

class StagingDevice : public Device {
 public:
  static constexpr std::size_t least_staged_bytes = std::size_t{2} << 20;

  void copy(void* to, const void* from, std::size_t bytes) final;

 protected:
  enum class Route { direct, from_pageable, to_pageable };

  /// `threads` counts the caller. With one, nothing is staged.
  StagingDevice(DeviceProperties properties, int threads);
  /// Only copies to or from the GPU's own memory are staged, and only while the device may wait.
  virtual Route route(const void* to, const void* from) const = 0;
  virtual void copy_directly(void* to, const void* from, std::size_t bytes) = 0;
  /// For the destructor of the derived class.
  void free_buffers() noexcept;

 private:
  char* next_buffer();
  void upload(char* to, const char* from, std::size_t bytes, std::size_t step);
  void download(char* to, const char* from, std::size_t bytes, std::size_t step);

  std::shared_ptr<HelperThreads> helpers_;
  std::size_t unstaged_bytes_ = 0;
  /// Pinned once enough has been copied without them.
  char* buffers_ = nullptr;
  /// The buffer that was used last, which alone may still be crossing.
  int last_buffer_ = 0;
};

}  // namespace sheaf
