#include "mpi/distributed_matrix.hpp"

#include <algorithm>

#include "kernels/backend/error.hpp"

namespace sheaf {

DistributedMatrix::DistributedMatrix(Device& device, Communicator ranks, DistributedOptions options)
    : device_(device.shared_from_this()),
      ranks_(std::move(ranks)),
      options_(options),
      owned_(device),
      remote_(device, options.transposed ? SparseMatrix::Use::any_product : SparseMatrix::Use::accumulate),
      collect_(device, SparseMatrix::Use::accumulate) {}

void DistributedMatrix::assign(const RowBlockView& block) {
  const bool new_halo = ranks_.any(block.owned.columns != halo_columns_ || !std::ranges::equal(block.ghosts, ghosts_));
  HaloPattern pattern;
  if (new_halo) {
    halo_columns_ = -1;
    pattern = HaloPattern(ranks_, block.owned.columns, block.ghosts);
  }
  ranks_.together([&] {
    if (new_halo) prepare_exchange(std::move(pattern), block);
    assign_local(block);
  });
}

void DistributedMatrix::assign(const DeviceRowBlockView& block, bool /*same_pattern*/) {
  const Csr owned = to_host(*device_, block.owned);
  const Csr remote = to_host(*device_, block.remote);
  assign(RowBlockView{owned, remote, block.ghosts});
}

void DistributedMatrix::prepare_exchange(HaloPattern pattern, const RowBlockView& block) {
  halo_ = {*device_, std::move(pattern), options_.gpu_aware_mpi,
           options_.transposed ? DeviceHalo::Direction::to_owners : DeviceHalo::Direction::to_ghosts};
  if (options_.transposed) {
    Csr selection;
    selection.columns = block.owned.columns;
    for (const Index entry : halo_.pattern().exports()) {
      selection.add(entry, 1);
      selection.end_row();
    }
    collect_.assign(transpose(selection));
  }
  ghosts_.assign(block.ghosts.begin(), block.ghosts.end());
  halo_columns_ = block.owned.columns;
}

void DistributedMatrix::assign_local(const RowBlockView& block) {
  if (block.owned.columns != halo_columns_ || !std::ranges::equal(block.ghosts, ghosts_)) {
    throw Error(Error::Cause::bad_input, "the matrix's off-rank columns changed without a collective assembly");
  }
  check_sizes(block);
  const auto assign_part = [&](SparseMatrix& target, const CsrView& part) {
    if (!options_.transposed) return target.assign(part);
    check_row_starts(part);
    check_columns(part);
    target.assign(transpose(part));
  };
  assign_part(owned_, block.owned);
  assign_part(remote_, block.remote);
}

void DistributedMatrix::multiply(const Product& product) {
  if (is_isolated()) return owned_.multiply(product);
  add_off_rank(product, [&] { owned_.multiply(product); });
}

void DistributedMatrix::add_off_rank_product(const Scalar* x, Scalar* y) {
  if (!is_isolated()) add_off_rank({.x = x, .y = y}, [] {});
}

void DistributedMatrix::add_off_rank(const Product& product, const std::function<void()>& meanwhile) {
  if (options_.transposed) {
    remote_.multiply(product.x, halo_.outgoing());
    halo_.exchange(meanwhile);
  } else {
    halo_.fetch_ghosts(product.x, meanwhile);
  }
  if (halo_.received() == nullptr) return;
  (options_.transposed ? collect_ : remote_)
      .multiply({.x = halo_.received(), .y = product.y, .addend = product.y, .skip = product.skip});
}

std::size_t DistributedMatrix::device_bytes() const {
  return owned_.device_bytes() + remote_.device_bytes() + collect_.device_bytes() + halo_.device_bytes();
}

}  // namespace sheaf
