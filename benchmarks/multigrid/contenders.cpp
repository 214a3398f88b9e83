#include "benchmarks/multigrid/contenders.hpp"

#include "benchmarks/device_rows.hpp"
#include "benchmarks/multigrid_problems.hpp"
#include "benchmarks/problems.hpp"
#include "plugin/runtime.hpp"
#include "solvers/amg_solver.hpp"
#include "solvers/krylov_solver.hpp"

namespace sheaf::bench {
namespace {

using plugin::device;

void add_hierarchy(Measurement& measurement, Offset levels, Scalar complexity) {
  measurement.figures.push_back({"levels", "levels", double(levels)});
  measurement.figures.push_back({"operator_complexity", "complexity", complexity});
}

class LibraryMultigrid final : public MultigridContender {
 public:
  explicit LibraryMultigrid(const MultigridProblem& problem) : problem_(problem) {}

  void set_up() override {
    const bool is_new = !solvers_;
    if (is_new) {
      solvers_.emplace(problem_.variant.method.option == "cg" ? Method::cg : Method::gmres);
      if (problem_.coordinates) solvers_->multigrid.set_coordinates(*problem_.coordinates, 3);
      solvers_->multigrid.set_matrix(rows_.view(), problem_.rows.block_size);
    } else {
      solvers_->multigrid.set_values(rows_.view());
    }
    solvers_->krylov.set_device_matrix(rows_.view(), !is_new);
  }

  void solve() override {
    const KrylovSettings settings{.relative_tolerance = problem_.tolerance.relative,
                                  .absolute_tolerance = problem_.tolerance.absolute,
                                  .max_iterations = problem_.max_iterations,
                                  .fall_back = false};
    last_ = solvers_->krylov.solve(settings, b_.data(), x_.data(), solvers_->multigrid.as_preconditioner());
  }

  void forget() override { solvers_.reset(); }
  void change_values() override { rows_.change_values(); }

  MultigridOutcome outcome() const override {
    return {x_.to_host(), last_.most_iterations, last_.failed_members > 0 ? "it did not converge" : ""};
  }

  void describe(Measurement& measurement) const override {
    const AmgSummary& summary = solvers_->multigrid.summary();
    add_hierarchy(measurement, std::ssize(summary.levels), summary.operator_complexity);
  }

 private:
  struct Solvers {
    explicit Solvers(Method method) : krylov(device(), world(), method, plugin::gpu_aware_mpi()) {}
    AmgSolver multigrid{device(), world()};
    KrylovSolver krylov;
  };

  const MultigridProblem& problem_;
  DeviceRows rows_{problem_.rows};
  Array<Scalar> b_{device(), "b", problem_.b};
  Array<Scalar> x_{device(), "x", problem_.b};
  std::optional<Solvers> solvers_;
  SolveSummary last_;
};

/// The command line overrides them.
void set_usual_options(std::string_view preconditioner) {
  constexpr std::pair<const char*, const char*> options[] = {
      {"-pc_gamg_reuse_interpolation", "true"},     {"-pc_hypre_boomeramg_coarsen_type", "HMIS"},
      {"-pc_hypre_boomeramg_interp_type", "ext+i"}, {"-pc_hypre_boomeramg_P_max", "4"},
      {"-pc_hypre_boomeramg_agg_nl", "1"},          {"-pc_hypre_boomeramg_no_CF", "true"}};
  for (const auto& [name, value] : options) {
    if (std::string_view(name).find(preconditioner) == std::string_view::npos) continue;
    PetscBool given = PETSC_FALSE;
    must(PetscOptionsHasName(nullptr, nullptr, name, &given));
    if (!given) must(PetscOptionsSetValue(nullptr, name, value));
  }
}

void attach_rigid_body_modes(Mat matrix, const std::vector<Scalar>& coordinates) {
  const Owned<Vec> nodes = make_vector(coordinates, VECSTANDARD);
  must(VecSetBlockSize(nodes.get(), 3));
  MatNullSpace modes = nullptr;
  must(MatNullSpaceCreateRigidBody(nodes.get(), &modes));
  must(MatSetNearNullSpace(matrix, Owned<MatNullSpace>(modes).get()));
}

class PetscContender final : public MultigridContender {
 public:
  PetscContender(MultigridProblem& problem, const PetscMultigrid& choice)
      : choice_(choice),
        variant_{problem.variant.method, {"", "", choice.preconditioner}},
        matrix_(make_matrix(problem.rows, choice.matrix, true)) {
    set_usual_options(choice.preconditioner);
    if (problem.rows.kind != MatrixKind::general) {
      for (const MatOption option : {MAT_SPD, MAT_SPD_ETERNAL}) must(MatSetOption(matrix_.get(), option, PETSC_TRUE));
    }
    if (problem.coordinates) attach_rigid_body_modes(matrix_.get(), *problem.coordinates);
    const VecType type = std::string_view(choice.matrix) == MATAIJ ? VECSTANDARD : VECSHEAF;
    b_ = make_vector(problem.b, type);
    x_ = make_vector(problem.b, type);
  }

  void set_up() override {
    if (!solver_) {
      solver_ = variant_.make_solver(matrix_.get(), !choice_.has_own_method);
      if (choice_.has_own_method) must(KSPSheafSetFallback(solver_.get(), PETSC_FALSE));
    }
    // Without this, new values would be set up in the solve.
    must(KSPSetOperators(solver_.get(), matrix_.get(), matrix_.get()));
    must(KSPSetUp(solver_.get()));
  }

  void solve() override { must(KSPSolve(solver_.get(), b_.get(), x_.get())); }
  void forget() override { solver_.reset(); }
  void change_values() override { must(MatScale(matrix_.get(), factor_ = 1 / factor_)); }

  MultigridOutcome outcome() const override {
    PetscInt iterations = 0;
    KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
    must(KSPGetIterationNumber(solver_.get(), &iterations));
    must(KSPGetConvergedReason(solver_.get(), &reason));
    return {values_of(x_.get()), iterations, reason > 0 ? "" : KSPConvergedReasons[reason]};
  }

  void describe(Measurement& measurement) const override {
    if (std::string_view(choice_.preconditioner) != PCGAMG) return;
    PetscInt levels = 0;
    PetscReal grid_complexity = 0;
    PetscReal complexity = 0;
    must(PCMGGetLevels(preconditioner_of(solver_.get()), &levels));
    must(PCMGGetGridComplexity(preconditioner_of(solver_.get()), &grid_complexity, &complexity));
    add_hierarchy(measurement, levels, complexity);
  }

 private:
  PetscMultigrid choice_;
  Variant variant_;
  Owned<Mat> matrix_;
  Owned<Vec> b_;
  Owned<Vec> x_;
  Owned<KSP> solver_;
  Scalar factor_ = 0.5;
};

}  // namespace

MultigridProblem::MultigridProblem(Rows& given, const std::string& name)
    : rows(given),
      plain(make_matrix(rows, MATAIJ)),
      variant(choose_families({rows.kind == MatrixKind::general ? "gmres" : "cg"}, {"none"}, true)[0][0]),
      b(rows.local.rows(), 1) {
  const Owned<KSP> solver = variant.make_solver(plain.get(), true);
  tolerance = tolerance_of(solver.get());
  PetscInt limit = 0;
  must(KSPGetTolerances(solver.get(), nullptr, nullptr, nullptr, &limit));
  max_iterations = limit;
  if (name.starts_with("elasticity:")) {
    const std::vector<Scalar> all = problems::cube_coordinates(rows.side);
    coordinates.emplace(all.begin() + rows.first_column, all.begin() + rows.first_column + rows.own_columns);
    // The load of ex56, along x and y on all but the clamped face.
    for (std::size_t i = 0; i < b.size(); ++i) b[i] = (*coordinates)[i / 3 * 3 + 2] > 0 ? Scalar((i + 1) % 3) : 0;
  } else if (rows.side == 0 || name.starts_with("jumps:")) {
    // With ones, rounding alone could keep the residual of such a matrix above the tolerance.
    std::vector<Scalar> x = problems::random_vector(rows.own_columns, 1, rows.first_column);
    for (Scalar& value : x) value += 1;
    b = image_under(plain.get(), x);
  }
}

std::unique_ptr<MultigridContender> library_multigrid(MultigridProblem& problem) {
  return std::make_unique<LibraryMultigrid>(problem);
}

std::unique_ptr<MultigridContender> petsc_multigrid(MultigridProblem& problem, const PetscMultigrid& choice) {
  return std::make_unique<PetscContender>(problem, choice);
}

}  // namespace sheaf::bench
