// Reads the host arrays of any AIJ or BAIJ matrix, and tells when they have changed. Sizes and rows are those of the
// real form (scalars.hpp), unless a comment says otherwise.
#pragma once

#include <array>

#include "mpi/communicator.hpp"
#include "mpi/row_block.hpp"
#include "plugin/errors.hpp"

namespace sheaf::plugin {

bool is_aij(Mat matrix);
bool is_baij(Mat matrix);
bool is_dense(Mat matrix);
/// Whether it is AIJ, BAIJ or SBAIJ.
bool has_rows(Mat matrix);
/// Whether it is SBAIJ, whose rows hold only the upper triangle.
bool is_triangle(Mat matrix);

/// Twice PETSc's, if that is complex.
Index block_size_of(Mat matrix);
/// The rows and columns of each stored entry: block_size_of() a BAIJ matrix, and 1 for any other.
int tile_of(Mat matrix);

/// Calls visit(column, value) for a global row of this rank, in a matrix of any type that gives out its rows. These
/// are PETSc's own rows and numbers.
template <class Visit>
void for_each_in_row(Mat matrix, PetscInt row, const Visit& visit) {
  PetscInt count = 0;
  const PetscInt* columns = nullptr;
  const PetscScalar* values = nullptr;
  check(MatGetRow(matrix, row, &count, &columns, &values));
  const auto restore = [&] { check(MatRestoreRow(matrix, row, &count, &columns, &values)); };
  try {
    for (PetscInt k = 0; k < count; ++k) visit(columns[k], values[k]);
  } catch (...) {
    // The matrix would give out no other row.
    restore();
    throw;
  }
  restore();
}

/// The sequential matrices that hold this rank's rows. A sequential matrix is its own owned part.
struct Parts {
  Mat owned;
  Mat remote = nullptr;
  const PetscInt* ghosts = nullptr;
};
Parts parts_of(Mat matrix);

/// Equal versions mean equal patterns on this rank.
using PatternVersion = std::array<std::int64_t, 6>;

/// Equal versions mean equal contents. No one counter of PETSc's moves with every change, so this holds several.
struct MatrixVersion {
  /// Moves on all ranks together, whenever ghosts may have changed.
  std::array<std::int64_t, 4> structure{};
  /// May move on one rank alone.
  std::array<std::int64_t, 5> values{};

  PatternVersion pattern() const {
    return {structure[0], structure[1], structure[2], structure[3], values[3], values[4]};
  }
  bool operator==(const MatrixVersion&) const = default;
};

MatrixVersion version_of(Mat matrix);
/// From now on MatRetrieveValues() moves the matrix's version, as it does not in older PETScs.
void count_retrievals(Mat matrix);
/// Of this rank's values in an assembled BAIJ matrix.
std::int64_t hash_of_blocks(Mat matrix);

/// PETSc's number of the lowest row of an AIJ matrix that has no nonzero, or -1. Given this rank's part of a right-hand
/// side, in host memory, rows where that is zero are passed over. Collective.
Offset first_empty_row(const Communicator& ranks, Mat matrix, const Scalar* right_hand_side = nullptr);

/// Borrows an assembled AIJ matrix's rows, and counts its retrievals. Of a BAIJ matrix, rows, columns and ghosts count
/// blocks, and each entry is a column-major block. Arrays that differ from PETSc's own are kept with the matrix, so
/// either kind stays in place until its pattern changes. Values are current as of the last AijRows. Throws Error if the
/// rows or entries exceed an Index.
class AijRows {
 public:
  enum class Form {
    real,
    /// PETSc's own rows and columns. Each number is scalar_width values.
    stored,
  };

  explicit AijRows(Mat matrix, Form form = Form::real);
  /// Collective, and errors are too.
  AijRows(const Communicator& ranks, Mat matrix, Form form = Form::real);
  const RowBlockView& view() const { return view_; }

 private:
  class Block {
   public:
    Block() = default;
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();
    CsrView borrow(Mat block, Form form);

   private:
    Mat block_ = nullptr;
    PetscBool has_tiles_ = PETSC_FALSE;
    PetscInt rows_ = 0;
    const PetscInt* row_starts_ = nullptr;
    const PetscInt* columns_ = nullptr;
    const PetscScalar* values_ = nullptr;
  };

  void borrow(Mat matrix, Form form);

  Block owned_;
  Block remote_;
  std::vector<Offset> ghosts_;
  RowBlockView view_;
};

}  // namespace sheaf::plugin
