#include "kernels/product/factors.hpp"

#include <algorithm>

#include "kernels/backend/error.hpp"
#include "kernels/product/workspace.hpp"

namespace sheaf::product {

std::string name_of(std::size_t factor) { return "factor " + std::to_string(factor + 1) + " of a product"; }

void check_arrays(const DeviceCsrView& matrix, const std::string& name) {
  if (matrix.rows < 0 || matrix.columns < 0 || matrix.entries < 0) reject(name + " has a negative size");
  if (matrix.entries > Offset{matrix.rows} * matrix.columns) reject(name + " has more entries than places for them");
  if ((matrix.rows > 0 && matrix.row_starts == nullptr) || (matrix.entries > 0 && matrix.column_indices == nullptr))
    reject(name + " has no pattern");
}

std::string shape_of(Index rows, Index columns) { return std::to_string(rows) + " by " + std::to_string(columns); }

void check_count(std::size_t factors) {
  if (factors != 2 && factors != 3) reject("a product takes 2 or 3 factors, not " + std::to_string(factors));
}

void check_shapes(const Factors& factors, const Mask& mask) {
  check_count(factors.size());
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const Factor& factor = factors[i];
    check_arrays(factor.matrix, name_of(i));
    if (factor.block_height < 1 || factor.block_width < 1)
      reject(name_of(i) + " has blocks of " + shape_of(factor.block_height, factor.block_width));
    if (i > 0 && rows_of(factor) != columns_of(factors[i - 1])) {
      reject(name_of(i) + " is " + shape_of(rows_of(factor), columns_of(factor)) + ", but the one before it is " +
             shape_of(rows_of(factors[i - 1]), columns_of(factors[i - 1])));
    }
  }
  if (!mask) return;
  check_arrays(*mask, "a product's mask");
  if (mask->rows != rows_of(factors.front()) || mask->columns != columns_of(factors.back())) {
    reject("a product is " + shape_of(rows_of(factors.front()), columns_of(factors.back())) + ", but its mask is " +
           shape_of(mask->rows, mask->columns));
  }
}

void check_unchanged(const Factors& factors, const Factors& counted) {
  check_shapes(factors, {});
  if (factors.size() != counted.size()) reject("a product has another number of factors than count() saw");
  const auto sizes = [](const Factor& factor) {
    return std::tuple(factor.matrix.rows, factor.matrix.columns, factor.matrix.entries, factor.transposed);
  };
  for (std::size_t i = 0; i < factors.size(); ++i) {
    if (sizes(factors[i]) != sizes(counted[i])) reject(name_of(i) + " has another pattern than count() saw");
  }
}

void check_values(const Factors& factors) {
  for (std::size_t i = 0; i < factors.size(); ++i) {
    if (factors[i].matrix.entries > 0 && factors[i].matrix.values == nullptr) reject(name_of(i) + " has no values");
  }
}

void check_not_result(const DeviceCsrView& given, const DeviceCsrView& result, const std::string& name) {
  if (result.row_starts != nullptr && given.row_starts == result.row_starts)
    reject(name + " is the last result of the same object; release() that first");
}

bool has_empty_factor(const Factors& factors) {
  return std::ranges::any_of(factors, [](const Factor& factor) { return factor.matrix.entries == 0; });
}

std::size_t workspace_for(const Factors& factors, const ProductSettings& settings) {
  if (settings.workspace_bytes > 0) return settings.workspace_bytes;
  std::size_t bytes = std::size_t{256} << 20;
  for (const Factor& factor : factors)
    bytes += 2 * (factor.matrix.entries * (sizeof(Index) + sizeof(Scalar)) + factor.matrix.rows * sizeof(Index));
  return bytes;
}

void require_workspace(std::size_t needed, std::size_t allowed) {
  if (needed <= allowed) return;
  throw Error(Error::Cause::out_of_memory, "a sparse product needs a workspace of " + std::to_string(needed) +
                                               " bytes, but may have only " + std::to_string(allowed));
}

}  // namespace sheaf::product
