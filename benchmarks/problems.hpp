// Generated matrices. All are seeded, and no two values are alike on purpose, except across the diagonal.
#pragma once

#include <span>

#include "kernels/sparse/csr.hpp"

namespace sheaf::problems {

/// Uniform in [0, 1), and the same for the same key.
double uniform(std::uint64_t key);

/// Entries `first` onward of an endless vector, uniform in [-1, 1).
std::vector<Scalar> random_vector(Index size, std::uint64_t seed, Offset first = 0);

/// A positive definite graph Laplacian on a cube of side^3 nodes with `block` unknowns each: a 7- or 27-point stencil,
/// weights in [0.5, 1.5), and a Dirichlet boundary.
Csr grid(int side, int points, int block = 1, std::uint64_t seed = 0);

/// An unsymmetric, diagonally dominant matrix whose `bands` bands on each side are full.
Csr band(Index rows, int bands, std::uint64_t seed);

/// An R-MAT (0.57, 0.19, 0.19) graph with 2^scale rows and 16 draws a row, repeats merged.
Csr power_law(int scale);

/// A positive definite Laplacian on random points in a cube, each joined to about its 14 nearest.
Csr nearest_neighbours(Index points, bool shuffled);

/// Members `first` to `first + count - 1` of an endless batch that cycles through `kinds`. Columns count from the
/// first of these.
Csr block_diagonal(std::span<const Csr> kinds, Index count, Index first = 0);

/// A member for each of `order`, which indexes `kinds`.
Csr block_diagonal(std::span<const Csr> kinds, std::span<const Index> order);

/// Rows `first` to `end - 1`, with their columns unchanged.
Csr rows_of(const Csr& matrix, Index first, Index end);

/// For a matrix whose columns ascend in each row, as they do in all of these; 0 if none is stored.
Scalar value_at(const CsrView& matrix, Index row, Index column);

}  // namespace sheaf::problems
