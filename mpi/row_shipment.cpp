#include "mpi/row_shipment.hpp"

#include "kernels/backend/error.hpp"

namespace sheaf {
namespace {

/// For fewer values, pinning takes longer than many slower copies.
constexpr std::size_t least_pinned = 1 << 16;

/// What is said of each row: the rank at its other end, and its length.
struct Label {
  int rank;
  Index length;
};
static_assert(sizeof(Label) == sizeof(Offset));

/// Joins the rows of each rank, whose entries start at `first`.
std::vector<RangeExchange::Range> ranges_of(std::span<const Label> rows, Index first) {
  std::vector<RangeExchange::Range> ranges;
  for (const Label& row : rows) {
    if (row.length == 0) continue;
    if (ranges.empty() || ranges.back().rank != row.rank) ranges.push_back({row.rank, first, 0});
    ranges.back().count += row.length;
    first += row.length;
  }
  return ranges;
}

}  // namespace

RowShipment::RowShipment(Device& device, const Communicator& ranks, HaloPattern& halo, Direction direction,
                         const Cargo& cargo, bool gpu_aware_mpi)
    : device_(&device) {
  const DeviceCsrView& matrix = cargo.matrix;
  const bool to_ghosts = direction == Direction::to_ghosts;
  // This rank's labels of the rows, and the other ends'.
  std::vector<Label> offered;
  std::vector<Label> awaited;
  std::vector<Label> leaving;
  std::vector<Label> arriving;
  ranks.together([&] {
    const std::size_t sent = to_ghosts ? halo.exports().size() : halo.ghost_count();
    std::vector<Index> starts(sent + 1, matrix.entries);
    if (sent > 0) device.transfer(starts.data(), matrix.row_starts + (matrix.rows - sent), sent * sizeof(Index));
    kept_ = starts[0];
    for (std::size_t row = 0; row < sent; ++row) offered.push_back({ranks.rank(), starts[row + 1] - starts[row]});
    awaited.assign(to_ghosts ? halo.ghost_count() : halo.exports().size(), {ranks.rank(), 0});
    leaving = offered;
    arriving = awaited;
  });
  halo.start(Direction::to_ghosts, (to_ghosts ? offered : awaited).data(), (to_ghosts ? arriving : leaving).data());
  halo.finish();
  halo.start(Direction::to_owners, (to_ghosts ? leaving : arriving).data(), (to_ghosts ? awaited : offered).data());
  halo.finish();

  ranks.together([&] {
    for (std::size_t row = 0; row < leaving.size(); ++row) leaving[row].length = offered[row].length;
    std::vector<Index> starts{0};
    Offset total = matrix.entries;
    for (const Label& row : arriving) {
      total += row.length;
      starts.push_back(narrow(total, "entries sent and received") - matrix.entries);
    }
    ranges_.emplace(ranks, ranges_of(leaving, kept_), ranges_of(arriving, matrix.entries));
    const bool is_direct = gpu_aware_mpi && !ranges_->is_empty();
    values_ = {device, "sheaf::shipment::values", std::size_t(total), is_direct ? Memory::exchange : Memory::device};
    const std::size_t staged = gpu_aware_mpi || device.shares_host_memory() ? 0 : ranges_->staged_items();
    if (staged < least_pinned) {
      unpinned_staging_.resize(staged);
    } else {
      staging_ = {device, "sheaf::shipment::staging", staged, Memory::pinned};
    }
    arrival_starts_ = {device, "sheaf::shipment::starts", starts};
    arrivals_ = {static_cast<Index>(arriving.size()),
                 0,
                 starts.back(),
                 arrival_starts_.data(),
                 nullptr,
                 values() + matrix.entries};
    product::with_boundary(device, [&](auto kernels) {
      kernels.name(device, matrix.column_indices + kept_, matrix.entries - kept_, cargo.names, cargo.first_column,
                   values() + kept_);
    });
  });
  exchange();
}

void RowShipment::exchange(const std::function<void()>& meanwhile) {
  if (!ranges_) return meanwhile();
  const bool is_unpinned = !unpinned_staging_.empty();
  Scalar* const staging = is_unpinned ? unpinned_staging_.data() : staging_.data();
  ranges_->move(*device_, RangeExchange::Direction::forward, {values(), 1, staging}, meanwhile);
  // Unlike an Array, it does not wait for the device when it is freed.
  if (is_unpinned) device_->fence();
}

}  // namespace sheaf
