#include "mpi/planned_block.hpp"

#include "kernels/backend/error.hpp"
#include "kernels/product/factors.hpp"
#include "mpi/ghosts.hpp"

namespace sheaf {
namespace {

std::array<Index, 6> sizes_of(const DeviceRowBlockView& block) {
  return {block.owned.rows,     block.owned.columns,  block.owned.entries,
          block.remote.columns, block.remote.entries, static_cast<Index>(block.ghosts.size())};
}

}  // namespace

PlannedBlock::PlannedBlock(const Communicator& ranks, const DeviceRowBlockView& block, std::string name)
    : name_(std::move(name)), sizes_(sizes_of(block)) {
  Offset all_columns = block.owned.columns;
  ranks.sum({&all_columns, 1});
  std::array<Offset, 2> ends{block.owned.rows, block.owned.columns};
  if (ranks.size() > 1) MPI_Scan(MPI_IN_PLACE, ends.data(), 2, MPI_INT64_T, MPI_SUM, ranks.get());
  rows_ = {ends[0] - block.owned.rows, block.owned.rows};
  columns_ = {ends[1] - block.owned.columns, block.owned.columns};
  ranks.together([&] {
    for (const DeviceCsrView& part : {block.owned, block.remote}) product::check_arrays(part, name_);
    check_remote_part(block);
    check_ghosts(block.ghosts, columns_.first, ends[1], all_columns, name_);
  });
}

void PlannedBlock::check_values(const DeviceRowBlockView& block) const {
  if (sizes_of(block) != sizes_) reject(name_ + " has another pattern than structure() saw");
  for (const DeviceCsrView& part : {block.owned, block.remote}) {
    if (part.entries > 0 && part.values == nullptr) reject(name_ + " has no values");
  }
}

}  // namespace sheaf
