// cuSPARSE's products of a sparse matrix with itself and with a dense one.
#include <cusparse.h>

#include <array>
#include <stdexcept>

#include "benchmarks/products/peers.hpp"
#include "benchmarks/vendor.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::bench::vendor {
namespace {

using plugin::device;

constexpr Scalar one = 1;
constexpr Scalar zero = 0;
constexpr cusparseOperation_t plain = CUSPARSE_OPERATION_NON_TRANSPOSE;

void check_sparse(cusparseStatus_t status) {
  if (status != CUSPARSE_STATUS_SUCCESS) throw std::runtime_error(cusparseGetErrorString(status));
}

/// Grows to the largest size that it is asked for.
struct Workspace {
  Array<char> array;
  std::size_t bytes = 0;

  void* reserve() {
    if (array.size() <= bytes) {
      array = {};
      array = {device(), "cuSPARSE's workspace", bytes + 1};
    }
    return array.data();
  }
};

class Square {
 public:
  void forget() {
    plan_.reset();
    c_.reset();
    result_ = {};
  }

  void multiply(const DeviceCsrView& a, cusparseSpGEMMAlg_t algorithm) {
    Array<Index> starts = begin(a);
    const auto call = [&](auto function, auto... last) {
      check_sparse(function(sparse_handle(), plain, plain, &one, a_.get(), a_.get(), &zero, c_.get(), CUDA_R_64F,
                            algorithm, plan_.get(), last...));
    };
    Workspace& estimate = work_[0];
    Workspace& compute = work_[1];
    call(cusparseSpGEMM_workEstimation, &estimate.bytes, nullptr);
    call(cusparseSpGEMM_workEstimation, &estimate.bytes, estimate.reserve());
    if (algorithm == CUSPARSE_SPGEMM_DEFAULT) {
      call(cusparseSpGEMM_compute, &compute.bytes, nullptr);
    } else {
      // This step's buffer is free again before the next needs its own, so the two share one.
      constexpr float chunk_fraction = 0.2F;
      std::size_t needed = 0;
      call(cusparseSpGEMM_estimateMemory, chunk_fraction, &compute.bytes, nullptr, nullptr);
      call(cusparseSpGEMM_estimateMemory, chunk_fraction, &compute.bytes, compute.reserve(), &needed);
      compute.bytes = needed;
    }
    call(cusparseSpGEMM_compute, &compute.bytes, compute.reserve());
    allocate_result(std::move(starts));
    call(cusparseSpGEMM_copy);
  }

  void multiply_for_reuse(const DeviceCsrView& a) {
    Array<Index> starts = begin(a);
    const auto call = [&](auto function, auto... last) {
      check_sparse(function(sparse_handle(), plain, plain, a_.get(), a_.get(), c_.get(), CUSPARSE_SPGEMM_DEFAULT,
                            plan_.get(), last...));
    };
    auto& [first, second, third, fourth, fifth] = work_;
    call(cusparseSpGEMMreuse_workEstimation, &first.bytes, nullptr);
    call(cusparseSpGEMMreuse_workEstimation, &first.bytes, first.reserve());
    call(cusparseSpGEMMreuse_nnz, &second.bytes, nullptr, &third.bytes, nullptr, &fourth.bytes, nullptr);
    call(cusparseSpGEMMreuse_nnz, &second.bytes, second.reserve(), &third.bytes, third.reserve(), &fourth.bytes,
         fourth.reserve());
    allocate_result(std::move(starts));
    call(cusparseSpGEMMreuse_copy, &fifth.bytes, nullptr);
    call(cusparseSpGEMMreuse_copy, &fifth.bytes, fifth.reserve());
    renew(a);
  }

  void renew(const DeviceCsrView& a) {
    check_sparse(cusparseSpMatSetValues(a_.get(), const_cast<Scalar*>(a.values)));
    check_sparse(cusparseSpGEMMreuse_compute(sparse_handle(), plain, plain, &one, a_.get(), a_.get(), &zero, c_.get(),
                                             CUDA_R_64F, CUSPARSE_SPGEMM_DEFAULT, plan_.get()));
  }

  DeviceCsrView result() const { return result_; }

 private:
  /// Returns the result's row starts.
  Array<Index> begin(const DeviceCsrView& a) {
    Array<Index> starts(device(), "cuSPARSE's result", std::size_t(a.rows) + 1);
    a_ = describe(a);
    c_ = describe({a.rows, a.columns, 0, starts.data()});
    cusparseSpGEMMDescr_t made = nullptr;
    check_sparse(cusparseSpGEMM_createDescr(&made));
    plan_.reset(made, cusparseSpGEMM_destroyDescr);
    return starts;
  }

  void allocate_result(Array<Index> starts) {
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    std::int64_t entries = 0;
    check_sparse(cusparseSpMatGetSize(c_.get(), &rows, &columns, &entries));
    Array<Index> indices(device(), "cuSPARSE's result", entries);
    Array<Scalar> values(device(), "cuSPARSE's result", entries);
    check_sparse(cusparseCsrSetPointers(c_.get(), starts.data(), indices.data(), values.data()));
    result_ = {static_cast<Index>(columns), std::move(starts), std::move(indices), std::move(values)};
  }

  std::shared_ptr<cusparseSpMatDescr> a_;
  std::shared_ptr<cusparseSpMatDescr> c_;
  std::shared_ptr<cusparseSpGEMMDescr> plan_;
  std::array<Workspace, 5> work_;
  DeviceCsr result_;
};

}  // namespace

SquaringPeer square(SquaringMethod method) {
  const auto state = std::make_shared<Square>();
  SquaringPeer peer{[=] { state->forget(); }, {}, {}, [=] { return state->result(); }};
  if (method == SquaringMethod::reusable) {
    peer.multiply = [=](const DeviceCsrView& a) { state->multiply_for_reuse(a); };
    peer.renew = [=](const DeviceCsrView& a) { state->renew(a); };
  } else {
    constexpr std::array algorithms{CUSPARSE_SPGEMM_DEFAULT, CUSPARSE_SPGEMM_ALG2, CUSPARSE_SPGEMM_ALG3};
    const cusparseSpGEMMAlg_t algorithm = algorithms.at(static_cast<std::size_t>(method));
    peer.multiply = [=](const DeviceCsrView& a) { state->multiply(a, algorithm); };
  }
  return peer;
}

std::function<void()> dense_product(const DeviceCsrView& matrix, const DenseProduct& product, int algorithm) {
  const auto dense = [&](Index rows, Offset leading, const Scalar* values) {
    cusparseDnMatDescr_t made = nullptr;
    check_sparse(cusparseCreateDnMat(&made, rows, product.columns, leading, const_cast<Scalar*>(values), CUDA_R_64F,
                                     product.order == DenseOrder::row_major ? CUSPARSE_ORDER_ROW : CUSPARSE_ORDER_COL));
    return std::shared_ptr<cusparseDnMatDescr>(made, cusparseDestroyDnMat);
  };
  constexpr std::array algorithms{CUSPARSE_SPMM_CSR_ALG1, CUSPARSE_SPMM_CSR_ALG2, CUSPARSE_SPMM_CSR_ALG3};
  const auto call = [a = describe(matrix), x = dense(matrix.columns, product.x_leading, product.x),
                     y = dense(matrix.rows, product.y_leading, product.y),
                     chosen = algorithms.at(algorithm - 1)](auto function, auto last) {
    check_sparse(
        function(sparse_handle(), plain, plain, &one, a.get(), x.get(), &zero, y.get(), CUDA_R_64F, chosen, last));
  };
  const auto workspace = std::make_shared<Workspace>();
  call(cusparseSpMM_bufferSize, &workspace->bytes);
  call(cusparseSpMM_preprocess, workspace->reserve());
  return [=] { call(cusparseSpMM, workspace->array.data()); };
}

}  // namespace sheaf::bench::vendor
