// What NaturalSor does to a matrix's diagonal blocks and to the entries beside them, for each back end.
#pragma once

#include "kernels/dense/member/matrix_view.hpp"
#include "kernels/sparse/device_csr.hpp"

namespace sheaf {

inline constexpr int max_sor_block = 5;

struct RowRange {
  Index first;
  Index count;
};

/// Consecutive rows in blocks. A block diagonal matrix on them has `width` values for each row.
struct SorBlocks {
  Index rows = 0;
  int width = 1;
  /// Each row's block; null for single rows.
  const RowRange* ranges = nullptr;

  SHEAF_INLINE RowRange of(Index row) const { return ranges != nullptr ? ranges[row] : RowRange{row, 1}; }
  /// Where a row's value for its block's column j is kept.
  SHEAF_INLINE Offset at(Index row, int j) const { return Offset{j} * rows + row; }
};

/// Rows of one rank, or -1.
struct SorFaults {
  Index first_without_diagonal = -1;
  /// The first rows of the first and last singular blocks.
  Index first_singular = -1;
  Index last_singular = -1;
};

/// b - product - shift x. A null `product` counts as zero, and x is not read if `shift` is 0.
struct VectorSum {
  const Scalar* b = nullptr;
  const Scalar* product = nullptr;
  Scalar shift = 0;
  const Scalar* x = nullptr;
};

/// result = scale M input + addend + extra input.b, for a block diagonal M. Only `addend` may be `result`.
struct BlockProduct {
  const Scalar* values = nullptr;
  Scalar scale = 1;
  VectorSum input;
  Scalar* result = nullptr;
  const Scalar* addend = nullptr;
  /// Has no rows if there is none.
  DeviceCsrView extra = {};
};

/// Fills `diagonal` with the blocks D, and `weights` with omega (D + shift)^-1.
struct BlockInversion {
  Scalar omega;
  Scalar shift;
  Scalar least_pivot;
  Scalar* diagonal;
  Scalar* weights;
};

/// The first row whose columns are not those of its block's first row, or -1.
Index first_unlike_row(Cpu, Device& device, const DeviceCsrView& pattern, SorBlocks blocks);
Index first_unlike_row(Gpu, Device& device, const DeviceCsrView& pattern, SorBlocks blocks);

SorFaults invert_sor_blocks(Cpu, Device& device, const DeviceCsrView& matrix, SorBlocks blocks, BlockInversion job);
SorFaults invert_sor_blocks(Gpu, Device& device, const DeviceCsrView& matrix, SorBlocks blocks, BlockInversion job);

/// The entries on one side of the blocks, multiplied from the left by the block diagonal `weights` unless that is null.
DeviceCsr beside_blocks(Cpu, Device& device, const DeviceCsrView& matrix, SorBlocks blocks, dense::Triangle side,
                        const Scalar* weights);
DeviceCsr beside_blocks(Gpu, Device& device, const DeviceCsrView& matrix, SorBlocks blocks, dense::Triangle side,
                        const Scalar* weights);

void multiply_sor_blocks(Cpu, Device& device, SorBlocks blocks, BlockProduct job);
void multiply_sor_blocks(Gpu, Device& device, SorBlocks blocks, BlockProduct job);

}  // namespace sheaf
