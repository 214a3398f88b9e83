// A GPU compares patterns itself: sending it the indices takes a fraction of the time that a host takes to hash them.
#include "solvers/amg/kept_matrix.hpp"

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/sparse/device_blocks.hpp"
#include "solvers/amg/cycle_kernels.hpp"

namespace sheaf::amg {
namespace {

std::vector<Offset> sizes_of(const BlockRows& matrix) {
  const RowBlockView& stored = matrix.stored;
  return {matrix.block_size,        matrix.tile, stored.owned.rows, stored.owned.entries(), stored.remote.entries(),
          std::ssize(stored.ghosts)};
}

void check_has_values(const RowBlockView& block) {
  for (const CsrView& part : {block.owned, block.remote}) {
    if (part.entries() > 0 && part.values == nullptr) reject("multigrid needs a matrix with values");
  }
}

bool equal_on(Device& device, const Index* some, const Index* others, Index count) {
  return on_backend(device, [&](auto tag) { return are_equal(tag, device, some, others, count); });
}

/// Takes the values if the pattern is the kept one index for index. The old values make room for the comparison.
bool take_values(Device& device, DeviceCsr& kept, const CsrView& matrix) {
  const DeviceCsrView& old = kept.view();
  if (matrix.rows != old.rows || matrix.columns != old.columns || matrix.entries() != old.entries) return false;
  Scalar* const values = kept.mutable_values();
  if (values == nullptr || matrix.values == nullptr || old.rows / 2 >= old.entries) return false;
  const auto matches = [&](const Index* host, const Index* known, Index count) {
    device.transfer(values, host, count * sizeof(Index));
    return equal_on(device, reinterpret_cast<const Index*>(values), known, count);
  };
  if (!matches(matrix.row_starts, old.row_starts, old.rows + 1)) return false;
  if (!matches(matrix.column_indices, old.column_indices, old.entries)) return false;
  device.transfer(values, matrix.values, old.entries * sizeof(Scalar));
  return true;
}

bool replace(Device& device, DeviceCsr& kept, const CsrView& matrix, int tile) {
  if (tile == 1 && take_values(device, kept, matrix)) return true;
  const DeviceCsr last = std::exchange(kept, expand_tiles(device, matrix, tile));
  const DeviceCsrView& old = last.view();
  const DeviceCsrView& now = kept.view();
  if (now.rows != old.rows || now.columns != old.columns || now.entries != old.entries) return false;
  return now.entries == 0 || (equal_on(device, now.row_starts, old.row_starts, now.rows + 1) &&
                              equal_on(device, now.column_indices, old.column_indices, now.entries));
}

}  // namespace

bool KeptMatrix::assign(Device& device, const BlockRows& matrix) {
  const RowBlockView& stored = matrix.stored;
  const int tile = matrix.tile;
  bool is_same = !std::exchange(sizes_, {}).empty();
  check_has_values(stored);
  std::vector<Offset> ghosts = rows_of_tiles(stored.ghosts, tile);
  is_same &= ghosts == block_.ghosts;
  if (ghosts != block_.ghosts) block_.ghosts = std::move(ghosts);
  if (device.shares_host_memory()) {
    const PatternKey key{pattern_fingerprint(stored), 1, tile};
    is_same &= key == std::exchange(key_, key);
    block_.owned = {};
    block_.owned = expand_tiles(device, stored.owned, tile);
    block_.remote = expand_tiles(device, stored.remote, tile);
  } else {
    is_same &= replace(device, block_.owned, stored.owned, tile);
    is_same &= replace(device, block_.remote, stored.remote, tile);
  }
  sizes_ = sizes_of(matrix);
  return is_same;
}

void KeptMatrix::clear_unless_in(const DeviceRowBlockView& matrix) {
  sizes_.clear();
  if (matrix.owned.row_starts != block_.owned.view().row_starts) block_ = {};
}

bool KeptMatrix::assign_values(Device& device, const BlockRows& matrix) {
  if (sizes_of(matrix) != sizes_) return false;
  check_has_values(matrix.stored);
  const auto update = [&](DeviceCsr& kept, const CsrView& part) {
    if (matrix.tile == 1) return kept.update_values(device, part);
    kept = {};
    kept = expand_tiles(device, part, matrix.tile);
  };
  sizes_.clear();
  update(block_.owned, matrix.stored.owned);
  update(block_.remote, matrix.stored.remote);
  sizes_ = sizes_of(matrix);
  return true;
}

}  // namespace sheaf::amg
