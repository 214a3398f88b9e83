// Square blocks of a matrix in device memory: their pattern, and those on the diagonal. For set-up: all allocate.
#pragma once

#include "kernels/sparse/device_csr.hpp"

namespace sheaf {

/// A host matrix whose entries are column-major tiles of `tile` rows, as in BAIJ, with each number an entry. With
/// tiles of 1 it is DeviceCsr(device, tiles), which may borrow the arrays.
DeviceCsr expand_tiles(Device& device, const CsrView& tiles, int tile);

/// The numbers of the rows that some tiles cover.
inline std::vector<Offset> rows_of_tiles(std::span<const Offset> tiles, int tile) {
  std::vector<Offset> rows;
  rows.reserve(tiles.size() * tile);
  for (const Offset number : tiles) {
    for (int i = 0; i < tile; ++i) rows.push_back(number * tile + i);
  }
  return rows;
}

/// An entry for each block that has any. The block size must divide the rows.
DeviceCsr block_pattern(Device& device, const DeviceCsrView& matrix, int block_size);

/// Column-major, one after another, with zeros for missing entries.
Array<Scalar> diagonal_blocks(Device& device, const DeviceCsrView& matrix, int block_size);

/// Inverts blocks that are stored so, with pivoting. `inverses` may be `blocks`. Waits, and returns the first block
/// that is singular, or that or whose inverse is not finite; or -1.
Index invert_blocks(Device& device, const Scalar* blocks, Scalar* inverses, Index count, int block_size);

// The same for each back end. The first takes the tiles' arrays on the device.
DeviceCsr expand_tiles(Cpu, Device& device, const DeviceCsrView& tiles, int tile);
DeviceCsr expand_tiles(Gpu, Device& device, const DeviceCsrView& tiles, int tile);
DeviceCsr block_pattern(Cpu, Device& device, const DeviceCsrView& matrix, int block_size);
DeviceCsr block_pattern(Gpu, Device& device, const DeviceCsrView& matrix, int block_size);
Array<Scalar> diagonal_blocks(Cpu, Device& device, const DeviceCsrView& matrix, int block_size);
Array<Scalar> diagonal_blocks(Gpu, Device& device, const DeviceCsrView& matrix, int block_size);
Index invert_blocks(Cpu, Device& device, const Scalar* blocks, Scalar* inverses, Index count, int block_size);
Index invert_blocks(Gpu, Device& device, const Scalar* blocks, Scalar* inverses, Index count, int block_size);

}  // namespace sheaf
