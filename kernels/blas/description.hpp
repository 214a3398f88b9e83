// How users of the sparse BLAS describe their arrays, and what they want done with a matrix.
#pragma once

#include <concepts>
#include <cstddef>

#include "kernels/dense/member/matrix_view.hpp"
#include "kernels/sparse/dense_product.hpp"

namespace sheaf::blas {

using dense::Diagonal;
using dense::Triangle;
using Order = DenseOrder;

/// Each has two arrays of indices, `major` and `minor`.
enum class Format {
  csr,  ///< row starts, and columns
  csc,  ///< column starts, and rows
  coo,  ///< rows, and columns
  bsr,  ///< block row starts, and block columns
};

enum class Place { host, device };

struct Layout {
  Format format = Format::csr;
  /// Of indices and starts: 0 or 1.
  int base = 0;
  /// Of all three arrays.
  Place place = Place::host;
  /// For BSR. It divides the rows and the columns.
  int block_size = 1;
  Order block_order = Order::row_major;
};

struct Sizes {
  /// Of numbers, even in BSR.
  Offset rows = 0;
  Offset columns = 0;
  /// The length of `minor`: in BSR, blocks.
  Offset entries = 0;
};

template <class I>
concept IndexType = std::signed_integral<I> &&(sizeof(I) == 4 || sizeof(I) == 8);

/// A pointer to 32- or 64-bit indices.
template <class Void>
struct IndexPointer {
  Void* data = nullptr;
  int bytes = sizeof(Index);

  // NOLINTBEGIN(google-explicit-constructor): converts as a pointer does.
  IndexPointer(std::nullptr_t) {}
  template <IndexType I>
  IndexPointer(I* indices) : data(indices), bytes(sizeof(I)) {}
  // NOLINTEND(google-explicit-constructor)
};
using Indices = IndexPointer<const void>;
using MutableIndices = IndexPointer<void>;

/// Zeros to store beside the given entries.
enum class Fill { none, diagonal };

enum class Op { none, transpose, adjoint, conjugate };
enum class Structure { general, symmetric, hermitian, triangular };

/// The matrix that an operation sees in the stored entries. All but general ones are square.
struct Form {
  Op op = Op::none;
  Structure structure = Structure::general;
  /// The stored triangle that counts, before `op`. Entries on the other side are ignored, unless it is general.
  Triangle side = Triangle::lower;
  /// `unit` ignores the stored diagonal, and is not for general matrices. A Hermitian one's imaginary part is ignored.
  Diagonal diagonal = Diagonal::stored;
};

/// Two dense matrices in device memory, with the same columns and order: one that is read, and a result.
struct DenseLayout {
  Index columns = 1;
  Order order = Order::column_major;
  /// From one row to the next if row-major, or else from one column to the next. 0 stands for no gaps.
  Offset input_leading = 0;
  Offset result_leading = 0;
};

enum class Operation { vector_product, dense_product, solve };

/// What a product works from.
enum class Method {
  stored,  ///< the handle's own rows
  copy,    ///< rows that are transposed, expanded or cut to the form
  sliced,  ///< SparseMatrix's layout
};

/// Of device memory.
struct Bytes {
  /// The sorted rows, and the map to them from the given order if that differs.
  std::size_t matrix = 0;
  /// What inspections have kept. It is at most the limit.
  std::size_t optimized = 0;
  /// What products and solves have left for the next one.
  std::size_t workspace = 0;
};

}  // namespace sheaf::blas
