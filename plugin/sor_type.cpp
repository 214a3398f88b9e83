// PC sheafsor: its options, calls and view.
#include <sstream>

#include "plugin/operands.hpp"
#include "plugin/options.hpp"
#include "plugin/richardson.hpp"
#include "plugin/triangle_binding.hpp"
#include "plugin/types.hpp"
#include "solvers/sor_solver.hpp"

namespace sheaf::plugin {
namespace {

constexpr const char* sweep_names[] = {"forward", "backward", "symmetric"};
static_assert(int(SweepOrder::backward) == PC_SHEAFSOR_BACKWARD && int(SweepOrder::symmetric) == PC_SHEAFSOR_SYMMETRIC);

class SorBinding : public TriangleBinding<SorBinding, SorSolver, SorSettings>, public Smoother {
 public:
  std::vector<std::string> describe_settings() const override {
    std::ostringstream line;
    line << "sweep " << sweep_names[int(settings.order)] << ", sweeps " << settings.sweeps << ", omega "
         << settings.omega << (pointwise ? ", point form" : "");
    return {line.str()};
  }
  std::vector<std::string> describe_factors() const override { return {describe_solver()}; }

  bool is_recordable(bool with_product) const override {
    return solver_->is_recordable(with_product ? SweepExtra::product : SweepExtra::none);
  }
  // PETSc's counters miss writes to a BAIJ matrix's array, which must not leave a product with the old values.
  bool can_multiply(PC pc) const override { return has_operator(pc) && is_aij(pc->mat); }
  void apply_and_multiply(const Scalar* b, Scalar* x, Scalar* product) override {
    solver_->apply({.b = b, .x = x, .extra = SweepExtra::product, .y = product});
  }

  int sweeps_per_application() const override { return solver_->settings().sweeps; }
  void smooth(const Scalar* b, Scalar* x, int sweeps, bool x_is_zero) override {
    solver_->smooth(b, x, sweeps, x_is_zero);
  }

 private:
  SorSettings completed_settings() const override {
    SorSettings used = settings;
    used.gpu_aware_mpi = gpu_aware_mpi();
    used.confines_failures = true;
    return used;
  }
  std::string factor(const BlockRows& rows) override {
    const Offset row = petsc_row(solver_->set_matrix(rows).failed_row);
    if (row < 0) return {};
    if (block_size_ > scalar_width)
      return "the diagonal block from row " + std::to_string(row) + " is singular or not finite";
    return "the diagonal of row " + std::to_string(row) + " is missing, zero or not finite";
  }
};

// Only on the right does the product follow the sweeps, which then give it for half its cost.
PetscErrorCode PCApplyBA_SheafSOR(PC pc, PCSide side, Vec b, Vec result, Vec work) {
  return guarded(__func__, [&] {
    auto& binding = binding_of<SorBinding>(pc);
    if (side == PC_SYMMETRIC) throw Error(Error::Cause::unsupported, "sheafsor cannot be split between both sides");
    begin_application(pc, {b, result, work});
    if (side == PC_LEFT) {
      check(MatMult(pc->mat, b, work));
      check(PCApply(pc, work, result));
    } else if (!binding.can_multiply(pc)) {
      check(PCApply(pc, b, work));
      check(MatMult(pc->mat, work, result));
    } else {
      const Logged logged(Event::preconditioner_apply);
      Operands operands;
      const Scalar* from = operands.read(b);
      Scalar* between = operands.overwrite(work);
      binding.apply_and_multiply(from, between, operands.overwrite(result));
      operands.commit();
    }
  });
}

template <class Items>
PetscErrorCode PCSetFromOptions_SheafSOR(PC pc, Items items) {
  return read_section(__func__, items, "Sheaf's multicolour SOR options", [&] {
    auto& binding = binding_of<SorBinding>(pc);
    read_choice(items, "-pc_sheafsor_sweep", "Up through the colours, down, or up and then down", "PCSheafSORSetSweep",
                sweep_names, binding.settings.order);
    read_number(items, pc, "-pc_sheafsor_omega", "The relaxation factor, between 0 and 2", "PCSheafSORSetOmega",
                PCSheafSORSetOmega, binding.settings.omega);
    read_number(items, pc, "-pc_sheafsor_sweeps", "Sweeps in each application", "PCSheafSORSetSweeps",
                PCSheafSORSetSweeps, binding.settings.sweeps);
    read_flag(items, "-pc_sheafsor_point", "Relax single rows even if the matrix has a block size",
              "PCSheafSORSetPoint", binding.pointwise);
  });
}

PetscErrorCode PCCreate_SheafSOR(PC pc) {
  return guarded(__func__, [&] {
    adopt_binding(pc, new SorBinding);
    offer_richardson(pc);
    pc->ops->applyBA = PCApplyBA_SheafSOR;
    pc->ops->setfromoptions = PCSetFromOptions_SheafSOR;
  });
}

}  // namespace

void register_sor_type() { check(PCRegister(PCSHEAFSOR, PCCreate_SheafSOR)); }

}  // namespace sheaf::plugin

using namespace sheaf;
using namespace sheaf::plugin;

PetscErrorCode PCSheafSORSetSweep(PC pc, PCSheafSORSweep sweep) {
  return change_binding<SorBinding>(
      __func__, pc, [&](auto& to) { to.settings.order = chosen<SweepOrder>(sweep, sweep_names, "sweep"); });
}

PetscErrorCode PCSheafSORSetOmega(PC pc, PetscReal omega) {
  return change_binding<SorBinding>(__func__, pc,
                                    [&](auto& to) { to.settings.omega = checked_omega(omega, "-pc_sheafsor_omega"); });
}

PetscErrorCode PCSheafSORSetSweeps(PC pc, PetscInt sweeps) {
  return change_binding<SorBinding>(__func__, pc,
                                    [&](auto& to) { to.settings.sweeps = at_least(1, sweeps, "-pc_sheafsor_sweeps"); });
}

PetscErrorCode PCSheafSORSetPoint(PC pc, PetscBool point) {
  return change_binding<SorBinding>(__func__, pc, [&](auto& to) { to.pointwise = point; });
}

PetscErrorCode PCSheafSORGetColours(PC pc, IS* colours) { return SorBinding::give_colours(__func__, pc, colours); }
