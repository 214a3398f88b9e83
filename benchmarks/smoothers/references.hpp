// Serial colourings and smoothers on the host, which check the timed ones.
#pragma once

#include "kernels/sparse/csr.hpp"

namespace sheaf::bench {

/// The entries of a square pattern and of its transpose, without values.
Csr symmetrised(const CsrView& pattern);

/// Gives each column in turn the lowest colour that no column has with which it shares a row.
std::vector<Index> colour_columns_greedily(const CsrView& pattern, const CsrView& transposed);

/// Whether all are from 0 to below `count`, and differ at `distance` 1 across each entry, or at 2 within each row.
bool is_colouring(const CsrView& pattern, std::span<const Index> colours, Index count, int distance);

/// The rows by the colour of their blocks, and in natural order within each, or wholly if there are no colours.
std::vector<Index> colour_order(Index rows, std::span<const Index> colours, int block_size);

/// A Gauss-Seidel sweep through the rows in `order` and back. Blocks must need no row exchanges.
void sweep_both_ways(const CsrView& matrix, std::span<const Index> order, int block_size, std::span<const Scalar> b,
                     std::span<Scalar> x);

/// Applies the diagonal-only incomplete factors that eliminate the rows in `order`.
std::vector<Scalar> solve_diagonal_ilu(const CsrView& matrix, std::span<const Index> order, std::span<const Scalar> b);

std::vector<Scalar> product_of(const CsrView& matrix, std::span<const Scalar> x);

}  // namespace sheaf::bench
