// What the kernels of a SweepPass do to a row, in both shapes.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/sparse/sweep_pass.hpp"

namespace sheaf {
namespace sweep_terms {

/// Those of a symmetric sweep from zero and its product, which have kernels of their own for points.
inline constexpr std::array<unsigned, 7> common{from_b | divides | stores,
                                                from_b | divides | stores | gives_x,
                                                from_b | divides | stores | gives_x | saves_diagonal,
                                                keeps | divides | stores | gives_x,
                                                keeps | divides | gives_x,
                                                keeps | divides | stores | gives_x | saves_sum | saves_diagonal,
                                                from_rest | gives_x};

}  // namespace sweep_terms

/// Calls function.operator()<Block, Terms>() for the kernel that serves a pass.
template <class Function>
void with_sweep_kernel(const SweepView& view, const SweepPass& pass, const Function& function) {
  constexpr auto& common = sweep_terms::common;
  const auto found = std::find(common.begin(), common.end(), pass.terms);
  if (view.block > 1 || found == common.end()) {
    return with_constant<1, max_block_size>(
        view.block, [&]<int Block>() { function.template operator()<Block, sweep_terms::any>(); });
  }
  with_constant<0, common.size() - 1>(static_cast<int>(found - common.begin()),
                                      [&]<int K>() { function.template operator()<1, sweep_terms::common[K]>(); });
}

/// The body of multiply_diagonal(), for each position from `first` in each column.
struct MultiplyDiagonal {
  SweepView view;
  SweepPass pass;
  const Scalar* blocks;
  Index first;
  Index count;

  MultiplyDiagonal(const SweepLayout& layout, const Scalar* matrix, const SweepPass& operands)
      : view(layout.view),
        pass(operands),
        blocks(matrix),
        first(layout.colours[pass.first_colour].first_position),
        count(layout.colours[pass.end_colour].first_position - first) {}

  Offset items() const { return Offset{count} * pass.columns; }

  SHEAF_INLINE void operator()(Offset item) const {
    const Offset column = item / count;
    const Offset position = first + item % count;
    const Index row = view.row_at[position];
    const Index* const mates = view.position_of + (row - row % view.diagonal_block);
    const Offset work = column * view.rows;
    Scalar sum = 0;
    for (Offset j = 0; j < view.diagonal_block; ++j) sum += blocks[j * view.rows + position] * pass.z[work + mates[j]];
    Scalar value = pass.weight * sum;
    if (pass.has(sweep_terms::keeps)) value += pass.keep * pass.to[work + position];
    pass.to[work + position] = value;
    if (pass.has(sweep_terms::gives_x)) pass.x[column * pass.x_leading + row] = value;
  }
};

/// A pass's work on one row, or on a pack of them, apart from the sum. Rows has a Value, and
///
///     load(pointer), store(pointer, value)            at its positions
///     take(pointer), put(pointer, value)              at its rows times the block size
template <int Block, unsigned Terms, class Rows>
class RowUpdate {
 public:
  using Value = typename Rows::Value;
  using Values = std::array<Value, Block>;

  SHEAF_EITHER_SIDE
  SHEAF_INLINE RowUpdate(const SweepView& view, const SweepPass& pass, const Rows& rows, int column)
      : view_(view), pass_(pass), rows_(rows), column_(column) {
    if constexpr (Block == 1) diagonal_ = has(sweep_terms::divides) ? rows.load(view.diagonal) : Value(1);
  }

  /// Before finish(). It is apart so that a GPU can overlap these loads with the sum's.
  SHEAF_EITHER_SIDE
  SHEAF_INLINE RowUpdate& load_vectors() {
    SHEAF_UNROLL
    for (int i = 0; i < Block; ++i) {
      rest_[i] = has(sweep_terms::from_rest) ? rows_.load(pass_.saved + work(i)) : Value(0);
      old_[i] = has(sweep_terms::keeps) ? rows_.load(pass_.z + work(i)) : Value(0);
      b_[i] = has(sweep_terms::from_b | sweep_terms::saves_b) ? rows_.take(pass_.b + column_ * pass_.b_leading + i)
                                                              : Value(0);
    }
    return *this;
  }

  SHEAF_EITHER_SIDE
  SHEAF_INLINE void finish(const Values& sums) const {
    Values value;
    SHEAF_UNROLL
    for (int i = 0; i < Block; ++i) value[i] = (has(sweep_terms::from_b) ? b_[i] : rest_[i]) - sums[i];
    if (has(sweep_terms::divides)) value = Block == 1 ? Values{value[0] / diagonal_} : times(view_.inverses, value);
    SHEAF_UNROLL
    for (int i = 0; i < Block; ++i) {
      value[i] *= pass_.weight;
      if (has(sweep_terms::keeps)) value[i] += pass_.keep * old_[i];
      if (has(sweep_terms::stores)) rows_.store(pass_.to + work(i), value[i]);
      if (has(sweep_terms::gives_x)) rows_.put(pass_.x + column_ * pass_.x_leading + i, value[i]);
    }
    if (!has(sweep_terms::saves)) return;
    if (has(sweep_terms::saves_diagonal))
      value = Block == 1 ? Values{value[0] * diagonal_} : times(view_.diagonal, value);
    SHEAF_UNROLL
    for (int i = 0; i < Block; ++i) {
      Value saved = has(sweep_terms::saves_b) ? b_[i] : Value(0);
      if (has(sweep_terms::saves_sum)) saved -= sums[i];
      if (has(sweep_terms::saves_diagonal)) saved -= value[i];
      rows_.store(pass_.saved + work(i), saved);
    }
  }

 private:
  SHEAF_INLINE bool has(unsigned term) const {
    return Terms == sweep_terms::any ? pass_.has(term) : (Terms & term) != 0;
  }
  SHEAF_INLINE Offset work(int i) const { return view_.work_start(column_, i); }

  SHEAF_EITHER_SIDE
  SHEAF_INLINE Values times(const Scalar* blocks, const Values& vector) const {
    Values result;
    SHEAF_UNROLL
    for (int i = 0; i < Block; ++i) {
      result[i] = 0;
      SHEAF_UNROLL
      for (int j = 0; j < Block; ++j) result[i] += rows_.load(blocks + Offset{i * Block + j} * view_.rows) * vector[j];
    }
    return result;
  }

  const SweepView& view_;
  const SweepPass& pass_;
  Rows rows_;
  int column_;
  Values b_;
  Values rest_;
  Values old_;
  Value diagonal_ = 1;
};

template <int Block>
struct OneRow {
  using Value = Scalar;
  Index position;
  Index row;

  SHEAF_INLINE Scalar load(const Scalar* from) const { return from[position]; }
  SHEAF_INLINE void store(Scalar* to, Scalar value) const { to[position] = value; }
  SHEAF_INLINE Scalar take(const Scalar* from) const { return from[row * Block]; }
  SHEAF_INLINE void put(Scalar* to, Scalar value) const { to[row * Block] = value; }
};

}  // namespace sheaf
