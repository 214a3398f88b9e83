#include "tools/solve.hpp"

#include <petscsheaf.h>

#include <algorithm>
#include <numeric>
#include <string_view>

#include "tools/default_solver.hpp"
#include "tools/distribute.hpp"
#include "tools/failure.hpp"

namespace sheaf::tool {
namespace {

#ifdef PETSC_HAVE_MUMPS
constexpr bool petsc_has_mumps = true;
#else
constexpr bool petsc_has_mumps = false;
#endif

bool has_option(const char* name) {
  PetscBool given = PETSC_FALSE;
  check(PetscOptionsHasName(nullptr, nullptr, name, &given));
  return given == PETSC_TRUE;
}

// Inner solvers are created during set-up, so the options database is the only way to reach them.
void set_default(const char* name, const char* value) {
  if (!has_option(name)) check(PetscOptionsSetValue(nullptr, name, value));
}

void set_default_preconditioner(Preconditioner preconditioner) {
  if (has_option("-pc_type")) return;
  if (preconditioner == Preconditioner::jacobi) {
    set_default("-pc_type", PCJACOBI);
  } else if (preconditioner == Preconditioner::pivoted_lu && petsc_has_mumps) {
    set_default("-pc_type", PCLU);
    set_default("-pc_factor_mat_solver_type", MATSOLVERMUMPS);
    set_default("-mat_mumps_icntl_14", "200");  // percent of extra workspace, for delayed pivots
    set_default("-mat_mumps_icntl_24", "1");    // pass over null pivots: a singular system may be consistent
  } else if (rank_count() == 1) {
    set_default("-pc_type", PCILU);
    set_default("-pc_factor_shift_type", "nonzero");
  } else {
    set_default("-pc_type", PCASM);
    set_default("-sub_pc_factor_shift_type", "nonzero");
  }
}

// PETSc's common methods test a preconditioned residual by default, but the result is judged on the true one.
void prefer_true_residual(KSP ksp) {
  if (has_option("-ksp_norm_type") || has_option("-ksp_pc_side")) return;
  PetscBool can = PETSC_FALSE;
  check(PetscObjectTypeCompareAny(reinterpret_cast<PetscObject>(ksp), &can, KSPCG, KSPCR, KSPGMRES, KSPLGMRES, KSPBCGS,
                                  KSPBCGSL, KSPBICG, KSPCGS, KSPRICHARDSON, KSPCHEBYSHEV, ""));
  if (can) check(KSPSetNormType(ksp, KSP_NORM_UNPRECONDITIONED));
}

KSP create_solver(Mat matrix, DefaultSolver defaults) {
  set_default("-ksp_type", defaults.conjugate_gradients ? KSPSHEAFCG : defaults.petscs_method ? KSPBCGS : KSPSHEAFBCGS);
  set_default("-ksp_rtol", "1e-8");
  set_default_preconditioner(defaults.preconditioner);
  KSP ksp = nullptr;
  check(KSPCreate(PETSC_COMM_WORLD, &ksp));
  check(KSPSetOperators(ksp, matrix, matrix));
  check(KSPSetFromOptions(ksp));
  prefer_true_residual(ksp);
  return ksp;
}

// PETSc writes -matload_block_size into a binary's .info file.
int block_size_option() {
  PetscInt size = 1;
  check(PetscOptionsGetInt(nullptr, nullptr, "-matload_block_size", &size, nullptr));
  check(PetscOptionsGetInt(nullptr, nullptr, "-mat_block_size", &size, nullptr));
  return static_cast<int>(size);
}

double time_when_all_idle() {
  check(SheafSynchronize());
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Wtime();
}

Stop stop_from(PetscInt iterations, KSPConvergedReason reason) {
  return {iterations, reason > 0, KSPConvergedReasons[reason]};
}

// Every rank's members, on the first.
template <class Member>
std::vector<Member> gather_members(const Member* local, PetscInt local_count) {
  const int count = static_cast<int>(local_count);
  std::vector<int> counts(rank_count());
  MPI_Gather(&count, 1, MPI_INT, counts.data(), 1, MPI_INT, 0, MPI_COMM_WORLD);
  std::vector<int> starts(counts.size() + 1);
  std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);

  std::vector<Member> members(starts.back());
  MPI_Datatype member_type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(sizeof(Member), MPI_BYTE, &member_type);
  MPI_Type_commit(&member_type);
  MPI_Gatherv(local, count, member_type, members.data(), counts.data(), starts.data(), member_type, 0, MPI_COMM_WORLD);
  MPI_Type_free(&member_type);
  return members;
}

void describe_iterations(KSP ksp, Outcome& outcome) {
  PetscInt count = 0;
  const KSPSheafMember* local = nullptr;
  const char* failure = nullptr;
  check(KSPSheafGetMembers(ksp, &count, &local));
  check(KSPSheafGetFailure(ksp, &failure));
  outcome.failure = failure;
  const KSPConvergedReason* local_before_lu = nullptr;
  check(KSPSheafGetFallbacks(ksp, &count, &local_before_lu));
  const std::vector<KSPSheafMember> members = gather_members(local, count);
  const std::vector<KSPConvergedReason> before_lu = gather_members(local_before_lu, count);
  for (std::size_t k = 0; k < members.size(); ++k) {
    Stop stop = stop_from(members[k].iterations, members[k].reason);
    if (before_lu[k] != KSP_CONVERGED_ITERATING) stop.before_lu = KSPConvergedReasons[before_lu[k]];
    outcome.components.push_back({static_cast<int>(members[k].first_row), stop});
  }
}

void describe_failure(PC preconditioner, Outcome& outcome) {
  const char* failure = nullptr;
  check(PCSheafGetFailure(preconditioner, &failure));
  if (*failure != '\0') outcome.failure = failure;
}

// With `is_whole_solve`, how a member's factorisation ended is how its solve did.
void describe_factors(PC preconditioner, bool is_whole_solve, Outcome& outcome) {
  constexpr const char* statuses[] = {"FACTORED", "SINGULAR", "BAD_PIVOT", "NOT_POSITIVE_DEFINITE"};
  PetscInt count = 0;
  const PCSheafLUMember* local = nullptr;
  check(PCSheafLUGetMembers(preconditioner, &count, &local));
  describe_failure(preconditioner, outcome);
  FactorCounts& counts = outcome.factors.emplace();
  for (const PCSheafLUMember& member : gather_members(local, count)) {
    const bool factored = member.status == PC_SHEAFLU_FACTORED;
    counts.dense += member.storage == PC_SHEAFLU_STORAGE_DENSE ? 1 : 0;
    counts.band += member.storage == PC_SHEAFLU_STORAGE_BAND ? 1 : 0;
    counts.sparse += member.storage == PC_SHEAFLU_STORAGE_SPARSE ? 1 : 0;
    counts.redone += member.redone ? 1 : 0;
    counts.failed += factored ? 0 : 1;
    if (!is_whole_solve) continue;
    outcome.components.push_back(
        {static_cast<int>(member.first_row), {factored ? 1 : 0, factored, statuses[member.status]}});
  }
}

void describe_lines(PC preconditioner, Outcome& outcome) {
  describe_failure(preconditioner, outcome);
  PetscInt count = 0;
  const IS* lines = nullptr;
  const PetscBool* periodic = nullptr;
  check(PCSheafLineGetLines(preconditioner, &count, &lines, &periodic));
  LineCounts own{count, std::count(periodic, periodic + count, PETSC_TRUE)};
  for (PetscInt k = 0; k < count; ++k) {
    PetscInt length = 0;
    check(ISGetLocalSize(lines[k], &length));
    own.longest = std::max<std::int64_t>(own.longest, length);
  }
  LineCounts& all = outcome.lines.emplace(LineCounts{.block_size = block_size_option()});
  for (const LineCounts& part : gather_members(&own, 1)) {
    all.lines += part.lines;
    all.periodic += part.periodic;
    all.longest = std::max(all.longest, part.longest);
  }
}

void describe_solve(KSP ksp, Mat matrix, Outcome& outcome) {
  const char* device = nullptr;
  check(SheafGetDeviceName(&device));
  outcome.device = device;
  outcome.ranks = rank_count();

  PC preconditioner = nullptr;
  MatType matrix_type = nullptr;
  KSPType method = nullptr;
  PCType preconditioner_type = nullptr;
  check(MatGetType(matrix, &matrix_type));
  check(KSPGetType(ksp, &method));
  check(KSPGetPC(ksp, &preconditioner));
  check(PCGetType(preconditioner, &preconditioner_type));
  outcome.solver =
      std::string("-mat_type ") + matrix_type + " -ksp_type " + method + " -pc_type " + preconditioner_type;

  PetscReal relative = 0;
  PetscReal absolute = 0;
  check(KSPGetTolerances(ksp, &relative, &absolute, nullptr, nullptr));
  outcome.relative_tolerance = relative;
  outcome.absolute_tolerance = absolute;

  PetscInt iterations = 0;
  KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
  check(KSPGetIterationNumber(ksp, &iterations));
  check(KSPGetConvergedReason(ksp, &reason));
  outcome.stop = stop_from(iterations, reason);

  const std::string_view name = method;
  if (name.starts_with("sheaf")) describe_iterations(ksp, outcome);
  if (std::string_view(preconditioner_type) == PCSHEAFLU) {
    describe_factors(preconditioner, name == KSPPREONLY || name == "none", outcome);
  }
  if (std::string_view(preconditioner_type) == PCSHEAFLINE) describe_lines(preconditioner, outcome);
  for (const std::string_view type : {PCSHEAFSOR, PCSHEAFILU, PCSHEAFAMG}) {
    if (preconditioner_type == type) describe_failure(preconditioner, outcome);
  }
}

}  // namespace

Outcome solve(const Problem& problem) {
  const int block_size = block_size_option();
  std::vector<int> first_rows(rank_count() + 1);
  DefaultSolver defaults;
  on_first_rank([&] {
    first_rows = partition_rows(problem, rank_count(), block_size);
    defaults = choose_default_solver(problem);
  });
  MPI_Bcast(first_rows.data(), rank_count() + 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Bcast(&defaults, sizeof defaults, MPI_BYTE, 0, MPI_COMM_WORLD);

  Mat matrix = distribute_matrix(problem.matrix, first_rows, block_size);
  Vec solution = nullptr;
  Vec right_hand_side = nullptr;
  check(MatCreateVecs(matrix, &solution, &right_hand_side));
  check(VecSet(solution, 0));
  distribute_vector(problem.right_hand_side, first_rows, right_hand_side);
  KSP ksp = create_solver(matrix, defaults);

  Outcome outcome;
  const double start = time_when_all_idle();
  check(KSPSetUp(ksp));
  check(KSPSetUpOnBlocks(ksp));
  const double ready = time_when_all_idle();
  check(KSPSolve(ksp, right_hand_side, solution));
  outcome.solve_seconds = time_when_all_idle() - ready;
  outcome.setup_seconds = ready - start;
  outcome.solution = gather_vector(solution, first_rows);
  describe_solve(ksp, matrix, outcome);

  check(KSPDestroy(&ksp));
  check(VecDestroy(&right_hand_side));
  check(VecDestroy(&solution));
  check(MatDestroy(&matrix));
  return outcome;
}

}  // namespace sheaf::tool
