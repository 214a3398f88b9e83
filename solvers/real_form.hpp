// What the solvers need in order to work on the real form of a complex matrix. There a vector has the real and the
// imaginary part of each number in turn, and an entry a + ib is the block [a -b; b a], of which all four are stored.
#pragma once

#include <optional>

#include "kernels/dense/complex_vector_kernels.hpp"
#include "kernels/sparse/batch_matrix.hpp"
#include "mpi/communicator.hpp"
#include "mpi/row_block.hpp"

namespace sheaf {

/// A matrix with each row multiplied by the number of modulus 1 that makes its diagonal entry real and positive.
/// Residuals keep their norms, and a method that divides by the real form's diagonal then divides by the complex one.
/// Results last until the next matrix. Nothing communicates.
class TurnedRows {
 public:
  explicit TurnedRows(Device& device);

  /// The result has the pattern's own arrays, and is `block` itself if no row needs turning.
  RowBlockView turn(const RowBlockView& block);
  /// For a solver that will take the result's transpose if `transposed`: that is then the real form of the plain
  /// transpose, where the batch's own would be that of the Hermitian one. Unless it `turns`, this is all that it does.
  BatchValues turn(const BatchValues& batch, bool transposed, bool turns = true);
  void clear();

  /// Whether vectors must be turned too.
  bool is_active() const { return turns_.size() > 0; }
  /// These two need that. They queue their work, and the device arrays may be the same.
  void turn(const Scalar* from, Scalar* to) const { apply(Pointwise::multiply, from, to); }
  void turn_back(const Scalar* from, Scalar* to) const { apply(Pointwise::divide, from, to); }

  std::size_t device_bytes() const;

 private:
  void apply(Pointwise operation, const Scalar* from, Scalar* to) const;

  std::shared_ptr<Device> device_;
  std::unique_ptr<ComplexVectorKernels> vectors_;
  Array<Scalar> turns_;
  std::vector<Scalar> owned_;
  std::vector<Scalar> remote_;
  /// What `pattern_` was made for.
  std::pair<std::shared_ptr<const std::vector<BatchGroup>>, bool> shape_;
  std::optional<BatchPattern> pattern_;
  Array<Scalar> batch_;
};

/// Room on the device for right-hand sides that must be turned or conjugated first.
class SpareColumns {
 public:
  /// They lie `rows` apart. Collective, but it communicates only for more columns than ever before.
  Scalar* reserve(Device& device, const Communicator& ranks, Index rows, int columns);
  std::size_t device_bytes() const { return values_.bytes(); }

 private:
  Array<Scalar> values_;
  int columns_ = 0;
};

/// `block`, with zeros stored on the diagonal of any rows that have no entry, lest each half count as a member. It may
/// point into `storage`.
RowBlockView with_halves_joined(RowBlockView block, Csr& storage);

/// Each vector v of `rows` Scalars, followed by i v: a real basis of their complex span.
std::vector<Scalar> with_imaginary_multiples(std::span<const Scalar> vectors, Index rows);

}  // namespace sheaf
