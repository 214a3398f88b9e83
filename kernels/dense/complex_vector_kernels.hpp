// The operations of vector_kernels.hpp that differ for complex numbers. Sizes count those numbers.
#pragma once

#include "kernels/dense/member/numbers.hpp"
#include "kernels/dense/vector_kernels.hpp"

namespace sheaf {

using ComplexScalar = dense::Complex<Scalar>;

struct ComplexTerm {
  ComplexScalar coefficient;
  const ComplexScalar* vector;
};

/// A maximum or a minimum is that of the real parts, and so is what find() looks for. Magnitudes are moduli.
class ComplexVectorKernels {
 public:
  using Number = ComplexScalar;
  virtual ~ComplexVectorKernels() = default;

  virtual void combine(Index size, Number* result, std::span<const ComplexTerm> terms, Number constant) = 0;
  virtual void pointwise(Pointwise operation, Index size, Number* result, const Number* x, const Number* y) = 0;
  virtual void conjugate(Index size, Number* result, const Number* x) = 0;
  /// The others are conjugated in the first, and not in the second.
  virtual void dots(Index size, const Number* x, std::span<const Number* const> others, Number* results) = 0;
  virtual void plain_dots(Index size, const Number* x, std::span<const Number* const> others, Number* results) = 0;
  virtual Number reduce(Reduction operation, Index size, const Number* x, const Number* y) = 0;
  virtual Index find(Index size, const Number* x, Scalar value) = 0;
};

std::unique_ptr<ComplexVectorKernels> make_complex_vector_kernels(Cpu, Device& device);
std::unique_ptr<ComplexVectorKernels> make_complex_vector_kernels(Gpu, Device& device);
std::unique_ptr<ComplexVectorKernels> make_complex_vector_kernels(Device& device);

}  // namespace sheaf
