// PC sheafilu: its options, calls and view.
#include <sstream>

#include "plugin/failure_text.hpp"
#include "plugin/options.hpp"
#include "plugin/triangle_binding.hpp"
#include "plugin/types.hpp"
#include "solvers/ilu_solver.hpp"

namespace sheaf::plugin {
namespace {

constexpr const char* order_names[] = {"natural", "multicolour"};
constexpr const char* order_spellings[] = {"natural", "multicolour", "multicolor"};
static_assert(int(IluOrder::multicolour) == PC_SHEAFILU_ORDERING_MULTICOLOUR);

class IluBinding : public TriangleBinding<IluBinding, IluSolver, IluSettings> {
 public:
  std::vector<std::string> describe_settings() const override {
    return {(settings.diagonal_only ? "diagonal only" : "levels " + std::to_string(settings.levels)) + ", ordering " +
            order_names[int(settings.order)] + (pointwise ? ", point form" : "")};
  }
  std::vector<std::string> describe_factors() const override {
    const IluSummary& summary = solver_->summary();
    std::ostringstream fill;
    fill.precision(3);
    fill << "entries: " << petsc_entries(summary.factor_entries) << " in the factors, "
         << petsc_entries(summary.matrix_entries) << " in the ranks' own blocks";
    if (summary.matrix_entries > 0)
      fill << ", fill " << double(summary.factor_entries) / double(summary.matrix_entries);
    return {describe_solver(), fill.str()};
  }

  bool is_recordable(bool with_product) const override { return !with_product && solver_->is_recordable(); }

  // The solver sends no messages, so it cannot share the errors of the applications that allocate.
  void apply(const Columns& columns, bool transposed) override {
    const auto work = [&] { TriangleBinding::apply(columns, transposed); };
    int& widest = widest_[transposed ? 1 : 0];
    columns.count > widest ? ranks_.together(work) : work();
    widest = std::max(widest, columns.count);
  }

 private:
  IluSettings completed_settings() const override {
    if (settings.diagonal_only && settings.levels > 0)
      reject("-pc_sheafilu_diagonal makes no fill, but -pc_sheafilu_levels is " + std::to_string(settings.levels));
    IluSettings used = settings;
    used.confines_failures = true;
    return used;
  }
  std::string factor(const BlockRows& rows) override {
    widest_ = {1, 0};
    return in_petsc_rows(describe_failure(solver_->set_matrix(rows)));
  }

  /// The most columns, plain and transposed, that the factors have room for.
  std::array<int, 2> widest_{};
};

template <class Items>
PetscErrorCode PCSetFromOptions_SheafILU(PC pc, Items items) {
  return read_section(__func__, items, "Sheaf's incomplete LU options", [&] {
    auto& binding = binding_of<IluBinding>(pc);
    int spelling = int(binding.settings.order);
    read_number(items, pc, "-pc_sheafilu_levels", "Levels of fill", "PCSheafILUSetLevels", PCSheafILUSetLevels,
                binding.settings.levels);
    read_choice(items, "-pc_sheafilu_ordering", "The order in which rows are eliminated", "PCSheafILUSetOrdering",
                order_spellings, spelling);
    binding.settings.order = spelling == 0 ? IluOrder::natural : IluOrder::multicolour;
    read_flag(items, "-pc_sheafilu_diagonal", "Change only the pivots, and keep the matrix's triangles",
              "PCSheafILUSetDiagonal", binding.settings.diagonal_only);
    read_flag(items, "-pc_sheafilu_point", "Eliminate single rows even if the matrix has a block size",
              "PCSheafILUSetPoint", binding.pointwise);
  });
}

PetscErrorCode PCCreate_SheafILU(PC pc) {
  return guarded(__func__, [&] {
    adopt_binding(pc, new IluBinding);
    pc->ops->setfromoptions = PCSetFromOptions_SheafILU;
  });
}

}  // namespace

void register_ilu_type() { check(PCRegister(PCSHEAFILU, PCCreate_SheafILU)); }

}  // namespace sheaf::plugin

using namespace sheaf;
using namespace sheaf::plugin;

PetscErrorCode PCSheafILUSetLevels(PC pc, PetscInt levels) {
  return change_binding<IluBinding>(__func__, pc,
                                    [&](auto& to) { to.settings.levels = at_least(0, levels, "-pc_sheafilu_levels"); });
}

PetscErrorCode PCSheafILUSetOrdering(PC pc, PCSheafILUOrdering order) {
  return change_binding<IluBinding>(
      __func__, pc, [&](auto& to) { to.settings.order = chosen<IluOrder>(order, order_names, "ordering"); });
}

PetscErrorCode PCSheafILUSetDiagonal(PC pc, PetscBool diagonal) {
  return change_binding<IluBinding>(__func__, pc, [&](auto& to) { to.settings.diagonal_only = diagonal; });
}

PetscErrorCode PCSheafILUSetPoint(PC pc, PetscBool point) {
  return change_binding<IluBinding>(__func__, pc, [&](auto& to) { to.pointwise = point; });
}

PetscErrorCode PCSheafILUGetColours(PC pc, IS* colours) { return IluBinding::give_colours(__func__, pc, colours); }
