#include "plugin/direct_binding.hpp"

#include "kernels/backend/error.hpp"
#include "plugin/batch_type.hpp"
#include "plugin/dense_columns.hpp"
#include "plugin/failure_text.hpp"
#include "plugin/handles.hpp"
#include "plugin/operands.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

/// Another rank's rows become -1, which the solver rejects.
std::vector<Index> numbered_locally(std::vector<Index> rows, PetscLayout layout) {
  for (Index& row : rows) row = row >= layout->rstart && row < layout->rend ? row - layout->rstart : -1;
  return rows;
}

void check_rows(Mat matrix, bool uses_blocks) {
  if (!has_entries(matrix) && !derives_from(matrix, MATSEQDENSE, MATMPIDENSE)) {
    throw Error(Error::Cause::unsupported,
                std::string("sheaflu cannot read a matrix of type ") + as_object(matrix)->type_name +
                    "; give it an AIJ, BAIJ, SBAIJ, dense or sheafbatch matrix, or a NEST or KAIJ of those");
  }
  check_operator(matrix, "sheaflu");
  if (uses_blocks && matrix->nblocks == 0 && matrix->rmap->n > 0) {
    throw Error(Error::Cause::bad_input, "MatSetVariableBlockSizes() was called on some ranks, but not for the " +
                                             std::to_string(matrix->rmap->n) + " rows from row " +
                                             std::to_string(matrix->rmap->rstart));
  }
}

const char* cause_of(DirectOutcome outcome) {
  if (outcome == DirectOutcome::bad_pivot) return "has a bad pivot, and pivoting is off";
  if (outcome == DirectOutcome::not_positive_definite) return "is not symmetric positive definite";
  return "is singular or not finite";
}

}  // namespace

void DirectBinding::set_permutations(Permutations permutations) {
  permutations_ = std::move(permutations);
  has_new_permutations_ = true;
}

void DirectBinding::set_scalings(Scalings scalings) {
  scalings_ = std::move(scalings);
  has_new_scalings_ = true;
}

DirectSolver& DirectBinding::solver() {
  if (!has_factors()) throw Error(Error::Cause::bad_input, "the PC has not been set up");
  return *solver_;
}

bool DirectBinding::update(Mat matrix, bool keep_old_values) {
  const Communicator& ranks = ranks_of(as_object(matrix));
  const bool has_new_request =
      !has_factors() || solver_->settings() != settings || has_new_permutations_ || has_new_scalings_;
  const auto version = [&] { return Snapshot(matrix, Snapshot::Depth::counters); };
  const bool has_new_matrix = !has_factors() || !version().matches(*version_) || matrix->nblocks != blocks_;
  if (!ranks.any(has_new_request || (has_new_matrix && !keep_old_values))) return false;

  const Logged logged(Event::preconditioner_set_up);
  version_.reset();
  failure_.clear();
  prepare_solver(ranks, matrix);
  is_batch(matrix) ? factor_batch(ranks, matrix) : factor_rows(ranks, matrix);
  version_ = version();
  blocks_ = matrix->nblocks;
  return true;
}

void DirectBinding::prepare_solver(const Communicator& ranks, Mat matrix) {
  const bool starts_again = ranks.any(!solver_ || solver_->settings() != settings);
  if (starts_again) {
    solver_.reset();
    ranks.together([] { device(); });
    solver_.emplace(device(), ranks, settings, gpu_aware_mpi());
  }
  if (std::exchange(has_new_permutations_, false) || starts_again) {
    solver_->set_permutations(
        {numbered_locally(permutations_.rows, matrix->rmap), numbered_locally(permutations_.columns, matrix->rmap)});
  }
  if (std::exchange(has_new_scalings_, false) || starts_again) solver_->set_scalings(scalings_);
}

void DirectBinding::factor_batch(const Communicator& ranks, Mat matrix) {
  BatchValues batch;
  ranks.together([&] { batch = *batch_values(matrix); });
  solver_->factor(batch);
  describe_failure();
  if (!failure_.empty()) failure_ += name_empty_row(first_empty_batch_row(matrix, false));
}

void DirectBinding::factor_rows(const Communicator& ranks, Mat matrix) {
  const bool uses_blocks = ranks.any(matrix->nblocks > 0);
  ranks.together([&] { check_rows(matrix, uses_blocks); });
  Owned<Mat> converted;
  if (!is_aij(matrix)) copy_as_aij(matrix, converted.out());
  Mat aij = is_aij(matrix) ? matrix : converted.get();
  if (const AijRows rows(aij); uses_blocks) {
    solver_->factor(rows.view(), {matrix->bsizes, std::size_t(matrix->nblocks)});
  } else {
    solver_->factor(rows.view());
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

void DirectBinding::solve(Vec b, Vec x, bool transposed) {
  const Logged logged(Event::preconditioner_apply);
  Operands operands;
  const Scalar* from = operands.read(b);
  solver().solve(from, operands.overwrite(x), transposed);
  operands.commit();
}

void DirectBinding::solve(Mat b, Mat x, bool transposed) {
  if (b->cmap->N == 0) return;
  const Logged logged(Event::preconditioner_apply);
  std::optional<DenseColumns<const Scalar>> from;
  std::optional<DenseColumns<Scalar>> to;
  ranks_of(as_object(b)).together([&] {
    from.emplace(b).upload();
    to.emplace(x);
  });
  solver().solve(from->data(), to->data(), transposed, b->cmap->N, from->leading(), to->leading());
  to->download();
}

}  // namespace sheaf::plugin
