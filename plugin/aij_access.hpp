// Reads the host arrays of any AIJ matrix, and tells when they have changed.
#pragma once

#include <array>

#include "mpi/row_block.hpp"
#include "plugin/errors.hpp"

namespace sheaf::plugin {

bool is_aij(Mat matrix);

/// A plain AIJ copy of any matrix. Unlike MatConvert(), it never leaves another kind of AIJ as it is, and never takes
/// the source apart, as older PETScs do to a parallel BAIJ matrix. Collective.
void copy_as_aij(Mat source, Mat* copy);

/// Equal versions mean equal contents. No one counter of PETSc's moves with every change, so this holds several.
struct MatrixVersion {
  /// Moves on all ranks together, whenever ghosts may have changed.
  std::array<std::int64_t, 4> structure{};
  /// May move on one rank alone.
  std::array<std::int64_t, 5> values{};

  bool operator==(const MatrixVersion&) const = default;
};

MatrixVersion version_of(Mat matrix);

/// Borrows an assembled AIJ matrix's rows, and from then on makes MatRetrieveValues() move its version.
class AijRows {
 public:
  explicit AijRows(Mat matrix);
  const RowBlockView& view() const { return view_; }

 private:
  class Block {
   public:
    Block() = default;
    Block(const Block&) = delete;
    Block& operator=(const Block&) = delete;
    ~Block();
    CsrView borrow(Mat block);

   private:
    Mat block_ = nullptr;
    CsrView view_;
  };

  Block owned_;
  Block remote_;
  std::vector<Offset> ghosts_;
  RowBlockView view_;
};

}  // namespace sheaf::plugin
