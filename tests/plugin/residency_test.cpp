// PETSc's own solvers stay on the device: more iterations bring more of Sheaf's products, and no more transfers.
#include <petscdmda.h>
#include <petscsnes.h>

#include "tests/plugin/systems.hpp"

namespace sheaf::test {
namespace {

struct Work {
  int transfers;
  int products;
  Values x;
};

/// `solve` takes the matrix type and a number of iterations, and returns the iterate.
void expect_resident(const std::function<Values(MatType, int)>& solve) {
  const auto measure = [&](int iterations) {
    const int transfers = vector_transfers() + count_of("SheafMatToDevice");
    const int products = count_of("SheafMatMult");
    Values x = solve(MATAIJSHEAF, iterations);
    return Work{vector_transfers() + count_of("SheafMatToDevice") - transfers, count_of("SheafMatMult") - products, x};
  };
  const Work few = measure(4);
  const Work many = measure(8);
  EXPECT_EQ(many.transfers, few.transfers);
  EXPECT_GT(many.products, few.products);
  EXPECT_TRUE(close(many.x, solve(MATAIJ, 8), 1e-8));
}

class Residency : public testing::TestWithParam<const char*> {};

TEST_P(Residency, KrylovMethodWithJacobi) {
  const Sparse entries = grid(12, 11);
  expect_resident([&](MatType type, int iterations) {
    const std::string options = "-pc_type jacobi -ksp_gmres_restart 6 -ksp_chebyshev_eigenvalues 0.1,2 -ksp_type " +
                                std::string(GetParam()) + " -ksp_max_it " + std::to_string(iterations);
    return solve(make_solver(make_matrix(type, entries), options), random_values(entries.rows, 1)).x;
  });
}

INSTANTIATE_TEST_SUITE_P(Each, Residency,
                         testing::Values("cg", "gmres", "fgmres", "lgmres", "bcgs", "bcgsl", "fbcgs", "bicg", "cgs",
                                         "cr", "tfqmr", "minres", "gcr", "fcg", "pipecg", "pipecr", "groppcg",
                                         "pipebcgs", "pgmres", "richardson", "chebyshev"),
                         [](const auto& tested) { return tested.param; });

TEST(ResidencyOf, SheafSolvers) {
  for (const std::string options :
       {"sheafcg -pc_type jacobi", "sheafbcgs -pc_type none", "sheafcg -pc_type jacobi -pc_jacobi_abs"}) {
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, grid(12, 11));
    ok(MatMult(matrix, make_vector(VECSHEAF, Values(132)), make_vector(VECSHEAF, Values(132))));
    std::vector<int> transfers;
    for (const char* iterations : {"3", "9"}) {
      const int before = vector_transfers();
      solve(make_solver(matrix, "-ksp_type " + options + " -ksp_max_it " + iterations), random_values(132, 1));
      transfers.push_back(vector_transfers() - before);
    }
    EXPECT_EQ(transfers[0], transfers[1]) << options;
  }
}

TEST(ResidencyOf, GeometricMultigrid) {
  expect_resident([](MatType type, int iterations) {
    constexpr int points = 65;
    const Options options(
        "-ksp_type richardson -ksp_rtol 1e-30 -pc_type mg -pc_mg_levels 3 -pc_mg_galerkin -mg_levels_pc_type jacobi "
        "-mg_levels_ksp_max_it 1 -mg_coarse_ksp_type richardson -mg_coarse_ksp_max_it 2 -mg_coarse_pc_type jacobi "
        "-mg_levels_ksp_chebyshev_eigenvalues 0.5,2 -ksp_max_it " +
        std::to_string(iterations));
    Held<DM> line;
    Held<Mat> matrix;
    Held<KSP> solver;
    ok(DMDACreate1d(PETSC_COMM_WORLD, DM_BOUNDARY_NONE, points, 1, 1, nullptr, line.address()));
    ok(DMSetMatType(line, type));
    ok(DMSetVecType(line, type == std::string(MATAIJ) ? VECSTANDARD : VECSHEAF));
    ok(DMSetUp(line));
    ok(DMCreateMatrix(line, matrix.address()));
    add_entries(matrix, grid(points, 1));
    ok(MatShift(matrix, -2));
    ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
    ok(KSPSetDM(solver, line));
#if PETSC_VERSION_GE(3, 25, 0)
    ok(KSPSetDMActive(solver, KSP_DMACTIVE_ALL, PETSC_FALSE));
#else
    ok(KSPSetDMActive(solver, PETSC_FALSE));
#endif
    ok(KSPSetOperators(solver, matrix, matrix));
    ok(KSPSetFromOptions(solver));
    return solve(solver, random_values(points, 1)).x;
  });
}

/// A x + x^2 - 1
PetscErrorCode nonlinear_residual(SNES /*solver*/, Vec x, Vec result, void* matrix) {
  PetscFunctionBegin;
  PetscCall(VecPointwiseMult(result, x, x));
  PetscCall(MatMultAdd(static_cast<Mat>(matrix), x, result, result));
  PetscFunctionReturn(VecShift(result, -1));
}

TEST(ResidencyOf, NonlinearSolvers) {
  if (PetscDefined(USE_DEBUG)) GTEST_SKIP() << "a debugging SNES looks for NaN in each iterate, on the host";
  for (const std::string method : {"newtonls", "newtonls -snes_mf_operator", "ngmres", "anderson"}) {
    SCOPED_TRACE(method);
    expect_resident([&](MatType type, int iterations) {
      const Options options(
          "-snes_rtol 1e-30 -snes_stol 0 -ksp_type cg -ksp_max_it 1 -ksp_convergence_test skip "
          "-pc_type jacobi -mat_mffd_err 1e-3 -snes_type " +
          method + " -snes_max_it " + std::to_string(iterations));
      const Held<Mat> matrix = make_matrix(type, grid(7, 6));
      Held<Vec> x;
      Held<Vec> residual;
      Held<SNES> solver;
      ok(MatCreateVecs(matrix, x.address(), residual.address()));
      ok(SNESCreate(PETSC_COMM_WORLD, solver.address()));
      ok(SNESSetFunction(solver, residual, nonlinear_residual, Mat(matrix)));
      const auto keep_jacobian = [](SNES, Vec, Mat applied, Mat stored, void*) {
        if (applied == stored) return PetscErrorCode{};
        PetscCall(MatAssemblyBegin(applied, MAT_FINAL_ASSEMBLY));
        return MatAssemblyEnd(applied, MAT_FINAL_ASSEMBLY);
      };
      ok(SNESSetJacobian(solver, matrix, matrix, keep_jacobian, nullptr));
      ok(SNESSetFromOptions(solver));
      ok(SNESSolve(solver, nullptr, x));
      return values_of(x);
    });
  }
}

}  // namespace
}  // namespace sheaf::test
