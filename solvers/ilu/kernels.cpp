#include "solvers/ilu/kernels.hpp"

#include "kernels/backend/atomics.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/sparse/lowest_row.hpp"
#include "kernels/sparse/row_order.hpp"

namespace sheaf::ilu {
namespace {

/// The threads that share a row's entries.
constexpr int sharers = std::is_same_v<Backend, Gpu> ? 8 : 1;

/// With room for one more.
Array<Index> lengths_of(Device& device, const DeviceCsrView pattern, Order order) {
  Array<Index> lengths(device, "sheaf::ilu::starts", std::size_t(pattern.rows) + 1);
  Index* const to = lengths.data();
  backend::for_each_task(
      device, "sheaf::ilu::lengths", pattern.rows,
      SHEAF_LAMBDA(Offset row) { to[row] = pattern.length(order.old_row(Index(row))); });
  return lengths;
}

/// The pattern with new numbers for its columns, which are put in `storage`.
DeviceCsrView rename_columns(Device& device, const DeviceCsrView pattern, Order order, Array<Index>& storage) {
  const bool is_natural = order.new_rows == nullptr;
  storage = {device, "sheaf::ilu::renamed", is_natural ? 0 : std::size_t(pattern.entries)};
  Index* const renamed = storage.data();
  backend::for_each_task(
      device, "sheaf::ilu::rename", storage.size(),
      SHEAF_LAMBDA(Offset k) { renamed[k] = order.new_rows[pattern.column_indices[k]]; });
  return {pattern.rows, pattern.columns, pattern.entries, pattern.row_starts,
          is_natural ? pattern.column_indices : renamed};
}

}  // namespace

Array<Index> invert_order(Backend /*tag*/, Device& device, const Array<Index>& old_rows) {
  Array<Index> new_rows(device, "sheaf::ilu::new_rows", old_rows.size());
  backend::invert_order(device, "sheaf::ilu::invert_order", Offset(old_rows.size()), new_rows.data(), old_rows.data());
  return new_rows;
}

DeviceCsr reorder(Backend tag, Device& device, const DeviceCsrView& pattern, Order order) {
  // Up to this length, counting the entries before each is quicker than the sorts of two transposes.
  constexpr Index longest_counted = 256;
  Array<Index> storage;
  const DeviceCsrView renamed = rename_columns(device, pattern, order, storage);
  Array<Index> row_starts = lengths_of(device, pattern, order);
  Index* const starts = row_starts.data();
  if (largest_key(tag, device, starts, pattern.rows) > longest_counted) {
    const DeviceCsr transposed = transpose(tag, device, renamed);
    return transpose(tag, device, rename_columns(device, transposed, order, storage));
  }
  Array<Index> column_indices(device, "sheaf::ilu::columns",
                              count_to_starts(tag, device, starts, pattern.rows, "entries"));
  Index* const columns = column_indices.data();
  backend::for_each_task(
      device, "sheaf::ilu::reorder", Offset{pattern.rows} * sharers, SHEAF_LAMBDA(Offset item) {
        const auto row = static_cast<Index>(item / sharers);
        const Index* const from = renamed.column_indices + renamed.row_starts[order.old_row(row)];
        const Index first = starts[row];
        const Index length = starts[row + 1] - first;
        for (Index k = item % sharers; k < length; k += sharers) {
          const Index column = from[k];
          Index before = 0;
          for (Index other = 0; other < length; ++other) before += from[other] < column ? 1 : 0;
          columns[first + before] = column;
        }
      });
  return {pattern.columns, std::move(row_starts), std::move(column_indices)};
}

PointPattern off_diagonal_points(Backend tag, Device& device, const DeviceCsrView& pattern, int block_size,
                                 Order order) {
  const char* const what = "entries of incomplete factors";
  narrow(Offset{pattern.entries} * block_size * block_size, what);
  const DeviceCsrView blocks = pattern;
  const Index rows = blocks.rows * block_size;
  PointPattern points{{device, "sheaf::ilu::starts", std::size_t(rows) + 1},
                      {},
                      {device, "sheaf::ilu::old_rows", order.old_rows != nullptr ? std::size_t(rows) : 0}};
  Index* const starts = points.starts.data();
  Index* const old_rows = points.old_rows.data();
  backend::for_each_task(
      device, "sheaf::ilu::count_points", rows, SHEAF_LAMBDA(Offset row) {
        const Index block = Index(row) / block_size;
        starts[row] = (blocks.length(block) - (blocks.find(block, block) >= 0 ? 1 : 0)) * block_size;
        if (old_rows != nullptr) old_rows[row] = order.old_rows[block] * block_size + Index(row) % block_size;
      });
  points.columns = {device, "sheaf::ilu::columns", std::size_t(count_to_starts(tag, device, starts, rows, what))};
  Index* const columns = points.columns.data();
  backend::for_each_task(
      device, "sheaf::ilu::list_points", Offset{rows} * sharers, SHEAF_LAMBDA(Offset item) {
        const auto row = static_cast<Index>(item / sharers);
        const Index block = row / block_size;
        const Index* const from = blocks.column_indices + blocks.row_starts[block];
        const Index count = (starts[row + 1] - starts[row]) / block_size;
        const Index skipped = blocks.length(block) - count;
        for (Index k = item % sharers; k < count; k += sharers) {
          const Index column = from[k] < block ? from[k] : from[k + skipped];
          for (int j = 0; j < block_size; ++j) columns[starts[row] + k * block_size + j] = column * block_size + j;
        }
      });
  return points;
}

Index first_failure(Backend /*tag*/, Device& device, const FactorJob& job) {
  const LowestRow answer(device);
  unsigned* const lowest = answer.data();
  const DeviceCsrView pattern = job.pattern;
  const Order order = job.order;
  const bool* const is_unsound = job.is_unsound;
  backend::for_each_task(
      device, "sheaf::ilu::first_failure", pattern.rows, SHEAF_LAMBDA(Offset row) {
        if (!is_unsound[row]) return;
        for (Index k = pattern.row_starts[row]; k < pattern.row_starts[row + 1] && pattern.column_indices[k] < row;
             ++k) {
          if (is_unsound[pattern.column_indices[k]]) return;
        }
        lower_atomically<unsigned>(lowest, order.old_row(Index(row)));
      });
  return answer.get();
}

void multiply(Backend /*tag*/, Device& device, DiagonalBlocks blocks, const Scalar* x, Scalar* y) {
  // A CPU's thread takes a whole block, which spares it a division for each row.
  const int together = std::is_same_v<Backend, Gpu> ? 1 : blocks.size;
  const int row_step = blocks.transposed ? 1 : blocks.size;
  const int column_step = blocks.transposed ? blocks.size : 1;
  backend::for_each_task(
      device, "sheaf::ilu::diagonal", blocks.rows / together, SHEAF_LAMBDA(Offset item) {
        const Index row = Index(item) * together;
        const int first = together > 1 ? 0 : row % blocks.size;
        const Index corner = row - first;
        const Scalar* const block = blocks.values + Offset{corner} * blocks.size;
        for (int i = first; i < first + together; ++i) {
          Scalar sum = 0;
          for (int j = 0; j < blocks.size; ++j) sum += block[i * row_step + j * column_step] * x[corner + j];
          y[corner + i] = sum;
        }
      });
}

}  // namespace sheaf::ilu
