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

/// Whether elimination has made a diagonal entry over `limit` times as large as `given`, the largest entry of its row
/// in the three blocks. Callers try the diagonal entry as `given` first, which is nearly always enough.
template <class V>
SHEAF_INLINE auto has_grown(const V& eliminated, const V& given, Scalar limit) {
  return dense::magnitude(eliminated) > limit * dense::magnitude(given);
}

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
