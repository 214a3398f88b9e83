// PC sheafline: its options and calls, and its part in Richardson's method.
#include <cmath>
#include <cstring>

#include "plugin/line_binding.hpp"
#include "plugin/options.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

static_assert(int(Relaxation::gauss_seidel) == PC_SHEAFLINE_GAUSS_SEIDEL &&
              int(Relaxation::symmetric) == PC_SHEAFLINE_SYMMETRIC);

struct Tolerances {
  Scalar relative;
  Scalar absolute;
  Scalar divergence;
};

/// Richardson's method with a residual of its own, judged as PCMG's is: by its 2-norm, against that of the first.
PCRichardsonConvergedReason iterate(PC pc, Vec b, Vec x, Vec residual, const Tolerances& tolerances, PetscInt limit,
                                    PetscInt& iterations) {
  Owned<Vec> step;
  check(VecDuplicate(x, step.out()));
  Scalar first = 0;
  for (iterations = 0;; ++iterations) {
    Scalar norm = 0;
    check(MatResidual(pc->mat, b, x, residual));
    check(VecNorm(residual, NORM_2, &norm));
    if (iterations == 0) first = norm;
    if (!std::isfinite(norm)) return PCRICHARDSON_DIVERGED_DTOL;
    if (norm < tolerances.absolute) return PCRICHARDSON_CONVERGED_ATOL;
    if (tolerances.relative > 0 && norm <= tolerances.relative * first) return PCRICHARDSON_CONVERGED_RTOL;
    if (tolerances.divergence >= 1 && norm > tolerances.divergence * first) return PCRICHARDSON_DIVERGED_DTOL;
    if (iterations >= limit) return PCRICHARDSON_CONVERGED_ITS;
    check(PCApply(pc, residual, step.get()));
    check(VecAXPY(x, 1, step.get()));
  }
}

PetscErrorCode PCApplyRichardson_SheafLine(PC pc, Vec b, Vec x, Vec work, PetscReal relative, PetscReal absolute,
                                           PetscReal divergence, PetscInt limit, PetscBool x_is_zero,
                                           PetscInt* iterations, PCRichardsonConvergedReason* reason) {
  return guarded(__func__, [&] {
    auto& binding = binding_of<LineBinding>(pc);
    begin_application(pc, {b, x});
    // KSPSolve() comes here only if it tests nothing, but passes its tolerances all the same.
    const bool tests = stands_alone(pc) && (relative > 0 || absolute > 0);
    if (!tests && limit > 0 && binding.can_smooth(pc)) {
      binding.smooth(pc, b, x, limit, x_is_zero);
      *iterations = limit;
      *reason = PCRICHARDSON_CONVERGED_ITS;
    } else {
      if (x_is_zero) check(VecSet(x, 0));
      const Tolerances tolerances = tests ? Tolerances{relative, absolute, divergence} : Tolerances{};
      *reason = iterate(pc, b, x, work, tolerances, limit, *iterations);
    }
    if (!binding.failure().empty()) {
      // KSPSolve() takes the value for a reason of its own, of which this type lists only a few.
      const KSPConvergedReason failed = stands_alone(pc) ? KSP_DIVERGED_DTOL : KSP_DIVERGED_PC_FAILED;
      static_assert(sizeof failed == sizeof *reason);
      std::memcpy(reason, &failed, sizeof failed);
    }
    end_application(pc);
  });
}

// Wherever PCApplyRichardson() exists, richardson leaves the whole solve to it, and tells it nothing of its norm or its
// test. So it is withdrawn for each solve that is not just a number of plain steps.
PetscErrorCode PCPreSolve_SheafLine(PC pc, KSP ksp, Vec b, Vec x) {
  return guarded(__func__, [&] {
    check(PCPreSolve_Sheaf(pc, ksp, b, x));
    // Only its two further work vectors show -ksp_richardson_self_scale.
    const bool is_plain = ksp->normtype == KSP_NORM_NONE && ksp->nwork <= 2 && !ksp->transpose_solve;
    const bool fuses = is_plain && binding_of<LineBinding>(pc).can_smooth(pc);
    pc->ops->applyrichardson = fuses ? PCApplyRichardson_SheafLine : nullptr;
  });
}

PetscErrorCode PCPostSolve_SheafLine(PC pc, KSP ksp, Vec b, Vec x) {
  pc->ops->applyrichardson = PCApplyRichardson_SheafLine;
  return PCPostSolve_Sheaf(pc, ksp, b, x);
}

// This is the only call that KSPMatSolve() makes first.
PetscErrorCode PCSetUpOnBlocks_SheafLine(PC pc) {
  if (matsolve_applies_richardson) pc->ops->applyrichardson = nullptr;
  return PCSetUpOnBlocks_Sheaf(pc);
}

PetscInt at_least_one(PetscInt value, const char* option) {
  if (value < 1) reject(std::string(option) + " must be at least 1, but is " + std::to_string(value));
  return value;
}

void set_length(LineBinding& binding, PetscInt length) {
  binding.choose({.length = at_least_one(length, "-pc_sheafline_length")});
}

void set_sweeps(LineBinding& binding, PetscInt sweeps) {
  binding.settings.sweeps = at_least_one(sweeps, "-pc_sheafline_sweeps");
}

void set_omega(LineBinding& binding, Scalar omega) {
  if (!(omega > 0 && omega < 2)) reject("-pc_sheafline_omega must be between 0 and 2, but is " + std::to_string(omega));
  binding.settings.omega = omega;
}

// The options macros need this name for the parameter, whose type changes with the release.
void read_lines(auto PetscOptionsObject, LineBinding& binding) {
  LineChoice choice = binding.choice();
  PetscBool has_length = PETSC_FALSE;
  check(PetscOptionsInt("-pc_sheafline_length", "Make lines of this many consecutive block rows",
                        "PCSheafLineSetLength", choice.length, &choice.length, &has_length));
  read_flag(PetscOptionsObject, "-pc_sheafline_periodic", "Close the lines of -pc_sheafline_length on themselves",
            "PCSheafLineSetPeriodic", binding.periodic);
  const bool has_direction =
      read_choice(PetscOptionsObject, "-pc_sheafline_direction",
                  "The axis of the DMDA that lines run along; auto follows the matrix's strongest couplings",
                  "PCSheafLineSetDirection", direction_names, choice.direction);
  if (has_length && has_direction) reject("give only one of -pc_sheafline_length and -pc_sheafline_direction");
  if (has_length) set_length(binding, choice.length);
  if (has_direction) binding.choose({.direction = choice.direction});
}

void read_settings(auto PetscOptionsObject, LineBinding& binding) {
  LineSettings& settings = binding.settings;
  PetscInt sweeps = settings.sweeps;
  PetscReal omega = settings.omega;
  Index& part_length = settings.tridiagonal.part_length;
  read_choice(PetscOptionsObject, "-pc_sheafline_relaxation", "All lines at once, colour by colour, or there and back",
              "PCSheafLineSetRelaxation", relaxation_names, settings.relaxation);
  check(PetscOptionsInt("-pc_sheafline_sweeps", "Sweeps in each application", "PCSheafLineSetSweeps", sweeps, &sweeps,
                        nullptr));
  set_sweeps(binding, sweeps);
  check(PetscOptionsReal("-pc_sheafline_omega", "The damping of each sweep, between 0 and 2", "PCSheafLineSetOmega",
                         omega, &omega, nullptr));
  set_omega(binding, omega);
  check(PetscOptionsInt("-pc_sheafline_part_length",
                        "Solve lines in parts of about this many block rows; 0 if they are too few for the device, "
                        "negative only if they must be",
                        "PCSheafLineSetPartLength", part_length, &part_length, nullptr));
}

template <class Items>
PetscErrorCode PCSetFromOptions_SheafLine(PC pc, Items PetscOptionsObject) {
  PetscFunctionBegin;
  PetscOptionsHeadBegin(PetscOptionsObject, "Sheaf's line solver options");
  PetscCall(guarded(__func__, [&] {
    read_lines(PetscOptionsObject, binding_of<LineBinding>(pc));
    read_settings(PetscOptionsObject, binding_of<LineBinding>(pc));
  }));
  PetscOptionsHeadEnd();
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode PCCreate_SheafLine(PC pc) {
  return guarded(__func__, [&] {
    adopt_binding(pc, new LineBinding);
    pc->ops->setuponblocks = PCSetUpOnBlocks_SheafLine;
    pc->ops->presolve = PCPreSolve_SheafLine;
    pc->ops->postsolve = PCPostSolve_SheafLine;
    pc->ops->applyrichardson = PCApplyRichardson_SheafLine;
    pc->ops->setfromoptions = PCSetFromOptions_SheafLine;
  });
}

template <class Change>
PetscErrorCode change(const char* function, PC pc, const Change& apply) {
  return change_binding<LineBinding>(function, pc, apply);
}

Lines lines_of(PetscInt count, const IS* sets, const PetscBool* periodic) {
  if (count < 0) reject("the number of lines cannot be " + std::to_string(count));
  Lines lines;
  for (PetscInt line = 0; line < count; ++line) {
    if (sets == nullptr || sets[line] == nullptr) reject("a rank's line " + std::to_string(line) + " is NULL");
    const std::vector<Index> rows = entries_of(sets[line]);
    lines.rows.insert(lines.rows.end(), rows.begin(), rows.end());
    lines.end_line(periodic != nullptr && periodic[line]);
  }
  return lines;
}

}  // namespace

void register_line_type() { check(PCRegister(PCSHEAFLINE, PCCreate_SheafLine)); }

}  // namespace sheaf::plugin

using namespace sheaf;
using namespace sheaf::plugin;

PetscErrorCode PCSheafLineSetLength(PC pc, PetscInt length) {
  return change(__func__, pc, [&](auto& to) { set_length(to, length); });
}

PetscErrorCode PCSheafLineSetPeriodic(PC pc, PetscBool periodic) {
  return change(__func__, pc, [&](auto& to) { to.periodic = periodic; });
}

PetscErrorCode PCSheafLineSetDirection(PC pc, PCSheafLineDirection direction) {
  return change(__func__, pc, [&](auto& to) {
    to.choose({.direction = chosen<PCSheafLineDirection>(direction, direction_names, "direction")});
    if (direction == PC_SHEAFLINE_DIRECTION_AUTO) to.renew_lines();
  });
}

PetscErrorCode PCSheafLineSetLines(PC pc, PetscInt count, const IS lines[], const PetscBool periodic[]) {
  return change(__func__, pc, [&](auto& to) {
    Lines given;
    ranks_of(as_object(pc)).together([&] { given = lines_of(count, lines, periodic); });
    to.give(std::move(given));
  });
}

PetscErrorCode PCSheafLineSetRelaxation(PC pc, PCSheafLineRelaxation relaxation) {
  return change(__func__, pc, [&](auto& to) {
    to.settings.relaxation = chosen<Relaxation>(relaxation, relaxation_names, "relaxation");
  });
}

PetscErrorCode PCSheafLineSetSweeps(PC pc, PetscInt sweeps) {
  return change(__func__, pc, [&](auto& to) { set_sweeps(to, sweeps); });
}

PetscErrorCode PCSheafLineSetOmega(PC pc, PetscReal omega) {
  return change(__func__, pc, [&](auto& to) { set_omega(to, omega); });
}

PetscErrorCode PCSheafLineSetPartLength(PC pc, PetscInt length) {
  return change(__func__, pc, [&](auto& to) { to.settings.tridiagonal.part_length = length; });
}

PetscErrorCode PCSheafLineGetLines(PC pc, PetscInt* count, const IS** lines, const PetscBool** periodic) {
  return guarded(__func__, [&] {
    auto& binding = binding_of<LineBinding>(pc);
    check(PCSetUp(pc));
    refresh(pc);
    const LineBinding::IndexSets& sets = binding.index_sets();
    if (count != nullptr) *count = PetscInt(sets.lines.size());
    if (lines != nullptr) *lines = sets.lines.data();
    if (periodic != nullptr) *periodic = sets.periodic.get();
  });
}
