#include "kernels/sparse/dense_product.hpp"

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"

namespace sheaf {

StridedProduct checked_product(const DenseProduct& product, Index rows, Index columns) {
  if (product.columns < 0) reject("a dense matrix has " + std::to_string(product.columns) + " columns");
  const bool by_rows = product.order == DenseOrder::row_major;
  const auto checked = [&]<class T>(const std::string& name, T* data, Index height, Offset leading) {
    const Index length = by_rows ? product.columns : height;
    if (leading < length && (by_rows ? height : product.columns) > 1) {
      reject(name + " has a leading dimension of " + std::to_string(leading) + " but needs " + std::to_string(length));
    }
    if (data == nullptr && height > 0 && product.columns > 0) reject(name + " is null");
    return Strided<T>{data, by_rows ? leading : 1, by_rows ? 1 : leading};
  };
  if (product.x == product.y && rows > 0 && columns > 0 && product.columns > 0) {
    reject("a product cannot overwrite its own input");
  }
  return {checked("X", product.x, columns, product.x_leading), checked("Y", product.y, rows, product.y_leading),
          product.columns, product.alpha, product.beta};
}

void DenseMultiplier::multiply(const DeviceCsrView& matrix, const DenseProduct& product) {
  multiply_strided(matrix, checked_product(product, matrix.rows, matrix.columns));
}

void DenseMultiplier::multiply_strided(const DeviceCsrView& matrix, const StridedProduct& product) {
  if (matrix.entries > 0 && matrix.values == nullptr) reject("a matrix for products needs values");
  if (matrix.rows == 0 || product.columns == 0) return;
  on_backend(*device_, [&](auto tag) { multiply_dense(tag, *device_, matrix, product, workspace_); });
}

Scalar* reserve_workspace(Device& device, Array<Scalar>& workspace, Offset size) {
  if (Offset(workspace.size()) < size) {
    workspace = {};
    workspace = {device, "sheaf::spmm::workspace", std::size_t(size)};
  }
  return workspace.data();
}

}  // namespace sheaf
