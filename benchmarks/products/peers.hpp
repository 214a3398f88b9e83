// Other libraries' sparse products, on arrays in the memory of Sheaf's device.
#pragma once

#include <functional>

#include "kernels/sparse/dense_product.hpp"

namespace sheaf::bench {

/// A matrix times itself. Its arrays must outlive this, and only its values may change. A failure is thrown.
struct SquaringPeer {
  /// Drops the last result.
  std::function<void()> forget;
  std::function<void(const DeviceCsrView&)> multiply;
  /// For new values. Empty if it has no such call.
  std::function<void(const DeviceCsrView&)> renew;
  /// Its rows may be unsorted.
  std::function<DeviceCsrView()> result;
};

/// Only in a build that defines SHEAF_KOKKOS_SPGEMM, on a CPU.
SquaringPeer kokkos_kernels_square();

// As the rest of vendor.hpp. They allocate on Sheaf's device, and keep their workspace from one product to the next.
namespace vendor {

enum class SquaringMethod {
  /// CUSPARSE_SPGEMM_DEFAULT, _ALG2 and _ALG3.
  standard,
  smaller,
  in_chunks,
  /// The cusparseSpGEMMreuse calls.
  reusable,
};

SquaringPeer square(SquaringMethod method);
/// `algorithm` is from 1 to 3, as in CUSPARSE_SPMM_CSR_ALG1.
std::function<void()> dense_product(const DeviceCsrView& matrix, const DenseProduct& product, int algorithm);

}  // namespace vendor
}  // namespace sheaf::bench
