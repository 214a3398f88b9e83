#include "plugin/amg_coarse_solver.hpp"

#include "kernels/backend/error.hpp"
#include "plugin/device_rows.hpp"
#include "plugin/operands.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

/// For a complex AIJ matrix that has its sizes. A real row a, -b is the conjugate of the complex one. Collective.
[[maybe_unused]] void set_from_real_form(Mat matrix, const RowBlockView& rows) {
  check(PetscLayoutSetUp(matrix->rmap));
  std::vector<PetscInt> starts{0};
  std::vector<PetscInt> columns;
  std::vector<Scalar> values;
  const auto add = [&](const CsrView& part, Index row, const auto& global_column) {
    if (row >= part.rows) return;
    for (Index k = part.row_starts[row]; k < part.row_starts[row + 1]; k += 2) {
      columns.push_back(petsc_row(global_column(part.column_indices[k])));
      values.insert(values.end(), {part.values[k], -part.values[k + 1]});
    }
  };
  for (Index row = 0; row < rows.owned.rows; row += 2) {
    add(rows.owned, row, [&](Index column) { return real_start(matrix->rmap) + column; });
    add(rows.remote, row, [&](Index ghost) { return rows.ghosts[ghost]; });
    starts.push_back(PetscInt(columns.size()));
  }
  check(MatSeqAIJSetPreallocationCSR(matrix, starts.data(), columns.data(), as_petsc(values.data())));
  check(MatMPIAIJSetPreallocationCSR(matrix, starts.data(), columns.data(), as_petsc(values.data())));
}

}  // namespace

void AmgCoarseSolver::make_solver(PC pc, bool has_rows) {
  solver_.reset();
  leader_ = int(lowest_row(ranks_, ranks_.rank(), has_rows ? 0 : -1));
  MPI_Comm with_rows = MPI_COMM_NULL;
  MPI_Comm_split(as_object(pc)->comm, has_rows ? 0 : MPI_UNDEFINED, 0, &with_rows);
  if (!has_rows) return;
  int size = 0;
  MPI_Comm_size(with_rows, &size);
  // The KSP keeps a copy.
  const PetscErrorCode code = KSPCreate(with_rows, solver_.out());
  MPI_Comm_free(&with_rows);
  check(code);

  KSP solver = get();
  PC inner = nullptr;
  check(PetscObjectSetOptions(as_object(solver), as_object(pc)->options));
  check(PetscObjectIncrementTabLevel(as_object(solver), as_object(pc), 1));
  check(KSPSetOptionsPrefix(solver, as_object(pc)->prefix));
  check(KSPAppendOptionsPrefix(solver, prefix));
  check(KSPSetType(solver, KSPPREONLY));
  check(KSPGetPC(solver, &inner));
  check(PCSetType(inner, size == 1 ? PCLU : PCREDUNDANT));
}

bool AmgCoarseSolver::set_up(const DeviceRowBlockView& rows, int block_size) {
  KSP solver = get();
  Owned<Mat> matrix;
  const bool is_new = solver->pc->pmat == nullptr;
  check(KSPReset(solver));
  solver->pc->failedreason = PC_NOERROR;
  check(MatCreate(as_object(solver)->comm, matrix.out()));
  const PetscInt size = petsc_row(rows.owned.rows);
  check(MatSetSizes(matrix.get(), size, size, PETSC_DETERMINE, PETSC_DETERMINE));
  check(MatSetBlockSize(matrix.get(), petsc_row(block_size)));
  check(MatSetType(matrix.get(), MATAIJ));
  if constexpr (is_complex) {
    set_from_real_form(matrix.get(), to_host(device(), rows));
  } else {
    set_rows(matrix.get(), device(), rows, copy_of(device(), rows));
    drop_device_rows(matrix.get());
  }
  check(MatCreateVecs(matrix.get(), x_.out(), b_.out()));
  check(KSPSetOperators(solver, matrix.get(), matrix.get()));
  if (is_new) check(KSPSetFromOptions(solver));
  check(KSPSetUp(solver));
  check(KSPSetUpOnBlocks(solver));
  return solver->pc->failedreason != PC_NOERROR;
}

CoarsestSolve AmgCoarseSolver::set_matrix(PC pc, const DeviceRowBlockView& rows, int block_size) {
  ranks_ = ranks_of(as_object(pc));
  const bool has_rows = rows.owned.rows > 0;
  if (ranks_.any(has_rows != (get() != nullptr))) make_solver(pc, has_rows);
  bool has_failed = false;
  const PetscErrorCode own = guarded(__func__, [&] { has_failed = has_rows && set_up(rows, block_size); });
  if (ranks_.any(own != PETSC_SUCCESS)) {
    solver_.reset();
    check(own);
    throw Error(Error::Cause::unsupported, "the solver of the last level could not be set up on another rank");
  }
  if (ranks_.any(has_failed)) reject("the solver of the last level has failed in its set-up");
  return {[this](const Scalar* b, Scalar* x) { solve(b, x, false); },
          [this](const Scalar* b, Scalar* x) { solve(b, x, true); }};
}

void AmgCoarseSolver::solve(const Scalar* b, Scalar* x, bool transposed) const {
  if (get() == nullptr) return;
  apply_through_vectors(b, b_.get(), x_.get(), x, [&](Vec from, Vec to) {
    if (!transposed) return KSPSolve(get(), from, to);
    // The real form's transpose is the Hermitian one.
    check(VecConjugate(from));
    check(KSPSolveTranspose(get(), from, to));
    return VecConjugate(to);
  });
}

std::string AmgCoarseSolver::describe() const {
  if (leader_ < 0) return "no rank has rows of the last level";
  std::string line;
  if (KSP solver = get()) {
    line = std::string("solver of the last level: KSP ") + as_object(solver)->type_name + ", PC " +
           as_object(solver->pc)->type_name + ", options prefix " + as_object(solver)->prefix;
  }
  return ranks_.broadcast(line, leader_);
}

}  // namespace sheaf::plugin
