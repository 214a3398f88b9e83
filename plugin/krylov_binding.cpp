#include "plugin/krylov_binding.hpp"

#include "plugin/batch_type.hpp"
#include "plugin/operands.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

/// Otherwise it is known only by its product.
bool has_entries(Mat matrix) { return has_rows(matrix) || is_batch(matrix); }

bool has_null_space(PC pc) { return pc->mat->nullsp != nullptr || pc->mat->transnullsp != nullptr; }

Preconditioner classify(PC pc) {
  // PETSc removes a null space as part of preconditioning.
  if (has_null_space(pc)) return Preconditioner::external;
  if (derives_from(pc, PCNONE)) return Preconditioner::none;
  if (!derives_from(pc, PCJACOBI) || pc->mat != pc->pmat || !has_entries(pc->mat)) return Preconditioner::external;
  PCJacobiType type = PC_JACOBI_DIAGONAL;
  PetscBool magnitudes = PETSC_FALSE;
  PetscBool fixes_zeros = PETSC_FALSE;
  check(PCJacobiGetType(pc, &type));
  check(PCJacobiGetUseAbs(pc, &magnitudes));
  check(PCJacobiGetFixDiagonal(pc, &fixes_zeros));
  return type == PC_JACOBI_DIAGONAL && !magnitudes && fixes_zeros ? Preconditioner::jacobi : Preconditioner::external;
}

/// Unlike KSP_PCApply(), this removes the null space on either side, which keeps it out of the solution.
PetscErrorCode apply_preconditioner(PC pc, bool transposed, Vec residual, Vec result) {
  PetscFunctionBegin;
  PetscCall(transposed ? PCApplyTranspose(pc, residual, result) : PCApply(pc, residual, result));
  MatNullSpace space = transposed ? pc->mat->transnullsp : pc->mat->nullsp;
  if (space != nullptr) PetscCall(MatNullSpaceRemove(space, result));
  PetscFunctionReturn(PETSC_SUCCESS);
}

}  // namespace

KrylovBinding::KrylovBinding(KSP ksp, Method method, bool transposed)
    : transposed_(transposed), ranks_(ranks_of(as_object(ksp))) {
  ranks_.together([&] {
    Device& where = device();
    solver_.emplace(where, ranks_, method, gpu_aware_mpi());
  });
}

template <class Apply>
LinearMap KrylovBinding::through_vectors(Apply apply) {
  return [this, apply](const Scalar* from, Scalar* to) {
    const std::size_t bytes = input_.get()->map->n * sizeof(Scalar);
    {
      Operands operands;
      device().copy(operands.overwrite(input_.get()), from, bytes);
      operands.commit();
    }
    check(apply(input_.get(), output_.get()));
    Operands operands;
    device().copy(to, operands.read(output_.get()), bytes);
  };
}

LinearMap KrylovBinding::product_with(KSP ksp) {
  const auto multiply = transposed_ ? MatMultTranspose : MatMult;
  return through_vectors([=](Vec x, Vec y) { return multiply(ksp->pc->mat, x, y); });
}

Mat KrylovBinding::rows_of(Mat matrix) const {
  return converted_.get() != nullptr ? converted_.get() : is_aij(matrix) ? matrix : nullptr;
}

void KrylovBinding::update(KSP ksp, const SolverChoices& choices) {
  Mat matrix = ksp->pc->mat;
  Preconditioner preconditioner = classify(ksp->pc);
  if (preconditioner != Preconditioner::external || !has_entries(matrix)) {
    is_coupling_ = false;
    inspected_.clear();
  }
  if (is_coupling_) preconditioner = Preconditioner::external_coupling;
  MatrixVersion version = version_of(matrix);
  if (!has_entries(matrix)) version.values = {};
  // The versions of BAIJ and SBAIJ do not move with every change, so those are read again for each solve.
  const bool is_blocked = has_rows(matrix) && !is_aij(matrix);
  const bool may_differ = version != version_ || is_blocked || (has_entries(matrix) && !matrix->assembled);
  if (!ranks_.any(may_differ || preconditioner != preconditioner_ || choices != choices_)) return;

  const Logged logged(Event::solver_set_up);
  version_.reset();
  choices_ = choices;
  solver_->set_options(choices.options);
  std::optional<BatchValues> batch;
  ranks_.together([&] {
    batch = batch_values(matrix);
    check_operator(matrix, "a Krylov solve");
  });
  converted_.reset();
  input_.reset();
  output_.reset();
  if (preconditioner >= Preconditioner::external || !has_entries(matrix)) {
    check(MatCreateVecs(matrix, output_.out(), input_.out()));
  }
  if (is_blocked) copy_as_aij(matrix, converted_.out());
  if (has_rows(matrix) && transposed_) {
    // Its rows are not read below, but its changes must still be counted.
    if (is_aij(matrix)) static_cast<void>(AijRows(matrix));
    Mat transpose = nullptr;
    check(MatTranspose(rows_of(matrix), MAT_INITIAL_MATRIX, &transpose));
    *converted_.out() = transpose;
  }
  if (Mat rows = rows_of(matrix)) {
    MatrixSource source;
    if (rows == matrix && is_sheaf_matrix(matrix)) source = [&] { return device_matrix(matrix, false); };
    solver_->set_matrix(AijRows(rows).view(), preconditioner, source);
  } else if (batch) {
    solver_->set_matrix(*batch, preconditioner, transposed_);
  } else {
    solver_->set_operator(matrix->rmap->n, product_with(ksp));
  }
  version_ = version;
  preconditioner_ = preconditioner;
}

void KrylovBinding::look_for_coupling(KSP ksp) {
  PC pc = ksp->pc;
  if (preconditions_in_kernel() || !has_entries(pc->mat) || (counts().all <= 1 && !is_coupling_)) return;
  // Factors of the operator itself keep its members apart.
  if (is_direct(pc) && pc->mat == pc->pmat && !pc->reusepreconditioner && !is_coupling_) return;
  std::string identity = as_object(pc)->type_name;
  for (const std::int64_t number : {as_object(pc)->id, as_object(pc->mat)->id, as_object(pc->pmat)->id,
                                    pc->mat->nonzerostate, pc->pmat->nonzerostate}) {
    identity += " " + std::to_string(number);
  }
  if (!ranks_.any(identity != inspected_)) return;
  is_coupling_ = solver_->couples_members(
      through_vectors([&](Vec r, Vec z) { return (transposed_ ? PCApplyTranspose : PCApply)(pc, r, z); }));
  update(ksp, choices_);
  inspected_ = identity;
}

LinearMap KrylovBinding::prepare(KSP ksp) {
  look_for_coupling(ksp);
  if (preconditions_in_kernel()) return {};
  PC pc = ksp->pc;
  if (is_direct(pc) && !has_null_space(pc)) {
    return [this, pc](const Scalar* r, Scalar* z) { solve_directly(pc, transposed_, r, z); };
  }
  return through_vectors([this, pc](Vec r, Vec z) { return apply_preconditioner(pc, transposed_, r, z); });
}

SolveSummary KrylovBinding::solve(KSP ksp, const KrylovSettings& settings, const LinearMap& precondition,
                                  const Observer& observer) {
  const Logged logged(Event::solve);
  Operands operands;
  const Scalar* b = nullptr;
  Scalar* x = nullptr;
  ranks_.together([&] {
    for (Vec vector : {ksp->vec_rhs, ksp->vec_sol}) check_split(vector, ksp->pc->mat->rmap);
    b = operands.read(ksp->vec_rhs);
    x = settings.use_guess ? operands.update(ksp->vec_sol) : operands.overwrite(ksp->vec_sol);
  });
  Observer with_solution;
  if (observer) {
    with_solution = [&](int iteration, Scalar residual_norm) {
      operands.commit();
      observer(iteration, residual_norm);
      // A monitor that took a host array for writing, or a subvector, has marked the device copy stale.
      for (Vec vector : {ksp->vec_sol, ksp->vec_rhs}) {
        if (VectorMirror* mirror = VectorMirror::of(vector)) mirror->on_device(false);
      }
    };
  }
  const SolveSummary summary = solver_->solve(settings, b, x, precondition, with_solution);
  operands.commit();
  return summary;
}

Offset KrylovBinding::first_impossible_row(KSP ksp, const Scalar* b) const {
  Mat matrix = ksp->pc->mat;
  if (!has_entries(matrix)) return -1;
  return is_batch(matrix) ? first_empty_batch_row(matrix, transposed_, b) : first_empty_row(ranks_, rows_of(matrix), b);
}

}  // namespace sheaf::plugin
