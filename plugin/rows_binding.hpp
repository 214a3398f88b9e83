// Keeps a solver that takes block rows in step with a PC's matrix.
#pragma once

#include <optional>

#include "plugin/aij_copy.hpp"
#include "plugin/preconditioner.hpp"
#include "solvers/block_rows.hpp"

namespace sheaf::plugin {

/// AIJ and BAIJ matrices are read in place, and others with entries through a copy.
class RowsBinding : public PreconditionerBinding {
 public:
  void update(PC pc, bool keep_old_values) override;
  bool has_factors() const final { return version_.has_value(); }
  bool fails_by_member() const final { return false; }

  /// Whether the PC's operator was, at the last update(), the matrix that the solver has. The same on every rank.
  bool has_operator(PC pc) const { return has_factors() && is_current_ && pc->mat == pc->pmat; }

 protected:
  /// Otherwise a BAIJ matrix is read through a copy too.
  virtual bool takes_tiles() const { return true; }
  /// Whether the program has asked for another solver than the last make_solver() made.
  virtual bool has_new_request(PC pc) const = 0;
  /// It may change block_size_. Collective.
  virtual void make_solver(const Communicator& ranks, PC pc) = 0;
  /// Returns what failed, if anything. Collective.
  virtual std::string factor(const BlockRows& rows) = 0;

  /// Calls `use` with the rows of the matrix of the last update(), or of its copy. Collective.
  void with_rows(Mat matrix, const std::function<void(const BlockRows&)>& use) const;

  /// Whether the solver had, at the last update(), the PC's matrix as it was then.
  bool is_current() const { return is_current_; }
  /// The result after a failure. Every KSP notices NaN, and then asks the PC for its reason.
  void spoil(Scalar* x) const;

  int block_size_ = 1;

 private:
  /// What a solver was made for.
  struct Sizes {
    Offset rows = 0;
    Index block_size = 0;
    int tile = 0;

    bool operator==(const Sizes&) const = default;
  };

  bool is_read_in_place(Mat matrix) const;
  Sizes sizes_of(Mat matrix) const;

  Sizes sizes_;
  AijCopy converted_;
  /// Of the matrix that was factored.
  std::optional<Snapshot> version_;
  bool is_current_ = false;
};

}  // namespace sheaf::plugin
