#include "kernels/blas/formats.hpp"

#include "kernels/backend/array_loops.hpp"
#include "kernels/blas/kernel_support.hpp"
#include "kernels/sparse/device_blocks.hpp"

namespace sheaf::blas {
namespace {

using std::to_string;

SHEAF_INLINE Offset index_at(const Indices& array, Offset i) {
  return array.bytes == 4 ? static_cast<const std::int32_t*>(array.data)[i]
                          : static_cast<const std::int64_t*>(array.data)[i];
}

Offset fetch_index(Device& device, const Indices& array, Offset i) {
  std::int32_t small = 0;
  std::int64_t large = 0;
  device.transfer(array.bytes == 4 ? static_cast<void*>(&small) : &large,
                  static_cast<const char*>(array.data) + i * array.bytes, array.bytes);
  return small + large;
}

Array<Index> read_starts(Device& device, Indices given, Index lines, Index entries, int base, const std::string& line) {
  if (given.data == nullptr) return {device, "sheaf::blas::indices", std::vector<Index>{0}};
  Array<Index> result = indices(device, lines + 1);
  Index* const starts = result.data();
  const Index bad = find_first(
      device, "sheaf::blas::read_starts", lines + 1, SHEAF_LAMBDA(Index i) {
        const Offset start = index_at(given, i);
        const bool is_bad = (i == 0 ? start != base : start < index_at(given, i - 1)) || start < base ||
                            start - base > entries || (i == lines && start - base != entries);
        starts[i] = is_bad ? 0 : Index(start - base);
        return is_bad;
      });
  if (bad < 0) return result;
  const Offset start = fetch_index(device, given, bad);
  if (bad == 0 && start != base)
    reject("the first " + line + " starts at " + to_string(start) + ", not " + to_string(base));
  const std::string name = line + " " + to_string(bad - 1 + base);
  if (bad > 0 && start < fetch_index(device, given, bad - 1)) reject(name + " ends before it starts");
  reject(name + " ends after " + to_string(start - base) + " entries, but there are " + to_string(entries));
}

/// `starts` names the line of a bad index, unless it is empty.
Array<Index> read_indices(Device& device, Indices given, Index count, int base, Index limit, const std::string& what,
                          const Array<Index>& starts = {}, const std::string& line = "") {
  Array<Index> result = indices(device, count);
  Index* const to = result.data();
  const Index bad = find_first(
      device, "sheaf::blas::read_indices", count, SHEAF_LAMBDA(Index k) {
        const std::uint64_t index = std::uint64_t(index_at(given, k)) - base;
        to[k] = Index(index);
        return index >= std::uint64_t(limit);
      });
  if (bad < 0) return result;
  std::string place = "entry " + to_string(bad + base);
  if (const std::vector<Index> host = starts.to_host(); !host.empty()) {
    place += ", in " + line + " " + to_string(count_below(host.data(), Index(host.size()), bad + 1) - 1 + base) + ",";
  }
  reject(place + " names " + what + " " + to_string(fetch_index(device, given, bad)) + " of " + to_string(limit) + " " +
         what + "s that count from " + to_string(base));
}

void write_indices(Device& device, const Index* from, Offset count, int base, MutableIndices to) {
  if (to.data == nullptr) return;
  for_each_task(
      device, "sheaf::blas::write_indices", count, SHEAF_LAMBDA(Offset i) {
        const Index index = (from != nullptr ? from[i] : 0) + base;
        if (to.bytes == 4) {
          static_cast<std::int32_t*>(to.data)[i] = index;
        } else {
          static_cast<std::int64_t*>(to.data)[i] = index;
        }
      });
}

/// Where number (i, j) of block k is.
SHEAF_INLINE Offset place_in_blocks(Index k, int i, int j, int size, bool is_row_major) {
  return (Offset{k} * size + (is_row_major ? i : j)) * size + (is_row_major ? j : i);
}

/// The row and column of each given value.
struct Coordinates {
  Array<Index> rows;
  Array<Index> columns;
};

/// Replaces blocks by their numbers, and appends so many diagonal entries.
Coordinates spread_out(Device& device, const Coordinates& blocks, int size, bool is_row_major, Index diagonal) {
  const Offset area = Offset{size} * size;
  const Offset given = Offset(blocks.rows.size()) * area;
  const Index count = narrow(given + diagonal + 1, "entries") - 1;
  Coordinates result{indices(device, count), indices(device, count)};
  const Index* const block_rows = blocks.rows.data();
  const Index* const block_columns = blocks.columns.data();
  Index* const rows = result.rows.data();
  Index* const columns = result.columns.data();
  for_each_task(
      device, "sheaf::blas::spread", count, SHEAF_LAMBDA(Offset k) {
        const int slow = int(k % area) / size;
        const int fast = int(k % area) % size;
        rows[k] = k < given ? block_rows[k / area] * size + (is_row_major ? slow : fast) : Index(k - given);
        columns[k] = k < given ? block_columns[k / area] * size + (is_row_major ? fast : slow) : Index(k - given);
      });
  return result;
}

/// Whether the entries are already in order, and distinct.
bool is_sorted(Device& device, const Coordinates& given) {
  const Index* const rows = given.rows.data();
  const Index* const columns = given.columns.data();
  return find_first(
             device, "sheaf::blas::check_order", std::max(0, Index(given.rows.size()) - 1), SHEAF_LAMBDA(Index k) {
               return rows[k] > rows[k + 1] || (rows[k] == rows[k + 1] && columns[k] >= columns[k + 1]);
             }) < 0;
}

Array<Index> starts_of_rows(Device& device, const Array<Index>& sorted_rows, Index row_count) {
  Array<Index> result = indices(device, row_count + 1);
  Index* const starts = result.data();
  const Index* const rows = sorted_rows.data();
  const auto count = Index(sorted_rows.size());
  for_each_task(
      device, "sheaf::blas::find_starts", row_count + 1,
      SHEAF_LAMBDA(Offset row) { starts[row] = count_below(rows, count, Index(row)); });
  return result;
}

/// Groups the entries by row, and orders each row by column and then as given. Writes their columns in that order.
KeyGroups sort_entries(Device& device, const Coordinates& given, Index row_count, [[maybe_unused]] Index column_count,
                       Index* sorted_columns) {
  const Index count = Index(given.rows.size());
  const Index* const rows = given.rows.data();
  const Index* const columns = given.columns.data();
#ifdef SHEAF_FOR_GPU
  const KeyGroups by_column = group_by_key(Gpu{}, device, columns, count, column_count);
  const Index* const first = by_column.items.data();
  Index* const keys = sorted_columns;
  gpu::gather(device, "sheaf::blas::row_keys", count, keys, rows, first);
  KeyGroups sorted = group_by_key(Gpu{}, device, keys, count, row_count);
  Index* const items = sorted.items.data();
  for_each_task(
      device, "sheaf::blas::join_orders", count, SHEAF_LAMBDA(Offset k) {
        items[k] = first[items[k]];
        sorted_columns[k] = columns[items[k]];
      });
#else
  KeyGroups sorted = group_by_key(Cpu{}, device, rows, count, row_count);
  const Index* const starts = sorted.starts.data();
  Index* const items = sorted.items.data();
  const Array<Offset> pairs(device, "sheaf::blas::pairs", count);
  Offset* const keys = pairs.data();
  for_each_task(device, "sheaf::blas::pair", count,
                [=](Offset k) { keys[k] = Offset{columns[items[k]]} << 32 | items[k]; });
  for_each_task(device, "sheaf::blas::sort_rows", row_count, [=](Offset row) {
    std::sort(keys + starts[row], keys + starts[row + 1]);
    for (Index k = starts[row]; k < starts[row + 1]; ++k) {
      sorted_columns[k] = Index(keys[k] >> 32);
      items[k] = Index(keys[k]);
    }
  });
#endif
  return sorted;
}

Mapped assemble(Device& device, const Coordinates& given, Index row_count, Index column_count) {
  const Index count = Index(given.rows.size());
  Array<Index> sorted_columns = indices(device, count);
  KeyGroups sorted = sort_entries(device, given, row_count, column_count, sorted_columns.data());
  const Index* const columns = sorted_columns.data();
  Index* const starts = sorted.starts.data();
  const Array<Index> marks = indices(device, count + 1);
  Index* const places = marks.data();
  for_each_entry(
      device, "sheaf::blas::mark_new", {row_count, column_count, count, starts},
      SHEAF_LAMBDA(Index row, Index k) { places[k] = k == starts[row] || columns[k] != columns[k - 1]; });
  const Index entries = count_to_starts(Backend{}, device, places, count, "entries");
  if (entries == count)
    return {{column_count, std::move(sorted.starts), std::move(sorted_columns)}, {0, std::move(sorted.items), {}}};
  Array<Index> column_indices = indices(device, entries);
  Array<Index> run_starts = indices(device, entries + 1);
  Index* const merged = column_indices.data();
  Index* const runs = run_starts.data();
  for_each_task(
      device, "sheaf::blas::merge", count + 1, SHEAF_LAMBDA(Offset k) {
        if (k < count && places[k] == places[k + 1]) return;
        if (k < count) merged[places[k]] = columns[k];
        runs[places[k]] = Index(k);
      });
  backend::gather(device, "sheaf::blas::merge_starts", row_count + 1, starts, places, starts);
  return {{column_count, std::move(sorted.starts), std::move(column_indices)},
          {0, std::move(sorted.items), std::move(run_starts)}};
}

class FormatKernels final : public Formats {
 public:
  FormatKernels(Device& device, int parts) : device_(device), numbers_{parts} {}

  Mapped read(const Layout& layout, const Sizes& sizes, Indices major, Indices minor, Fill fill) override {
    const int size = layout.format == Format::bsr ? layout.block_size : 1;
    const Index rows = Index(sizes.rows / size);
    const Index columns = Index(sizes.columns / size);
    const Index count = Index(sizes.entries);
    const Index diagonal = fill == Fill::diagonal ? Index(std::min(sizes.rows, sizes.columns)) : 0;
    Coordinates given;
    if (layout.format == Format::coo) {
      given.rows = read_indices(device_, major, count, layout.base, rows, "row");
      given.columns = read_indices(device_, minor, count, layout.base, columns, "column");
    } else {
      const bool by_row = layout.format != Format::csc;
      const std::string block = size > 1 ? "block " : "";
      const std::string line = block + (by_row ? "row" : "column");
      const Index lines = by_row ? rows : columns;
      const Index width = by_row ? columns : rows;
      Array<Index> starts = read_starts(device_, major, lines, count, layout.base, line);
      given.columns =
          read_indices(device_, minor, count, layout.base, width, block + (by_row ? "column" : "row"), starts, line);
      const DeviceCsrView view{lines, width, count, starts.data(), given.columns.data()};
      if (by_row && size == 1 && is_tidy(Backend{}, device_, view) &&
          (diagonal == 0 || first_without_diagonal(device_, view) < 0)) {
        return {{width, std::move(starts), std::move(given.columns)}, {count, {}, {}}};
      }
      given.rows = rows_of_entries(Backend{}, device_, view);
      if (!by_row) std::swap(given.rows, given.columns);
    }
    if (size > 1 || diagonal > 0) {
      given = spread_out(device_, given, size, layout.block_order == Order::row_major, diagonal);
    }
    Mapped result;
    if (is_sorted(device_, given)) {
      result.pattern = {Index(sizes.columns), starts_of_rows(device_, given.rows, Index(sizes.rows)),
                        std::move(given.columns)};
    } else {
      result = assemble(device_, given, Index(sizes.rows), Index(sizes.columns));
    }
    result.sources.count = count * size * size;
    return result;
  }

  void gather(const Sources& sources, Index entries, const Scalar* given, Scalar* result) override {
    const Index* const items = sources.items.data();
    const Index* const runs = sources.runs.data();
    const Index count = given != nullptr ? sources.count : 0;
    const Numbers numbers = numbers_;
    for_each_task(
        device_, "sheaf::blas::gather", entries, SHEAF_LAMBDA(Offset k) {
          const Offset first = runs != nullptr ? runs[k] : k;
          const Offset end = runs != nullptr ? runs[k + 1] : k + 1;
          Number sum = 0;
          for (Offset i = first; i < end; ++i) {
            const Offset item = items != nullptr ? items[i] : i;
            if (item < count) sum = sum + numbers.get(given, item);
          }
          numbers.put(result, k, sum);
        });
  }

  void write(const DeviceCsrView& matrix, const Layout& layout, MutableIndices major, MutableIndices minor,
             Scalar* values) override {
    const auto write_pattern = [&](const DeviceCsrView& pattern) {
      if (layout.format != Format::coo) {
        write_indices(device_, pattern.row_starts, pattern.rows + 1, layout.base, major);
      } else if (major.data != nullptr) {
        write_indices(device_, rows_of_entries(Backend{}, device_, pattern).data(), pattern.entries, layout.base,
                      major);
      }
      write_indices(device_, pattern.column_indices, pattern.entries, layout.base, minor);
    };
    if (layout.format == Format::bsr) {
      const DeviceCsr blocks = block_pattern(device_, matrix, layout.block_size);
      write_pattern(blocks);
      if (values != nullptr) write_blocks(matrix, blocks, layout, values);
    } else {
      Mapped columns{{}, {matrix.entries, {}, {}}};
      if (layout.format == Format::csc)
        columns.pattern = transpose_pattern(Backend{}, device_, matrix, columns.sources.items);
      write_pattern(layout.format == Format::csc ? columns.pattern.view() : matrix);
      if (values != nullptr) gather(columns.sources, matrix.entries, matrix.values, values);
    }
  }

  void write_blocks(DeviceCsrView matrix, DeviceCsrView blocks, const Layout& layout, Scalar* values) {
    const int size = layout.block_size;
    const bool is_row_major = layout.block_order == Order::row_major;
    const Numbers numbers = numbers_;
    backend::fill(device_, "sheaf::blas::clear_blocks", Offset{blocks.entries} * size * size * numbers.parts, values,
                  0);
    for_each_entry(
        device_, "sheaf::blas::write_blocks", matrix, SHEAF_LAMBDA(Index row, Index k) {
          const Index column = matrix.column_indices[k];
          const Index block = blocks.find(row / size, column / size);
          numbers.put(values, place_in_blocks(block, row % size, column % size, size, is_row_major),
                      numbers.get(matrix.values, k));
        });
  }

 private:
  Device& device_;
  Numbers numbers_;
};

}  // namespace

std::unique_ptr<Formats> make_formats(Backend /*tag*/, Device& device, int parts) {
  return std::make_unique<FormatKernels>(device, parts);
}

}  // namespace sheaf::blas
