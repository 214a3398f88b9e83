#include "benchmarks/vendor.hpp"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusparse.h>

#include <string>
#include <utility>

#include "benchmarks/cuda_status.hpp"
#include "benchmarks/lines/peers.hpp"
#include "benchmarks/petsc_problem.hpp"

namespace sheaf::bench::vendor {
namespace {

constexpr Scalar one = 1;
constexpr Scalar zero = 0;

template <class Handle, auto Create>
Handle handle() {
  static Handle made = nullptr;
  if (made == nullptr) check(Create(&made));
  return made;
}
const auto sparse = handle<cusparseHandle_t, cusparseCreate>;
const auto blas = handle<cublasHandle_t, cublasCreate>;

template <class T>
using Buffer = std::shared_ptr<T>;

template <class T>
Buffer<T> upload(const T* host, std::size_t count) {
  void* pointer = nullptr;
  check(cudaMalloc(&pointer, count * sizeof(T) + 1));
  if (host != nullptr) check(cudaMemcpy(pointer, host, count * sizeof(T), cudaMemcpyDefault));
  return {static_cast<T*>(pointer), cudaFree};
}
Buffer<Scalar> upload(const std::vector<Scalar>& host) { return upload(host.data(), host.size()); }

auto downloader(const Buffer<Scalar>& buffer, std::size_t count) {
  return [=] {
    std::vector<Scalar> host(count);
    check(cudaMemcpy(host.data(), buffer.get(), count * sizeof(Scalar), cudaMemcpyDefault));
    return host;
  };
}

std::shared_ptr<cusparseDnVecDescr> describe(const Buffer<Scalar>& vector, Index size) {
  cusparseDnVecDescr_t described = nullptr;
  check(cusparseCreateDnVec(&described, size, vector.get(), CUDA_R_64F));
  return {described, [vector](cusparseDnVecDescr_t done) { cusparseDestroyDnVec(done); }};
}

/// cuSPARSE's descriptors take mutable pointers to what they only read.
template <class T>
Buffer<T> borrow(const T* on_device) {
  return {const_cast<T*>(on_device), [](T*) {}};
}

std::shared_ptr<cusparseSpMatDescr> describe(const auto& sizes, Index entries, const Buffer<Index>& starts,
                                             const Buffer<Index>& columns, const Buffer<Scalar>& values) {
  cusparseSpMatDescr_t described = nullptr;
  check(cusparseCreateCsr(&described, sizes.rows, sizes.columns, entries, starts.get(), columns.get(), values.get(),
                          CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F));
  return {described, [starts, columns, values](cusparseSpMatDescr_t done) { cusparseDestroySpMat(done); }};
}

Peer product_into(const CsrView& matrix, const Buffer<Scalar>& x, const Buffer<Scalar>& y,
                  cusparseSpMVAlg_t algorithm) {
  const Index entries = matrix.entries();
  const auto a = describe(matrix, entries, upload(matrix.row_starts, matrix.rows + 1),
                          upload(matrix.column_indices, entries), upload(matrix.values, entries));
  const auto call = [a, from = describe(x, matrix.columns), to = describe(y, matrix.rows), algorithm](auto function,
                                                                                                      auto last) {
    check(function(sparse(), CUSPARSE_OPERATION_NON_TRANSPOSE, &one, a.get(), from.get(), &zero, to.get(), CUDA_R_64F,
                   algorithm, last));
  };
  std::size_t bytes = 0;
  call(cusparseSpMV_bufferSize, &bytes);
  const auto workspace = upload<char>(nullptr, bytes);
  call(cusparseSpMV_preprocess, workspace.get());
  return {[=] { call(cusparseSpMV, workspace.get()); }, downloader(y, matrix.rows), Offset(matrix.bytes() + bytes)};
}

}  // namespace

bool applies() {
  const char* name = nullptr;
  must(SheafGetDeviceName(&name));
  return rank_count() == 1 && std::string_view(name).ends_with("(CUDA)");
}

cusparseHandle_t sparse_handle() { return sparse(); }

std::shared_ptr<cusparseSpMatDescr> describe(const DeviceCsrView& matrix) {
  return describe(matrix, matrix.entries, borrow(matrix.row_starts), borrow(matrix.column_indices),
                  borrow(matrix.values));
}

void synchronize() { check(cudaDeviceSynchronize()); }

Offset cache_bytes() {
  int device = 0;
  int bytes = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrL2CacheSize, device));
  return bytes;
}

Peer product(const CsrView& matrix, const std::vector<Scalar>& x, int algorithm) {
  return product_into(matrix, upload(x), upload<Scalar>(nullptr, matrix.rows),
                      algorithm == 1 ? CUSPARSE_SPMV_CSR_ALG1 : CUSPARSE_SPMV_CSR_ALG2);
}

Peer conjugate_gradients(const CsrView& matrix, const std::vector<Scalar>& right_hand_side, Scalar tolerance) {
  const Index n = matrix.rows;
  std::vector<Scalar> inverse = diagonal(matrix);
  for (Scalar& value : inverse) value = 1 / value;
  const auto fresh = [&] { return upload<Scalar>(nullptr, n); };
  const Buffer<Scalar> p = fresh();
  const Buffer<Scalar> q = fresh();
  const Buffer<Scalar> x = fresh();
  const Peer multiply = product_into(matrix, p, q, CUSPARSE_SPMV_CSR_ALG1);
  const auto iterations = std::make_shared<int>(0);
  const auto run = [=, b = upload(right_hand_side), weights = upload(inverse), r = fresh(), z = fresh()] {
    const auto dot_of = [&](const Buffer<Scalar>& u, const Buffer<Scalar>& v) {
      Scalar result = 0;
      check(cublasDdot(blas(), n, u.get(), 1, v.get(), 1, &result));
      return result;
    };
    check(cudaMemsetAsync(x.get(), 0, n * sizeof(Scalar)));
    check(cudaMemsetAsync(p.get(), 0, n * sizeof(Scalar)));
    check(cublasDcopy(blas(), n, b.get(), 1, r.get(), 1));
    const Scalar target = tolerance * tolerance * dot_of(b, b);
    Scalar rho = 1;
    for (*iterations = 0; *iterations < 10000 && dot_of(r, r) > target; ++*iterations) {
      check(cublasDdgmm(blas(), CUBLAS_SIDE_LEFT, n, 1, r.get(), n, weights.get(), 1, z.get(), n));
      const Scalar previous = std::exchange(rho, dot_of(r, z));
      const Scalar beta = rho / previous;
      check(cublasDgeam(blas(), CUBLAS_OP_N, CUBLAS_OP_N, n, 1, &one, z.get(), n, &beta, p.get(), n, p.get(), n));
      multiply.run();
      const Scalar alpha = rho / dot_of(p, q);
      const Scalar negated = -alpha;
      check(cublasDaxpy(blas(), n, &alpha, p.get(), 1, x.get(), 1));
      check(cublasDaxpy(blas(), n, &negated, q.get(), 1, r.get(), 1));
    }
  };
  return {run, downloader(x, n), multiply.bytes + 5 * Offset{n} * Offset{sizeof(Scalar)}, [=] { return *iterations; }};
}

TrianglePeer triangle(const DeviceCsrView& matrix, bool lower, bool transposed, const Scalar* b, Scalar* x) {
  const auto a = describe(matrix);
  cusparseFillMode_t side = lower ? CUSPARSE_FILL_MODE_LOWER : CUSPARSE_FILL_MODE_UPPER;
  check(cusparseSpMatSetAttribute(a.get(), CUSPARSE_SPMAT_FILL_MODE, &side, sizeof side));
  const auto plan = std::make_shared<std::shared_ptr<cusparseSpSVDescr>>();
  const auto call = [=, from = describe(borrow(b), matrix.rows), to = describe(borrow(x), matrix.rows)](auto function,
                                                                                                        auto... last) {
    check(function(sparse(), transposed ? CUSPARSE_OPERATION_TRANSPOSE : CUSPARSE_OPERATION_NON_TRANSPOSE, &one,
                   a.get(), from.get(), to.get(), CUDA_R_64F, CUSPARSE_SPSV_ALG_DEFAULT, plan->get(), last...));
  };
  const auto new_plan = [=] {
    cusparseSpSVDescr_t made = nullptr;
    check(cusparseSpSV_createDescr(&made));
    plan->reset(made, cusparseSpSV_destroyDescr);
    std::size_t bytes = 0;
    call(cusparseSpSV_bufferSize, &bytes);
    return bytes;
  };
  const std::size_t bytes = new_plan();
  const auto workspace = upload<char>(nullptr, bytes);
  return {new_plan, [=] { call(cusparseSpSV_analysis, workspace.get()); },
          [call, workspace] { call(cusparseSpSV_solve); }, Offset(bytes)};
}

Peer axpy(Scalar alpha, const std::vector<Scalar>& x, const std::vector<Scalar>& y) {
  const Buffer<Scalar> sum = upload(y);
  return {[=, n = Index(x.size()), addend = upload(x)] {
            check(cublasDaxpy(blas(), n, &alpha, addend.get(), 1, sum.get(), 1));
          },
          downloader(sum, y.size())};
}

Peer dot(const std::vector<Scalar>& x, const std::vector<Scalar>& y) {
  const auto result = std::make_shared<std::vector<Scalar>>(1);
  return {[=, n = Index(x.size()), u = upload(x), v = upload(y)] {
            check(cublasDdot(blas(), n, u.get(), 1, v.get(), 1, result->data()));
          },
          [=] { return *result; }};
}

std::vector<LinePeer> line_peers(const LineOperands& in) {
  if (in.block_size != 1 || in.length < 3) return {};
  const std::size_t rows = std::size_t(in.length) * in.count;
  const auto fresh = [&] { return upload<Scalar>(nullptr, rows); };
  const std::array copies{fresh(), fresh(), fresh()};
  Scalar* const lower = copies[0].get();
  Scalar* const diagonal = copies[1].get();
  Scalar* const upper = copies[2].get();
  const auto restore = [=, owners = copies] {
    for (const auto& [to, from] : {std::pair{lower, in.blocks.lower}, std::pair{diagonal, in.blocks.diagonal},
                                   std::pair{upper, in.blocks.upper}, std::pair{in.x, in.b}}) {
      check(cudaMemcpy(to, from, rows * sizeof(Scalar), cudaMemcpyDefault));
    }
    // cuSPARSE wants zeros beyond the ends of a line.
    for (Scalar* first : {lower, upper + in.block_row(0, in.length - 1)})
      check(cudaMemset2D(first, in.block_row(1, 0) * sizeof(Scalar), 0, sizeof(Scalar), in.count));
  };
  std::vector<LinePeer> peers;
  const auto add = [&](const char* name, auto ask_size, auto solve, auto... arguments) {
    std::size_t bytes = 0;
    check(ask_size(sparse(), arguments..., &bytes));
    const auto workspace = upload<char>(nullptr, bytes);
    peers.push_back({name, {}, {[=] { check(solve(sparse(), arguments..., workspace.get())); }, restore}});
  };
  if (in.strided) {
    constexpr const char* names[] = {"cuSPARSE interleaved, Thomas", "cuSPARSE interleaved, LU"};
    for (const int algorithm : {0, 1}) {
      add(names[algorithm], cusparseDgtsvInterleavedBatch_bufferSizeExt, cusparseDgtsvInterleavedBatch, algorithm,
          in.length, lower, diagonal, upper, in.x, in.count);
    }
  } else {
    add("cuSPARSE gtsv2StridedBatch", cusparseDgtsv2StridedBatch_bufferSizeExt, cusparseDgtsv2StridedBatch, in.length,
        lower, diagonal, upper, in.x, in.count, in.length);
  }
  return peers;
}

}  // namespace sheaf::bench::vendor
