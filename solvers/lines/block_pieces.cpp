#include "solvers/lines/block_pieces.hpp"

#include <algorithm>

#include "kernels/backend/host_threads.hpp"

namespace sheaf {
namespace {

/// `global` maps a stored column to one in which blocks start at multiples of `size`.
bool has_whole_blocks(const CsrView& part, Index block_row, int size, const auto& global) {
  if (part.rows == 0) return true;
  const Index first_row = block_row * size;
  const Index length = part.length(first_row);
  for (int row = 1; row < size; ++row) {
    if (part.length(first_row + row) != length) return false;
  }
  if (length % size != 0) return false;
  const Index* columns = part.column_indices + part.row_starts[first_row];
  for (Index k = 0; k < length; k += size) {
    const Offset first = global(columns[k]);
    if (first % size != 0) return false;
    for (int j = 1; j < size; ++j) {
      if (global(columns[k + j]) != first + j) return false;
    }
  }
  return std::equal(columns + length, columns + length * size, columns);
}

void copy_tile(const Scalar* first, Index /*row_step*/, int size, Scalar* to) { std::copy_n(first, size * size, to); }

/// `Size` is the block size, or 0 to use `size`.
template <int Size>
void copy_rows(const Scalar* __restrict first, Index row_step, int size, Scalar* __restrict to) {
  if constexpr (Size > 0) size = Size;
  for (int i = 0; i < size; ++i) {
    const Scalar* row = first + Offset{i} * row_step;
    for (int j = 0; j < size; ++j) to[j * size + i] = row[j];
  }
}

}  // namespace

std::vector<char> find_whole_rows(const BlockRows& matrix) {
  std::vector<char> is_whole(matrix.block_rows(), 1);
  const int size = matrix.block_size;
  if (matrix.tile == size) return is_whole;
  const RowBlockView& stored = matrix.stored;
  for_each_range("sheaf::lines::find_whole_rows", matrix.block_rows(), 1024, [&](Offset begin, Offset end) {
    for (auto row = static_cast<Index>(begin); row < end; ++row) {
      is_whole[row] = has_whole_blocks(stored.owned, row, size, [](Index column) { return column; }) &&
                      has_whole_blocks(stored.remote, row, size, [&](Index column) { return stored.ghosts[column]; });
    }
  });
  return is_whole;
}

BlockPieces::BlockPieces(const BlockRows& matrix, const PlacedLines& lines, std::span<const char> whole_rows)
    : matrix_(matrix),
      lines_(lines),
      whole_rows_(whole_rows),
      width_(matrix.block_size / matrix.tile),
      copy_block_(width_ == 1 ? copy_tile : copy_rows<0>) {
  with_constant<2, 9>(width_, [&]<int Size>() { copy_block_ = copy_rows<Size>; });
}

}  // namespace sheaf
