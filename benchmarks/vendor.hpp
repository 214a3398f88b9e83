// cuSPARSE and cuBLAS as peers. A build without CUDA has none.
#pragma once

#include <functional>

#include "kernels/sparse/device_csr.hpp"

struct cusparseContext;
struct cusparseSpMatDescr;

namespace sheaf::bench::vendor {

#ifdef SHEAF_BENCH_CUDA
inline constexpr bool built = true;
#else
inline constexpr bool built = false;
#endif

/// Whether Sheaf is on a CUDA GPU, and on one rank.
bool applies();

/// Calls `measure` if the peers apply. The rest of this file may be used only within it.
template <class Measure>
void if_available(const Measure& measure) {
  if constexpr (built) {
    if (applies()) measure();
  }
}

/// Work that is ready to repeat on the device.
struct Peer {
  std::function<void()> run;
  std::function<std::vector<Scalar>()> result;
  Offset bytes = 0;
  std::function<int()> iterations = {};
};

struct TrianglePeer {
  /// Drops the last analysis.
  std::function<void()> forget;
  std::function<void()> analyse;
  std::function<void()> solve;
  Offset workspace_bytes = 0;
};

cusparseContext* sparse_handle();
/// It borrows the arrays.
std::shared_ptr<cusparseSpMatDescr> describe(const DeviceCsrView& matrix);

void synchronize();
/// The size of the L2 cache.
Offset cache_bytes();
/// `algorithm` is 1 or 2, as in CUSPARSE_SPMV_CSR_ALG1.
Peer product(const CsrView& matrix, const std::vector<Scalar>& x, int algorithm);
/// CG with Jacobi from separate library calls, as general solver packages make it.
Peer conjugate_gradients(const CsrView& matrix, const std::vector<Scalar>& b, Scalar tolerance);
/// SpSV with one side of a whole matrix, and its stored diagonal. The device arrays must outlive it.
TrianglePeer triangle(const DeviceCsrView& matrix, bool lower, bool transposed, const Scalar* b, Scalar* x);
Peer axpy(Scalar alpha, const std::vector<Scalar>& x, const std::vector<Scalar>& y);
Peer dot(const std::vector<Scalar>& x, const std::vector<Scalar>& y);

}  // namespace sheaf::bench::vendor
