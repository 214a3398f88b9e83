// PC sheafline: its options and calls.
#include "plugin/line_binding.hpp"
#include "plugin/options.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

static_assert(int(Relaxation::gauss_seidel) == PC_SHEAFLINE_GAUSS_SEIDEL &&
              int(Relaxation::symmetric) == PC_SHEAFLINE_SYMMETRIC);

void set_length(LineBinding& binding, PetscInt length) {
  binding.choose({.length = at_least(1, length, "-pc_sheafline_length")});
}

// The options macros need this name for the parameter, whose type changes with the release.
void read_lines(auto PetscOptionsObject, LineBinding& binding) {
  LineChoice choice = binding.choice();
  PetscInt length = choice.length;
  PetscBool has_length = PETSC_FALSE;
  check(PetscOptionsInt("-pc_sheafline_length", "Make lines of this many consecutive block rows",
                        "PCSheafLineSetLength", length, &length, &has_length));
  read_flag(PetscOptionsObject, "-pc_sheafline_periodic", "Close the lines of -pc_sheafline_length on themselves",
            "PCSheafLineSetPeriodic", binding.periodic);
  const bool has_direction =
      read_choice(PetscOptionsObject, "-pc_sheafline_direction",
                  "The axis of the DMDA that lines run along; auto follows the matrix's strongest couplings",
                  "PCSheafLineSetDirection", direction_names, choice.direction);
  if (has_length && has_direction) reject("give only one of -pc_sheafline_length and -pc_sheafline_direction");
  if (has_length) set_length(binding, length);
  if (has_direction) binding.choose({.direction = choice.direction});
}

void read_line_sweeps(auto items, PC pc) {
  LineSettings& settings = binding_of<LineBinding>(pc).settings;
  read_choice(items, "-pc_sheafline_relaxation", "All lines at once, colour by colour, or there and back",
              "PCSheafLineSetRelaxation", relaxation_names, settings.relaxation);
  read_number(items, pc, "-pc_sheafline_sweeps", "Sweeps in each application", "PCSheafLineSetSweeps",
              PCSheafLineSetSweeps, settings.sweeps);
  read_number(items, pc, "-pc_sheafline_omega", "The damping of each sweep, between 0 and 2", "PCSheafLineSetOmega",
              PCSheafLineSetOmega, settings.omega);
  read_number(items, pc, "-pc_sheafline_part_length",
              "Solve lines in parts of about this many block rows; 0 if they are too few for the device, "
              "negative only if they must be",
              "PCSheafLineSetPartLength", PCSheafLineSetPartLength, settings.tridiagonal.part_length);
}

template <class Items>
PetscErrorCode PCSetFromOptions_SheafLine(PC pc, Items items) {
  return read_section(__func__, items, "Sheaf's line solver options", [&] {
    read_lines(items, binding_of<LineBinding>(pc));
    read_line_sweeps(items, pc);
  });
}

PetscErrorCode PCCreate_SheafLine(PC pc) {
  return guarded(__func__, [&] {
    adopt_binding(pc, new LineBinding);
    offer_richardson(pc);
    pc->ops->setfromoptions = PCSetFromOptions_SheafLine;
  });
}

Lines lines_of(PetscInt count, const IS* sets, const PetscBool* periodic) {
  if (count < 0) reject("the number of lines cannot be " + std::to_string(count));
  Lines lines;
  for (PetscInt line = 0; line < count; ++line) {
    if (sets == nullptr || sets[line] == nullptr) reject("a rank's line " + std::to_string(line) + " is NULL");
    lines.add(entries_of(sets[line]), periodic != nullptr && periodic[line]);
  }
  return lines;
}

}  // namespace

void register_line_type() { check(PCRegister(PCSHEAFLINE, PCCreate_SheafLine)); }

}  // namespace sheaf::plugin

using namespace sheaf;
using namespace sheaf::plugin;

PetscErrorCode PCSheafLineSetLength(PC pc, PetscInt length) {
  return change_binding<LineBinding>(__func__, pc, [&](auto& to) { set_length(to, length); });
}

PetscErrorCode PCSheafLineSetPeriodic(PC pc, PetscBool periodic) {
  return change_binding<LineBinding>(__func__, pc, [&](auto& to) { to.periodic = periodic; });
}

PetscErrorCode PCSheafLineSetDirection(PC pc, PCSheafLineDirection direction) {
  return change_binding<LineBinding>(__func__, pc, [&](auto& to) {
    to.choose({.direction = chosen<PCSheafLineDirection>(direction, direction_names, "direction")});
    if (direction == PC_SHEAFLINE_DIRECTION_AUTO) to.renew_lines();
  });
}

PetscErrorCode PCSheafLineSetLines(PC pc, PetscInt count, const IS lines[], const PetscBool periodic[]) {
  return change_binding<LineBinding>(__func__, pc, [&](auto& to) {
    Lines given;
    ranks_of(as_object(pc)).together([&] { given = lines_of(count, lines, periodic); });
    to.give(std::move(given));
  });
}

PetscErrorCode PCSheafLineSetRelaxation(PC pc, PCSheafLineRelaxation relaxation) {
  return change_binding<LineBinding>(__func__, pc, [&](auto& to) {
    to.settings.relaxation = chosen<Relaxation>(relaxation, relaxation_names, "relaxation");
  });
}

PetscErrorCode PCSheafLineSetSweeps(PC pc, PetscInt sweeps) {
  return change_binding<LineBinding>(
      __func__, pc, [&](auto& to) { to.settings.sweeps = at_least(1, sweeps, "-pc_sheafline_sweeps"); });
}

PetscErrorCode PCSheafLineSetOmega(PC pc, PetscReal omega) {
  return change_binding<LineBinding>(
      __func__, pc, [&](auto& to) { to.settings.omega = checked_omega(omega, "-pc_sheafline_omega"); });
}

PetscErrorCode PCSheafLineSetPartLength(PC pc, PetscInt length) {
  return change_binding<LineBinding>(__func__, pc, [&](auto& to) {
    to.settings.tridiagonal.part_length = as_index(length, "-pc_sheafline_part_length");
  });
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
