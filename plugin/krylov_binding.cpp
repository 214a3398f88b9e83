#include "plugin/krylov_binding.hpp"

#include "plugin/batch_type.hpp"
#include "plugin/collective.hpp"
#include "plugin/device_rows.hpp"
#include "plugin/operands.hpp"
#include "plugin/preconditioner.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"
#include "solvers/amg/kept_matrix.hpp"

namespace sheaf::plugin {
namespace {

/// Unlike KSP_PCApply(), this removes the null space on either side, which keeps it out of the solution.
PetscErrorCode apply_preconditioner(PC pc, bool transposed, Vec residual, Vec result) {
  PetscFunctionBegin;
  PetscCall(transposed ? PCApplyTranspose(pc, residual, result) : PCApply(pc, residual, result));
  MatNullSpace space = transposed ? pc->mat->transnullsp : pc->mat->nullsp;
  if (space != nullptr) PetscCall(MatNullSpaceRemove(space, result));
  PetscFunctionReturn(PETSC_SUCCESS);
}

/// A product that comes with a sweep spares half of a pass over the matrix, and costs a few over vectors. So it pays
/// only if rows are long: on a CPU it loses at 14 entries and gains at 21, and on a GPU the bytes are equal at
/// about 13. Collective.
bool gains_from_fused_product(Mat matrix) {
  constexpr Offset least_entries_a_row = 16;
  Offset surplus = entries_of(matrix) * scalar_width - least_entries_a_row * matrix->rmap->n;
  ranks_of(as_object(matrix)).sum(std::span(&surplus, 1));
  return surplus >= 0;
}

/// Whether the vectors that go through the PC meet only Sheaf's code, and none of the program's vectors.
bool stays_on_device(PC pc) {
  const auto is_constant = [](MatNullSpace space) {
    return space == nullptr || (space->n == 0 && space->remove == nullptr);
  };
  return binding_if_any(pc) != nullptr && has_entries(pc->mat) && is_constant(pc->mat->nullsp) &&
         is_constant(pc->mat->transnullsp);
}

bool is_of_operator(PC pc) { return pc->mat == pc->pmat && !pc->reusepreconditioner; }

MatrixSource source_of(Mat matrix) {
  if (!is_sheaf_matrix(matrix)) return {};
  return [matrix] { return device_matrix(matrix, false); };
}

}  // namespace

KrylovBinding::KrylovBinding(KSP ksp, Method method, bool transposed)
    : method_(method), transposed_(transposed), ranks_(ranks_of(as_object(ksp))) {
  ranks_.together([&] {
    Device& where = device();
    solver_.emplace(where, ranks_, method, gpu_aware_mpi());
    if (is_complex) turned_.emplace(where);
  });
}

template <class Apply>
LinearMap KrylovBinding::through_vectors(KSP ksp, Apply apply) {
  const bool stays = stays_on_device(ksp->pc);
  if (has_own_vectors_ != stays || input_.get() == nullptr) {
    input_.reset();
    Owned<Vec> input;
    const auto create = [&](Vec* right, Vec* left) {
      create_together(ksp, [&] {
        check(MatCreateVecs(ksp->pc->mat, right, left));
        if (stays) check(VecSetType(right != nullptr ? *right : *left, VECSHEAF));
      });
    };
    create(output_.out(), nullptr);
    create(nullptr, input.out());
    *input_.out() = input.release();
    has_own_vectors_ = stays;
  }
  return [this, ksp, apply](const Scalar* from, Scalar* to) {
    for (Vec vector : {input_.get(), output_.get()}) {
      if (!has_own_vectors_) adopt_gpu_type(vector, ksp->vec_sol);
    }
    apply_through_vectors(from, input_.get(), output_.get(), to, apply);
  };
}

LinearMap KrylovBinding::product_with(KSP ksp) {
  const auto multiply = transposed_ ? MatMultTranspose : MatMult;
  return through_vectors(ksp, [=](Vec x, Vec y) { return multiply(ksp->pc->mat, x, y); });
}

Mat KrylovBinding::rows_of(Mat matrix) const {
  if (transpose_.get() != nullptr) return transpose_.get();
  return is_aij(matrix) ? matrix : converted_.get();
}

KernelPreconditioner KrylovBinding::choose_preconditioner(KSP ksp) {
  KernelPreconditioner chosen = take_over(ksp, method_);
  if (chosen.omits_shift && needs_shift_) chosen = {};
  if (chosen.is_in_kernel() || !has_entries(ksp->pc->mat)) {
    is_coupling_ = false;
    inspected_.clear();
  }
  if (is_coupling_) chosen.kind = Preconditioner::external_coupling;
  return chosen;
}

void KrylovBinding::convert(Mat matrix) {
  transpose_.reset();
  if (has_entries(matrix) && !is_aij(matrix) && !is_batch(matrix)) {
    converted_.update(matrix);
  } else {
    converted_.reset();
  }
  if (Mat rows = rows_of(matrix); rows != nullptr && transposed_) {
    call_petsc(rows, [&] { check(MatTranspose(rows, MAT_INITIAL_MATRIX, transpose_.out())); });
  }
}

void KrylovBinding::update(KSP ksp, const SolverChoices& choices) {
  set_matrix(ksp, choose_preconditioner(ksp), choices);
  if (binding_if_any(ksp->pc) != nullptr) set_idle(ksp->pc, preconditions_in_kernel());
}

void KrylovBinding::set_device_rows(Mat matrix) {
  converted_.reset();
  std::optional<AijRows> host;
  amg::KeptMatrix expanded;
  DeviceRowBlockView rows;
  ranks_.together([&] {
    host.emplace(matrix);
    if (is_baij(matrix)) expanded.assign(device(), {host->view(), tile_of(matrix), tile_of(matrix)});
    rows = is_baij(matrix) ? expanded.view() : device_rows(matrix, device());
  });
  const PatternVersion pattern = version_of(matrix).pattern();
  const bool is_same = !ranks_.any(pattern != std::exchange(device_pattern_, std::nullopt));
  solver_->set_device_matrix(rows, is_same, source_of(matrix), is_baij(matrix) ? nullptr : &host->view(), true);
  device_pattern_ = pattern;
}

void KrylovBinding::set_rows(Mat rows, Preconditioner preconditioner, const MatrixSource& source) {
  const AijRows borrowed(ranks_, rows);
  RowBlockView block = borrowed.view();
  Csr joined;
  if constexpr (is_complex) {
    ranks_.together([&] {
      block = with_halves_joined(block, joined);
      if (turns_rows_) block = turned_->turn(block);
    });
  }
  const bool is_turned = turns_rows_ && ranks_.any(turned_->is_active());
  solver_->set_matrix(block, preconditioner, is_turned ? MatrixSource() : source);
}

void KrylovBinding::set_batch(BatchValues batch, Preconditioner preconditioner) {
  if (is_complex) ranks_.together([&] { batch = turned_->turn(batch, transposed_, turns_rows_); });
  solver_->set_matrix(batch, preconditioner, transposed_);
}

void KrylovBinding::set_matrix(KSP ksp, const KernelPreconditioner& chosen, const SolverChoices& choices) {
  Mat matrix = ksp->pc->mat;
  const Preconditioner preconditioner = chosen.kind;
  Snapshot version(matrix, has_entries(matrix) ? Snapshot::Depth::values : Snapshot::Depth::structure);
  if (!ranks_.any(!version.matches(version_) || chosen != preconditioner_ || choices != choices_)) return;

  const Logged logged(Event::solver_set_up);
  version_ = {};
  choices_ = choices;
  solver_->set_options(chosen.added_to(choices.options, transposed_));
  std::optional<BatchValues> batch;
  ranks_.together([&] {
    batch = batch_values(matrix);
    check_operator(matrix, "a Krylov solve");
    real_size(matrix->rmap);
  });
  input_.reset();
  output_.reset();
  // CG's matrix has a real diagonal already.
  turns_rows_ =
      is_complex && has_entries(matrix) && method_ != Method::cg && preconditioner != Preconditioner::external;
  if (turned_ && !turns_rows_) turned_->clear();
  const bool is_for_multigrid = !is_complex && preconditioner == Preconditioner::external &&
                                derives_from(ksp->pc, PCSHEAFAMG) && !transposed_ &&
                                (is_aij(matrix) || is_baij(matrix));
  if (!is_for_multigrid) convert(matrix);
  if (is_for_multigrid) {
    set_device_rows(matrix);
  } else if (Mat rows = rows_of(matrix)) {
    set_rows(rows, preconditioner, rows == matrix ? source_of(matrix) : MatrixSource());
  } else if (batch) {
    set_batch(*batch, preconditioner);
  } else {
    solver_->set_operator(real_size(matrix->rmap), product_with(ksp));
  }
  version_ = std::move(version);
  preconditioner_ = chosen;
}

void KrylovBinding::look_for_coupling(KSP ksp) {
  PC pc = ksp->pc;
  if (preconditions_in_kernel() || !has_entries(pc->mat) || (counts().all <= 1 && !is_coupling_)) return;
  // Factors or sweeps of the operator itself keep its members apart.
  const PreconditionerBinding* own = binding_if_any(pc);
  if (own != nullptr && own->keeps_members_apart() && is_of_operator(pc) && !is_coupling_) return;
  std::string identity = as_object(pc)->type_name;
  for (const std::int64_t number : {as_object(pc)->id, as_object(pc->mat)->id, as_object(pc->pmat)->id,
                                    pc->mat->nonzerostate, pc->pmat->nonzerostate}) {
    identity += " " + std::to_string(number);
  }
  // A composite's own counter misses its parts' patterns, but its copy is new for each.
  if (is_composite(pc->mat)) identity += " " + std::to_string(as_object(converted_.get())->id);
  if (!ranks_.any(identity != inspected_)) return;
  is_coupling_ = solver_->couples_members(
      through_vectors(ksp, [&](Vec r, Vec z) { return (transposed_ ? PCApplyTranspose : PCApply)(pc, r, z); }));
  update(ksp, choices_);
  inspected_ = identity;
}

ExternalPreconditioner KrylovBinding::prepare(KSP ksp) {
  ExternalPreconditioner precondition = prepare_unturned(ksp);
  if (!precondition || !turns_rows_) return precondition;
  Scalar* const residual = residual_.reserve(device(), ranks_, real_size(ksp->pc->mat->rmap), 1);
  if (!turned_->is_active()) return precondition;
  precondition.apply = [this, residual, apply = std::move(precondition.apply)](const Scalar* r, Scalar* z) {
    turned_->turn_back(r, residual);
    apply(residual, z);
  };
  return precondition;
}

Columns KrylovBinding::turned(KSP ksp, Columns columns) {
  if (!turns_rows_) return columns;
  const Index rows = real_size(ksp->pc->mat->rmap);
  Scalar* const sides = sides_.reserve(device(), ranks_, rows, columns.count);
  if (!turned_->is_active()) return columns;
  for (Offset k = 0; k < columns.count; ++k) turned_->turn(columns.b + k * columns.b_leading, sides + k * rows);
  columns.b = sides;
  columns.b_leading = rows;
  return columns;
}

std::size_t KrylovBinding::device_bytes() const {
  return solver_->device_bytes() + (turned_ ? turned_->device_bytes() : 0) + sides_.device_bytes() +
         residual_.device_bytes();
}

ExternalPreconditioner KrylovBinding::prepare_unturned(KSP ksp) {
  if (preconditions_in_kernel()) return {};
  PC pc = ksp->pc;
  PreconditionerBinding* own = binding_if_any(pc);
  // KSPSolve() may scale the matrix after it has set the PC up.
  if (own != nullptr) scales_diagonally(ksp) ? refresh(pc) : catch_up(pc);
  look_for_coupling(ksp);
  applies_directly_ = own != nullptr && !has_null_space(pc);
  if (!applies_directly_) {
    return through_vectors(ksp, [this, pc](Vec r, Vec z) { return apply_preconditioner(pc, transposed_, r, z); });
  }
  ExternalPreconditioner direct = [this, pc](const Scalar* r, Scalar* z) { apply_on_device(pc, transposed_, r, z); };
  direct.is_recordable = own->has_factors() && own->is_recordable();
  // With variable blocks, other members than the matrix's may have been factored.
  direct.is_inverse = own->has_factors() && is_of_operator(pc) && own->inverted_members() == counts().all;
  if (method_ != Method::cg || transposed_ || !own->can_multiply(pc)) return direct;
  // Across ranks the product may add an exchange that cannot be recorded, which would cost a GPU more than it saves.
  const bool costs_recording = device().is_gpu() && direct.is_recordable && !own->is_recordable(true);
  if (ranks_.any(costs_recording) || !gains_from_fused_product(pc->mat)) return direct;
  direct.apply_and_multiply = [own](const Scalar* r, Scalar* z, Scalar* image) {
    const Logged logged(Event::preconditioner_apply);
    own->apply_and_multiply(r, z, image);
  };
  return direct;
}

std::string KrylovBinding::describe_preconditioner() const {
  if (preconditions_in_kernel()) return preconditioner_.describe();
  return applies_directly_ ? "preconditioner applied to the solver's device arrays"
                           : "preconditioner applied through PCApply()";
}

bool KrylovBinding::turns_to_shifted_factors(KSP ksp, const SolveSummary& summary) {
  if (!preconditioner_.omits_shift || summary.outcome != Outcome::indefinite_preconditioner) return false;
  needs_shift_ = true;
  update(ksp, choices_);
  return true;
}

SolveSummary KrylovBinding::solve(KSP ksp, const KrylovSettings& settings, const ExternalPreconditioner& precondition,
                                  const Observer& observer) {
  const SolveSummary summary = solve_once(ksp, settings, precondition, observer);
  return turns_to_shifted_factors(ksp, summary) ? solve_once(ksp, settings, prepare(ksp), observer) : summary;
}

SolveSummary KrylovBinding::solve_once(KSP ksp, const KrylovSettings& settings,
                                       const ExternalPreconditioner& precondition, const Observer& observer) {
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
      operands.resume();
    };
  }
  const SolveSummary summary = solver_->solve(settings, turned(ksp, {b, x}).b, x, precondition, with_solution);
  operands.commit();
  return summary;
}

SolveSummary KrylovBinding::solve_columns(KSP ksp, const KrylovSettings& settings, const Columns& columns) {
  SolveSummary summary;
  do {
    const ExternalPreconditioner precondition = prepare(ksp);
    const Logged logged(Event::solve);
    summary = solver_->solve_columns(settings, turned(ksp, columns), precondition);
  } while (turns_to_shifted_factors(ksp, summary));
  return summary;
}

Offset KrylovBinding::first_impossible_row(KSP ksp, const Scalar* b) const {
  Mat matrix = ksp->pc->mat;
  if (!has_entries(matrix)) return -1;
  if (is_batch(matrix)) return first_empty_batch_row(matrix, transposed_, b);
  if (Mat rows = rows_of(matrix)) return first_empty_row(ranks_, rows, b);
  Owned<Mat> copy;
  copy_as_aij(matrix, copy.out());
  return first_empty_row(ranks_, copy.get(), b);
}

}  // namespace sheaf::plugin
