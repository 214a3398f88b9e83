// Solves on a GPU whose memory is really full. It would harm the card's other users, so it needs -fill_gpu.
#include "kernels/backend/error.hpp"
#include "tests/allocation/system.hpp"
#include "tests/plugin/systems.hpp"

namespace sheaf::test {
namespace {

using Ballast = std::vector<Array<char>>;

void take_all(Ballast& ballast, std::size_t bytes) {
  try {
    while (true) ballast.emplace_back(device(), "ballast", bytes);
  } catch (const Error& error) {
    EXPECT_EQ(error.cause(), Error::Cause::out_of_memory);
  }
}

class FullGpu : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Each, FullGpu, testing::Values("jacobi", PCSHEAFSOR, PCSHEAFILU, PCSHEAFLINE, PCSHEAFAMG),
                         [](const auto& info) { return info.param; });

TEST_P(FullGpu, SolveFailsUntilThereIsRoom) {
  PetscBool fills = PETSC_FALSE;
  ok(PetscOptionsGetBool(nullptr, nullptr, "-fill_gpu", &fills, nullptr));
  if (!fills || !device().is_gpu()) GTEST_SKIP() << "needs a GPU and -fill_gpu";
  const Sparse entries = grid(200, 200);
  const auto solve_with = [&](const std::function<void(const std::function<PetscErrorCode()>&)>& drive) {
    const Options options(std::string("-ksp_type sheafcg -ksp_max_it 20 -pc_type ") + GetParam());
    const Held<Mat> a = make_matrix(MATAIJSHEAF, entries);
    const Held<Vec> b = make_vector(VECSHEAF, random_values(entries.rows, 1));
    const Held<Vec> x = make_vector(VECSHEAF, Values(entries.rows));
    Held<KSP> solver;
    ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
    ok(KSPSetOperators(solver, a, a));
    ok(KSPSetFromOptions(solver));
    drive([&] { return KSPSolve(solver, b, x); });
    return values_of(x);
  };
  const auto undisturbed = [&] { return solve_with([](const auto& solve) { ok(solve()); }); };
  // One rank also meets kernels that there is no room to load.
  if (ranks() > 1) undisturbed();

  int failures = 0;
  const Values actual = solve_with([&](const auto& solve) {
    constexpr std::size_t step = 512 << 10;
    Ballast steps;
    Ballast rest;
    if (rank() == 0) {
      for (int k = 0; k < 200; ++k) steps.emplace_back(device(), "ballast", step);
      for (std::size_t bytes = std::size_t{1} << 32; bytes >= step / 8; bytes /= 4) take_all(rest, bytes);
    }
    for (world().agree(); failures < 300; ++failures) {
      const Raised raised = error_of(solve);
      EXPECT_FALSE(world().any(raised.code == 0) && raised.code != 0) << "the ranks disagree";
      if (raised.code == 0) return;
      EXPECT_EQ(raised.code, PETSC_ERR_MEM) << raised.message;
      steps.empty() ? rest.clear() : steps.pop_back();
      device().fence();
    }
  });
  ok(PetscPrintf(PETSC_COMM_WORLD, "%s: %d failures\n", GetParam(), failures));
  EXPECT_GT(failures, 0);
  EXPECT_TRUE(close(actual, undisturbed(), 0));
}

}  // namespace
}  // namespace sheaf::test
