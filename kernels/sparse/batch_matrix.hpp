// Many small square matrices along one diagonal, whose values are in device memory (see batch_group.hpp).
// Vectors are device pointers, and calls on values only queue work.
#pragma once

#include <optional>

#include "kernels/sparse/batch_matrix_kernels.hpp"

namespace sheaf {

/// The pattern of a batch, or of its transpose, on the device. It holds no values.
class BatchPattern {
 public:
  /// `groups` must be valid. If `chosen` has a flag for each, vectors have only the rows of those that are set; the
  /// values are still those of the whole batch.
  BatchPattern(Device& device, std::span<const BatchGroup> groups, bool transposed,
               const std::vector<bool>& chosen = {}, bool is_complex = false);

  /// Each row is summed in a fixed order. It gives no dots.
  void multiply(const Scalar* values, const Product& product) const;
  void visit_rows(const RowOperands& operands) const;
  /// From complex values, for a pattern whose groups are the real forms of these.
  void write_real_form(const Scalar* values, const BatchPattern& real, Scalar* into) const;

  Index rows() const { return rows_; }
  std::size_t device_bytes() const { return strips_.bytes() + groups_.bytes() + tables_.bytes(); }

 private:
  BatchView view() const { return {strips_.items(), values_, strips_.view(), groups_.data(), parts_}; }

  std::shared_ptr<Device> device_;
  int parts_;
  Index rows_ = 0;
  Offset values_ = 0;
  RangeTable strips_;
  Array<PlacedGroup> groups_;
  Array<Index> tables_;
};

class BatchMatrix {
 public:
  /// Throws Error, naming the group, for an invalid one, and leaves out those without members. The values start as
  /// zeros; or, if `values` is given, that device array is used in place and must outlive the matrix. If it is
  /// complex, each value and each row of a vector is two Scalars, and its products heed Product::conjugated.
  BatchMatrix(Device& device, std::vector<BatchGroup> groups, Scalar* values = nullptr, bool is_complex = false);
  /// A matrix of zeros with the very same groups, for which solvers keep their analysis.
  BatchMatrix zeros_like() const;

  const std::vector<BatchGroup>& groups() const { return *groups_; }
  Index members() const { return starts_.back().member; }
  Index rows() const { return starts_.back().row; }
  Offset value_count() const { return starts_.back().value; }
  /// Device memory, which the caller may write. Give a solver the matrix again afterwards.
  Scalar* data() const { return values_; }
  /// Of a real matrix.
  BatchValues values() const { return {groups_, values_}; }
  /// Those; or of a complex matrix a copy, written at each call, with the block [a -b; b a] for each a + ib.
  BatchValues real_form();

  void multiply(const Product& product) { pattern(false).multiply(values_, product); }
  void multiply_transposed(const Product& product) { pattern(true).multiply(values_, product); }
  /// 0 where it is outside the pattern.
  void diagonal(Scalar* result) { pattern(false).visit_rows({RowTask::take_diagonal, values_, result}); }
  /// The sum of the magnitudes in each row, or in each column.
  void magnitudes(Scalar* result, bool of_columns = false) {
    pattern(of_columns).visit_rows({RowTask::take_magnitudes, values_, result});
  }

  /// A = own A + coefficient B, for the values of a B with the same groups. A zero factor's values are not read.
  /// Here and in shift(), a real matrix takes the real parts.
  void combine(ComplexScalar own, ComplexScalar coefficient = 0, const Scalar* others = nullptr);
  /// Throws Error, naming the row, unless the whole diagonal is in the pattern.
  void check_diagonal() const;
  /// Adds to the diagonal, after check_diagonal().
  void shift(ComplexScalar amount);

  /// A row of the batch, for host code: its member, where that starts, and its entries within that.
  struct Row {
    Index member;
    Index first_row;
    Offset first_value;
    BatchRow entries;
  };
  Row row(Index index) const;

  /// Leaves out values that are the caller's.
  std::size_t device_bytes() const;

 private:
  struct Start {
    Index member;
    Index row;
    Offset value;
  };

  BatchMatrix(std::shared_ptr<Device> device, std::shared_ptr<const std::vector<BatchGroup>> groups, Scalar* values,
              bool is_complex);
  const BatchPattern& pattern(bool transposed);
  bool is_complex() const { return complex_vectors_ != nullptr; }

  std::shared_ptr<Device> device_;
  std::shared_ptr<const std::vector<BatchGroup>> groups_;
  std::unique_ptr<VectorKernels> vectors_;
  /// Null unless the matrix is complex.
  std::unique_ptr<ComplexVectorKernels> complex_vectors_;
  std::unique_ptr<BatchMatrix> real_form_;
  /// Of each group, and then the totals.
  std::vector<Start> starts_{Start{}};
  Array<Scalar> owned_;
  Scalar* values_;
  /// Of the matrix and of its transpose, each made on first use.
  std::array<std::optional<BatchPattern>, 2> patterns_;
};

}  // namespace sheaf
