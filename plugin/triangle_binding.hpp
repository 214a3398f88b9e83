// What sheafsor and sheafilu share. Their solvers take the same calls.
#pragma once

#include "plugin/rows_binding.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {

/// `Self` is the class that derives from this.
template <class Self, class Solver, class Settings>
class TriangleBinding : public RowsBinding {
 public:
  /// Changes to these count from the next update().
  Settings settings;
  bool pointwise = false;

  PreconditionerBinding* emptied() const final {
    auto* fresh = new Self;
    fresh->settings = settings;
    fresh->pointwise = pointwise;
    return fresh;
  }
  std::any solver_settings() const final { return settings; }
  bool is_pointwise() const final { return pointwise; }
  Bytes bytes() const final { return {Offset(solver_->device_bytes())}; }

  void apply(const Columns& columns, bool transposed) override {
    solver_->apply({.b = columns.b,
                    .x = columns.x,
                    .columns = columns.count,
                    .b_leading = columns.b_leading,
                    .x_leading = columns.x_leading},
                   transposed);
  }

  /// The body of a getter of colours. Collective.
  static PetscErrorCode give_colours(const char* function, PC pc, IS* list) {
    return guarded(function, [&] {
      const TriangleBinding& binding = binding_of<Self>(pc);
      check(PCSetUp(pc));
      refresh(pc);
      const std::vector<Index> found = binding.solver_->row_colours();
      const std::vector<PetscInt> colours(found.begin(), found.end());
      check(ISCreateGeneral(as_object(pc)->comm, PetscInt(colours.size()), colours.data(), PETSC_COPY_VALUES, list));
    });
  }

 protected:
  /// `settings` as the solver is to have them. Throws Error if they do not go together.
  virtual Settings completed_settings() const = 0;

  /// A line for PCView(). Collective.
  std::string describe_solver() const {
    using std::to_string;
    Offset colours = solver_->colours();
    ranks_.maximum({&colours, 1});
    return (colours > 0 ? "colours: " + to_string(colours) + ", " : "") +
           "block size: " + to_string(petsc_row(block_size_)) + ", analyses: " + to_string(solver_->analyses());
  }

  std::optional<Solver> solver_;
  Communicator ranks_;

 private:
  bool has_new_request(PC) const final { return std::pair(settings, pointwise) != request_; }

  void make_solver(const Communicator& ranks, PC) final {
    solver_.reset();
    request_ = {settings, pointwise};
    ranks_ = ranks;
    solver_.emplace(device(), ranks, completed_settings());
  }

  std::pair<Settings, bool> request_;
};

}  // namespace sheaf::plugin
