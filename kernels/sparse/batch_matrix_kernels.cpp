#include "kernels/sparse/batch_matrix_kernels.hpp"

#include "kernels/sparse/batch_matrix_loop.hpp"
#include "kernels/sparse/row_turn.hpp"

namespace sheaf {
namespace {

constexpr Index width = strip_rows(Backend{});

/// The rows from `begin` to `end` of the member that starts at `first_row` and `first_value`.
struct Strip {
  MemberShape shape;
  Offset first_value;
  Index first_row;
  Index begin;
  Index end;
};

SHEAF_INLINE Strip strip_at(const BatchView& batch, Offset item) {
  const Index index = batch.ranges.range_of(item);
  const PlacedGroup& group = batch.groups[index];
  const Index rows = group.shape.rows;
  const Index in_group = static_cast<Index>(item - batch.ranges.starts[index]);
  const Index strips = divide_up(rows, Index{width});
  const Index member = in_group / strips;
  const Index begin = (in_group - member * strips) * width;
  return {group.shape, group.first_value + Offset{member} * group.values_per_member, group.first_row + member * rows,
          begin, rows - begin < width ? rows : begin + width};
}

/// Several sums, so that neither the loads nor the multiply-adds wait on each other.
template <class Term>
SHEAF_INLINE Scalar sum_terms(Index count, const Term& term) {
  Scalar sums[4] = {};
  Index k = 0;
  for (; count - k >= 4; k += 4) {
    SHEAF_UNROLL
    for (int j = 0; j < 4; ++j) sums[j] += term(k + j);
  }
  SHEAF_UNROLL
  for (int j = 0; j < 3; ++j) {
    if (j < count - k) sums[j] += term(k + j);
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

SHEAF_INLINE Scalar row_times(const BatchRow& row, const Scalar* values, const Scalar* x) {
  const Scalar* first = values + row.first_place;
  if (row.columns == nullptr) {
    return sum_terms(row.count, [&](Index k) { return first[k * row.step] * x[row.first_column + k]; });
  }
  if (row.places == nullptr) return sum_terms(row.count, [&](Index k) { return first[k] * x[row.columns[k]]; });
  return sum_terms(row.count, [&](Index k) { return values[row.places[k]] * x[row.columns[k]]; });
}

struct Multiply {
  BatchView batch;
  const Scalar* all_values;
  Product product;

  SHEAF_INLINE void operator()(Offset item) const {
    if (product.is_skipped()) return;
    const Strip strip = strip_at(batch, item);
    const MemberShape& shape = strip.shape;
    const Scalar* values = all_values + strip.first_value;
    const Scalar* x = product.x + strip.first_row;
    std::array<Scalar, 2> no_dots{};
    // Full columns are contiguous, so a strip takes one at a time, as neighbouring threads do on a GPU.
    if (width > 1 && shape.row_step == 1 && shape.rows >= 8 && shape.lower >= shape.rows - 1 &&
        shape.upper >= shape.rows - 1) {
      const Index count = strip.end - strip.begin;
      Scalar sums[width] = {};
      for (Index j = 0; j < shape.rows; ++j) {
        const Scalar* column = values + shape.base + strip.begin + j * shape.column_step;
        for (Index i = 0; i < count; ++i) sums[i] += column[i] * x[j];
      }
      for (Index i = 0; i < count; ++i) finish_row<false>(product, strip.first_row + strip.begin + i, sums[i], no_dots);
      return;
    }
    for (Index i = strip.begin; i < strip.end; ++i) {
      finish_row<false>(product, strip.first_row + i, row_times(shape.row(i), values, x), no_dots);
    }
  }
};

struct VisitRows {
  BatchView batch;
  RowOperands operands;

  SHEAF_INLINE void operator()(Offset item) const {
    const Strip strip = strip_at(batch, item);
    const Scalar* values = operands.values + strip.first_value;
    for (Index i = strip.begin; i < strip.end; ++i) {
      const BatchRow row = strip.shape.row(i);
      if (operands.task == RowTask::take_magnitudes) {
        operands.result[strip.first_row + i] = sum_terms(row.count, [&](Index k) {
          const Scalar value = values[row.place(k)];
          return value < 0 ? -value : value;
        });
      } else if (operands.task == RowTask::turn || operands.task == RowTask::conjugate_and_turn) {
        const RealFormRow entries{i, row, values, operands.task == RowTask::conjugate_and_turn};
        const RowTurn turn = operands.turns != nullptr ? entries.straightening() : RowTurn{};
        entries.write(turn, operands.result + strip.first_value);
        if (operands.turns != nullptr) operands.turns[strip.first_row + i] = entries.part_of(turn);
      } else if (const Index place = row.place_of(i); operands.task == RowTask::take_diagonal) {
        operands.result[strip.first_row + i] = place >= 0 ? values[place] : 0;
      } else if (place >= 0) {
        operands.result[strip.first_value + place] = values[place] + operands.shift;
      }
    }
  }
};

}  // namespace

void multiply_batch(Backend /*tag*/, Device& device, const BatchView& batch, const Scalar* values,
                    const Product& product) {
  for_each_piece(device, "sheaf::batch_matrix::multiply", batch.strips, batch.values, Multiply{batch, values, product});
}

void visit_batch_rows(Backend /*tag*/, Device& device, const BatchView& batch, const RowOperands& operands) {
  for_each_piece(device, "sheaf::batch_matrix::rows", batch.strips, batch.values, VisitRows{batch, operands});
}

}  // namespace sheaf
