#include "kernels/product/shapes.hpp"

#include "kernels/backend/array_loops.hpp"
#include "kernels/product/cpu_full_blocks.hpp"
#include "kernels/sparse/entry_loop.hpp"

namespace sheaf::product {
namespace {

SHEAF_INLINE void note_break(Index* breaks, Index position, int size) {
  const Index within = position % size;
  if (within != 0 && load_published(breaks + within) == 0) publish(breaks + within, 1);
}

/// Copies a block into its transpose, which is `height` by Width.
struct TurnBlock {
  const Scalar* from;
  Offset from_stride;
  Scalar* to;
  Offset to_stride;
  int height;

  template <int Width>
  SHEAF_INLINE void operator()() const {
    for (int i = 0; i < height; ++i) {
      for (int j = 0; j < Width; ++j) to[i * to_stride + j] = from[j * from_stride + i];
    }
  }
};

}  // namespace

template <class Tag>
void Shapes<Tag>::find_breaks(Device& device, const DeviceCsrView& matrix, int height, int width, Index* breaks) {
  if (std::is_same_v<Tag, Cpu> && has_full_blocks(matrix, height, width)) return;
  const DeviceCsrView given = matrix;
  backend::for_each_entry(
      device, "sheaf::product::find_breaks", matrix, SHEAF_LAMBDA(Index row, Index k) {
        const Index* const columns = given.column_indices;
        const Index begin = given.row_starts[row];
        const Index length = given.length(row);
        if (row > 0 && (given.length(row - 1) != length || columns[k - length] != columns[k]))
          note_break(breaks, row, height);
        if (k == begin && row + 1 < given.rows && given.length(row + 1) == 0) note_break(breaks, row + 1, height);
        if (k == begin || columns[k - 1] + 1 != columns[k]) note_break(breaks + height, columns[k], width);
        if (k + 1 == begin + length || columns[k] + 1 != columns[k + 1])
          note_break(breaks + height, columns[k] + 1, width);
      });
}

template <class Tag>
DeviceCsr Shapes<Tag>::compress(Device& device, const DeviceCsrView& matrix, int height, int width) {
  const Index rows = matrix.rows / height;
  const int area = height * width;
  Array<Index> row_starts(device, "sheaf::product::starts", std::size_t(rows) + 1);
  Array<Index> column_indices(device, "sheaf::product::columns", matrix.entries / area);
  Index* const starts = row_starts.data();
  Index* const columns = column_indices.data();
  const DeviceCsrView given = matrix;
  backend::for_each(
      device, "sheaf::product::compress_starts", Offset{rows} + 1,
      SHEAF_LAMBDA(Offset row) { starts[row] = rows > 0 ? given.row_starts[row * height] / area : 0; });
  DeviceCsr blocks(matrix.columns / width, std::move(row_starts), std::move(column_indices));
  if (area == 1) {
    if (matrix.entries > 0) device.copy(columns, matrix.column_indices, matrix.entries * sizeof(Index));
    return blocks;
  }
  backend::for_each_entry(
      device, "sheaf::product::compress", blocks, SHEAF_LAMBDA(Index row, Index k) {
        columns[k] = given.column_indices[starts[row] * area + (k - starts[row]) * width] / width;
      });
  return blocks;
}

template <class Tag>
DeviceCsr Shapes<Tag>::expand(Device& device, const Blocks& blocks) {
  const Index rows = blocks.rows * blocks.height;
  const Index entries = blocks.entries * blocks.height * blocks.width;
  Array<Index> row_starts(device, "sheaf::product::starts", std::size_t(rows) + 1);
  Array<Index> column_indices(device, "sheaf::product::columns", entries);
  Index* const starts = row_starts.data();
  Index* const columns = column_indices.data();
  const Blocks given = blocks;
  backend::for_each_task(
      device, "sheaf::product::expand_starts", Offset{rows} + 1, SHEAF_LAMBDA(Offset row) {
        const Index block = static_cast<Index>(row) / given.height;
        const Index within = static_cast<Index>(row) % given.height;
        starts[row] = static_cast<Index>(given.first_value(block) + (within > 0 ? within * given.stride(block) : 0));
      });
  backend::for_each_entry(
      device, "sheaf::product::expand", blocks, SHEAF_LAMBDA(Index row, Index k) {
        Index* to = columns + given.first_value(row) + Offset{k - given.row_starts[row]} * given.width;
        const Offset stride = given.stride(row);
        const Index first = given.column_indices[k] * given.width;
        for (int i = 0, height = given.height, width = given.width; i < height; ++i, to += stride) {
          for (int j = 0; j < width; ++j) to[j] = first + j;
        }
      });
  return {blocks.columns * blocks.width, std::move(row_starts), std::move(column_indices)};
}

template <class Tag>
void Shapes<Tag>::transpose_values(Device& device, const Blocks& blocks, const TransposePlan& plan, Scalar* into) {
  const Blocks given = blocks;
  const Blocks turned{plan.view(), blocks.width, blocks.height};
  const Index* const sources = plan.sources();
  backend::for_each_entry(
      device, "sheaf::product::transpose_blocks", turned, SHEAF_LAMBDA(Index row, Index k) {
        const Index column = turned.column_indices[k];
        const Scalar* const from =
            given.values + given.first_value(column) + Offset{sources[k] - given.row_starts[column]} * given.width;
        Scalar* const to = into + turned.first_value(row) + Offset{k - turned.row_starts[row]} * turned.width;
        with_constant<1, max_block_size>(turned.width,
                                         TurnBlock{from, given.stride(column), to, turned.stride(row), turned.height});
      });
}

template <class Tag>
void Shapes<Tag>::shift(Device& device, const Index* from, Offset count, Index first, Index* to) {
  backend::for_each(
      device, "sheaf::product::shift", count, SHEAF_LAMBDA(Offset i) { to[i] = from[i] - first; });
}

template <class Tag>
void Shapes<Tag>::clear(Device& device, Scalar* values, Offset lines, Offset length, Offset leading) {
  if (length == leading) {
    backend::fill(device, "sheaf::product::clear", lines * length, values, 0);
  } else {
    backend::for_each_task(
        device, "sheaf::product::clear_lines", lines * length,
        SHEAF_LAMBDA(Offset i) { values[i / length * leading + i % length] = 0; });
  }
}

template <class Tag>
void Shapes<Tag>::scatter(Device& device, const DeviceCsrView& matrix, Scalar* dense, Offset row_step,
                          Offset column_step) {
  const DeviceCsrView given = matrix;
  backend::for_each_entry(
      device, "sheaf::product::scatter", matrix, SHEAF_LAMBDA(Index row, Index k) {
        dense[row * row_step + given.column_indices[k] * column_step] = given.values[k];
      });
}

template struct Shapes<Backend>;

}  // namespace sheaf::product
