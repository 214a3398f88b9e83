#include "mpi/boundary_product.hpp"

namespace sheaf {
namespace {

using product::Frontier;
using product::with_boundary;

product::Parts parts_of(const DeviceRowBlockView& matrix, const product::Arrivals& arrivals = {}) {
  return {matrix.owned, matrix.remote, arrivals};
}

product::Excerpt excerpt(Device& device, const product::Parts& matrix, const product::Choice& choice) {
  return with_boundary(device, [&](auto kernels) { return kernels.excerpt(device, matrix, choice); });
}

void gather(Device& device, const product::Parts& matrix, const Array<Index>& sources, Scalar* into) {
  with_boundary(device, [&](auto kernels) { kernels.gather(device, matrix, sources, into); });
}

}  // namespace

BoundaryProduct::BoundaryProduct(Device& device, const Communicator& ranks, const DistributedFactors& factors,
                                 std::span<const PlannedBlock> blocks, ProductSettings settings, bool gpu_aware_mpi)
    : device_(&device), sends_rows_(factors[0].transposed), pieces_(factors.size()), product_(device, settings) {
  // Of each factor, the rows from which a path can still leave. No path can after the last.
  std::vector<Subset> exits(factors.size() + 1);
  Frontier rows;
  Frontier columns;
  const auto take = [&](std::size_t i, const Frontier& from) {
    Piece& piece = pieces_[i];
    const DeviceRowBlockView& matrix = factors[i].matrix;
    product::Excerpt taken =
        excerpt(device, parts_of(matrix, piece.fetched.arrivals()),
                {blocks[i].rows(), blocks[i].columns(), matrix.ghosts, from, exits[i + 1], factors[i].transposed});
    piece.matrix = std::move(taken.matrix);
    piece.sources = std::move(taken.sources);
    columns = std::move(taken.columns);
  };
  ranks.together([&] {
    with_boundary(device, [&](auto kernels) {
      const Subset none;
      for (std::size_t i = factors.size(); i-- > 0;)
        exits[i] = kernels.exits(device, parts_of(factors[i].matrix), factors[i].transposed ? none : exits[i + 1]);
      rows =
          kernels.frontier(device, blocks[0].rows().first, exits[sends_rows_ ? 1 : 0], sends_rows_ ? exits[0] : none);
    });
    take(0, rows);
    if (sends_rows_) std::swap(rows, columns);
  });
  for (std::size_t i = 1; i < factors.size(); ++i) {
    if (!factors[i - 1].transposed)
      fetch(ranks, factors[i].matrix, blocks[i], columns.ghosts, pieces_[i], gpu_aware_mpi);
    ranks.together([&] { take(i, columns); });
  }
  ranks.together([&] {
    exits.clear();
    product_.count(small_factors(factors));
    product_.structure(small_factors(factors));
  });

  const product::Share own_rows = sends_rows_ ? blocks[0].columns() : blocks[0].rows();
  HaloPattern halo = sends_rows_ ? HaloPattern(ranks, own_rows.count, rows.ghosts) : HaloPattern();
  made_ = {device,       ranks, halo, RowShipment::Direction::to_owners, {product_.result(), columns.names.data()},
           gpu_aware_mpi};
  ranks.together([&] {
    terms_ = with_boundary(device, [&](auto kernels) {
      return kernels.assemble(device, {own_rows, blocks.back().columns(), product_.result(), made_.kept(), rows,
                                       columns, made_.arrivals(), halo.exports()});
    });
  });
}

void BoundaryProduct::fetch(const Communicator& ranks, const DeviceRowBlockView& matrix, const PlannedBlock& block,
                            std::span<const Offset> rows, Piece& piece, bool gpu_aware_mpi) {
  Device& device = *device_;
  HaloPattern halo(ranks, matrix.owned.rows, rows);
  product::Excerpt exported;
  ranks.together([&] {
    std::vector<product::Name> names;
    for (const Index row : halo.exports()) names.push_back(static_cast<product::Name>(block.rows().first + row));
    const Frontier asked{.names = {device, "sheaf::boundary::names", names}, .own = static_cast<Index>(names.size())};
    exported = excerpt(device, parts_of(matrix), {block.rows(), block.columns(), matrix.ghosts, asked, Subset{}});
  });
  const RowShipment::Cargo cargo{exported.matrix, exported.columns.names.data()};
  piece.fetched = {device, ranks, halo, RowShipment::Direction::to_ghosts, cargo, gpu_aware_mpi};
  piece.exported = std::move(exported.sources);
}

Factors BoundaryProduct::small_factors(const DistributedFactors& factors) const {
  Factors small;
  for (std::size_t i = 0; const DistributedFactor& factor : factors)
    small.push_back({pieces_[i++].matrix, factor.transposed, factor.block_height, factor.block_width});
  return small;
}

void BoundaryProduct::values(const DistributedFactors& factors, Scalar* remote, DeferredError& error,
                             const std::function<void()>& meanwhile) {
  Device& device = *device_;
  // The last messages are overlapped, so that no rank waits for another's share of `meanwhile` before its own work.
  const auto overlap = [&](bool is_now) {
    if (is_now) error.attempt(meanwhile);
  };
  error.attempt([&] {
    for (std::size_t i = 1; i < pieces_.size(); ++i)
      gather(device, parts_of(factors[i].matrix), pieces_[i].exported, pieces_[i].fetched.values());
  });
  pieces_[1].fetched.exchange([&] {
    if (pieces_.size() == 2) return overlap(!sends_rows_);
    pieces_[2].fetched.exchange([&] { overlap(!sends_rows_); });
  });
  error.attempt([&] {
    for (std::size_t i = 0; Piece & piece : pieces_) {
      gather(device, parts_of(factors[i++].matrix, piece.fetched.arrivals()), piece.sources,
             piece.matrix.allocate_values(device));
    }
    product_.values(small_factors(factors), made_.values());
  });
  made_.exchange([&] { overlap(sends_rows_); });
  error.attempt([&] {
    Scalar* const owned = terms_.owned.allocate_values(device);
    with_boundary(device, [&](auto kernels) { kernels.sum(device, terms_.summation, made_.values(), owned, remote); });
  });
}

std::size_t BoundaryProduct::device_bytes() const {
  std::size_t bytes =
      product_.device_bytes() + made_.device_bytes() + terms_.owned.device_bytes() + terms_.summation.bytes();
  for (const Piece& piece : pieces_)
    bytes +=
        piece.exported.bytes() + piece.fetched.device_bytes() + piece.matrix.device_bytes() + piece.sources.bytes();
  return bytes;
}

}  // namespace sheaf
