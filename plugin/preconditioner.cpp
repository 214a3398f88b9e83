#include "plugin/preconditioner.hpp"

#include <algorithm>
#include <optional>
#include <string_view>

#include "plugin/dense_columns.hpp"
#include "plugin/handles.hpp"
#include "plugin/operands.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

void update(PC pc, bool keep_old_values) {
  PreconditionerBinding& binding = binding_of(pc);
  binding.update(pc, keep_old_values && !binding.owes_update);
  binding.is_behind = binding.owes_update = false;
  pc->failedreason = binding.failure().empty() ? PC_NOERROR : binding.failed_reason();
}

void update_unless_idle(PC pc, bool keep_old_values) {
  PreconditionerBinding& binding = binding_of(pc);
  if (!binding.is_idle) return update(pc, keep_old_values);
  binding.is_behind = true;
  binding.owes_update |= !keep_old_values;
}

PetscErrorCode PCSetUp_Sheaf(PC pc) {
  return guarded(__func__, [&] { update_unless_idle(pc, false); });
}

PetscErrorCode raise_unless_empty(PC pc, const std::string& failure) {
  PetscFunctionBegin;
  PetscCheck(failure.empty(), as_object(pc)->comm, PETSC_ERR_NOT_CONVERGED, "%s", failure.c_str());
  PetscFunctionReturn(PETSC_SUCCESS);
}

constexpr const char* parent_set_inf_name = "SheafSetInfOfParent_C";

PetscErrorCode MatSetInf_SkipOnce(Mat x) {
  return PetscObjectQueryFunction(as_object(x), parent_set_inf_name, &x->ops->setinf);
}

/// After a failure preonly's KSPMatSolve() would fill `x` with infinity, and it has no hook that could undo that.
void skip_next_set_inf(Mat x) {
  if (x->ops->setinf == MatSetInf_SkipOnce) return;
  check(PetscObjectComposeFunction(as_object(x), parent_set_inf_name, x->ops->setinf));
  x->ops->setinf = MatSetInf_SkipOnce;
}

void conjugate(Index rows, Scalar* result, const Scalar* x) {
  complex_kernels().conjugate(rows / 2, reinterpret_cast<ComplexScalar*>(result),
                              reinterpret_cast<const ComplexScalar*>(x));
}

/// The real form's transpose is the Hermitian one, so the plain one needs conjugates on both sides.
void apply(PC pc, const Columns& columns, bool transposed) {
  PreconditionerBinding& binding = binding_of(pc);
  binding.check_factors();
  const bool is_turned = binding.turned && binding.turned->is_active();
  if (!is_complex || !(transposed || binding.turned)) return binding.apply(columns, transposed);
  const Index rows = real_size(pc->pmat->rmap);
  Scalar* const spare = binding.spare.reserve(device(), ranks_of(as_object(pc)), rows, columns.count);
  if (!transposed && !is_turned) return binding.apply(columns, false);
  for (Offset k = 0; k < columns.count; ++k) {
    const Scalar* const b = columns.b + k * columns.b_leading;
    transposed ? conjugate(rows, spare + k * rows, b) : binding.turned->turn(b, spare + k * rows);
  }
  binding.apply({spare, columns.x, columns.count, rows, columns.x_leading}, transposed);
  for (Offset k = 0; transposed && k < columns.count; ++k) {
    Scalar* const x = columns.x + k * columns.x_leading;
    conjugate(rows, x, x);
    // A transposed application may have set up anew.
    if (binding.turned && binding.turned->is_active()) binding.turned->turn(x, x);
  }
}

PreconditionerBinding::Bytes bytes_of(const PreconditionerBinding& binding) {
  PreconditionerBinding::Bytes bytes = binding.bytes();
  bytes.all += Offset(binding.spare.device_bytes() + (binding.turned ? binding.turned->device_bytes() : 0));
  return bytes;
}

void apply(PC pc, Vec b, Vec x, bool transposed) {
  Operands operands(as_object(pc), {b, x});
  const Scalar* from = operands.read(b);
  apply_on_device(pc, transposed, from, operands.overwrite(x));
  operands.commit();
}

void apply(PC pc, Mat b, Mat x, bool transposed) {
  if (b->cmap->N == 0) return;
  const Logged logged(Event::preconditioner_apply);
  const Index count = narrow(b->cmap->N, "columns");
  std::optional<DenseColumns<const Scalar>> from;
  std::optional<DenseColumns<Scalar>> to;
  ranks_of(as_object(b)).together([&] {
    from.emplace(b).upload();
    to.emplace(x);
  });
  ranks_of(as_object(b)).together([&] {
    apply(pc, {from->data(), to->data(), count, from->leading(), to->leading()}, transposed);
  });
  to->download();
}

template <bool Transposed>
PetscErrorCode PCApply_Sheaf(PC pc, Vec b, Vec x) {
  return guarded(__func__, [&] {
    begin_application(pc, {b, x});
    apply(pc, b, x, Transposed);
    end_application(pc);
  });
}

template <bool Transposed>
PetscErrorCode PCMatApply_Sheaf(PC pc, Mat b, Mat x) {
  return guarded(__func__, [&] {
    begin_application(pc, {});
    apply(pc, b, x, Transposed);
    if (pc->failedreason != PC_NOERROR) skip_next_set_inf(x);
    end_application(pc);
  });
}

bool is_sheafs(KSP ksp) { return std::string_view(as_object(ksp)->type_name).starts_with("sheaf"); }

PetscErrorCode PCView_Sheaf(PC pc, PetscViewer viewer) {
  return guarded(__func__, [&] {
    if (!derives_from(viewer, PETSCVIEWERASCII)) return;
    const auto print = [&](const std::string& line) { check(PetscViewerASCIIPrintf(viewer, "  %s\n", line.c_str())); };
    const PreconditionerBinding& binding = binding_of(pc);
    std::ranges::for_each(binding.describe_settings(), print);
    if (!binding.has_factors()) return;
    const PreconditionerBinding::Bytes own = bytes_of(binding);
    std::array<Offset, 2> bytes{own.all, own.factors};
    ranks_of(as_object(pc)).sum(bytes);
    print("device: " + device().properties().name);
    std::ranges::for_each(binding.describe_factors(), print);
    print("device bytes: " + std::to_string(bytes[0]) +
          (bytes[1] > 0 ? ", of which factors: " + std::to_string(bytes[1]) : ""));
    if (!binding.failure().empty()) print(binding.failure());
  });
}

void replace_binding(PC pc, PreconditionerBinding* binding) {
  delete static_cast<PreconditionerBinding*>(std::exchange(pc->data, binding));
  pc->failedreason = PC_NOERROR;
}

PetscErrorCode PCReset_Sheaf(PC pc) {
  return guarded(__func__, [&] { replace_binding(pc, binding_of(pc).emptied()); });
}

PetscErrorCode PCDestroy_Sheaf(PC pc) {
  replace_binding(pc, nullptr);
  return PETSC_SUCCESS;
}

}  // namespace

void adopt_binding(PC pc, PreconditionerBinding* binding) {
  pc->data = binding;
  pc->ops->setup = PCSetUp_Sheaf;
  pc->ops->setuponblocks = PCSetUpOnBlocks_Sheaf;
  pc->ops->apply = PCApply_Sheaf<false>;
  pc->ops->applytranspose = PCApply_Sheaf<true>;
  pc->ops->matapply = PCMatApply_Sheaf<false>;
  set_matapplytranspose(*pc->ops, PCMatApply_Sheaf<true>);
  pc->ops->presolve = PCPreSolve_Sheaf;
  pc->ops->postsolve = PCPostSolve_Sheaf;
  pc->ops->view = PCView_Sheaf;
  pc->ops->reset = PCReset_Sheaf;
  pc->ops->destroy = PCDestroy_Sheaf;
}

PreconditionerBinding* binding_if_any(PC pc) {
  return pc != nullptr && pc->ops->view == PCView_Sheaf ? static_cast<PreconditionerBinding*>(pc->data) : nullptr;
}

void refresh(PC pc) { update(pc, pc->reusepreconditioner); }

void set_idle(PC pc, bool is_idle) {
  binding_of(pc).is_idle = is_idle;
  if (is_idle) pc->failedreason = PC_NOERROR;
}

void catch_up(PC pc) {
  if (binding_of(pc).is_behind) refresh(pc);
}

void begin_application(PC pc, std::initializer_list<Vec> vectors) {
  stands_alone(pc) ? refresh(pc) : catch_up(pc);
  for (Vec vector : vectors) check_split(vector, pc->pmat->rmap);
}

void end_application(PC pc) {
  if (stands_alone(pc) && pc->erroriffailure) check(raise_unless_empty(pc, binding_of(pc).failure()));
}

void apply_on_device(PC pc, bool transposed, const Scalar* b, Scalar* x) {
  const Logged logged(Event::preconditioner_apply);
  apply(pc, {b, x}, transposed);
}

// PETSc calls this before every solve. It calls PCSetUp_Sheaf() only if the matrix's own state has moved, which not
// every change makes it do.
PetscErrorCode PCSetUpOnBlocks_Sheaf(PC pc) {
  return guarded(__func__, [&] { update_unless_idle(pc, pc->reusepreconditioner); });
}

// PETSc's own error would not say what failed. Sheaf's KSPs do, once they have solved the other members.
PetscErrorCode PCPreSolve_Sheaf(PC pc, KSP ksp, Vec, Vec) {
  return guarded(__func__, [&] {
    if (!is_sheafs(ksp)) {
      set_idle(pc, false);
      catch_up(pc);
    }
    check(call_programs_presolve(pc, ksp));
    if (!ksp->errorifnotconverged || binding_of(pc).failure().empty() || is_sheafs(ksp)) return;
    // KSPSolve() will not get as far as this call.
    check(PCPostSolve(pc, ksp));
    check(raise_unless_empty(pc, binding_of(pc).failure()));
  });
}

PetscErrorCode PCPostSolve_Sheaf(PC pc, KSP ksp, Vec b, Vec x) {
  return guarded(__func__, [&] {
    if (binding_of(pc).failure().empty() || is_sheafs(ksp)) return;
    // A method that takes no norms has not noticed.
    if (ksp->reason == KSP_CONVERGED_ITS) ksp->reason = KSP_DIVERGED_PC_FAILED;
    // preonly has filled the whole solution with infinity, so what was factored is solved again.
    if (derives_from(ksp, KSPPREONLY, "none")) apply(pc, b, x, ksp->transpose_solve);
  });
}

}  // namespace sheaf::plugin

using namespace sheaf::plugin;

PetscErrorCode PCSheafGetFailure(PC pc, const char** description) {
  return guarded(__func__, [&] { *description = binding_of(pc).failure().c_str(); });
}

PetscErrorCode PCSheafGetDeviceBytes(PC pc, PetscInt64* bytes) {
  return guarded(__func__, [&] { *bytes = binding_of(pc).has_factors() ? bytes_of(binding_of(pc)).all : 0; });
}
