#include "mpi/device_row_block.hpp"

namespace sheaf {

DeviceRowBlock to_device(Device& device, const RowBlockView& block) {
  check_sizes(block);
  return {{device, block.owned}, {device, block.remote}, {block.ghosts.begin(), block.ghosts.end()}};
}

RowBlock to_host(Device& device, const DeviceRowBlockView& block) {
  RowBlock host{
      to_host(device, block.owned), to_host(device, block.remote), {block.ghosts.begin(), block.ghosts.end()}};
  // A remote part that was left empty gets its rows.
  host.remote.row_starts.resize(host.owned.row_starts.size());
  return host;
}

}  // namespace sheaf
