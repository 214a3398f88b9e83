// The product of two or three sparse matrices on a device, in stages.
#pragma once

#include <memory>
#include <optional>

#include "kernels/sparse/device_csr.hpp"

namespace sheaf {

struct Factor {
  DeviceCsrView matrix;
  bool transposed = false;
  /// A hint that the matrix, as stored, is made of full blocks of this shape. It is checked, and changes only speed and
  /// rounding.
  int block_height = 1;
  int block_width = 1;
};

/// From left to right: {a, b} is A B, and {transposed(p), a, p} is the Galerkin product.
using Factors = std::vector<Factor>;

inline Factor transposed(Factor factor) {
  factor.transposed = !factor.transposed;
  return factor;
}

struct ProductSettings {
  /// The most memory to hold at one time beside the factors, their transposes, the result and their patterns of
  /// blocks; work that needs more is done in pieces. 0 stands for 256 MiB plus twice the factors' bytes. Error says
  /// what is needed if it is too little.
  std::size_t workspace_bytes = 0;
};

/// The result's rows are sorted, hold every entry that some product reaches even if its value is 0, and repeat to the
/// bit. Each stage takes the factors, whose patterns must stay those that count() saw; they may move in memory. Only
/// values() reads their values. After an Error the factors are intact, and count() may be called again.
class SparseProduct {
 public:
  explicit SparseProduct(Device& device, ProductSettings settings = {});
  SparseProduct(SparseProduct&&) noexcept;
  SparseProduct& operator=(SparseProduct&&) noexcept;
  ~SparseProduct();

  /// Starts a product, and returns how many entries it has, even if they are too many to store. With a mask, which must
  /// outlive structure(), the result has exactly the mask's pattern, and other products are left out.
  Offset count(const Factors& factors, const std::optional<DeviceCsrView>& mask = {});
  /// Makes the pattern. Throws Error, before allocating it, if Index cannot count its entries.
  const DeviceCsrView& structure(const Factors& factors);
  /// Queues the values, into the result's own array. After the first time it neither allocates nor waits, unless it
  /// works in pieces.
  const DeviceCsrView& values(const Factors& factors);
  /// The same, into the caller's device array.
  void values(const Factors& factors, Scalar* into);
  /// All three stages.
  const DeviceCsrView& multiply(const Factors& factors, const std::optional<DeviceCsrView>& mask = {});

  /// After structure(). Its values are null until they are first put in its own array.
  const DeviceCsrView& result() const;
  /// Ends the product, and hands over the result.
  DeviceCsr release();

  /// What is kept for values(), beside the result.
  std::size_t plan_bytes() const;
  /// With the result.
  std::size_t device_bytes() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// All stages, keeping no plan.
DeviceCsr multiply(Device& device, const Factors& factors, ProductSettings settings = {});

/// A dense matrix in device memory.
struct DenseResult {
  Scalar* values = nullptr;
  /// From the start of one row to the next if it is row-major, and else of one column to the next.
  Offset leading = 0;
  bool is_row_major = true;
};

/// Writes every number of the product, which may have more than 2^31, and leaves the gaps between its lines alone. It
/// is made in pieces of rows; half of the workspace holds a piece, and the other half makes it.
void multiply(Device& device, const Factors& factors, const DenseResult& dense, ProductSettings settings = {});

}  // namespace sheaf
