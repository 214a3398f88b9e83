// Moves values into a SweepLayout, and out again.
#include "kernels/backend/atomics.hpp"
#include "kernels/sparse/sweep_slots.hpp"

namespace sheaf {
namespace {

/// Row i of a block row. Items count through the lanes, then i, then the slices.
struct StoredRow {
  SweepSlots lower;
  SweepSlots upper;
  int i;
  Index position;

  SHEAF_INLINE StoredRow(const SweepView& view, Offset item) {
    const auto line = static_cast<Index>(item / sweep_height);
    const Index slice = view.block == 1 ? line : line / view.block;
    lower = {view.slices[slice], static_cast<int>(item % sweep_height)};
    upper = {view.slices[view.slice_count + slice], lower.lane};
    i = line - slice * view.block;
    position = lower.position();
  }
  SHEAF_INLINE Index row(const SweepView& view) const { return view.row_at[position] * view.block + i; }
  SHEAF_INLINE Offset diagonal_place(const SweepView& view, int j) const {
    return Offset{i * view.diagonal_block + j} * view.rows + position;
  }
};

template <bool HasBlocks>
struct FillRow {
  SweepView view;
  DeviceCsrView matrix;
  const Scalar* diagonal;
  const Scalar* inverses;

  /// The first of a long row's slots whose column is not before this one. Padding has the row's own position.
  SHEAF_INLINE Index first_from(const SweepSlots& slots, Index column) const {
    Index low = 0;
    for (Index high = slots.count(); low < high;) {
      const Index middle = low + (high - low) / 2;
      const Index position = slots.column(view, middle);
      if (position != slots.slice.first && view.row_at[position] < column / view.block) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  /// Finds the slot of a column. Outside diagonals slots are in the order of the entries, and `next` is how far they
  /// have been taken.
  SHEAF_INLINE void store(const SweepSlots& slots, Index& next, Index column, int i, int j, Scalar value) const {
    if (slots.slice.is_diagonal) {
      next = count_below(view.indices + slots.slice.first_index, slots.slice.steps, column - slots.lane);
    } else if (HasBlocks) {
      while (slots.column(view, next) != column) ++next;
    }
    slots.value(view, next, i, j) = value;
    if (!HasBlocks) ++next;
  }

  SHEAF_INLINE void operator()(Offset item) const {
    const StoredRow stored(view, item);
    if (!stored.lower.has_row() && stored.lower.slice.rows > 0) return;
    const Index row = stored.row(view);
    const int size = view.diagonal_block;
    const Index first = size == 1 ? row : row - row % size;
    for (int j = 0; j < size && stored.lower.has_row(); ++j) {
      const Offset from = Offset{first + j} * size + row - first;
      view.diagonal[stored.diagonal_place(view, j)] = diagonal[from];
      if (size > 1) view.inverses[stored.diagonal_place(view, j)] = inverses[from];
    }
    const RowShare entries(matrix, row, stored.lower.slice, stored.lower.lane, sweep_height);
    const bool starts_within = entries.begin > matrix.row_starts[row];
    Index next_lower = starts_within ? first_from(stored.lower, matrix.column_indices[entries.begin]) : 0;
    Index next_upper = starts_within ? first_from(stored.upper, matrix.column_indices[entries.begin]) : 0;
    for (Index k = entries.begin; k < entries.end; ++k) {
      const Index column = matrix.column_indices[k];
      if (column >= first && column < first + size) continue;
      const Index position = view.position_of[HasBlocks ? column / size : column];
      const int j = HasBlocks ? column % size : 0;
      if (position < stored.position) {
        store(stored.lower, next_lower, position, stored.i, j, matrix.values[k]);
      } else {
        store(stored.upper, next_upper, position, stored.i, j, matrix.values[k]);
      }
    }
  }
};

/// Gives a row's entries, in any order.
struct UnpackRow {
  SweepView view;
  Index* starts;
  /// If null, they are counted into `starts`.
  Index* columns = nullptr;
  Scalar* values = nullptr;

  SHEAF_INLINE void operator()(Offset item) const {
    const StoredRow stored(view, item);
    if (!stored.lower.has_row()) return;
    const Index row = stored.row(view);
    Index count = 0;
    const auto give = [&](Index column, Scalar value) {
      if (columns != nullptr) {
        columns[starts[row] + count] = column;
        values[starts[row] + count] = value;
      }
      ++count;
    };
    for (int j = 0; j < view.diagonal_block; ++j) {
      const Scalar value = view.diagonal[stored.diagonal_place(view, j)];
      if (value != 0) give(row - row % view.diagonal_block + j, value);
    }
    for (int upper = 0; upper < 2; ++upper) {
      const SweepSlots slots = upper == 1 ? stored.upper : stored.lower;
      for (Index k = 0; k < slots.count(); ++k) {
        for (int j = 0; j < view.block; ++j) {
          const Scalar value = slots.value(view, k, stored.i, j);
          if (value != 0) give(view.row_at[slots.column(view, k)] * view.block + j, value);
        }
      }
    }
    if (columns == nullptr) starts[row] = count;
  }
};

}  // namespace

void fill_sweeps(Backend /*tag*/, Device& device, const SweepView& view, const DeviceCsrView& matrix,
                 const Scalar* diagonal, const Scalar* inverses) {
  const char* label = "sheaf::sweep::fill";
  const Offset items = Offset{view.slice_count} * view.block * sweep_height;
  if (view.block > 1)
    return backend::for_each_task(device, label, items, FillRow<true>{view, matrix, diagonal, inverses});
  backend::for_each_task(device, label, items, FillRow<false>{view, matrix, diagonal, inverses});
}

DeviceCsr transpose(Backend tag, Device& device, const SweepView& view) {
  const Index rows = view.rows * view.block;
  const Offset items = Offset{view.slice_count} * view.block * sweep_height;
  const Array<Index> starts(device, "sheaf::csr::starts", std::size_t(rows) + 1);
  backend::for_each_task(device, "sheaf::sweep::count_entries", items, UnpackRow{view, starts.data()});
  const Index entries = count_to_starts(tag, device, starts.data(), rows, "entries");
  const Array<Index> columns(device, "sheaf::csr::columns", entries);
  const Array<Scalar> values(device, "sheaf::csr::values", entries);
  backend::for_each_task(device, "sheaf::sweep::unpack", items,
                         UnpackRow{view, starts.data(), columns.data(), values.data()});
  // Transposing needs no order within rows.
  return transpose(tag, device, DeviceCsrView{rows, rows, entries, starts.data(), columns.data(), values.data()});
}

void shift_diagonal(Backend /*tag*/, Device& device, Scalar* blocks, Scalar* shifts, Index rows, int block_size) {
  backend::for_each(
      device, "sheaf::sweep::shift", rows, SHEAF_LAMBDA(Offset row) {
        Scalar& entry = blocks[row * block_size + row % block_size];
        if (entry < 0) shifts[row] = -shifts[row];
        entry += shifts[row];
      });
}

}  // namespace sheaf
