#include "kernels/sparse/dense_product.hpp"

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/sparse/slice_layout.hpp"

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
  Device& device = *device_;
  // Where each row of a column-major X is used often, it pays to put its columns side by side first.
  constexpr Offset least_reuse = 10;
  const bool copies =
      product.x.column_step != 1 && matrix.entries >= least_reuse * matrix.columns && matrix.entries > 0 &&
      (device.is_gpu() ? product.columns > 1 && matrix.columns > slice_concurrency(device) / 2 : product.columns > 3);
  // Passes of these widths keep the workspace under 7 bytes an entry.
  const Index width = std::min(product.columns, copies ? 8 : device.is_gpu() ? 64 : product.columns);
  const bool has_runs = device.is_gpu() && std::min(matrix.columns, matrix.entries) > dense_run_length;
  const Offset run_scalars = has_runs ? Offset{divide_up(matrix.entries, dense_run_length)} * 2 * width : 0;
  const Offset copy_scalars = copies ? Offset{matrix.columns} * width : 0;
  if (Offset(workspace_.size()) < run_scalars + copy_scalars) {
    workspace_ = {};
    workspace_ = {device, "sheaf::spmm::workspace", std::size_t(run_scalars + copy_scalars)};
  }
  on_backend(device, [&](auto tag) {
    for (Offset first = 0; first < product.columns; first += width) {
      StridedProduct part = product.part(Index(first), std::min(width, product.columns - Index(first)));
      if (copies && part.columns > 1) {
        copy_to_rows(tag, device, part.x, matrix.columns, part.columns, workspace_.data());
        part.x = {workspace_.data(), part.columns, 1};
      }
      multiply_dense(tag, device, matrix, part, has_runs ? workspace_.data() + copy_scalars : nullptr);
    }
  });
}

}  // namespace sheaf
