// Factors with chosen patterns, and a naive product to compare with.
#pragma once

#include "kernels/product/sparse_product.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {

using Length = std::function<Index(Index row)>;

/// Where a row's columns may lie: in runs of `run` neighbours, which start at multiples of `step`.
struct Spread {
  Index step = 1;
  Index run = 1;
};

/// Each row has length(row) ascending columns, or all that it may have. No value is near 0.
Csr sorted_matrix(Index rows, Index columns, const Length& length, std::mt19937& random, Spread spread = {});
/// Rows of 0 to `longest` entries.
Csr sorted_matrix(Index rows, Index columns, Index longest, std::mt19937& random);
/// A full first row, first column and diagonal.
Csr arrow_matrix(Index rows, std::mt19937& random);
/// Each entry becomes a full block of new values.
Csr with_blocks(const Csr& pattern, int height, int width, std::mt19937& random);
void renew_values(Csr& matrix, std::mt19937& random);

/// Sorted, with every entry that a product reaches.
Csr naive_product(const Csr& left, const Csr& right);

/// The same pattern, values equal to rounding, and NaN in the same places.
testing::AssertionResult are_same_matrix(const Csr& actual, const Csr& expected);

/// In arrays of its own, even on a CPU.
DeviceCsr copy_to_device(const Csr& matrix);

/// A Factor on the host.
struct HostFactor {
  Csr matrix;
  bool transposed = false;
  int block_height = 1;
  int block_width = 1;
};

/// The same factor, stored the other way round.
HostFactor stored_transposed(const HostFactor& factor);

struct ProductCase {
  std::vector<HostFactor> factors;
  std::optional<Csr> mask = {};

  Csr expected() const;
};

struct DeviceCase {
  explicit DeviceCase(const ProductCase& given);

  std::vector<DeviceCsr> arrays;
  Factors factors;
  std::optional<DeviceCsrView> mask;
};

/// Whether the product is right, and then again with new values in other arrays.
testing::AssertionResult multiplies_rightly(ProductCase given);

}  // namespace sheaf::test
