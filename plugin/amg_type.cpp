// PC sheafamg: its options and calls.
#include "plugin/amg_binding.hpp"
#include "plugin/options.hpp"
#include "plugin/richardson.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

static_assert(int(AmgSmoother::l1_jacobi) == PC_SHEAFAMG_L1JACOBI && int(AmgSmoother::sor) == PC_SHEAFAMG_SOR &&
              int(AmgSmoother::lines) == PC_SHEAFAMG_LINES && int(AmgSmoother::ilu) == PC_SHEAFAMG_ILU &&
              int(AmgCycle::w) == PC_SHEAFAMG_CYCLE_W && int(AmgPrecision::full) == PC_SHEAFAMG_PRECISION_DOUBLE);

template <class Change>
PetscErrorCode change_settings(const char* function, PC pc, const Change& change) {
  return change_binding<AmgBinding>(function, pc, [&](AmgBinding& binding) { change(binding.request.settings); });
}

bool names_coarse_solver(PC pc) {
  bool is_named = false;
  for (const char* name : {"ksp_type", "pc_type"}) {
    const std::string option = std::string("-") + AmgCoarseSolver::prefix + name;
    PetscBool is_given = PETSC_FALSE;
    check(PetscOptionsHasName(as_object(pc)->options, as_object(pc)->prefix, option.c_str(), &is_given));
    is_named |= bool(is_given);
  }
  return is_named;
}

void read_amg_options(auto items, PC pc) {
  AmgRequest& request = binding_of<AmgBinding>(pc).request;
  AmgSettings& settings = request.settings;
  const amg::HierarchySettings& levels = settings.hierarchy;
  read_choice(items, "-pc_sheafamg_smoother", "The smoother of every level", "PCSheafAMGSetSmoother",
              amg_smoother_names, settings.smoother);
  read_number(items, pc, "-pc_sheafamg_steps",
              "Chebyshev's degree, or sweeps, before and after a correction; 0 chooses", "PCSheafAMGSetSteps",
              PCSheafAMGSetSteps, settings.smoothing_steps);
  read_choice(items, "-pc_sheafamg_cycle", "The shape of the cycle", "PCSheafAMGSetCycle", amg_cycle_names,
              settings.cycle);
  read_choice(items, "-pc_sheafamg_precision", "Store the cycle's matrices in single precision where that is safe",
              "PCSheafAMGSetPrecision", amg_precision_names, settings.precision);
  read_number(items, pc, "-pc_sheafamg_threshold", "The share of a row's strongest connection that counts as strong",
              "PCSheafAMGSetThreshold", PCSheafAMGSetThreshold, levels.strength_threshold);
  read_number(items, pc, "-pc_sheafamg_coarse_rows", "Coarsening ends at a level with no more rows than this",
              "PCSheafAMGSetCoarseRows", PCSheafAMGSetCoarseRows, levels.coarsest_rows);
  read_number(items, pc, "-pc_sheafamg_max_levels", "The most levels", "PCSheafAMGSetMaxLevels", PCSheafAMGSetMaxLevels,
              levels.max_levels);
  read_number(items, pc, "-pc_sheafamg_rows_per_rank", "Gather a coarse level to about so many rows a rank; 0 chooses",
              "PCSheafAMGSetRowsPerRank", PCSheafAMGSetRowsPerRank, levels.rows_per_rank);
  read_number(items, pc, "-pc_sheafamg_stale_share",
              "Coarsen anew once this share of rows has other strong connections", "PCSheafAMGSetStaleShare",
              PCSheafAMGSetStaleShare, levels.stale_share);
  read_flag(items, "-pc_sheafamg_point", "Aggregate single rows even if the matrix has a block size",
            "PCSheafAMGSetPoint", request.pointwise);
  request.has_coarse_ksp |= names_coarse_solver(pc);
  read_flag(items, "-pc_sheafamg_coarse_ksp",
            "Solve the last level with the KSP of -sheafamg_coarse_pc_type and its like", "PCSheafAMGSetUseCoarseKSP",
            request.has_coarse_ksp);
}

template <class Items>
PetscErrorCode PCSetFromOptions_SheafAMG(PC pc, Items items) {
  return read_section(__func__, items, "Sheaf's algebraic multigrid options", [&] { read_amg_options(items, pc); });
}

PetscErrorCode PCSetCoordinates_SheafAMG(PC pc, PetscInt dimension, PetscInt nodes, PetscReal* coordinates) {
  return change_binding<AmgBinding>(__func__, pc, [&](AmgBinding& binding) {
    if (dimension < 1 || dimension > 3) reject("coordinates have 1 to 3 dimensions, not " + std::to_string(dimension));
    const std::size_t count = coordinates != nullptr ? at_least(0, nodes, "the number of nodes") : 0;
    binding.set_coordinates({coordinates, count * dimension}, static_cast<int>(dimension));
  });
}

PetscErrorCode PCCreate_SheafAMG(PC pc) {
  return guarded(__func__, [&] {
    adopt_binding(pc, new AmgBinding);
    offer_richardson(pc);
    pc->ops->setfromoptions = PCSetFromOptions_SheafAMG;
    check(PetscObjectComposeFunction(as_object(pc), "PCSetCoordinates_C", PCSetCoordinates_SheafAMG));
  });
}

/// Collective.
const AmgBinding& current_binding(PC pc) {
  const auto& binding = binding_of<AmgBinding>(pc);
  check(PCSetUp(pc));
  refresh(pc);
  if (!binding.failure().empty()) reject(binding.failure());
  return binding;
}

}  // namespace

void register_amg_type() { check(PCRegister(PCSHEAFAMG, PCCreate_SheafAMG)); }

}  // namespace sheaf::plugin

using namespace sheaf;
using namespace sheaf::plugin;

PetscErrorCode PCSheafAMGSetSmoother(PC pc, PCSheafAMGSmoother smoother) {
  return change_settings(
      __func__, pc, [&](auto& to) { to.smoother = chosen<AmgSmoother>(smoother, amg_smoother_names, "smoother"); });
}

PetscErrorCode PCSheafAMGSetSteps(PC pc, PetscInt steps) {
  return change_settings(__func__, pc,
                         [&](auto& to) { to.smoothing_steps = at_least(0, steps, "-pc_sheafamg_steps"); });
}

PetscErrorCode PCSheafAMGSetCycle(PC pc, PCSheafAMGCycle cycle) {
  return change_settings(__func__, pc, [&](auto& to) { to.cycle = chosen<AmgCycle>(cycle, amg_cycle_names, "cycle"); });
}

PetscErrorCode PCSheafAMGSetPrecision(PC pc, PCSheafAMGPrecision precision) {
  return change_settings(__func__, pc, [&](auto& to) {
    to.precision = chosen<AmgPrecision>(precision, amg_precision_names, "precision");
  });
}

PetscErrorCode PCSheafAMGSetThreshold(PC pc, PetscReal threshold) {
  return change_settings(__func__, pc, [&](auto& to) {
    if (!(threshold >= 0 && threshold < 1)) {
      reject("-pc_sheafamg_threshold must be at least 0 and below 1, but is " + std::to_string(threshold));
    }
    to.hierarchy.strength_threshold = threshold;
  });
}

PetscErrorCode PCSheafAMGSetCoarseRows(PC pc, PetscInt rows) {
  return change_settings(__func__, pc,
                         [&](auto& to) { to.hierarchy.coarsest_rows = at_least(1, rows, "-pc_sheafamg_coarse_rows"); });
}

PetscErrorCode PCSheafAMGSetMaxLevels(PC pc, PetscInt levels) {
  return change_settings(__func__, pc,
                         [&](auto& to) { to.hierarchy.max_levels = at_least(1, levels, "-pc_sheafamg_max_levels"); });
}

PetscErrorCode PCSheafAMGSetRowsPerRank(PC pc, PetscInt rows) {
  return change_settings(
      __func__, pc, [&](auto& to) { to.hierarchy.rows_per_rank = at_least(0, rows, "-pc_sheafamg_rows_per_rank"); });
}

PetscErrorCode PCSheafAMGSetStaleShare(PC pc, PetscReal share) {
  return change_settings(__func__, pc, [&](auto& to) {
    if (!(share >= 0)) reject("-pc_sheafamg_stale_share must be at least 0, but is " + std::to_string(share));
    to.hierarchy.stale_share = share;
  });
}

PetscErrorCode PCSheafAMGSetPoint(PC pc, PetscBool point) {
  return change_binding<AmgBinding>(__func__, pc, [&](auto& to) { to.request.pointwise = point; });
}

PetscErrorCode PCSheafAMGSetUseCoarseKSP(PC pc, PetscBool use) {
  return change_binding<AmgBinding>(__func__, pc, [&](auto& to) { to.request.has_coarse_ksp = use; });
}

PetscErrorCode PCSheafAMGGetCoarseKSP(PC pc, KSP* ksp) {
  return guarded(__func__, [&] { *ksp = current_binding(pc).coarse_ksp(); });
}

PetscErrorCode PCSheafAMGGetLevels(PC pc, PetscInt* levels, PetscReal* operator_complexity,
                                   PetscReal* grid_complexity) {
  return guarded(__func__, [&] {
    const AmgSummary summary = current_binding(pc).summary();
    if (levels != nullptr) *levels = PetscInt(summary.levels.size());
    if (operator_complexity != nullptr) *operator_complexity = summary.operator_complexity;
    if (grid_complexity != nullptr) *grid_complexity = summary.grid_complexity;
  });
}
