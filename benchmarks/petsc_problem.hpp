// A benchmark's matrix and vectors as PETSc objects.
#pragma once

#include <petscsheaf.h>

#include <memory>

#include "benchmarks/repeated_batch.hpp"
#include "mpi/communicator.hpp"

namespace sheaf::bench {

/// Ends the program on all ranks if PETSc has raised an error.
inline void must(PetscErrorCode code) { PetscCallAbort(PETSC_COMM_WORLD, code); }

const Communicator& world();
int rank();
int rank_count();
Offset sum_over_ranks(Offset value);
/// Where a rank's even share of some items starts.
inline Offset share_start(Offset items, int part) { return items * part / rank_count(); }

template <class Object>
struct Destroy {
  void operator()(Object* object) const { must(PetscObjectDestroy(reinterpret_cast<PetscObject*>(&object))); }
};
template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<std::remove_pointer_t<Handle>>>;

enum class MatrixKind {
  general,
  /// In its values, to rounding.
  symmetric,
  /// Also in its pattern, and diagonally dominant with negative entries beside the diagonal.
  laplacian,
};

/// This rank's rows of a matrix, with global columns.
struct Rows {
  Csr local;
  /// The columns that this rank owns, from `first_column`.
  Index own_columns = 0;
  Index first_column = 0;
  int block_size = 1;
  MatrixKind kind = MatrixKind::general;
  /// The nodes along an edge if it is of a cube's grid, and otherwise 0.
  int side = 0;
};

/// Keeps this rank's even share of a whole matrix.
Rows share_of(Csr whole, int block_size = 1, MatrixKind kind = MatrixKind::general);
/// Collective: throws, naming the problem, if it is not.
void require_square(const Rows& rows, const std::string& name);
/// Collective: whether no diagonal entry is zero or missing.
bool has_diagonal(const Rows& rows);

/// On one rank the AIJ types use the arrays of `rows`, which must outlive them.
/// BAIJ always has the block size of `rows`.
Owned<Mat> make_matrix(Rows& rows, MatType type, bool with_block_size = false);
Owned<Mat> make_sheafbatch(const RepeatedBatch& members, int block_size = 1);
/// Makes all that use the matrix take its values for new ones.
void mark_values_new(Mat matrix);
/// Over this rank's `values`, column by column, which must outlive it.
Owned<Mat> make_dense(std::span<Scalar> values, int columns);
Owned<Vec> make_vector(std::span<const Scalar> values, VecType type);
std::vector<Scalar> values_of(Vec vector);
/// By MatMult() on host vectors. Collective.
std::vector<Scalar> image_under(Mat matrix, const std::vector<Scalar>& x, bool transposed = false);

/// The largest difference, over what rounding could explain.
double rounding_ratio(std::span<const Scalar> result, std::span<const Scalar> reference);

}  // namespace sheaf::bench
