// One pass over a triangle of a SweepLayout, from which all sweeps are made.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "kernels/sparse/sweep_layout.hpp"

namespace sheaf {

/// The terms that a pass has, as bits.
namespace sweep_terms {

inline constexpr unsigned from_b = 1;
inline constexpr unsigned from_rest = 2;
inline constexpr unsigned keeps = 4;
inline constexpr unsigned divides = 8;
inline constexpr unsigned stores = 16;
inline constexpr unsigned gives_x = 32;
inline constexpr unsigned saves_b = 64;
inline constexpr unsigned saves_sum = 128;
inline constexpr unsigned saves_diagonal = 256;
inline constexpr unsigned saves = saves_b | saves_sum | saves_diagonal;
/// For a kernel that takes any terms.
inline constexpr unsigned any = ~0U;

/// Those of a symmetric sweep from zero and its product, which have kernels of their own for points.
inline constexpr std::array<unsigned, 7> common{from_b | divides | stores,
                                                from_b | divides | stores | gives_x,
                                                from_b | divides | stores | gives_x | saves_diagonal,
                                                keeps | divides | stores | gives_x,
                                                keeps | divides | gives_x,
                                                keeps | divides | stores | gives_x | saves_sum | saves_diagonal,
                                                from_rest | gives_x};

}  // namespace sweep_terms

/// For each row of some colours, with s its product with z in the triangle, and D its diagonal:
///
///     value = keep z + weight D^-1 (start - s)        saved = b - s - D value
///
/// b and x are in the matrix's order, and the others are work vectors in the layout's.
struct SweepPass {
  Index first_colour = 0;
  Index end_colour = 0;
  bool upper = false;
  /// Whether a colour reads what the ones before it wrote. They ascend for the lower triangle, and else descend.
  bool is_ordered = false;
  /// Otherwise s is 0.
  bool has_sum = true;
  /// The start is b, the rest or 0. The value goes to `to` and x.
  unsigned terms = 0;
  Scalar keep = 0;
  Scalar weight = 1;
  const Scalar* b = nullptr;
  Scalar* z = nullptr;
  /// Read as the rest, and written with any saved terms.
  Scalar* saved = nullptr;
  Scalar* to = nullptr;
  Scalar* x = nullptr;
  /// In a paired layout: x also gets the other colour's rows, as partner_weight times these. A GPU that wrote every
  /// other entry in each of two passes would move all of x four times.
  const Scalar* partners = nullptr;
  Scalar partner_weight = 1;
  int columns = 1;
  Offset b_leading = 0;
  Offset x_leading = 0;

  SHEAF_INLINE bool has(unsigned term) const { return (terms & term) != 0; }
  /// The colour that is k-th in its order.
  SHEAF_INLINE Index colour(Index k) const { return upper ? end_colour - 1 - k : first_colour + k; }
  SHEAF_INLINE Index colours() const { return end_colour - first_colour; }
};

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

/// Queues the passes, to the same effect as one after another.
void run_passes(Cpu, Device& device, const SweepLayout& layout, std::span<const SweepPass> passes);
void run_passes(Gpu, Device& device, const SweepLayout& layout, std::span<const SweepPass> passes);

/// For layouts whose diagonal blocks span lanes: value = keep to + weight B z, where B is the view's diagonal or its
/// inverses. It takes the colours, the outputs `to` and x, and the columns from the pass.
void multiply_diagonal(Cpu, Device& device, const SweepLayout& layout, const Scalar* blocks, const SweepPass& pass);
void multiply_diagonal(Gpu, Device& device, const SweepLayout& layout, const Scalar* blocks, const SweepPass& pass);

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
