// A place where kernels run: its memory and its one ordered queue of work.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "kernels/backend/tuning.hpp"
#include "kernels/backend/types.hpp"

namespace sheaf {

enum class DeviceKind { automatic, cpu, gpu };

enum class Memory {
  device,    ///< for kernels only
  pinned,    ///< host memory that kernels can also address
  exchange,  ///< device memory that a GPU-aware MPI can address
};

struct DeviceRequest {
  DeviceKind kind = DeviceKind::automatic;
  /// This process among those on its node, which share out the GPUs and the cores.
  int node_rank = 0;
  int node_ranks = 1;
  /// Keeps device copies apart from host copies even on a CPU, and fills new and stale ones with NaN.
  bool poison = false;
};

struct DeviceProperties {
  DeviceKind kind = DeviceKind::cpu;
  std::string name;
  /// Threads that run in lockstep on a GPU; doubles in a SIMD register on a CPU.
  int lanes = 1;
  /// Multiprocessors on a GPU; threads on a CPU.
  int processors = 1;
  bool poison = false;
  /// What a tuning table names it by.
  std::string model = {};
  /// The most that a team of a GPU may have.
  std::size_t scratch_bytes = 40 << 10;
};

/// Launches kept for Device::replay. Reset it when any argument of theirs changes.
using Recording = std::shared_ptr<void>;

/// Work runs in the order given. Use a device from one thread at a time.
class Device : public std::enable_shared_from_this<Device> {
 public:
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  const DeviceProperties& properties() const { return properties_; }
  bool is_gpu() const { return properties_.kind == DeviceKind::gpu; }
  /// Whether kernels can take host pointers.
  bool shares_host_memory() const { return !is_gpu() && !properties_.poison; }

  /// Starts as the table that Sheaf ships for this model, if any.
  Tuning& tuning() { return tuning_; }

  /// Prefer Array. Throws Error, naming the label and the bytes, when memory runs out.
  void* allocate(const char* label, std::size_t bytes, Memory memory);
  void release(void* pointer) noexcept;
  std::size_t allocated_bytes() const { return allocated_bytes_; }
  /// Pinned memory that is kept between uses, since pinning is slow. The next call may invalidate it.
  void* staging(std::size_t bytes);
  /// Frees everything still allocated. Arrays that survive may then only be destroyed.
  void close() noexcept;

  /// Queues a copy. Host memory on either side must be left alone until the next fence().
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void fence() = 0;
  /// Queues what `launches` queues. A back end may call it once and repeat the recording afterwards, so it must
  /// only launch kernels, copy and relay, with the same arguments each time.
  virtual void replay(Recording& /*recording*/, const std::function<void()>& launches) { launches(); }
  /// Puts host work in the queue: start() and finish() follow the work before, and later work follows them. What
  /// `meanwhile` queues overlaps them. In a replay the queue runs ahead, and the calling thread serves each relay as
  /// the device reaches it; so the two must be safe to keep, and must not use the device.
  virtual void relay(const std::function<void()>& start, const std::function<void()>& meanwhile,
                     const std::function<void()>& finish) {
    fence();
    start();
    meanwhile();
    finish();
  }

  /// A copy that has finished on return.
  void transfer(void* to, const void* from, std::size_t bytes) {
    copy(to, from, bytes);
    fence();
  }

 protected:
  explicit Device(DeviceProperties properties)
      : properties_(std::move(properties)), tuning_(Tuning::shipped(properties_.model)) {}
  /// Returns null when memory runs out.
  virtual void* obtain(const char* label, std::size_t bytes, Memory memory) = 0;
  virtual void give_back(void* pointer, Memory memory) noexcept = 0;

 private:
  struct Allocation {
    std::size_t bytes;
    Memory memory;
  };
  DeviceProperties properties_;
  Tuning tuning_;
  std::unordered_map<void*, Allocation> allocations_;
  std::size_t allocated_bytes_ = 0;
  void* staging_ = nullptr;
};

/// Starts Kokkos if the device needs it and the application has not; see stop_kokkos().
std::shared_ptr<Device> open_device(const DeviceRequest& request = {});

/// Finalises Kokkos if open_device() started it. Kokkos cannot start again afterwards.
void stop_kokkos();

/// Tags for the two compilations of a kernel source.
struct Cpu {};
struct Gpu {};

}  // namespace sheaf
