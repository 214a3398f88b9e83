// The steps along a line, on the Workers and values of kernels/dense/member.
#pragma once

#include "kernels/dense/member/lu.hpp"
#include "kernels/lines/line_blocks.hpp"

namespace sheaf {

/// Whether entry (i, j) of a diagonal block, as given, and entry (j, i) of the inverse of what elimination left of it,
/// show no singularity. One over their product is the relative change in the entry that would make the block singular,
/// so no scaling of rows or columns moves this test. It also fails for values that are not finite, or too large to
/// invert.
template <class V>
SHEAF_INLINE auto is_regular(const V& given, const V& inverted) {
  return dense::magnitude(V(given * 4 * inverted)) < 0x1p49;
}

/// An entry can be unstable only if this holds for it and the given diagonal entry of its column. Callers also clear it
/// by the largest of the diagonal block's column, and on the diagonal of its row too.
template <class V>
SHEAF_INLINE auto has_grown(const V& eliminated, const V& given, Scalar limit) {
  return dense::magnitude(eliminated) > limit * dense::magnitude(given);
}

/// Whether elimination has made entry (i, j) of a diagonal block over `limit` times as large as the given entries of
/// its column, or of its row if the column has none. On the diagonal either will do, lest another equation's units hide
/// it. given(i, j) is the largest magnitude of that entry in the block row's three blocks.
///
/// Off the diagonal that may be only a matter of units. So there the entry must also outweigh the diagonal in its
/// product with entry (j, i), which no scaling of equations or components moves.
template <class Given>
SHEAF_INLINE bool is_unstable(Scalar eliminated, int i, int j, int size, const Given& given, Scalar limit) {
  if (i != j && !(dense::magnitude(eliminated) / given(j, j) * (given(j, i) / given(i, i)) > limit)) return false;
  Scalar largest = 0;
  SHEAF_UNROLL_BY(1)
  for (int k = 0; k < size; ++k) largest = dense::larger(largest, given(k, j));
  if (largest == 0 || i == j) {
    Scalar in_row = 0;
    SHEAF_UNROLL_BY(1)
    for (int k = 0; k < size; ++k) in_row = dense::larger(in_row, given(i, k));
    if (largest == 0 || (in_row > 0 && in_row < largest)) largest = in_row;
  }
  return has_grown(eliminated, largest, limit);
}

SHEAF_INLINE Scalar largest_magnitude(Scalar a, Scalar b, Scalar c) {
  return dense::larger(dense::larger(dense::magnitude(a), dense::magnitude(b)), dense::magnitude(c));
}

/// A block row of a source, as is_unstable() takes it. The diagonal block stands in for one that does not exist.
struct GivenRow {
  dense::MatrixView<const Scalar> lower;
  dense::MatrixView<const Scalar> diagonal;
  dense::MatrixView<const Scalar> upper;

  template <class Source>
  SHEAF_INLINE GivenRow(const Source& source, Index row, int size, bool has_lower, bool has_upper)
      : lower(source.block(has_lower ? Band::lower : Band::diagonal, row, size)),
        diagonal(source.block(Band::diagonal, row, size)),
        upper(source.block(has_upper ? Band::upper : Band::diagonal, row, size)) {}

  SHEAF_INLINE Scalar operator()(int i, int j) const {
    return largest_magnitude(lower(i, j), diagonal(i, j), upper(i, j));
  }
};

/// Follows the elimination from one end of a segment inwards, for the corners of the inverse G. With W the inverted
/// block of the present row, and `end` the row that it started from:
template <class V>
struct CornerWalk {
  /// The eliminated right-hand side that was the identity at `end`.
  dense::MatrixView<V> column;
  /// The weight of the present row's eliminated right-hand side in the solution at `end`.
  dense::MatrixView<V> row;
  /// The sum of row times column so far, which ends as G(end, end).
  dense::MatrixView<V> corner;
  dense::MatrixView<V> spare;

  template <class Workers>
  SHEAF_INLINE void start(const Workers& workers, const dense::Input<V>& inverse) {
    dense::assign(workers, column, inverse);
    dense::assign(workers, corner, inverse);
    dense::set_identity(workers, row);
  }

  /// Moves to the next row. `ahead` is W times the old row's block towards the new one. The new row's W times its block
  /// towards the old one is the product of `back`, one or two matrices, which are listed from the right.
  template <class Workers, class... Back>
  SHEAF_INLINE void advance(const Workers& workers, const dense::Input<V>& ahead, const Back&... back) {
    replace(workers, row, -1, row, ahead);
    Scalar sign = -1;
    ((replace(workers, column, sign, back, column), sign = 1), ...);
    dense::multiply(workers, dense::Blend<Scalar>{1, 1}, row, column, corner);
  }

 private:
  template <class Workers>
  SHEAF_INLINE void replace(const Workers& workers, dense::MatrixView<V>& target, Scalar sign, const dense::Input<V>& a,
                            const dense::Input<V>& b) {
    dense::multiply(workers, dense::Blend<Scalar>{sign, 0}, a, b, spare);
    V* const product = spare.data;
    spare.data = target.data;
    target.data = product;
  }
};

}  // namespace sheaf
