// What the cycle, and the checks of its levels, need besides products, for each back end. All arrays are in device
// memory.
#pragma once

#include "kernels/sparse/device_csr.hpp"

namespace sheaf::amg {

/// What each row of the result is, from those of x and y.
enum class RowMap {
  magnitude,
  reciprocal,
  reciprocal_magnitude,
  /// x |y|
  times_magnitude,
  /// The root of |x|, with its sign.
  signed_root,
  /// 1 over the root of x, with the sign of y.
  inverse_root,
  /// 1 / x, but no larger in magnitude than the root of |y|.
  limited_reciprocal,
  /// x, or 0 if that is not finite.
  finite_part,
  /// 1 or -1, by a hash of the row.
  noise,
};

/// The result may be x or y.
void map_rows(Cpu, Device& device, RowMap map, Index rows, Scalar* result, const Scalar* x, const Scalar* y);
void map_rows(Gpu, Device& device, RowMap map, Index rows, Scalar* result, const Scalar* x, const Scalar* y);

/// sums += |A| weights, where null stands for ones.
void add_magnitudes(Cpu, Device& device, const DeviceCsrView& matrix, const Scalar* weights, Scalar* sums);
void add_magnitudes(Gpu, Device& device, const DeviceCsrView& matrix, const Scalar* weights, Scalar* sums);

/// Estimates, from a sample of entries, the square of the largest imaginary part among the eigenvalues of the matrix
/// scaled by `scales` on the right and by their magnitudes on the left. It is 0 if no entry opposes its mirror image in
/// sign, and does not change if the matrix's rows are scaled. Waits.
Scalar skewness(Cpu, Device& device, const DeviceCsrView& matrix, const Scalar* scales);
Scalar skewness(Gpu, Device& device, const DeviceCsrView& matrix, const Scalar* scales);

/// Queues flags[0] = 1 if some number is negative, and flags[1] = 1 if some is positive.
void flag_signs(Cpu, Device& device, const Scalar* numbers, Index count, Index* flags);
void flag_signs(Gpu, Device& device, const Scalar* numbers, Index count, Index* flags);

/// Whether some entry and its mirror image, both nonzero, differ by much beside their diagonal entries. Waits.
bool is_lopsided(Cpu, Device& device, const DeviceCsrView& matrix, const Scalar* inverse_diagonal, Index stride);
bool is_lopsided(Gpu, Device& device, const DeviceCsrView& matrix, const Scalar* inverse_diagonal, Index stride);

/// Waits.
bool are_equal(Cpu, Device& device, const Index* some, const Index* others, Index count);
bool are_equal(Gpu, Device& device, const Index* some, const Index* others, Index count);

}  // namespace sheaf::amg
