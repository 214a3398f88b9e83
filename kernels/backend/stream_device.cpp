#include "kernels/backend/stream_device.hpp"

#include <cuda.h>

#include <atomic>
#include <utility>
#include <vector>

#include "kernels/backend/error.hpp"
#include "kernels/backend/shared_card.hpp"
#include "kernels/backend/staging_device.hpp"

namespace sheaf::gpu {

void check_cuda(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  const bool lacks_memory = status == cudaErrorMemoryAllocation;
  if (lacks_memory) cudaGetLastError();  // Or the next launch would report it again.
  throw Error(lacks_memory ? Error::Cause::out_of_memory : Error::Cause::device,
              std::string(what) + ": " + cudaGetErrorString(status));
}

namespace {

/// Queues a write of, or a wait for, a word of pinned memory. The driver is found at run time, as a node may have none.
void queue_word_operation(const char* name, cudaStream_t stream, void* word, std::uint32_t value, unsigned flags) {
  decltype(&cuStreamWriteValue32) operation = nullptr;
  void** address = reinterpret_cast<void**>(&operation);
#if CUDART_VERSION >= 13000
  check_cuda(cudaGetDriverEntryPointByVersion(name, address, 12000, cudaEnableDefault), name);
#else
  check_cuda(cudaGetDriverEntryPoint(name, address, cudaEnableDefault), name);
#endif
  check_cuda(static_cast<cudaError_t>(operation(stream, reinterpret_cast<CUdeviceptr>(word), value, flags)), name);
}

struct Graph {
  std::shared_ptr<void> executable;
  std::vector<std::function<void()>> relays;
};

class StreamDevice final : public StagingDevice, public SharedCard {
 public:
  StreamDevice(int ordinal, cudaStream_t borrowed, DeviceProperties properties, int copy_threads,
               std::uint64_t kept_bytes)
      : StagingDevice(std::move(properties), copy_threads),
        ordinal_(ordinal),
        owns_stream_(borrowed == nullptr),
        stream_(borrowed) {
    // A blocking stream, so that it is ordered with what the application puts on the default one.
    if (owns_stream_) check_cuda(cudaStreamCreate(&stream_), "creating a stream");
    cudaMemPoolProps pool = {};
    pool.allocType = cudaMemAllocationTypePinned;
    pool.location = {cudaMemLocationTypeDevice, ordinal};
    check_cuda(cudaMemPoolCreate(&pool_, &pool), "creating a memory pool");
    check_cuda(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes), "sizing the memory pool");
    check_cuda(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "creating an event");
    check_cuda(cudaMallocHost(&turn_, sizeof *turn_), "pinning a flag");
    turn_->store(devices_turn);
  }
  ~StreamDevice() override {
    close();
    free_buffers();
    cudaStreamSynchronize(stream_);
    cudaFreeHost(turn_);
    cudaEventDestroy(event_);
    cudaMemPoolDestroy(pool_);
    if (owns_stream_) cudaStreamDestroy(stream_);
  }

  void return_stream() noexcept { cudaStreamSynchronize(std::exchange(stream_, nullptr)); }

  cudaStream_t stream() const {
    check_cuda(cudaSetDevice(ordinal_), "selecting the GPU");
    return stream_;
  }

  void fence() override { check_cuda(cudaStreamSynchronize(stream_), "waiting for the GPU"); }

  int card() const override { return ordinal_; }
  void follow(void* other) override { order(static_cast<cudaStream_t>(other), stream_); }
  void precede(void* other) override { order(stream_, static_cast<cudaStream_t>(other)); }

  void replay(Recording& recording, const std::function<void()>& launches) override {
    if (recording_) return launches();  // They become part of the recording that is being made.
    if (!recording) recording = record_if_room(launches);
    if (!recording) return launches();
    const Graph& graph = *static_cast<Graph*>(recording.get());
    check_cuda(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph.executable.get()), stream()), "replaying launches");
    for (const auto& relay : graph.relays) {
      wait_for_turn();
      relay();
      turn_->store(devices_turn);
    }
  }

  // Only a graph may wait for the host. Any other launch can block, to load its kernel, and would never return.
  void relay(const std::function<void()>& start, const std::function<void()>& meanwhile,
             const std::function<void()>& finish) override {
    if (!recording_) return Device::relay(start, meanwhile, finish);
    queue_word_operation("cuStreamWriteValue32", stream_, turn_, hosts_turn, CU_STREAM_WRITE_VALUE_DEFAULT);
    meanwhile();
    queue_word_operation("cuStreamWaitValue32", stream_, turn_, devices_turn, CU_STREAM_WAIT_VALUE_EQ);
    recording_->relays.emplace_back([=] {
      start();
      finish();
    });
  }

 private:
  enum Turn : std::uint32_t { devices_turn, hosts_turn };

  /// The device's stream is a blocking one, so CUDA already orders it with the default stream.
  void order(cudaStream_t first, cudaStream_t second) {
    if (first == nullptr || second == nullptr) return;
    check_cuda(cudaEventRecord(event_, first), "ordering two streams");
    check_cuda(cudaStreamWaitEvent(second, event_), "ordering two streams");
  }

  Route route(const void* to, const void* from) const override {
    if (recording_) return Route::direct;
    cudaPointerAttributes target{};
    cudaPointerAttributes source{};
    if (cudaPointerGetAttributes(&target, to) != cudaSuccess ||
        cudaPointerGetAttributes(&source, from) != cudaSuccess) {
      cudaGetLastError();
      return Route::direct;
    }
    if (target.type == cudaMemoryTypeDevice && source.type == cudaMemoryTypeUnregistered) return Route::from_pageable;
    if (target.type == cudaMemoryTypeUnregistered && source.type == cudaMemoryTypeDevice) return Route::to_pageable;
    return Route::direct;
  }

  void copy_directly(void* to, const void* from, std::size_t bytes) override {
    check_cuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "copying");
  }

  void wait_for_turn() const {
    for (unsigned spins = 1; turn_->load() != hosts_turn; ++spins) {
      const cudaError_t status = spins % (1 << 20) == 0 ? cudaStreamQuery(stream_) : cudaErrorNotReady;
      if (status != cudaErrorNotReady) check_cuda(status, "waiting for the GPU");
    }
  }

  Recording record(const std::function<void()>& launches) {
    cudaGraph_t graph = nullptr;
    const auto recorded = std::make_shared<Graph>();
    // Relaxed, since Kokkos asks for no bytes of memory as it prepares each launch.
    check_cuda(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeRelaxed), "recording launches");
    recording_ = recorded;
    try {
      launches();
    } catch (...) {
      recording_.reset();
      if (cudaStreamEndCapture(stream_, &graph) == cudaSuccess) cudaGraphDestroy(graph);
      throw;
    }
    recording_.reset();
    check_cuda(cudaStreamEndCapture(stream_, &graph), "recording launches");
    const std::shared_ptr<void> owner(graph, cudaGraphDestroy);
    cudaGraphExec_t executable = nullptr;
    check_cuda(cudaGraphInstantiateWithFlags(&executable, graph, 0), "preparing recorded launches");
    recorded->executable = {executable, cudaGraphExecDestroy};
    return recorded;
  }

  /// Other ranks may be waiting for these launches' messages, so lack of memory must not stop them.
  Recording record_if_room(const std::function<void()>& launches) {
    try {
      return record(launches);
    } catch (const Error& error) {
      if (error.cause() != Error::Cause::out_of_memory) throw;
    } catch (const std::bad_alloc&) {
      return nullptr;
    }
    return nullptr;
  }

  void* obtain(const char* label, std::size_t bytes, Memory memory) override {
    void* pointer = nullptr;
    const cudaStream_t queue = stream();
    const cudaError_t status = memory == Memory::device   ? cudaMallocFromPoolAsync(&pointer, bytes, pool_, queue)
                               : memory == Memory::pinned ? cudaMallocHost(&pointer, bytes)
                                                          : cudaMalloc(&pointer, bytes);
    cudaGetLastError();  // A failed allocation must not be reported again by the next launch.
    if (status == cudaErrorMemoryAllocation) return nullptr;
    check_cuda(status, label);
    return pointer;
  }

  void give_back(void* pointer, Memory memory) noexcept override {
    if (memory == Memory::device) {
      cudaFreeAsync(pointer, stream_);
      return;
    }
    cudaStreamSynchronize(stream_);
    memory == Memory::pinned ? cudaFreeHost(pointer) : cudaFree(pointer);
  }

  int ordinal_;
  bool owns_stream_;
  cudaStream_t stream_;
  cudaMemPool_t pool_ = nullptr;
  cudaEvent_t event_ = nullptr;
  /// Set while launches are being recorded.
  std::shared_ptr<Graph> recording_;
  std::atomic<Turn>* turn_ = nullptr;
};

}  // namespace

cudaStream_t cuda_stream(Device& device) { return static_cast<StreamDevice&>(device).stream(); }

std::shared_ptr<Device> open_stream_device(const DeviceRequest& request, const char* back_end, cudaStream_t borrowed) {
  int count = 0;
  int ordinal = 0;
  cudaDeviceProp card;
  check_cuda(cudaGetDeviceCount(&count), "describing the GPU");
  check_cuda(cudaGetDevice(&ordinal), "describing the GPU");
  check_cuda(cudaGetDeviceProperties(&card, ordinal), "describing the GPU");
  // Freed memory is kept up to this, since mapping it again costs about as much as a product that fills it.
  const std::uint64_t kept_bytes = card.totalGlobalMem / 16 / divide_up(request.node_ranks, count);
  // A kernel of Kokkos's has a word of scratch of its own.
  const std::size_t scratch_bytes = card.sharedMemPerBlockOptin - (borrowed != nullptr ? 16 : 0);
  return std::make_shared<StreamDevice>(
      ordinal, borrowed,
      DeviceProperties{DeviceKind::gpu, card.name + std::string(" (") + back_end + ")", card.warpSize,
                       card.multiProcessorCount, request.poison, card.name, scratch_bytes},
      copy_thread_count(request), kept_bytes);
}

void return_stream(Device& device) noexcept { static_cast<StreamDevice&>(device).return_stream(); }

}  // namespace sheaf::gpu
