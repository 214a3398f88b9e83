// Lack of memory in the calls of a PETSc program.
#include "plugin/runtime.hpp"
#include "tests/allocation/heap.hpp"
#include "tests/allocation/trials.hpp"
#include "tests/plugin/batch_matrix_support.hpp"

namespace sheaf::test {
namespace {

using Kind = Trial::Kind;

Held<Vec> vector_for(Mat matrix, unsigned seed, VecType type = VECSHEAF) {
  PetscInt rows = 0;
  PetscInt own_rows = 0;
  ok(MatGetSize(matrix, &rows, nullptr));
  ok(MatGetLocalSize(matrix, &own_rows, nullptr));
  return make_vector(type, random_values(rows, seed), own_rows);
}

Held<Mat> columns_for(Mat matrix, int count) {
  PetscInt rows = 0;
  ok(MatGetLocalSize(matrix, &rows, nullptr));
  Held<Mat> columns;
  ok(MatCreateDense(PETSC_COMM_WORLD, rows, PETSC_DECIDE, PETSC_DETERMINE, count, nullptr, columns.address()));
  PetscScalar* values = nullptr;
  ok(MatDenseGetArray(columns, &values));
  std::ranges::copy(random_values(rows * count, rank()), values);
  ok(MatDenseRestoreArray(columns, &values));
  ok(MatAssemblyBegin(columns, MAT_FINAL_ASSEMBLY));
  ok(MatAssemblyEnd(columns, MAT_FINAL_ASSEMBLY));
  return columns;
}

void record(Trial& trial, Mat matrix) {
  for (const auto& [row, column, value] : entries_of(matrix).entries) trial.record({1.0 * row, 1.0 * column, value});
}

TEST(Vectors, Arithmetic) {
  fail_each_allocation([](Trial& trial) {
    std::vector<Held<Vec>> held;
    std::vector<Vec> v;
    for (unsigned k = 0; k < 60; ++k) v.push_back(held.emplace_back(make_vector(VECSHEAF, random_values(9, k))));
    const Held<Vec> plain = make_vector(VECSTANDARD, random_values(9, 99));
    Values results(50, 0.5);
    trial.attempt([&] { return VecAXPY(v[0], 2, v[1]); }, Kind::local);
    trial.attempt([&] { return VecAXPY(v[0], 2, plain); }, Kind::local);
    trial.attempt([&] { return VecPointwiseMult(v[2], v[3], v[0]); }, Kind::local);
    trial.attempt([&] { return VecSwap(v[4], v[5]); }, Kind::local);
    trial.attempt([&] { return VecDot(v[6], v[7], &results[0]); });
    trial.attempt([&] { return VecDot(v[6], plain, &results[1]); });
    trial.attempt([&] { return VecNorm(v[8], NORM_2, &results[2]); });
    trial.attempt([&] { return VecNorm(v[9], NORM_INFINITY, &results[3]); });
    trial.attempt([&] { return VecMax(v[10], nullptr, &results[4]); });
    trial.attempt([&] { return VecMin(v[11], nullptr, &results[5]); });
    trial.attempt([&] { return VecMDot(v[12], 40, &v[13], &results[6]); });
    trial.repeat([&] { return VecDot(v[6], v[7], &results[0]); });
    trial.repeat([&] { return VecAXPY(v[0], 2, v[1]); });
    trial.record(results);
    for (int k = 0; k < 6; ++k) trial.record(v[k]);
  });
}

class Vectorwise : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Matrices, Vectorwise, testing::Values(VECSHEAF, VECSTANDARD),
                         [](const auto& info) { return info.param; });

TEST_P(Vectorwise, Products) {
  fail_each_allocation([](Trial& trial) {
    const Sparse entries = grid(5, 5, 1);
    const Held<Mat> a = make_matrix(MATAIJSHEAF, entries);
    const Held<Vec> x = vector_for(a, 1, GetParam());
    for (unsigned round = 0; round < 2; ++round) {
      const Held<Vec> y = vector_for(a, 2, GetParam());
      const Held<Vec> z = vector_for(a, 3, GetParam());
      trial.attempt([&] { return MatMult(a, x, y); });
      trial.attempt([&] { return MatMultTransposeAdd(a, x, y, z); });
      trial.repeat([&] { return MatMult(a, x, y); });
      trial.repeat([&] { return MatMultTransposeAdd(a, x, y, z); });
      trial.record(z);
      trial.attempt([&] { return MatGetDiagonal(a, y); }, Kind::local);
      trial.record(y);
      add_entries(a, entries);
    }
    record(trial, a);
  });
}

TEST(Matrices, Relaxation) {
  if (plugin::device().shares_host_memory()) GTEST_SKIP() << "a CPU keeps PETSc's routine";
  fail_each_allocation([](Trial& trial) {
    const Held<Mat> a = make_matrix(MATAIJSHEAF, grid(5, 5));
    const Held<Vec> b = vector_for(a, 1);
    const Held<Vec> x = vector_for(a, 2);
    const auto sweep = MatSORType(SOR_LOCAL_SYMMETRIC_SWEEP | SOR_ZERO_INITIAL_GUESS);
    for (int k = 0; k < 2; ++k) trial.attempt([&] { return MatSOR(a, b, 1, sweep, 0, 2, 1, x); });
    trial.record(x);
  });
}

class MatrixProduct : public testing::TestWithParam<MatProductType> {};
INSTANTIATE_TEST_SUITE_P(Matrices, MatrixProduct,
                         testing::Values(MATPRODUCT_AB, MATPRODUCT_AtB, MATPRODUCT_ABt, MATPRODUCT_PtAP),
                         [](const auto& info) { return MatProductTypes[info.param]; });

TEST_P(MatrixProduct, Sparse) {
  fail_each_allocation([](Trial& trial) {
    const Sparse entries = grid(4, 4, 1);
    const Held<Mat> a = make_matrix(MATAIJSHEAF, entries);
    const Held<Mat> b = make_matrix(MATAIJSHEAF, random_sparse(16, 16, 2, 1));
    Held<Mat> c;
    ok(MatProductCreate(a, b, nullptr, c.address()));
    ok(MatProductSetType(c, GetParam()));
    ok(MatProductSetFromOptions(c));
    trial.attempt([&] { return MatProductSymbolic(c); });
    trial.attempt([&] { return MatProductNumeric(c); });
    add_entries(a, entries);
    trial.attempt([&] { return MatProductNumeric(c); });
    record(trial, c);
    add_entries(a, {16, 16, {{0, 15, 1}, {15, 2, 1}}});
    trial.attempt([&] { return MatProductNumeric(c); });
    for (Mat matrix : {Mat(a), Mat(b), Mat(c)}) record(trial, matrix);
  });
}

TEST(Matrices, DenseProduct) {
  fail_each_allocation([](Trial& trial) {
    const Held<Mat> a = make_matrix(MATAIJSHEAF, grid(4, 4, 1));
    const Held<Mat> x = columns_for(a, 3);
    for (const MatProductType type : {MATPRODUCT_AB, MATPRODUCT_AtB}) {
      Held<Mat> y;
      ok(MatProductCreate(a, x, nullptr, y.address()));
      ok(MatProductSetType(y, type));
      ok(MatProductSetFromOptions(y));
      ok(MatProductSymbolic(y));
      trial.attempt([&] { return MatProductNumeric(y); });
      record(trial, y);
    }
  });
}

TEST(Matrices, Transpose) {
  fail_each_allocation([](Trial& trial) {
    const Held<Mat> a = make_matrix(MATAIJSHEAF, grid(4, 4, 1));
    Held<Mat> transpose;
    trial.attempt([&] { return MatTranspose(a, MAT_INITIAL_MATRIX, transpose.address()); });
    ok(MatScale(a, 2));
    trial.attempt([&] { return MatTranspose(a, MAT_REUSE_MATRIX, transpose.address()); });
    trial.attempt([&] { return MatTranspose(transpose, MAT_INPLACE_MATRIX, transpose.address()); });
    record(trial, transpose);
  });
}

TEST(Matrices, Colouring) {
  fail_each_allocation([](Trial& trial) {
    const Held<Mat> a = make_matrix(MATAIJSHEAF, dominant(20, 1, false));
    for (const int distance : {1, 2}) {
      Held<MatColoring> colouring;
      ok(MatColoringCreate(a, colouring.address()));
      ok(MatColoringSetType(colouring, MATCOLORINGSHEAF));
      ok(MatColoringSetDistance(colouring, distance));
      ISColoring result = nullptr;
      trial.attempt([&] { return MatColoringApply(colouring, &result); });
      PetscInt count = 0;
      const ISColoringValue* colours = nullptr;
      ok(ISColoringGetColors(result, &count, nullptr, &colours));
      trial.record(Values(colours, colours + count));
      ok(ISColoringDestroy(&result));
    }
  });
}

TEST(Matrices, Batch) {
  fail_each_allocation([](Trial& trial) {
    const Described batch = describe_batch(1, false, false);
    trial.attempt([&] { return MatSetUp(batch.matrix); });
    fill_on_device(batch.matrix, batch.values);
    const Held<Vec> x = vector_for(batch.matrix, 1);
    const Held<Vec> y = vector_for(batch.matrix, 2);
    const Held<Vec> z = vector_for(batch.matrix, 3);
    trial.attempt([&] { return MatMult(batch.matrix, x, y); });
    trial.repeat([&] { return MatMult(batch.matrix, x, y); });
    // If this fails, PETSc may leave y locked.
    trial.attempt([&] { return MatMultTranspose(batch.matrix, y, z); });
    trial.record(z);
    Held<Mat> copy;
    trial.attempt([&] { return MatDuplicate(batch.matrix, MAT_COPY_VALUES, copy.address()); });
    Held<Mat> converted;
    trial.attempt([&] { return MatConvert(copy, MATAIJ, MAT_INITIAL_MATRIX, converted.address()); });
    record(trial, converted);
  });
}

struct Solve {
  const char* name;
  const char* options;
  /// Null stands for a sheafbatch.
  MatType type;
  Sparse (*entries)();
  int block_size = 1;
  Kind kind = Kind::collective;
  friend void PrintTo(const Solve& solve, std::ostream* out) { *out << solve.options; }
};

Sparse lone() { return grid(6, 6); }
Sparse coarsenable() { return grid(10, 10); }
Sparse blocks() { return blocked(grid(6, 6), 2); }
/// Some members span ranks.
Sparse members() { return batch({3, 9, 1, 9, 4, 9}, true); }
Sparse interleaved() { return members().interleaved(3); }
/// BiCGStab breaks down on each pair, and one spans two ranks.
Sparse rotations() {
  Sparse all;
  for (int k = 0; k < 5; ++k) all.append(dense({{0, 1}, {-1, 0}}));
  return all;
}
Sparse singular() { return lone().append(dense({{1, 1}, {1, 1}})); }

class Solves : public testing::TestWithParam<Solve> {
 protected:
  static Held<Mat> operator_of(const Solve& solve) {
    if (solve.type == nullptr) return filled_batch(1, true).matrix;
    return make_matrix(solve.type, solve.entries(), {.block_size = solve.block_size});
  }

  static Held<KSP> solver_for(Mat matrix) {
    Held<KSP> solver;
    ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
    ok(KSPSetOperators(solver, matrix, matrix));
    ok(KSPSetTolerances(solver, 1e-3, 0, 1e5, 4));
    ok(KSPSetFromOptions(solver));
    return solver;
  }
};

#define AMG "-ksp_type sheafcg -pc_type sheafamg -pc_sheafamg_coarse_rows 10 "
const Solve solves[] = {
    {"Cg", "-ksp_type sheafcg -pc_type jacobi", MATAIJSHEAF, lone},
    {"CgBatch", "-ksp_type sheafcg -pc_type jacobi", MATAIJ, members},
    {"BcgsInterleaved", "-ksp_type sheafbcgs -pc_type sheafsor -ksp_sheaf_equilibrate", MATAIJ, interleaved},
    {"GmresBatch", "-ksp_type sheafgmres -pc_type sheafilu", MATAIJSHEAF, members},
    {"GmresDeclared", "-ksp_type sheafgmres -pc_type jacobi", nullptr, nullptr},
    {"CgDefault", "-ksp_type sheafcg -ksp_monitor :/dev/null", MATAIJSHEAF, members},
    {"IdrBlocks", "-ksp_type sheafidr -pc_type none", MATBAIJ, blocks, 2},
    {"Fallback", "-ksp_type sheafbcgs -pc_type none", MATAIJ, rotations, 1, Kind::degrading},
    {"Lu", "-ksp_type preonly -pc_type sheaflu", MATAIJ, members},
    {"LuSparse", "-ksp_type sheafgmres -pc_type sheaflu -pc_sheaflu_storage sparse", MATAIJ, interleaved},
    {"LuDeclared", "-ksp_type preonly -pc_type sheaflu", nullptr, nullptr},
    {"LuSingular", "-ksp_type preonly -pc_type sheaflu", MATAIJ, singular},
    {"Sor", "-ksp_type sheafcg -pc_type sheafsor -pc_sheafsor_sweeps 2", MATAIJSHEAF, lone},
    {"SorBlocks", "-ksp_type preonly -pc_type sheafsor", MATBAIJ, blocks, 2},
    {"Ilu", "-ksp_type sheafbcgs -pc_type sheafilu -pc_sheafilu_levels 1", MATAIJ, lone},
    {"IluColours", "-ksp_type preonly -pc_type sheafilu -pc_sheafilu_ordering multicolour", MATBAIJ, blocks, 2},
    {"LinesFound", "-ksp_type sheafcg -pc_type sheafline -pc_sheafline_relaxation symmetric", MATAIJ, lone},
    {"LinesGiven", "-ksp_type preonly -pc_type sheafline -pc_sheafline_length 12 -pc_sheafline_periodic", MATBAIJ,
     blocks, 2},
    {"LinesSingular", "-ksp_type preonly -pc_type sheafline", MATAIJ, singular},
    {"AmgSingular", AMG "-ksp_sheaf_fallback 0", MATAIJ, singular},
    {"Amg", AMG, MATAIJSHEAF, coarsenable},
    {"AmgBlocks", AMG "-pc_sheafamg_smoother ilu -pc_sheafamg_cycle w", MATBAIJ, blocks, 2},
    {"AmgSor", AMG "-pc_sheafamg_smoother sor", MATAIJ, lone},
    {"AmgLines", AMG "-pc_sheafamg_smoother lines", MATAIJ, lone},
};
INSTANTIATE_TEST_SUITE_P(Each, Solves, testing::ValuesIn(solves), [](const auto& info) { return info.param.name; });

TEST_P(Solves, SetUpNewValuesAndTranspose) {
  fail_each_allocation([](Trial& trial) {
    const Options options(GetParam().options);
    const Held<Mat> a = operator_of(GetParam());
    const Held<KSP> solver = solver_for(a);
    const Held<Vec> b = vector_for(a, 1);
    const Held<Vec> x = vector_for(a, 2);
    trial.attempt([&] { return KSPSetUp(solver); });
    for (const bool is_transposed : {false, false, true}) {
      trial.attempt([&] { return (is_transposed ? KSPSolveTranspose : KSPSolve)(solver, b, x); }, GetParam().kind);
      trial.record(x);
      if (trial.records().size() == values_of(x).size()) ok(MatScale(a, 3));
    }
    trial.record(b);
  });
}

TEST_P(Solves, ManyColumns) {
  fail_each_allocation([](Trial& trial) {
    const Options options(GetParam().options);
    const Held<Mat> a = operator_of(GetParam());
    const Held<KSP> solver = solver_for(a);
    const Held<Mat> b = columns_for(a, 2);
    const Held<Mat> x = columns_for(a, 2);
    ok(KSPSetUp(solver));
    trial.attempt([&] { return KSPMatSolve(solver, b, x); }, GetParam().kind);
    record(trial, x);
  });
}

TEST_P(Solves, IterationsAllocateNothing) {
  PetscBool on_gpu = PETSC_FALSE;
  ok(SheafDeviceIsGPU(&on_gpu));
  // For a GPU the dense kernels sort their work into launches in each call.
  if ((on_gpu && contains(GetParam().options, "sheaflu")) || GetParam().kind == Kind::degrading) return;
  const Options options(GetParam().options);
  const Held<Mat> a = operator_of(GetParam());
  const Held<KSP> solver = solver_for(a);
  const Held<Vec> b = vector_for(a, 1);
  const Held<Vec> x = vector_for(a, 2);
  const auto allocations = [&](int iterations) {
    ok(KSPSetTolerances(solver, 0, 0, 1e5, iterations));
    faults() = {.is_armed = true};
    ok(KSPSolve(solver, b, x));
    return std::exchange(faults(), {}).count;
  };
  ok(KSPSetNormType(solver, KSP_NORM_NONE));
  allocations(3);
  const std::int64_t few = allocations(1);
  EXPECT_LE(allocations(3), few);
}

class Preconditioners : public testing::TestWithParam<std::tuple<const char*, const char*>> {};
INSTANTIATE_TEST_SUITE_P(Each, Preconditioners,
                         testing::Combine(testing::Values(PCSHEAFLU, PCSHEAFSOR, PCSHEAFILU, PCSHEAFLINE, PCSHEAFAMG),
                                          testing::Values(VECSHEAF, VECSTANDARD)),
                         [](const auto& info) { return std::string(get<0>(info.param)) + "_" + get<1>(info.param); });

TEST_P(Preconditioners, Apply) {
  fail_each_allocation([](Trial& trial) {
    const Options options("-pc_sheafamg_coarse_rows 10");
    const Held<Mat> a = make_matrix(MATAIJ, lone());
    Held<PC> pc;
    ok(PCCreate(PETSC_COMM_WORLD, pc.address()));
    ok(PCSetOperators(pc, a, a));
    ok(PCSetType(pc, get<0>(GetParam())));
    ok(PCSetFromOptions(pc));
    ok(PCSetUp(pc));
    const Held<Vec> b = vector_for(a, 1, get<1>(GetParam()));
    const Held<Vec> x = vector_for(a, 2, get<1>(GetParam()));
    for (const auto apply : {PCApply, PCApplyTranspose}) {
      trial.attempt([&] { return apply(pc, b, x); });
      trial.record(x);
    }
  });
}

}  // namespace
}  // namespace sheaf::test
