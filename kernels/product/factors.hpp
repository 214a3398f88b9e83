// The sizes of a product's factors, and the checks on them.
#pragma once

#include <string>

#include "kernels/product/sparse_product.hpp"

namespace sheaf::product {

using Mask = std::optional<DeviceCsrView>;

/// After any transposition.
inline Index rows_of(const Factor& factor) { return factor.transposed ? factor.matrix.columns : factor.matrix.rows; }
inline Index columns_of(const Factor& factor) { return rows_of(transposed(factor)); }
std::string shape_of(Index rows, Index columns);
std::string name_of(std::size_t factor);

/// These throw Error, naming the factor. They read no array.
void check_arrays(const DeviceCsrView& matrix, const std::string& name);
void check_count(std::size_t factors);
void check_shapes(const Factors& factors, const Mask& mask);
void check_unchanged(const Factors& factors, const Factors& counted);
void check_values(const Factors& factors);
/// For a call that is about to free `result`.
void check_not_result(const DeviceCsrView& given, const DeviceCsrView& result, const std::string& name);

bool has_empty_factor(const Factors& factors);
/// The bytes that the settings allow.
std::size_t workspace_for(const Factors& factors, const ProductSettings& settings);

}  // namespace sheaf::product
