#include "mpi/distributed_matrix.hpp"

#include <algorithm>

#include "kernels/backend/error.hpp"

namespace sheaf {

DistributedMatrix::DistributedMatrix(Device& device, Communicator ranks, DistributedOptions options)
    : device_(device.shared_from_this()),
      ranks_(std::move(ranks)),
      options_(options),
      vectors_(make_vector_kernels(device)),
      owned_(device),
      remote_(device, options.transposed ? SparseMatrix::Use::any_product : SparseMatrix::Use::accumulate),
      collect_(device, SparseMatrix::Use::accumulate) {}

void DistributedMatrix::assign(const RowBlockView& block) {
  const bool new_halo = ranks_.any(block.owned.columns != halo_columns_ || !std::ranges::equal(block.ghosts, ghosts_));
  if (new_halo) {
    halo_columns_ = -1;
    halo_ = HaloPattern(ranks_, block.owned.columns, block.ghosts);
  }
  ranks_.together([&] {
    if (new_halo) prepare_exchange(block);
    assign_local(block);
  });
}

void DistributedMatrix::prepare_exchange(const RowBlockView& block) {
  const std::vector<Index>& exports = halo_.exports();
  const std::size_t sent = options_.transposed ? block.ghosts.size() : exports.size();
  const std::size_t received = options_.transposed ? exports.size() : block.ghosts.size();
  const bool staged = !device_->shares_host_memory() && !options_.gpu_aware_mpi;
  const Memory memory = staged ? Memory::pinned : Memory::exchange;
  outgoing_ = {*device_, "sheaf::halo::outgoing", sent, memory};
  incoming_ = {*device_, "sheaf::halo::incoming", received, memory};
  landed_ = {*device_, "sheaf::halo::landed", staged ? received : 0};
  if (options_.transposed) {
    Csr selection;
    selection.columns = block.owned.columns;
    for (const Index entry : exports) {
      selection.add(entry, 1);
      selection.end_row();
    }
    collect_.assign(transpose(selection));
  } else {
    exports_ = {*device_, "sheaf::halo::exports", exports};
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
  if (options_.transposed) {
    remote_.multiply(product.x, outgoing_.data());
  } else {
    vectors_->gather(static_cast<Index>(exports_.size()), outgoing_.data(), product.x, exports_.data());
  }
  const auto start = [this] {
    if (options_.transposed) {
      halo_.start(HaloPattern::Direction::to_owners, incoming_.data(), outgoing_.data());
    } else {
      halo_.start(HaloPattern::Direction::to_ghosts, outgoing_.data(), incoming_.data());
    }
  };
  // The start also follows the last product's use of the incoming buffer.
  device_->relay(
      start, [&] { owned_.multiply(product); }, [this] { halo_.finish(); });
  if (incoming_.size() == 0) return;
  device_->copy(landed_.data(), incoming_.data(), landed_.bytes());
  const Scalar* received = landed_.size() > 0 ? landed_.data() : incoming_.data();
  (options_.transposed ? collect_ : remote_)
      .multiply({.x = received, .y = product.y, .addend = product.y, .skip = product.skip});
}

std::size_t DistributedMatrix::device_bytes() const {
  return owned_.device_bytes() + remote_.device_bytes() + collect_.device_bytes() + exports_.bytes() +
         outgoing_.bytes() + incoming_.bytes();
}

}  // namespace sheaf
