// Keeps an AmgSolver in step with a PC's matrix and its near-null space.
#pragma once

#include "plugin/amg_coarse_solver.hpp"
#include "plugin/rows_binding.hpp"

namespace sheaf::plugin {

/// What the program asks of the solver.
struct AmgRequest {
  AmgSettings settings;
  bool pointwise = false;
  bool has_coarse_ksp = false;
};

class AmgBinding : public RowsBinding {
 public:
  /// Changes count from the next update().
  AmgRequest request;

  /// Copies this rank's nodes, given one after another.
  void set_coordinates(std::span<const Scalar> coordinates, int dimension);
  /// These two need factors.
  AmgSummary summary() const;
  KSP coarse_ksp() const { return coarse_ ? coarse_->get() : nullptr; }

  void update(PC pc, bool keep_old_values) override;
  PreconditionerBinding* emptied() const override;
  std::vector<std::string> describe_settings() const override;
  bool is_pointwise() const override { return request.pointwise || has_oversized_blocks_; }
  bool keeps_members_apart() const override { return false; }
  std::vector<std::string> describe_factors() const override;
  Bytes bytes() const override;
  void apply(const Columns& columns, bool transposed) override;
  bool is_recordable(bool with_product) const override { return !with_product && solver_->is_recordable(); }

 private:
  /// Where the near-null space comes from.
  struct Hint {
    enum class Source { constants, near_null_space, coordinates, null_space };
    Source source = Source::constants;
    /// Of the MatNullSpace, or how often coordinates have been set.
    std::int64_t identity = 0;

    bool operator==(const Hint&) const = default;
  };

  bool takes_tiles() const override { return !is_complex; }
  bool has_new_request(PC pc) const override;
  void make_solver(const Communicator& ranks, PC pc) override;
  std::string factor(const BlockRows& rows) override;

  Hint hint_of(PC pc) const;
  void give_hint();
  void give_matrix(const BlockRows& rows);

  PC pc_ = nullptr;
  Communicator ranks_;
  bool has_oversized_blocks_ = false;
  std::vector<Scalar> coordinates_;
  int dimension_ = 0;
  std::int64_t coordinate_count_ = 0;

  std::optional<AmgCoarseSolver> coarse_;
  std::optional<AmgSolver> solver_;
  /// What the solver has been given.
  AmgRequest given_;
  Hint hint_;
  std::optional<PatternVersion> pattern_;
  /// It has one after a failure too, if that left some member sound.
  bool has_cycle_ = false;
  bool has_transpose_ = false;
};

inline constexpr const char* amg_smoother_names[] = {"chebyshev", "l1jacobi", "sor", "lines", "ilu"};
inline constexpr const char* amg_cycle_names[] = {"v", "w"};
inline constexpr const char* amg_precision_names[] = {"auto", "double"};

}  // namespace sheaf::plugin
