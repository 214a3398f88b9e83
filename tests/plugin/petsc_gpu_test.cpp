// A PETSc built with CUDA: Sheaf takes its vectors and dense matrices where they lie, and its matrices as operators.
#include <petscdevice.h>

#include "tests/plugin/systems.hpp"

namespace sheaf::test {
namespace {

#ifdef PETSC_HAVE_CUDA
bool has_cuda() {
  return error_of([] { return PetscDeviceInitialize(PETSC_DEVICE_CUDA); }).code == 0;
}
double copies_by_petsc() { return petsc_ctog_ct + petsc_gtoc_ct; }
#else
bool has_cuda() { return false; }
double copies_by_petsc() { return 0; }
#endif

bool shares_the_gpu() {
  const char* device = nullptr;
  ok(SheafGetDeviceName(&device));
  return contains(device, "(CUDA)") || contains(device, "(Kokkos)");
}

/// The first call may set up, and move operands to the GPU.
void expect_no_copies(const std::function<void()>& work) {
  work();
  const double by_petsc = copies_by_petsc();
  const int by_sheaf = vector_transfers();
  work();
  if (!shares_the_gpu()) return;
  EXPECT_EQ(copies_by_petsc(), by_petsc);
  EXPECT_EQ(vector_transfers(), by_sheaf);
}

Values scaled(Values values, double factor) {
  for (double& value : values) value *= factor;
  return values;
}

Values column_of(Mat matrix, int column) {
  Held<Vec> vector;
  ok(MatCreateVecs(matrix, nullptr, vector.address()));
  ok(MatGetColumnVector(matrix, vector, column));
  return values_of(vector);
}

/// Not acts_as(), since aijcusparse's MatMultTransposeAdd() adds in the result's old values.
void expect_multiple_of(const Sparse& entries, double factor, Mat matrix) {
  const Values input = random_values(entries.columns, 2);
  Held<Vec> x;
  Held<Vec> y;
  ok(MatCreateVecs(matrix, x.address(), y.address()));
  assign(x, input);
  ok(MatMult(matrix, x, y));
  EXPECT_TRUE(close(values_of(y), scaled(entries.times(input), factor)));
  ok(MatMultTranspose(matrix, x, y));
  EXPECT_TRUE(close(values_of(y), scaled(entries.transposed().times(input), factor)));
}

class PetscGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_cuda()) GTEST_SKIP() << "needs a PETSc built with CUDA, and a GPU";
    b = make_vector(VECCUDA, right);
    x = make_vector(VECCUDA, Values(right.size(), NAN));
  }

  /// Column k is k + 1 times `right`.
  Held<Mat> columns(int count) const {
    Sparse all{entries.rows, count};
    for (int row = 0; row < all.rows; ++row) {
      for (int k = 0; k < count; ++k) all.entries.push_back({row, k, (k + 1) * right[row]});
    }
    return make_matrix(MATDENSECUDA, all);
  }

  void expect_solves(KSP solver, double factor = 1) const {
    ok(KSPSolve(solver, b, x));
    EXPECT_TRUE(close(scaled(values_of(x), factor), direct_solution(entries, right), 1e-7));
  }

  const Sparse entries = grid(12, 11);
  const Values right = random_values(entries.rows, 1);
  Held<Vec> b;
  Held<Vec> x;
};

TEST_F(PetscGpu, MatrixOperationsCopyNothing) {
  const Sparse upwind = grid(12, 11, 0.5);
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, upwind);
  const Held<Mat> plain = make_matrix(MATAIJ, upwind);
  const Held<Vec> host_b = make_vector(VECSTANDARD, right);
  const Held<Vec> host_x = make_vector(VECSTANDARD, right);
  using Operation = PetscErrorCode (*)(Mat, Vec, Vec);
  for (const Operation operation : std::initializer_list<Operation>{
           MatMult, MatMultTranspose, [](Mat a, Vec in, Vec out) { return MatMultAdd(a, in, in, out); },
           [](Mat a, Vec in, Vec out) { return MatMultTransposeAdd(a, in, out, out); },
           [](Mat a, Vec in, Vec out) { return MatResidual(a, in, in, out); },
           [](Mat a, Vec, Vec out) { return MatGetDiagonal(a, out); },
           [](Mat a, Vec in, Vec out) { return MatSOR(a, in, 1, SOR_LOCAL_SYMMETRIC_SWEEP, 0, 1, 1, out); }}) {
    expect_no_copies([&] { ok(operation(matrix, b, x)); });
    for (int call = 0; call < 2; ++call) ok(operation(plain, host_b, host_x));
    EXPECT_TRUE(close(x, host_x));
  }
}

TEST_F(PetscGpu, SolversCopyNothing) {
  for (const MatType type : {MATAIJSHEAF, MATAIJCUSPARSE}) {
    const Held<Mat> matrix = make_matrix(type, entries);
    for (const std::string options :
         {"sheafcg -pc_type jacobi", "sheafbcgs -pc_type sheafilu", "sheafgmres -pc_type sheafsor",
          "sheafidr -pc_type none", "sheafcg -pc_type sheafamg", "preonly -pc_type sheaflu", "cg -pc_type sheafsor",
          "cg -pc_type sheafamg", "bcgs -pc_type sheafline", "richardson -pc_type sheafsor -ksp_max_it 2000"}) {
      SCOPED_TRACE(type + (" " + options));
      // PETSc's methods take their work vectors from the matrix.
      if (!options.starts_with("sheaf")) ok(MatSetVecType(matrix, VECCUDA));
      const Held<KSP> solver = make_solver(matrix, "-ksp_type " + options);
      // The halos of aijcusparse may pass through the host.
      if (ranks() == 1 || is_sheaf(matrix)) expect_no_copies([&] { ok(KSPSolve(solver, b, x)); });
      expect_solves(solver);
    }
  }
}

TEST_F(PetscGpu, PetscsPreconditionersServeSheafsSolvers) {
  for (const MatType type : {MATAIJSHEAF, MATAIJCUSPARSE}) {
    for (const std::string preconditioner : {"gamg", "asm", "jacobi -pc_jacobi_type rowmax"}) {
      SCOPED_TRACE(type + (" " + preconditioner));
      const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
      if (type == std::string(MATAIJCUSPARSE)) ok(MatSetVecType(matrix, VECCUDA));
      expect_solves(make_solver(matrix, "-ksp_type sheafgmres -pc_type " + preconditioner, make_matrix(type, entries)));
    }
  }
}

TEST_F(PetscGpu, PetscsSolversTakeAijsheafWithEitherDefaultVector) {
  for (const VecType type : {VECSHEAF, VECCUDA}) {
    const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
    ok(MatSetVecType(matrix, type));
    for (const std::string preconditioner : {"jacobi", "gamg"}) {
      SCOPED_TRACE(type + (" " + preconditioner));
      expect_solves(make_solver(matrix, "-ksp_type cg -pc_type " + preconditioner));
    }
  }
}

TEST_F(PetscGpu, ShellGetsVectorsOfTheSolutionsType) {
  Held<Mat> shell;
  ok(MatConvert(make_matrix(MATAIJCUSPARSE, entries), MATSHELL, MAT_INITIAL_MATRIX, shell.address()));
  ok(MatSetVecType(shell, VECSTANDARD));
  expect_solves(make_solver(shell, "-ksp_type sheafcg -pc_type none"));
}

TEST_F(PetscGpu, MonitorSeesEachIterate) {
  const Held<KSP> solver = make_solver(make_matrix(MATAIJSHEAF, entries), "-ksp_type sheafcg -pc_type jacobi");
  std::vector<Values> iterates;
  const auto keep = [](KSP ksp, PetscInt, PetscReal, void* list) {
    Vec iterate = nullptr;
    const PetscErrorCode code = KSPBuildSolution(ksp, nullptr, &iterate);
    static_cast<std::vector<Values>*>(list)->push_back(values_of(iterate));
    return code;
  };
  ok(KSPMonitorSet(solver, keep, &iterates, nullptr));
  expect_solves(solver);
  EXPECT_GT(iterates.size(), 10);
  EXPECT_NE(iterates.at(4), iterates.at(5));
  EXPECT_TRUE(close(iterates.back(), values_of(x), 1e-7));
}

TEST_F(PetscGpu, SheafVectorsComputeWithItsVectors) {
  const Held<Vec> own = make_vector(VECSHEAF, right);
  double product = 0;
  expect_no_copies([&] {
    ok(VecWAXPY(own, 2, b, b));
    ok(VecCopy(own, x));
    ok(VecAXPY(own, 1, x));
    ok(VecSwap(own, x));
    ok(VecDot(own, b, &product));
  });
  EXPECT_TRUE(close(values_of(own), scaled(right, 3)));
  EXPECT_TRUE(close(values_of(x), scaled(right, 6)));
  EXPECT_NEAR(product, 3 * std::inner_product(right.begin(), right.end(), right.begin(), 0.0), 1e-11);

  // With one of PETSc's first, these are PETSc's routines.
  ok(VecScale(own, 2));
  ok(VecAXPY(x, 1, own));
  ok(VecCopy(x, own));
  ok(VecScale(own, 0.5));
  EXPECT_TRUE(close(values_of(own), scaled(right, 6)));
}

// Each library's queue is long when the other needs its result. -root_device_context_stream_type moves PETSc's.
TEST_F(PetscGpu, QueuesFollowEachOther) {
  const Values ones(4'000'000, 1);
  const Held<Vec> own = make_vector(VECSHEAF, ones);
  const Held<Vec> theirs = make_vector(VECCUDA, ones);
  const auto keep_busy = [](Vec vector) {
    for (int step = 0; step < (shares_the_gpu() ? 200 : 2); ++step) ok(VecScale(vector, -1));
    ok(VecScale(vector, 2));
  };
  for (int round = 0; round < 2; ++round) {
    keep_busy(theirs);
    ok(VecAXPY(own, 1, theirs));
    keep_busy(own);
    ok(VecAXPY(own, 1, theirs));
    ok(VecSet(theirs, 0));
    keep_busy(own);
    ok(VecCopy(own, theirs));
    ok(VecScale(theirs, 0.5));
  }
  EXPECT_TRUE(close(values_of(theirs), scaled(ones, 80), 0));
}

TEST_F(PetscGpu, BoundAndRetypedVectors) {
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  ok(VecBindToCPU(x, PETSC_TRUE));
  move_to_device(b);
  ok(MatMult(matrix, b, x));
  EXPECT_TRUE(close(values_of(x), entries.times(right)));
  ok(VecBindToCPU(x, PETSC_FALSE));
  for (const VecType type : {VECSHEAF, VECCUDA}) {
    ok(VecSetType(b, type));
    assign(b, right);
    move_to_device(b);
    ok(MatMult(matrix, b, x));
    ok(VecCopy(x, b));
    EXPECT_TRUE(close(values_of(b), entries.times(right)));
  }
}

TEST_F(PetscGpu, DenseColumnsCopyNothing) {
  if (PETSC_VERSION_LT(3, 19, 0)) GTEST_SKIP() << "needs PETSc 3.19";
  const Held<Mat> matrix = make_matrix(MATAIJSHEAF, entries);
  const Held<Mat> given = columns(3);
  Held<Mat> result;
  ok(MatMatMult(matrix, given, MAT_INITIAL_MATRIX, PETSC_DEFAULT, result.address()));
  expect_no_copies([&] { ok(MatMatMult(matrix, given, MAT_REUSE_MATRIX, PETSC_DEFAULT, result.address())); });
  EXPECT_TRUE(close(column_of(result, 2), scaled(entries.times(right), 3)));
  for (const std::string options : {"sheafcg -pc_type jacobi", "preonly -pc_type sheaflu"}) {
    SCOPED_TRACE(options);
    const Held<KSP> solver = make_solver(matrix, "-ksp_type " + options);
    const Held<Mat> solutions = columns(3);
    expect_no_copies([&] { ok(KSPMatSolve(solver, given, solutions)); });
    EXPECT_TRUE(close(column_of(solutions, 2), scaled(direct_solution(entries, right), 3), 1e-7));
  }
}

TEST_F(PetscGpu, OperatorsChangedOnTheGpuAreSeen) {
  for (const std::string options : {"sheafcg -pc_type jacobi", "preonly -pc_type sheaflu"}) {
    for (const MatType type : {MATAIJCUSPARSE, MATDENSECUDA}) {
      SCOPED_TRACE(type + (" " + options));
      const Held<Mat> matrix = make_matrix(type, entries);
      const Held<KSP> solver = make_solver(matrix, "-ksp_type " + options);
      expect_solves(solver);
      ok(MatScale(matrix, 2));
      expect_solves(solver, 2);
      ok(MatAXPY(matrix, 3, make_matrix(type, entries), SAME_NONZERO_PATTERN));
      expect_solves(solver, 5);
    }
    const Held<Mat> matrix = make_matrix(MATAIJCUSPARSE, entries);
    const Values values = preallocate_coordinates(matrix, entries);
    ok(MatSetValuesCOO(matrix, values.data(), INSERT_VALUES));
    const Held<KSP> solver = make_solver(matrix, "-ksp_type " + options);
    for (const double times : {2, 3}) {
      ok(MatSetValuesCOO(matrix, values.data(), ADD_VALUES));
      expect_solves(solver, times);
    }
  }
}

TEST_F(PetscGpu, ConversionsKeepValuesAndDefaultVectors) {
  const Sparse upwind = grid(12, 11, 0.5);
  for (const auto& [from, to, vector_type] :
       {std::array{MATAIJCUSPARSE, MATAIJSHEAF, "sheaf"}, std::array{MATAIJSHEAF, MATAIJCUSPARSE, "cuda"}}) {
    SCOPED_TRACE(to);
    Held<Mat> matrix = make_matrix(from, upwind);
    Held<Mat> copy;
    ok(MatScale(matrix, 2));
    ok(MatConvert(matrix, to, MAT_INITIAL_MATRIX, copy.address()));
    expect_multiple_of(upwind, 2, copy);
    ok(MatScale(matrix, 2));
    ok(MatConvert(matrix, to, MAT_REUSE_MATRIX, copy.address()));
    ok(MatConvert(matrix, to, MAT_INPLACE_MATRIX, matrix.address()));
    for (Mat converted : {Mat(copy), Mat(matrix)}) {
      Held<Vec> vector;
      Held<IS> own_rows;
      Held<Mat> part;
      PetscInt first = 0;
      PetscInt end = 0;
      ok(MatCreateVecs(converted, vector.address(), nullptr));
      EXPECT_TRUE(contains(type_of(converted), to));
      EXPECT_TRUE(contains(type_of(vector), vector_type));
      expect_multiple_of(upwind, 4, converted);
      ok(MatGetOwnershipRange(converted, &first, &end));
      ok(ISCreateStride(PETSC_COMM_WORLD, end - first, first, 1, own_rows.address()));
      ok(MatCreateSubMatrix(converted, own_rows, own_rows, MAT_INITIAL_MATRIX, part.address()));
      expect_multiple_of(upwind, 4, part);
    }
  }
}

TEST_F(PetscGpu, SheafVectorInPetscsKernelsIsAnError) {
  const Held<Mat> matrix = make_matrix(MATAIJCUSPARSE, entries);
  const Held<Vec> own = make_vector(VECSHEAF, right);
  PetscReal norm = 0;
  const Raised raised = error_of([&] {
    const PetscErrorCode code = MatMult(matrix, b, own);
    return code != 0 ? code : VecNorm(own, NORM_2, &norm);
  });
  EXPECT_NE(raised.code, 0);
  EXPECT_TRUE(contains(raised.message, "sheaf"));
}

}  // namespace
}  // namespace sheaf::test
