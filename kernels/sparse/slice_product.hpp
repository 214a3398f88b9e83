// The product kernels' interface: a slice layout on the device, and one product's operands.
#pragma once

#include <array>

#include "kernels/sparse/slice_layout.hpp"

namespace sheaf {

/// y = A x + addend, on device pointers. y may be the addend but not x.
struct Product {
  const Scalar* x = nullptr;
  Scalar* y = nullptr;
  const Scalar* addend = nullptr;
  /// If set, partial sums of dot_with . y and y . y go to `dots`, in pairs.
  const Scalar* dot_with = nullptr;
  Scalar* dots = nullptr;
  /// If set, the product may be skipped when this is not 0 at the time it would run.
  const int* skip = nullptr;

  /// SparseMatrix and DistributedMatrix give y = scale (alpha A x + addend_weight addend + second_weight second), where
  /// `scale` has a factor for each row. Any of the three vectors may be null or x, and `second` may be y.
  Scalar alpha = 1;
  Scalar addend_weight = 1;
  const Scalar* second = nullptr;
  Scalar second_weight = 1;
  const Scalar* scale = nullptr;
  /// Promises that the last work queued was a kernel, and no part of assigning this matrix. A GPU may then start a
  /// product in single precision while that kernel ends.
  bool follows_product = false;
  /// Takes the conjugate of a complex matrix.
  bool conjugated = false;

  SHEAF_INLINE bool is_skipped() const { return skip != nullptr && *skip != 0; }
};

/// A layout with its values, and what a product writes besides y.
struct SlicedMatrix : SliceView {
  SliceValues values;
  Scalar* piece_sums = nullptr;
  /// For each split row, its pieces done so far; 0 between products.
  Index* arrivals = nullptr;
  /// Teams or host tasks; each writes one pair of dots.
  Index parts = 0;
  /// For a layout with renumbered columns: the entries of x to take, and where to put them.
  const Index* column_order = nullptr;
  Index ordered_columns = 0;
  Scalar* ordered_x = nullptr;
  /// As SparseMatrix::Use::accumulate.
  bool accumulates = false;
  /// The layout has no blocks, and each of its values, rows and columns has a real and an imaginary part.
  bool is_complex = false;
};

/// Where a part of a complex value is stored: a CPU loads whole numbers, and a GPU's lanes load one part together.
SHEAF_INLINE constexpr Offset complex_place(Cpu /*tag*/, Offset place, int part) { return 2 * place + part; }
SHEAF_INLINE constexpr Offset complex_place(Gpu /*tag*/, Offset place, int part) {
  return place + (place & -value_unit) + Offset{part} * value_unit;
}

/// As pack_slices(), for rows with two values an entry.
void pack_complex_slices(Cpu, Device& device, const SliceView& layout, const SourceRows& rows, Scalar* into);
void pack_complex_slices(Gpu, Device& device, const SliceView& layout, const SourceRows& rows, Scalar* into);

inline constexpr int max_single_block_size = 3;

/// A matrix with split rows, in single precision or with complex values gives no dots.
void multiply_slices(Cpu, Device& device, const SlicedMatrix& matrix, Product product);
void multiply_slices(Gpu, Device& device, const SlicedMatrix& matrix, Product product);

/// What a row's sum is combined with. T is a scalar or a pack, which load(vector) gives.
template <class T>
struct RowTerms {
  T addend = 0;
  T second = 0;
  T scale = 1;

  RowTerms() = default;
  template <class Load>
  SHEAF_INLINE RowTerms(const Product& product, const Load& load) {
    if (product.addend != nullptr) addend = load(product.addend);
    if (product.second != nullptr) second = load(product.second);
    if (product.scale != nullptr) scale = load(product.scale);
  }

  SHEAF_INLINE T result(const SlicedMatrix& matrix, const Product& product, T sum) const {
    sum *= product.alpha;
    if (matrix.accumulates) return addend + scale * sum;
    if (product.addend != nullptr) sum += product.addend_weight * addend;
    if (product.second != nullptr) sum += product.second_weight * second;
    return product.scale != nullptr ? scale * sum : sum;
  }
};

SHEAF_INLINE RowTerms<Scalar> terms_of_row(const Product& product, Offset row) {
  return {product, [row](const Scalar* vector) { return vector[row]; }};
}

/// Stores one row's result and adds its share of the dots.
template <bool MayHaveDots = true>
SHEAF_INLINE void store_row(const Product& product, Offset row, Scalar result, std::array<Scalar, 2>& dots) {
  product.y[row] = result;
  if (!MayHaveDots || product.dot_with == nullptr) return;
  dots[0] += product.dot_with[row] * result;
  dots[1] += result * result;
}

/// For the kernels that take no weights.
template <bool MayHaveDots = true>
SHEAF_INLINE void finish_row(const Product& product, Offset row, Scalar sum, std::array<Scalar, 2>& dots) {
  store_row<MayHaveDots>(product, row, product.addend != nullptr ? sum + product.addend[row] : sum, dots);
}

template <bool MayHaveDots = true>
SHEAF_INLINE void finish_row(const SlicedMatrix& matrix, const Product& product, Offset row, Scalar sum,
                             std::array<Scalar, 2>& dots) {
  store_row<MayHaveDots>(product, row, terms_of_row(product, row).result(matrix, product, sum), dots);
}

SHEAF_INLINE void reorder_x(const SlicedMatrix& matrix, const Scalar* x, Offset column) {
  const Offset from = matrix.column_order[column];
  if (matrix.is_complex) {
    matrix.ordered_x[2 * column] = x[2 * from];
    matrix.ordered_x[2 * column + 1] = x[2 * from + 1];
  } else {
    matrix.ordered_x[column] = x[from];
  }
}

}  // namespace sheaf
