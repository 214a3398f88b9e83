// What a device on a real GPU offers beside Device, so that it can share memory with another library's work.
#pragma once

namespace sheaf {

/// A `stream` is a cudaStream_t, from any CUDA runtime in the process. Neither call makes the host wait.
class SharedCard {
 public:
  /// CUDA's number for the GPU.
  virtual int card() const = 0;
  /// The device's later work follows what is now in the stream.
  virtual void follow(void* stream) = 0;
  /// The stream's later work follows what is now in the device's queue.
  virtual void precede(void* stream) = 0;

 protected:
  ~SharedCard() = default;
};

}  // namespace sheaf
