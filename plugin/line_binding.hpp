// Keeps a LineSolver in step with a PC's matrix and grid, and with what the program has asked for.
#pragma once

#include <deque>
#include <optional>

#include "plugin/richardson.hpp"
#include "plugin/rows_binding.hpp"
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

class LineBinding : public RowsBinding, public Smoother {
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

  PreconditionerBinding* emptied() const override;
  std::vector<std::string> describe_settings() const override;
  std::vector<std::string> describe_factors() const override;
  Bytes bytes() const override;
  void apply(const Columns& columns, bool transposed) override;
  bool is_recordable(bool with_product) const override { return !with_product && solver_->is_recordable(); }

  int sweeps_per_application() const override { return solver_->settings().sweeps; }
  void prepare_to_smooth(PC pc) override;
  void smooth(const Scalar* b, Scalar* x, int sweeps, bool x_is_zero) override;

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

  Request request_of(PC pc) const;
  bool has_new_request(PC pc) const override;
  void make_solver(const Communicator& ranks, PC pc) override;
  std::string factor(const BlockRows& rows) override;

  LineChoice choice_;
  Lines given_;
  bool wants_new_lines_ = false;

  std::optional<LineSolver> solver_;
  std::optional<Request> request_;
  bool is_ready_to_smooth_ = false;
  std::optional<IndexSets> index_sets_;
};

}  // namespace sheaf::plugin
