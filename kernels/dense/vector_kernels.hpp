// Operations on one rank's part of vectors. All pointers are device pointers, and an output may be the very same
// array as an input. Calls that return numbers wait for the device; the others only queue work.
#pragma once

#include <span>

#include "kernels/backend/device.hpp"

namespace sheaf {

struct Term {
  Scalar coefficient;
  const Scalar* vector;
};

enum class Pointwise {
  multiply,
  divide,                      ///< 0 where y is 0
  divide_zero_by_zero_to_one,  ///< as divide, but 1 where both are 0
  maximum,
  maximum_magnitude,
  minimum,
  reciprocal,  ///< 0 where x is 0
  magnitude,
  root_of_magnitude,
};

enum class Reduction {
  sum,
  sum_of_magnitudes,
  maximum,
  minimum,
  maximum_magnitude,
  maximum_ratio,  ///< of |x / y|, or of |x| where y is 0
};

class VectorKernels {
 public:
  virtual ~VectorKernels() = default;

  /// result = constant + the sum of the terms, eight in each pass. Terms with a zero coefficient are not read. Only
  /// the first eight may name `result`.
  virtual void combine(Index size, Scalar* result, std::span<const Term> terms, Scalar constant = 0) = 0;
  /// Operations of one operand ignore y.
  virtual void pointwise(Pointwise operation, Index size, Scalar* result, const Scalar* x, const Scalar* y) = 0;
  virtual void swap(Index size, Scalar* x, Scalar* y) = 0;
  /// results[k] = x . others[k], eight in each pass; `results` is host memory.
  virtual void dots(Index size, const Scalar* x, std::span<const Scalar* const> others, Scalar* results) = 0;
  /// NaN is carried through.
  virtual Scalar reduce(Reduction operation, Index size, const Scalar* x, const Scalar* y = nullptr) = 0;
  /// The first position that holds `value`, or -1.
  virtual Index find(Index size, const Scalar* x, Scalar value) = 0;
  /// result[i] = x[indices[i]]
  virtual void gather(Index size, Scalar* result, const Scalar* x, const Index* indices) = 0;
  /// result[indices[i]] = x[i], for distinct indices
  virtual void scatter(Index size, Scalar* result, const Scalar* x, const Index* indices) = 0;

  void fill(Index size, Scalar* result, Scalar value) { combine(size, result, {}, value); }
};

std::unique_ptr<VectorKernels> make_vector_kernels(Cpu, Device& device);
std::unique_ptr<VectorKernels> make_vector_kernels(Gpu, Device& device);
std::unique_ptr<VectorKernels> make_vector_kernels(Device& device);

}  // namespace sheaf
