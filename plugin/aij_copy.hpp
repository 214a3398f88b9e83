// AIJ copies of matrices of other types, and when they must be made again.
#pragma once

#include "plugin/aij_access.hpp"
#include "plugin/composite_matrix.hpp"
#include "plugin/handles.hpp"

namespace sheaf::plugin {

/// Whether it is AIJ, BAIJ, SBAIJ, a sheafbatch, or a composite of those and of dense matrices. The Krylov solvers know
/// any other only by its product.
bool has_entries(Mat matrix);

/// Throws Error if it has entries but it or a part is not assembled, or if this rank's part is not square. `solve`
/// names the user.
void check_operator(Mat matrix, const char* solve);

/// A plain AIJ copy of any matrix. Unlike MatConvert(), it never leaves another kind of AIJ as it is, and never takes
/// the source apart, as older PETScs do to a parallel BAIJ matrix. Collective.
void copy_as_aij(Mat source, Mat* copy);

/// As copy_as_aij(), again and again: a composite whose pattern is unchanged gets new values in the same copy.
class AijCopy {
 public:
  /// Collective.
  void update(Mat source);
  void reset();
  /// Null before update().
  Mat get() const { return copy_.get(); }
  Mat release() { return copy_.release(); }

 private:
  Owned<Mat> copy_;
  /// Without values.
  Triplets pattern_;
  bool is_of_composite_ = false;
};

/// A matrix and all its parts at one time, on one rank. It counts their retrievals from then on.
class Snapshot {
 public:
  enum class Depth {
    /// Only which matrix it is, and its pattern.
    structure,
    /// PETSc's counters, which miss writes to the raw array of a BAIJ or SBAIJ matrix.
    counters,
    /// Also a hash of BAIJ's values. SBAIJ gives no access to them all, so it always counts as changed.
    values,
  };

  /// Matches no other.
  Snapshot() = default;
  Snapshot(Mat matrix, Depth depth);

  bool matches(const Snapshot& other) const { return is_complete_ && other.is_complete_ && marks_ == other.marks_; }

 private:
  void add(Mat matrix, Depth depth);

  std::vector<std::int64_t> marks_;
  bool is_complete_ = false;
};

}  // namespace sheaf::plugin
