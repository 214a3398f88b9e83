#include "mpi/distributed_matrix.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "mpi/ghosts.hpp"

namespace sheaf {
namespace {

/// Of rows with two values an entry.
Csr hermitian_transpose(CsrView matrix) {
  check_row_starts(matrix);
  check_columns(matrix);
  std::vector<Scalar> places(matrix.entries());
  std::iota(places.begin(), places.end(), 0);
  const Scalar* parts = std::exchange(matrix.values, places.data());
  Csr result = transpose(matrix);
  places = std::exchange(result.values, std::vector<Scalar>(2 * places.size()));
  for (std::size_t k = 0; k < places.size(); ++k) {
    const Scalar* number = parts + 2 * static_cast<Offset>(places[k]);
    result.values[2 * k] = number[0];
    result.values[2 * k + 1] = -number[1];
  }
  return result;
}

}  // namespace

Csr select_exports(const HaloPattern& pattern, Index owned_columns) {
  Csr selection;
  selection.columns = owned_columns;
  for (const Index entry : pattern.exports()) {
    selection.add(entry, 1);
    selection.end_row();
  }
  return selection;
}

DistributedMatrix::DistributedMatrix(Device& device, Communicator ranks, DistributedOptions options)
    : device_(device.shared_from_this()),
      ranks_(std::move(ranks)),
      options_(options),
      owned_(device, SparseMatrix::Use::any_product, options.precision),
      remote_(device, options.transposed ? SparseMatrix::Use::any_product : SparseMatrix::Use::accumulate,
              options.precision),
      collect_(device, SparseMatrix::Use::accumulate) {}

void DistributedMatrix::assign(const RowBlockView& block) {
  with_halo(block.owned.columns, block.ghosts, [&] { assign_local(block); });
}

void DistributedMatrix::assign(const DeviceRowBlockView& block, bool same_pattern, const Scales& scales) {
  const auto work = [&] { assign_local(block, same_pattern, scales); };
  with_halo(block.owned.columns, block.ghosts, std::cref(work));
}

void DistributedMatrix::with_halo(Index owned_columns, std::span<const Offset> ghosts,
                                  const std::function<void()>& work) {
  if (!ranks_.any(owned_columns != halo_columns_ || !std::ranges::equal(ghosts, ghosts_))) return ranks_.together(work);
  halo_columns_ = -1;
  // The parts of a complex number travel as two entries.
  const int width = values_per_entry(options_.precision);
  ranks_.together([&] {
    const Index owned_parts = narrow(Offset{owned_columns} * width, "columns");
    std::vector<Offset> parts(ghosts.size() * width);
    for (Offset k = 0; k < std::ssize(parts); ++k) parts[k] = ghosts[k / width] * width + k % width;
    halo_ = {*device_, HaloPattern(ranks_, owned_parts, parts), options_.gpu_aware_mpi,
             options_.transposed ? DeviceHalo::Direction::to_owners : DeviceHalo::Direction::to_ghosts};
    if (options_.transposed) collect_.assign(transpose(select_exports(halo_.pattern(), owned_parts)));
    ghosts_.assign(ghosts.begin(), ghosts.end());
    halo_columns_ = owned_columns;
    work();
  });
}

void DistributedMatrix::check_halo(Index owned_columns, std::span<const Offset> ghosts) const {
  if (owned_columns != halo_columns_ || !std::ranges::equal(ghosts, ghosts_)) {
    reject("the matrix's off-rank columns changed without a collective assembly");
  }
}

void DistributedMatrix::assign_local(const RowBlockView& block) {
  check_halo(block.owned.columns, block.ghosts);
  check_sizes(block);
  if (options_.transposed && options_.precision == Precision::complex) {
    owned_.assign(hermitian_transpose(block.owned));
    remote_.assign(hermitian_transpose(block.remote));
  } else if (options_.transposed) {
    const std::uint64_t fingerprint = pattern_fingerprint(block);
    assign_local(to_device(*device_, block).view(), fingerprint == fingerprint_);
    fingerprint_ = fingerprint;
    device_->fence();
  } else {
    owned_.assign(block.owned);
    remote_.assign(block.remote);
  }
}

void DistributedMatrix::assign_local(const DeviceRowBlockView& block, bool same_pattern, const Scales& scales) {
  check_halo(block.owned.columns, block.ghosts);
  check_remote_part(block);
  if (options_.transposed && options_.precision == Precision::complex) {
    throw Error(Error::Cause::unsupported, "complex rows to be transposed must come from the host");
  }
  fingerprint_.reset();
  const auto assign_part = [&](SparseMatrix& target, const DeviceCsrView& part, const Scalar* column_scales) {
    if (!options_.transposed) return target.assign(part, same_pattern, {scales.rows, column_scales});
    target.assign(transpose(*device_, part), same_pattern, {column_scales, scales.rows});
  };
  assign_part(owned_, block.owned, scales.columns);
  assign_part(remote_, block.remote, scales.ghosts);
}

void DistributedMatrix::multiply(const Product& product) {
  if (is_isolated()) return owned_.multiply(product);
  Product owned_part = product;
  owned_part.follows_product = false;
  add_off_rank(product, [&] { owned_.multiply(owned_part); });
}

void DistributedMatrix::add_off_rank_product(const Scalar* x, Scalar* y) {
  if (!is_isolated()) add_off_rank({.x = x, .y = y}, [] {});
}

void DistributedMatrix::add_off_rank(const Product& product, const std::function<void()>& meanwhile) {
  if (options_.transposed) {
    remote_.multiply({.x = product.x, .y = halo_.outgoing(), .conjugated = product.conjugated});
    halo_.exchange(meanwhile);
  } else {
    halo_.fetch_ghosts(product.x, meanwhile);
  }
  if (halo_.received() == nullptr) return;
  (options_.transposed ? collect_ : remote_)
      .multiply({.x = halo_.received(),
                 .y = product.y,
                 .addend = product.y,
                 .skip = product.skip,
                 .alpha = product.alpha,
                 .scale = product.scale,
                 .conjugated = product.conjugated});
}

std::size_t DistributedMatrix::device_bytes() const {
  return owned_.device_bytes() + remote_.device_bytes() + collect_.device_bytes() + halo_.device_bytes();
}

}  // namespace sheaf
