// A product of sparse matrices written into a dense one, some rows at a time.
#include <algorithm>

#include "kernels/backend/error.hpp"
#include "kernels/product/factors.hpp"
#include "kernels/product/shapes.hpp"

namespace sheaf {
namespace {

using namespace product;

/// Some rows of a matrix. `starts` gets their row starts.
DeviceCsrView take_rows(Device& device, const DeviceCsrView& matrix, Index first, Index count, Index* starts) {
  Index begin = 0;
  Index end = 0;
  device.copy(&begin, matrix.row_starts + first, sizeof(Index));
  device.transfer(&end, matrix.row_starts + first + count, sizeof(Index));
  with_shapes(device,
              [&](auto shapes) { shapes.shift(device, matrix.row_starts + first, Offset{count} + 1, begin, starts); });
  return {count, matrix.columns, end - begin, starts, matrix.column_indices + begin, matrix.values + begin};
}

}  // namespace

void multiply(Device& device, const Factors& factors, const DenseResult& dense, ProductSettings settings) {
  check_shapes(factors, {});
  check_values(factors);
  const Index rows = rows_of(factors.front());
  const Index columns = columns_of(factors.back());
  const Index length = dense.is_row_major ? columns : rows;
  if (dense.leading < length) {
    reject("a dense product of " + shape_of(rows, columns) + " cannot have a leading dimension of " +
           std::to_string(dense.leading));
  }
  if (rows == 0 || columns == 0) return;
  if (dense.values == nullptr) reject("a product was given no array for its values");
  with_shapes(device, [&](auto shapes) {
    shapes.clear(device, dense.values, dense.is_row_major ? rows : columns, length, dense.leading);
  });
  if (has_empty_factor(factors)) return;

  Factors plain = factors;
  std::vector<DeviceCsr> transposes;
  for (Factor& factor : plain) {
    if (!factor.transposed) continue;
    factor = {transposes.emplace_back(transpose(device, factor.matrix)), false, factor.block_width,
              factor.block_height};
  }
  // Half of the workspace is for a piece's sparse result, as if it were full, and half for making it.
  const std::size_t workspace = workspace_for(factors, settings);
  constexpr std::size_t entry_bytes = 2 * sizeof(Index) + sizeof(Scalar);
  constexpr std::size_t row_bytes = 6 * sizeof(Index);
  const std::size_t fitting = workspace / 2 / (columns * entry_bytes + row_bytes);
  auto piece_rows = static_cast<Index>(std::clamp<std::size_t>(fitting, 1, std::min(rows, INT32_MAX / columns)));
  if (piece_rows > plain[0].block_height) piece_rows -= piece_rows % plain[0].block_height;
  const Array<Index> starts(device, "sheaf::product::piece", std::size_t(piece_rows) + 1);
  const DeviceCsrView whole = plain[0].matrix;
  const Offset row_step = dense.is_row_major ? dense.leading : 1;
  SparseProduct piece(device, {.workspace_bytes = workspace - workspace / 2});
  for (Index first = 0; first < rows; first += plain[0].matrix.rows) {
    plain[0].matrix = take_rows(device, whole, first, std::min(piece_rows, rows - first), starts.data());
    require_workspace(2 * (piece.count(plain) * entry_bytes + plain[0].matrix.rows * row_bytes), workspace);
    piece.structure(plain);
    with_shapes(device, [&](auto shapes) {
      shapes.scatter(device, piece.values(plain), dense.values + first * row_step, row_step,
                     dense.is_row_major ? 1 : dense.leading);
    });
  }
}

}  // namespace sheaf
