#include "solvers/amg/split_rows.hpp"

#include "kernels/backend/error.hpp"
#include "kernels/sparse/device_blocks.hpp"

namespace sheaf::amg {

Ghosts::Ghosts(Device& device, Communicator ranks, Index owned, std::vector<Offset> items, bool gpu_aware_mpi)
    : device_(&device),
      ranks_(std::move(ranks)),
      owned_(owned),
      items_(std::move(items)),
      gpu_aware_mpi_(gpu_aware_mpi) {}

std::vector<Offset> Ghosts::widened(int width) const { return rows_of_tiles(items_, width); }

DeviceHalo Ghosts::halo(int width, DeviceHalo::Direction direction) const {
  DeviceHalo halo;
  if (ranks_.size() == 1) return halo;
  ranks_.together([&] { narrow((Offset{owned_} + count()) * width, "numbers of a multigrid level"); });
  HaloPattern pattern(ranks_, owned_ * width, widened(width));
  ranks_.together([&] { halo = {*device_, std::move(pattern), gpu_aware_mpi_, direction}; });
  return halo;
}

void fill_ghosts(Device& device, DeviceHalo& halo, void* with_ghosts, Offset owned) {
  if (halo.is_isolated()) return;
  auto* const items = static_cast<Scalar*>(with_ghosts);
  halo.fetch_ghosts(items);
  device.copy(items + owned, halo.received(), halo.pattern().ghost_count() * sizeof(Scalar));
}

void return_ghosts(Device& device, DeviceHalo& halo, const void* with_ghosts, Offset owned) {
  if (halo.is_isolated()) return;
  device.copy(halo.outgoing(), static_cast<const Scalar*>(with_ghosts) + owned,
              halo.pattern().ghost_count() * sizeof(Scalar));
  halo.exchange();
}

}  // namespace sheaf::amg
