// What -ksp_view and -ksp_converged_reason print for Sheaf's KSPs.
#include "plugin/krylov_context.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

void print(PetscViewer viewer, const std::vector<std::string>& lines) {
  for (const std::string& line : lines) check(PetscViewerASCIIPrintf(viewer, "  %s\n", line.c_str()));
}

std::vector<std::string> describe_choices(KSP ksp) {
  using std::to_string;
  const KrylovContext& context = krylov_context(ksp);
  std::vector<std::string> lines;
  if (context.replaces_cg) lines.emplace_back("BiCGStab takes the place of CG, since the matrix is complex symmetric");
  if (context.method == Method::gmres) lines.push_back("restart: " + to_string(context.options.restart));
  if (context.method == Method::idr) lines.push_back("s: " + to_string(context.options.shadows));
  lines.emplace_back(context.options.equilibrate ? "equilibration: on" : "equilibration: off");
  const Index rows = fallback_rows(ksp);
  lines.push_back(rows > 0 ? "fallback: LU for members of up to " + to_string(rows) + " rows" : "fallback: off");
  if (context.callbacks.rule) lines.emplace_back("the program's stopping rule takes the place of the tolerances");
  return lines;
}

std::vector<std::string> describe_plan(const KrylovBinding& binding) {
  using std::to_string;
  const MemberCounts& counts = binding.counts();
  std::vector<std::string> lines{"device: " + device().properties().name,
                                 "members: " + to_string(counts.all) + " (" + to_string(counts.batched) + " batched, " +
                                     to_string(counts.spanning) + " across ranks)",
                                 binding.describe_preconditioner()};
  if (binding.preconditioner_couples_members()) {
    lines.emplace_back("it couples members, so they are solved together, and each is then finished with Jacobi");
  }
  return lines;
}

}  // namespace

PetscErrorCode KSPView_Sheaf(KSP ksp, PetscViewer viewer) {
  return guarded(__func__, [&] {
    if (!derives_from(viewer, PETSCVIEWERASCII)) return;
    const KrylovState& state = *krylov_context(ksp).state;
    print(viewer, describe_choices(ksp));
    if (state.last_used != nullptr) print(viewer, describe_plan(*state.last_used));
    print(viewer, state.results.summarise());
    if (!state.results.failure().empty()) print(viewer, {state.results.failure()});
  });
}

void view_reasons(KSP ksp) {
  check(with_reason_viewer(ksp, [&](PetscViewer viewer, PetscViewerFormat format) {
    return guarded("view_reasons", [&] {
      if (!derives_from(viewer, PETSCVIEWERASCII) || (format == PETSC_VIEWER_FAILED && ksp->reason > 0)) return;
      const std::vector<std::string> lines = krylov_context(ksp).state->results.summarise();
      check(PetscViewerASCIIAddTab(viewer, as_object(ksp)->tablevel));
      print(viewer, lines);
      check(PetscViewerASCIISubtractTab(viewer, as_object(ksp)->tablevel));
    });
  }));
}

}  // namespace sheaf::plugin
