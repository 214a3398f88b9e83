// Keeps a LineSolver in step with a PC's matrix and grid, and with what the program has asked for.
#pragma once

#include <deque>
#include <optional>

#include "plugin/aij_copy.hpp"
#include "plugin/preconditioner.hpp"
#include "solvers/line_solver.hpp"

namespace sheaf::plugin {

// In the order of the C interface's enumerations, and of the library's.
inline constexpr const char* relaxation_names[] = {"jacobi", "gauss_seidel", "symmetric"};
inline constexpr const char* direction_names[] = {"auto", "x", "y", "z"};

/// Where lines come from. With no length, no direction and none given, they are found in the matrix.
struct LineChoice {
  Index length = 0;
  PCSheafLineDirection direction = PC_SHEAFLINE_DIRECTION_AUTO;
  bool is_given = false;

  bool operator==(const LineChoice&) const = default;
};

class LineBinding : public PreconditionerBinding {
 public:
  /// Changes to these, and to the lines, count from the next update().
  LineSettings settings;
  /// Whether lines of one length close on themselves.
  bool periodic = false;

  const LineChoice& choice() const { return choice_; }
  void choose(const LineChoice& choice);
  void give(Lines lines);
  /// Has the lines made again, even if nothing has changed.
  void renew_lines() { wants_new_lines_ = true; }

  void update(PC pc, bool keep_old_values) override;
  bool has_factors() const override { return version_.has_value(); }
  PreconditionerBinding* emptied() const override;
  std::vector<std::string> describe_settings() const override;
  std::vector<std::string> describe_factors() const override;
  Bytes bytes() const override;
  void apply(const Columns& columns, bool transposed) override;
  bool is_recordable(bool with_product) const override { return !with_product && solver_->is_recordable(); }
  bool fails_by_member() const override { return false; }

  /// Whether the PC's operator was, at the last update(), the matrix that the sweeps use. The same on every rank.
  bool can_smooth(PC pc) const { return has_factors() && is_current_ && pc->mat == pc->pmat; }
  /// If so: what `iterations` of Richardson's method would do to x. Collective.
  void smooth(PC pc, Vec b, Vec x, Index iterations, bool x_is_zero);

  /// The lines that this rank lists, for a C program.
  struct IndexSets {
    std::deque<Owned<IS>> owners;
    std::vector<IS> lines;
    std::unique_ptr<PetscBool[]> periodic;
  };
  /// Needs factors. They last until the next call.
  const IndexSets& index_sets();

 private:
  /// What a solver and its lines were made for.
  struct Request {
    LineSettings settings;
    LineChoice choice;
    bool periodic;
    PetscObjectId grid;

    bool operator==(const Request&) const = default;
  };
  /// What they were made from.
  struct Sizes {
    PetscInt rows = 0;
    PetscInt block_size = 0;
    int tile = 0;

    bool operator==(const Sizes&) const = default;
  };

  Request request_of(PC pc) const;
  static Sizes sizes_of(Mat matrix);
  void make_solver(const Communicator& ranks, PC pc);
  /// Calls `use` with the rows of the matrix, or of its copy.
  template <class Use>
  void with_rows(const Communicator& ranks, Mat matrix, const Use& use);

  LineChoice choice_;
  Lines given_;
  bool wants_new_lines_ = false;

  std::optional<LineSolver> solver_;
  std::optional<Request> request_;
  Sizes sizes_;
  int block_size_ = 1;
  AijCopy converted_;
  /// Of the matrix that was factored.
  std::optional<Snapshot> version_;
  bool is_current_ = false;
  bool is_ready_to_smooth_ = false;
  std::optional<IndexSets> index_sets_;
};

}  // namespace sheaf::plugin
