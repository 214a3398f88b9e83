// The GPU as Kokkos's default execution space.
#include <Kokkos_Core.hpp>

#include "kernels/backend/cuda_staging_device.hpp"
#include "kernels/backend/open.hpp"
#include "kernels/backend/team.hpp"

namespace sheaf {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Bytes = Kokkos::View<char*, Space::memory_space, Kokkos::MemoryUnmanaged>;

class KokkosDevice final : public CudaStagingDevice {
 public:
  KokkosDevice(DeviceProperties properties, int copy_threads)
      : CudaStagingDevice(std::move(properties), copy_threads) {}
  ~KokkosDevice() override {
    close();
    free_buffers();
  }

  void fence() override { Space().fence("sheaf::device::fence"); }

 private:
  // With unified addressing Kokkos's copy finds the direction itself, whichever space the views name.
  void copy_directly(void* to, const void* from, std::size_t bytes) override {
    Kokkos::deep_copy(Space(), Bytes(static_cast<char*>(to), bytes),
                      Bytes::const_type(static_cast<const char*>(from), bytes));
  }

  void* obtain(const char* label, std::size_t bytes, Memory memory) override try {
    return memory == Memory::pinned ? Kokkos::kokkos_malloc<Kokkos::SharedHostPinnedSpace>(label, bytes)
                                    : Kokkos::kokkos_malloc<Space::memory_space>(label, bytes);
  } catch (const std::exception&) {
    return nullptr;
  }

  void give_back(void* pointer, Memory memory) noexcept override {
    if (!Kokkos::is_initialized()) return;
    fence();
    memory == Memory::pinned ? Kokkos::kokkos_free<Kokkos::SharedHostPinnedSpace>(pointer)
                             : Kokkos::kokkos_free<Space::memory_space>(pointer);
  }
};

}  // namespace

std::shared_ptr<Device> open_gpu(const DeviceRequest& request, std::string& /*why_not*/) {
  start_kokkos(request);
  constexpr int threads_per_processor = 2048;
  return std::make_shared<KokkosDevice>(
      DeviceProperties{DeviceKind::gpu, std::string("GPU (Kokkos ") + Space::name() + ")", gpu::lanes,
                       std::max(1, Space().concurrency() / threads_per_processor), request.poison,
                       std::string("GPU through Kokkos ") + Space::name()},
      copy_thread_count(request));
}

}  // namespace sheaf
