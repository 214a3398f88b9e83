// Keeps a DirectSolver in step with a PC's matrix and with what the program has asked for.
#pragma once

#include <optional>

#include "plugin/aij_copy.hpp"
#include "solvers/direct_solver.hpp"

namespace sheaf::plugin {

class DirectBinding {
 public:
  /// Changes to these three count from the next update().
  DirectSettings settings;
  /// In global row numbers.
  void set_permutations(Permutations permutations);
  void set_scalings(Scalings scalings);

  /// Factors the matrix unless the factors are current, or `keep_old_values` and only the matrix has changed. Returns
  /// whether it did. Collective.
  bool update(Mat matrix, bool keep_old_values);

  bool has_factors() const { return version_.has_value(); }
  /// Throws Error without factors.
  DirectSolver& solver();
  /// Names the first failed member, or is empty.
  const std::string& failure() const { return failure_; }

  /// For vectors of any type, and for dense matrices. Collective.
  void solve(Vec b, Vec x, bool transposed);
  void solve(Mat b, Mat x, bool transposed);

 private:
  void prepare_solver(const Communicator& ranks, Mat matrix);
  void factor_batch(const Communicator& ranks, Mat matrix);
  void factor_rows(const Communicator& ranks, Mat matrix);
  void describe_failure();

  std::optional<DirectSolver> solver_;
  Permutations permutations_;
  Scalings scalings_;
  bool has_new_permutations_ = false;
  bool has_new_scalings_ = false;
  /// Of the matrix that was factored.
  std::optional<Snapshot> version_;
  PetscInt blocks_ = 0;
  std::string failure_;
};

}  // namespace sheaf::plugin
