// The kernels of a batch matrix. Each is one launch over strips of consecutive rows of a member, whatever the groups.
#pragma once

#include "kernels/dense/complex_vector_kernels.hpp"
#include "kernels/sparse/batch_matrix_layout.hpp"
#include "kernels/sparse/slice_product.hpp"

namespace sheaf {

constexpr Index strip_rows(Cpu /*tag*/) { return 32; }
constexpr Index strip_rows(Gpu /*tag*/) { return 1; }

struct PlacedGroup {
  MemberShape shape;
  Offset first_value;
  Index first_row;
  Index values_per_member;
};

struct BatchView {
  Offset strips;
  Offset values;
  /// Of each group's strips.
  RangeTable::View ranges;
  const PlacedGroup* groups;
  /// The Scalars in each value, and in each row of a vector.
  int parts;
};

enum class RowTask {
  take_diagonal,    ///< 0 where it is outside the pattern
  take_magnitudes,  ///< the sum over each row, one Scalar
  shift_diagonal,
  take_real_form,
  /// For the real form of a complex batch: see row_turn.hpp.
  turn,
  conjugate_and_turn,
};

struct RowOperands {
  RowTask task;
  const Scalar* values;
  /// A vector; or, for a shift, the values again; or, for a turn or the real form, other values.
  Scalar* result;
  ComplexScalar shift = 0;
  /// A vector that receives the turns. Without it they are 1.
  Scalar* turns = nullptr;
  const PlacedGroup* real_groups = nullptr;
};

void multiply_batch(Cpu, Device& device, const BatchView& batch, const Scalar* values, const Product& product);
void multiply_batch(Gpu, Device& device, const BatchView& batch, const Scalar* values, const Product& product);
void visit_batch_rows(Cpu, Device& device, const BatchView& batch, const RowOperands& operands);
void visit_batch_rows(Gpu, Device& device, const BatchView& batch, const RowOperands& operands);

}  // namespace sheaf
