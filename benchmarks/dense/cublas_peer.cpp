#include <cublas_v2.h>

#include "benchmarks/cuda_status.hpp"
#include "benchmarks/dense/peers.hpp"
#include "kernels/backend/cuda_device.hpp"

namespace sheaf::bench::vendor {
namespace {

/// On the device's own queue, so that one fence serves both libraries.
cublasHandle_t handle_for(Device& device) {
  static cublasHandle_t handle = nullptr;
  if (handle == nullptr) check(cublasCreate(&handle));
  check(cublasSetStream(handle, gpu::cuda_stream(device)));
  return handle;
}

/// The place of T among a routine's four forms.
template <class T>
constexpr int form = 2 * dense::is_complex<T> + (sizeof(dense::ElementOf<T>) == 8);
#define SHEAF_CUBLAS(name) std::get<Form>(std::make_tuple(cublasS##name, cublasD##name, cublasC##name, cublasZ##name))

template <int Form>
std::function<void()> queuer(const Problem& problem, Work work) {
  using T = std::tuple_element_t<Form, std::tuple<float, double, cuComplex, cuDoubleComplex>>;
  const auto list = [&](const Matrices& matrices) {
    std::vector<T*> members(matrices.count);
    for (Offset m = 0; m < matrices.count; ++m) members[m] = matrices.data<T>() + m * matrices.entries();
    return std::make_shared<Array<T*>>(problem.device, "sheaf::bench::pointers", members);
  };
  cublasHandle_t blas = handle_for(problem.device);
  const int n = problem.task.size;
  const int count = narrow(problem.task.count, "members");
  const Offset square = Offset{n} * n;
  const T* a = problem.a.data<T>();
  const T* b = problem.b.data<T>();
  T* c = problem.c.data<T>();
  int* pivots = problem.pivots.data();
  int* status = problem.status.data();
  const T zero{};
  T one{};
  if constexpr (Form < 2) {
    one = 1;
  } else {
    one.x = 1;
  }
  switch (work) {
    case Work::lu:
    case Work::lu_nopivot:
      return [=, lu = list(problem.factors)] {
        check(SHEAF_CUBLAS(getrfBatched)(blas, n, lu->data(), n, pivots, status, count));
      };
    case Work::solve:
      return [=, lu = list(problem.factors), x = list(problem.x)] {
        int bad_argument = 0;
        check(SHEAF_CUBLAS(getrsBatched)(blas, CUBLAS_OP_N, n, 1, lu->data(), n, pivots, x->data(), n, &bad_argument,
                                         count));
      };
    case Work::inverse:
      return [=, lu = list(problem.factors), inverse = list(problem.c)] {
        check(SHEAF_CUBLAS(getriBatched)(blas, n, lu->data(), n, pivots, inverse->data(), n, status, count));
      };
    case Work::qr:
      return [=, qr = list(problem.factors), tau = list(problem.c)] {
        int bad_argument = 0;
        check(SHEAF_CUBLAS(geqrfBatched)(blas, n, n, qr->data(), n, tau->data(), &bad_argument, count));
      };
    case Work::gemm:
    case Work::syrk:
      // There is no batched syrk, so that is a whole product.
      return [=, is_gemm = work == Work::gemm] {
        check(SHEAF_CUBLAS(gemmStridedBatched)(blas, CUBLAS_OP_N, is_gemm ? CUBLAS_OP_N : CUBLAS_OP_T, n, n, n, &one, a,
                                               n, square, is_gemm ? b : a, n, square, &zero, c, n, square, count));
      };
    case Work::gemv:
      return [=] {
        check(SHEAF_CUBLAS(gemvStridedBatched)(blas, CUBLAS_OP_N, n, n, &one, a, n, square, b, 1, n, &zero, c, 1, n,
                                               count));
      };
    case Work::trsm:
      return [=, triangle = list(problem.a), x = list(problem.x)] {
        check(SHEAF_CUBLAS(trsmBatched)(blas, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_N,
                                        CUBLAS_DIAG_NON_UNIT, n, n, &one, triangle->data(), n, x->data(), n, count));
      };
    default:
      return {};
  }
}

Call call(const Problem& problem) {
  const bool prepares = problem.task.work == Work::solve || problem.task.work == Work::inverse;
  return problem.task.type.visit([&]<class T>() {
    return Call{queuer<form<T>>(problem, problem.task.work), prepares ? queuer<form<T>>(problem, Work::lu) : nullptr};
  });
}

}  // namespace

DensePeer dense_peer() { return {"cuBLAS", strided_layout, call}; }

}  // namespace sheaf::bench::vendor
