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
  Index group;
  Index member;
};

SHEAF_INLINE Strip strip_at(const BatchView& batch, Offset item) {
  const Index index = batch.ranges.range_of(item);
  const PlacedGroup& group = batch.groups[index];
  const Index rows = group.shape.rows;
  const Index in_group = static_cast<Index>(item - batch.ranges.starts[index]);
  const Index strips = divide_up(rows, Index{width});
  const Index member = in_group / strips;
  const Index begin = (in_group - member * strips) * width;
  return {group.shape,
          group.first_value + Offset{member} * group.values_per_member,
          group.first_row + member * rows,
          begin,
          rows - begin < width ? rows : begin + width,
          index,
          member};
}

/// Several sums, so that neither the loads nor the multiply-adds wait on each other.
template <class Term>
SHEAF_INLINE auto sum_terms(Index count, const Term& term) {
  decltype(term(0)) sums[4] = {};
  Index k = 0;
  for (; count - k >= 4; k += 4) {
    SHEAF_UNROLL
    for (int j = 0; j < 4; ++j) sums[j] = sums[j] + term(k + j);
  }
  SHEAF_UNROLL
  for (int j = 0; j < 3; ++j) {
    if (j < count - k) sums[j] = sums[j] + term(k + j);
  }
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class Number>
struct Multiply {
  BatchView batch;
  const Scalar* all_values;
  Product product;

  SHEAF_INLINE Number times(Number value, const Number& x) const {
    if constexpr (dense::is_complex<Number>) value.im *= product.conjugated ? -1 : 1;
    return value * x;
  }

  SHEAF_INLINE Number row_times(const BatchRow& row, const Number* values, const Number* x) const {
    const Number* first = values + row.first_place;
    if (row.columns == nullptr) {
      return sum_terms(row.count, [&](Index k) { return times(first[k * row.step], x[row.first_column + k]); });
    }
    if (row.places == nullptr) return sum_terms(row.count, [&](Index k) { return times(first[k], x[row.columns[k]]); });
    return sum_terms(row.count, [&](Index k) { return times(values[row.places[k]], x[row.columns[k]]); });
  }

  SHEAF_INLINE void finish(Offset row, const Number& sum) const {
    std::array<Scalar, 2> no_dots{};
    if constexpr (dense::is_complex<Number>) {
      finish_row<false>(product, 2 * row, sum.re, no_dots);
      finish_row<false>(product, 2 * row + 1, sum.im, no_dots);
    } else {
      finish_row<false>(product, row, sum, no_dots);
    }
  }

  SHEAF_INLINE void operator()(Offset item) const {
    if (product.is_skipped()) return;
    const Strip strip = strip_at(batch, item);
    const MemberShape& shape = strip.shape;
    const Number* values = reinterpret_cast<const Number*>(all_values) + strip.first_value;
    const Number* x = reinterpret_cast<const Number*>(product.x) + strip.first_row;
    // Full columns are contiguous, so a strip takes one at a time, as neighbouring threads do on a GPU.
    if (width > 1 && shape.row_step == 1 && shape.rows >= 8 && shape.lower >= shape.rows - 1 &&
        shape.upper >= shape.rows - 1) {
      const Index count = strip.end - strip.begin;
      Number sums[width] = {};
      for (Index j = 0; j < shape.rows; ++j) {
        const Number* column = values + shape.base + strip.begin + j * shape.column_step;
        for (Index i = 0; i < count; ++i) sums[i] = sums[i] + times(column[i], x[j]);
      }
      for (Index i = 0; i < count; ++i) finish(strip.first_row + strip.begin + i, sums[i]);
      return;
    }
    for (Index i = strip.begin; i < strip.end; ++i) finish(strip.first_row + i, row_times(shape.row(i), values, x));
  }
};

/// Writes the two real rows that stand for the complex row i, among the values of their own member.
SHEAF_INLINE void write_real_rows(const BatchRow& row, const Scalar* values, const MemberShape& real_shape, Index i,
                                  Scalar* into) {
  for (int lower = 0; lower < 2; ++lower) {
    const BatchRow real = real_shape.row(2 * i + lower);
    const Index first = real.columns != nullptr ? 0 : 2 * row.first_column - real.first_column;
    for (Index k = 0; k < row.count; ++k) {
      const Scalar* number = values + Offset{2} * row.place(k);
      into[real.place(first + 2 * k + lower)] = number[0];
      into[real.place(first + 2 * k + 1 - lower)] = lower == 1 ? number[1] : -number[1];
    }
  }
}

struct VisitRows {
  BatchView batch;
  RowOperands operands;

  SHEAF_INLINE void operator()(Offset item) const {
    const Strip strip = strip_at(batch, item);
    const Offset parts = batch.parts;
    const Scalar* values = operands.values + strip.first_value * parts;
    for (Index i = strip.begin; i < strip.end; ++i) {
      const BatchRow row = strip.shape.row(i);
      if (operands.task == RowTask::take_magnitudes) {
        operands.result[strip.first_row + i] = sum_terms(row.count, [&](Index k) {
          const Scalar* number = values + row.place(k) * parts;
          return dense::magnitude(ComplexScalar(number[0], parts == 2 ? number[1] : 0));
        });
      } else if (operands.task == RowTask::take_real_form) {
        const PlacedGroup& real = operands.real_groups[strip.group];
        write_real_rows(row, values, real.shape, i,
                        operands.result + real.first_value + Offset{strip.member} * real.values_per_member);
      } else if (operands.task == RowTask::turn || operands.task == RowTask::conjugate_and_turn) {
        const RealFormRow entries{i, row, values, operands.task == RowTask::conjugate_and_turn};
        const RowTurn turn = operands.turns != nullptr ? entries.straightening() : RowTurn{};
        entries.write(turn, operands.result + strip.first_value);
        if (operands.turns != nullptr) operands.turns[strip.first_row + i] = entries.part_of(turn);
      } else if (const Index place = row.place_of(i); operands.task == RowTask::take_diagonal) {
        for (int part = 0; part < parts; ++part) {
          operands.result[(strip.first_row + i) * parts + part] = place >= 0 ? values[place * parts + part] : 0;
        }
      } else if (place >= 0) {
        Scalar* number = operands.result + (strip.first_value + place) * parts;
        number[0] += operands.shift.re;
        if (parts == 2) number[1] += operands.shift.im;
      }
    }
  }
};

}  // namespace

void multiply_batch(Backend /*tag*/, Device& device, const BatchView& batch, const Scalar* values,
                    const Product& product) {
  const auto run = [&](const auto& body) {
    for_each_piece(device, "sheaf::batch_matrix::multiply", batch.strips, batch.values, body);
  };
  batch.parts == 2 ? run(Multiply<ComplexScalar>{batch, values, product})
                   : run(Multiply<Scalar>{batch, values, product});
}

void visit_batch_rows(Backend /*tag*/, Device& device, const BatchView& batch, const RowOperands& operands) {
  for_each_piece(device, "sheaf::batch_matrix::rows", batch.strips, batch.values, VisitRows{batch, operands});
}

}  // namespace sheaf
