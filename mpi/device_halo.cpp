#include "mpi/device_halo.hpp"

#include "kernels/backend/error.hpp"

namespace sheaf {

DeviceHalo::DeviceHalo(Device& device, HaloPattern pattern, bool gpu_aware_mpi, Direction direction, Index width)
    : device_(device.shared_from_this()),
      vectors_(make_vector_kernels(device)),
      pattern_(std::move(pattern)),
      direction_(direction),
      width_(width) {
  std::size_t sent = narrow(pattern_.exports().size() * width, "values to exchange");
  std::size_t received = narrow(Offset{pattern_.ghost_count()} * width, "values to exchange");
  if (direction == Direction::to_ghosts) {
    exports_ = {device, "sheaf::halo::exports", pattern_.exports()};
  } else {
    std::swap(sent, received);
  }
  const bool staged = !device.shares_host_memory() && !gpu_aware_mpi;
  const Memory memory = staged ? Memory::pinned : Memory::exchange;
  outgoing_ = {device, "sheaf::halo::outgoing", sent, memory};
  incoming_ = {device, "sheaf::halo::incoming", received, memory};
  landed_ = {device, "sheaf::halo::landed", staged ? received : 0};
}

void DeviceHalo::exchange(const std::function<void()>& meanwhile) {
  if (is_isolated()) return meanwhile();
  const auto start = [this] {
    if (direction_ == Direction::to_ghosts) {
      pattern_.start(direction_, outgoing_.data(), incoming_.data(), width_);
    } else {
      pattern_.start(direction_, incoming_.data(), outgoing_.data(), width_);
    }
  };
  // The start also follows the last use of the incoming buffer.
  device_->relay(start, meanwhile, [this] { pattern_.finish(); });
  if (landed_.size() > 0) device_->copy(landed_.data(), incoming_.data(), landed_.bytes());
}

void DeviceHalo::fetch_ghosts(const Scalar* owned, const std::function<void()>& meanwhile) {
  if (exports_.size() > 0) vectors_->gather(static_cast<Index>(exports_.size()), outgoing(), owned, exports_.data());
  exchange(meanwhile);
}

}  // namespace sheaf
