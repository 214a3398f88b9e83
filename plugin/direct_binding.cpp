#include "plugin/direct_binding.hpp"

#include "kernels/backend/error.hpp"
#include "mpi/without_agreement.hpp"
#include "plugin/batch_type.hpp"
#include "plugin/failure_text.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

/// Another rank's rows become -1, which the solver rejects.
std::vector<Index> numbered_locally(const std::vector<Offset>& rows, PetscLayout layout) {
  std::vector<Index> local;
  for (const Offset row : rows) {
    const bool is_own = row >= layout->rstart && row < layout->rend;
    for (int part = 0; part < scalar_width; ++part) {
      local.push_back(is_own ? static_cast<Index>((row - layout->rstart) * scalar_width + part) : -1);
    }
  }
  return local;
}

std::vector<Index> real_block_sizes(Mat matrix) {
  std::vector<Index> sizes = narrow_all({matrix->bsizes, std::size_t(matrix->nblocks)}, "rows of a block");
  for (Index& size : sizes) size = narrow(Offset{size} * scalar_width, "rows of a block");
  return sizes;
}

void check_rows(Mat matrix, bool uses_blocks) {
  if (!has_entries(matrix) && !is_dense(matrix)) {
    throw Error(Error::Cause::unsupported,
                std::string("sheaflu cannot read a matrix of type ") + as_object(matrix)->type_name +
                    "; give it an AIJ, BAIJ, SBAIJ, dense or sheafbatch matrix, or a NEST or KAIJ of those");
  }
  check_operator(matrix, "sheaflu");
  if (uses_blocks && matrix->nblocks == 0 && matrix->rmap->n > 0) {
    reject("MatSetVariableBlockSizes() was called on some ranks, but not for the " + std::to_string(matrix->rmap->n) +
           " rows from row " + std::to_string(matrix->rmap->rstart));
  }
}

const char* cause_of(DirectOutcome outcome) {
  if (outcome == DirectOutcome::bad_pivot) return "has a bad pivot, and pivoting is off";
  if (outcome == DirectOutcome::not_positive_definite) return "is not symmetric positive definite";
  return "is singular or not finite";
}

}  // namespace

void DirectBinding::set_permutations(std::vector<Offset> rows, std::vector<Offset> columns) {
  row_order_ = std::move(rows);
  column_order_ = std::move(columns);
  has_new_permutations_ = true;
}

void DirectBinding::set_scalings(Scalings scalings) {
  scalings_ = std::move(scalings);
  has_new_scalings_ = true;
}

DirectSolver& DirectBinding::solver() {
  check_factors();
  return *solver_;
}

void DirectBinding::update(PC pc, bool keep_old_values) {
  Mat matrix = pc->pmat;
  const Communicator& ranks = ranks_of(as_object(matrix));
  const bool has_new_request =
      !has_factors() || solver_->settings() != settings || has_new_permutations_ || has_new_scalings_;
  const auto version = [&] { return Snapshot(matrix, Snapshot::Depth::counters); };
  const bool has_new_matrix =
      !has_factors() || !before_collective(ranks, version).matches(*version_) || matrix->nblocks != blocks_;
  if (!ranks.any(has_new_request || (has_new_matrix && !keep_old_values))) return;

  const Logged logged(Event::preconditioner_set_up);
  version_.reset();
  failure_.clear();
  members_.clear();
  std::optional<Snapshot> factored;
  ranks.together([&] {
    prepare_solver(ranks, matrix);
    is_batch(matrix) ? factor_batch(ranks, matrix) : factor_rows(ranks, matrix);
    factored = version();
  });
  version_ = std::move(factored);
  blocks_ = matrix->nblocks;
}

void DirectBinding::prepare_solver(const Communicator& ranks, Mat matrix) {
  const bool starts_again = ranks.any(!solver_ || solver_->settings() != settings);
  if (starts_again) {
    solver_.reset();
    turned.reset();
    ranks.together([&] {
      Device& where = device();
      // Pivoting would deal with an imaginary diagonal, and keeps the exact zero pivot of a repeated row.
      if (is_complex && settings.factorization == Factorization::lu && !settings.pivot) turned.emplace(where);
    });
    solver_.emplace(device(), ranks, settings, gpu_aware_mpi());
  }
  has_new_permutations_ |= starts_again;
  has_new_scalings_ |= starts_again;
  if (has_new_permutations_) {
    solver_->set_permutations(
        {numbered_locally(row_order_, matrix->rmap), numbered_locally(column_order_, matrix->rmap)});
  }
  if (has_new_scalings_) solver_->set_scalings(scalings_);
  has_new_permutations_ = has_new_scalings_ = false;
}

void DirectBinding::factor_batch(const Communicator& ranks, Mat matrix) {
  BatchValues batch;
  ranks.together([&] {
    batch = *batch_values(matrix);
    if (turned) batch = turned->turn(batch, false);
  });
  naming_petsc_rows([&] { solver_->factor(batch); });
  describe_failure();
  if (!failure_.empty()) failure_ += name_empty_row(first_empty_batch_row(matrix, false));
}

void DirectBinding::factor_rows(const Communicator& ranks, Mat matrix) {
  const bool uses_blocks = ranks.any(matrix->nblocks > 0);
  ranks.together([&] { check_rows(matrix, uses_blocks); });
  Owned<Mat> converted;
  if (!is_aij(matrix)) copy_as_aij(matrix, converted.out());
  Mat aij = is_aij(matrix) ? matrix : converted.get();
  {
    const AijRows borrowed(ranks, aij);
    RowBlockView rows = borrowed.view();
    Csr joined;
    std::vector<Index> sizes;
    ranks.together([&] {
      if (is_complex) rows = with_halves_joined(rows, joined);
      if (turned) rows = turned->turn(rows);
      sizes = real_block_sizes(matrix);
    });
    naming_petsc_rows([&] { uses_blocks ? solver_->factor(rows, sizes) : solver_->factor(rows); });
  }
  describe_failure();
  if (!failure_.empty()) failure_ += name_empty_row(first_empty_row(ranks, aij));
}

void DirectBinding::describe_failure() {
  const DirectSummary& summary = solver_->summary();
  if (summary.failed == 0) return;
  failure_ = name_failure(summary.failed, summary.members, summary.first_failed_index, summary.first_failed,
                          cause_of(summary.first_failed.outcome));
}

PCFailedReason DirectBinding::failed_reason() const {
  const bool is_indefinite = solver_->summary().first_failed.outcome == DirectOutcome::not_positive_definite;
  return is_indefinite ? PC_FACTOR_OTHER : PC_FACTOR_NUMERIC_ZEROPIVOT;
}

void DirectBinding::apply(const Columns& columns, bool transposed) {
  DirectSolver& factors = solver();
  const auto solve = [&] {
    factors.solve(columns.b, columns.x, transposed, columns.count, columns.b_leading, columns.x_leading);
  };
  if (solving_ == nullptr || stands_alone(solving_) || columns.count != 1 || factors.summary().spanning > 0)
    return solve();
  bool is_done = false;
  deferred_.attempt([&] {
    solve();
    is_done = true;
  });
  if (is_done) return;
  vector_kernels().fill(real_size(solving_->pmat->rmap), columns.x, std::numeric_limits<Scalar>::quiet_NaN());
}

void DirectBinding::begin_solve(PC pc) {
  solving_ = pc;
  deferred_ = {};
}

void DirectBinding::end_solve(PC pc) {
  solving_ = nullptr;
  std::exchange(deferred_, {}).raise(ranks_of(as_object(pc)));
}

const std::vector<PCSheafLUMember>& DirectBinding::members() {
  if (!has_factors() || !members_.empty()) return members_;
  for (const DirectReport& report : solver_->reports()) {
    members_.push_back({petsc_row(report.first_row), petsc_row(report.rows), PCSheafLUStatus(report.outcome),
                        petsc_row(report.failed_step), PCSheafLUStorage(report.storage),
                        report.redone ? PETSC_TRUE : PETSC_FALSE});
  }
  return members_;
}

PreconditionerBinding* DirectBinding::emptied() const {
  auto* fresh = new DirectBinding;
  fresh->settings = settings;
  return fresh;
}

PreconditionerBinding::Bytes DirectBinding::bytes() const {
  return {Offset(solver_->device_bytes()), Offset(solver_->factor_bytes())};
}

std::vector<std::string> DirectBinding::describe_settings() const {
  return {std::string("factorization ") + factorization_names[int(settings.factorization)] + ", storage " +
              storage_names[int(settings.storage)] + ", pivoting " + (settings.pivot ? "on" : "off"),
          std::string("sparse members: ordering ") + ordering_names[int(settings.ordering)] + ", equilibration " +
              (settings.equilibrate ? "on" : "off")};
}

std::vector<std::string> DirectBinding::describe_factors() const {
  using std::to_string;
  const DirectSummary& summary = solver_->summary();
  return {"members: " + to_string(summary.members) + " (" + to_string(summary.dense) + " dense, " +
              to_string(summary.band) + " band, " + to_string(summary.sparse) + " sparse; " +
              to_string(summary.spanning) + " across ranks)",
          "redone with pivoting: " + to_string(summary.redone) + ", failed: " + to_string(summary.failed) +
              ", analyses: " + to_string(solver_->analyses())};
}

}  // namespace sheaf::plugin
