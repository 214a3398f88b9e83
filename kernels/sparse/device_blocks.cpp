#include "kernels/sparse/device_blocks.hpp"

#include "kernels/backend/atomics.hpp"
#include "kernels/backend/dispatch.hpp"
#include "kernels/dense/batched.hpp"

namespace sheaf {
namespace {

SHEAF_INLINE bool rows_are_alike(const DeviceCsrView& matrix, Index first, int count) {
  const Index length = matrix.length(first);
  const Index* columns = matrix.column_indices + matrix.row_starts[first];
  bool alike = true;
  for (int i = 1; i < count; ++i) alike &= matrix.length(first + i) == length;
  if (!alike) return false;
  for (Index k = length; k < length * count; ++k) alike &= columns[k] == columns[k - length];
  return alike;
}

/// Calls visit(column) for each block of a block row, in ascending order.
template <class Visit>
SHEAF_INLINE void for_each_block(const DeviceCsrView& matrix, Index block_row, int size, const Visit& visit) {
  const Index first = block_row * size;
  Index passed = 0;
  if (rows_are_alike(matrix, first, size)) {
    for (Index k = matrix.row_starts[first]; k < matrix.row_starts[first + 1]; ++k) {
      if (matrix.column_indices[k] < passed) continue;
      const Index block = matrix.column_indices[k] / size;
      visit(block);
      passed = (block + 1) * size;
    }
    return;
  }
  while (true) {
    Index next = matrix.columns;
    for (Index row = first; row < first + size; ++row) {
      const Index k = matrix.first_from(row, passed);
      if (k < matrix.row_starts[row + 1] && matrix.column_indices[k] < next) next = matrix.column_indices[k];
    }
    if (next == matrix.columns) return;
    visit(next / size);
    passed = (next / size + 1) * size;
  }
}

struct ListBlockColumns {
  DeviceCsrView matrix;
  int size;
  Index* starts;
  /// If null, the blocks are counted into `starts`.
  Index* columns;

  SHEAF_INLINE void operator()(Offset row) const {
    Index count = 0;
    for_each_block(matrix, static_cast<Index>(row), size, [&](Index column) {
      if (columns != nullptr) columns[starts[row] + count] = column;
      ++count;
    });
    if (columns == nullptr) starts[row] = count;
  }
};

}  // namespace

DeviceCsr expand_tiles(Backend /*tag*/, Device& device, const DeviceCsrView& tiles, int tile) {
  const Index rows = narrow(Offset{tiles.rows} * tile, "rows");
  const Index entries = narrow(Offset{tiles.entries} * tile * tile, "entries");
  Array<Index> row_starts(device, "sheaf::csr::starts", std::size_t(rows) + 1);
  Array<Index> column_indices(device, "sheaf::csr::columns", entries);
  Array<Scalar> numbers(device, "sheaf::csr::values", entries);
  Index* const starts = row_starts.data();
  Index* const columns = column_indices.data();
  Scalar* const values = numbers.data();
  const DeviceCsrView given = tiles;
  backend::for_each_task(
      device, "sheaf::blocks::expand", Offset{rows} + 1, SHEAF_LAMBDA(Offset row) {
        if (row == rows) {
          starts[row] = entries;
          return;
        }
        const Index tile_row = static_cast<Index>(row) / tile;
        const Index i = static_cast<Index>(row) % tile;
        Index at = starts[row] = (given.row_starts[tile_row] * tile + i * given.length(tile_row)) * tile;
        for (Index k = given.row_starts[tile_row]; k < given.row_starts[tile_row + 1]; ++k) {
          for (int j = 0; j < tile; ++j, ++at) {
            columns[at] = given.column_indices[k] * tile + j;
            values[at] = given.values[(k * tile + j) * tile + i];
          }
        }
      });
  return {narrow(Offset{tiles.columns} * tile, "columns"), std::move(row_starts), std::move(column_indices),
          std::move(numbers)};
}

DeviceCsr block_pattern(Backend tag, Device& device, const DeviceCsrView& matrix, int block_size) {
  const Index rows = matrix.rows / block_size;
  Array<Index> starts(device, "sheaf::blocks::starts", std::size_t(rows) + 1);
  backend::for_each_task(device, "sheaf::blocks::count", rows,
                         ListBlockColumns{matrix, block_size, starts.data(), nullptr});
  Array<Index> columns(device, "sheaf::blocks::columns", count_to_starts(tag, device, starts.data(), rows, "blocks"));
  backend::for_each_task(device, "sheaf::blocks::list", columns.size() > 0 ? rows : 0,
                         ListBlockColumns{matrix, block_size, starts.data(), columns.data()});
  return {divide_up(matrix.columns, block_size), std::move(starts), std::move(columns)};
}

Array<Scalar> diagonal_blocks(Backend /*tag*/, Device& device, const DeviceCsrView& matrix, int block_size) {
  Array<Scalar> blocks(device, "sheaf::blocks::diagonal", std::size_t(matrix.rows) * block_size);
  Scalar* const values = blocks.data();
  const DeviceCsrView given = matrix;
  backend::for_each_task(
      device, "sheaf::blocks::take_diagonal", matrix.rows, SHEAF_LAMBDA(Offset item) {
        const auto row = static_cast<Index>(item);
        const Index first = row - row % block_size;
        Index k = given.first_from(row, first);
        for (Index column = first; column < first + block_size; ++column) {
          const bool is_stored = k < given.row_starts[row + 1] && given.column_indices[k] == column;
          values[Offset{column} * block_size + row - first] = is_stored ? given.values[k++] : 0;
        }
      });
  return blocks;
}

Index invert_blocks(Backend /*tag*/, Device& device, const Scalar* blocks, Scalar* inverses, Index count,
                    int block_size) {
  if (count == 0) return -1;
  const Offset area = Offset{block_size} * block_size;
  const Index factored = block_size > 1 ? count : 0;
  const Array<Scalar> factors(device, "sheaf::blocks::factors", factored * area);
  const Array<Index> pivots(device, "sheaf::blocks::pivots", std::size_t(factored) * block_size);
  const Array<Index> statuses(device, "sheaf::blocks::statuses", factored);
  const Array<Index> answer(device, "sheaf::blocks::first_singular", std::vector<Index>{count});
  if (factored > 0) {
    const auto batch = [&](auto* data) { return dense::strided(data, count, block_size, block_size); };
    const auto exchanges = dense::strided(pivots.data(), count, block_size);
    dense::run(device, dense::lu_factor<Scalar>(batch(blocks), batch(factors.data()), exchanges, statuses.data()));
    dense::run(device, dense::lu_invert<Scalar>(batch(factors.data()), exchanges, batch(inverses)));
  }
  const Scalar* const sources = factored > 0 ? factors.data() : blocks;
  const Index* const status = statuses.data();
  Index* const first = answer.data();
  backend::for_each_task(
      device, "sheaf::blocks::check", count * area, SHEAF_LAMBDA(Offset k) {
        const Scalar source = sources[k];
        if (area == 1) inverses[k] = 1 / source;
        const auto block = static_cast<Index>(area == 1 ? k : k / area);
        if (is_finite(source) && is_finite(inverses[k]) && (area == 1 || status[block] == 0)) return;
        lower_atomically(first, block);
      });
  const Index found = answer.to_host()[0];
  return found < count ? found : -1;
}

#ifndef SHEAF_FOR_GPU
DeviceCsr expand_tiles(Device& device, const CsrView& tiles, int tile) {
  if (tile == 1) return {device, tiles};
  check_row_starts(tiles);
  check_columns(tiles);
  const std::size_t entries = tiles.entries();
  const DeviceCsr stored(
      tiles.columns,
      {device, "sheaf::csr::starts", std::span(tiles.row_starts, tiles.rows == 0 ? 0 : std::size_t(tiles.rows) + 1)},
      {device, "sheaf::csr::columns", std::span(tiles.column_indices, entries)},
      {device, "sheaf::csr::values", std::span(tiles.values, entries * tile * tile)});
  return on_backend(device, [&](auto tag) {
    DeviceCsr expanded = expand_tiles(tag, device, stored, tile);
    if (is_tidy(tag, device, stored)) return expanded;
    return DeviceCsr(device, to_host(device, expanded));
  });
}

DeviceCsr block_pattern(Device& device, const DeviceCsrView& matrix, int block_size) {
  return on_backend(device, [&](auto tag) { return block_pattern(tag, device, matrix, block_size); });
}

Array<Scalar> diagonal_blocks(Device& device, const DeviceCsrView& matrix, int block_size) {
  return on_backend(device, [&](auto tag) { return diagonal_blocks(tag, device, matrix, block_size); });
}

Index invert_blocks(Device& device, const Scalar* blocks, Scalar* inverses, Index count, int block_size) {
  return on_backend(device, [&](auto tag) { return invert_blocks(tag, device, blocks, inverses, count, block_size); });
}
#endif

}  // namespace sheaf
