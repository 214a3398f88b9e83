#include <petscsnes.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <set>

#include "tests/plugin/systems.hpp"

namespace sheaf::test {
namespace {

using Coloured = std::unique_ptr<_n_ISColoring, void (*)(ISColoring)>;

Held<MatColoring> make_colouring(Mat matrix, int distance) {
  Held<MatColoring> colouring;
  ok(MatColoringCreate(matrix, colouring.address()));
  ok(MatColoringSetType(colouring, MATCOLORINGSHEAF));
  ok(MatColoringSetDistance(colouring, distance));
  return colouring;
}

Coloured applied(MatColoring colouring) {
  ISColoring result = nullptr;
  ok(MatColoringApply(colouring, &result));
  return {result, [](ISColoring held) { static_cast<void>(ISColoringDestroy(&held)); }};
}

std::vector<int> colours_of(const Coloured& coloured) {
  PetscInt size = 0;
  const ISColoringValue* values = nullptr;
  ok(ISColoringGetColors(coloured.get(), &size, nullptr, &values));
  const std::vector<int> own(values, values + size);
  return from_all_ranks(own.data(), size);
}

int count_in(const std::vector<int>& colours) { return int(std::set(colours.begin(), colours.end()).size()); }

bool is_valid(const Sparse& matrix, const std::vector<int>& colours, int distance) {
  if (std::ssize(colours) != matrix.columns) return false;
  std::map<std::pair<int, int>, int> column_with;
  return std::ranges::all_of(matrix.entries, [&](const Entry& entry) {
    if (distance == 1) return entry.row == entry.column || colours[entry.row] != colours[entry.column];
    return column_with.try_emplace({entry.row, colours[entry.column]}, entry.column).first->second == entry.column;
  });
}

/// MatColoringTest() only prints what it finds.
bool petsc_complains(MatColoring colouring, const Coloured& coloured) {
  FILE* const usual = std::exchange(PETSC_STDOUT, std::tmpfile());
  const PetscErrorCode code = MatColoringTest(colouring, coloured.get());
  const bool printed = std::ftell(PETSC_STDOUT) > 0;
  std::fclose(std::exchange(PETSC_STDOUT, usual));
  ok(code);
  return printed;
}

TEST(Colouring, IsValidAtBothDistances) {
  for (const MatType type : {MATAIJ, MATAIJSHEAF}) {
    for (const Sparse& matrix : {grid(9, 8), dominant(70, 1, false), dense({{1, 2}, {0, 3}})}) {
      for (const int distance : {1, 2}) {
        for (const Layout& layout : {Layout{}, all_on(ranks() - 1, matrix)}) {
          const Held<Mat> held = make_matrix(type, matrix, layout);
          EXPECT_TRUE(is_valid(matrix, colours_of(applied(make_colouring(held, distance))), distance));
        }
      }
    }
    for (const Sparse& matrix : {random_sparse(30, 71, 4, 2), random_sparse(71, 30, 3, 3)}) {
      EXPECT_TRUE(is_valid(matrix, colours_of(applied(make_colouring(make_matrix(type, matrix), 2))), 2));
    }
  }
}

TEST(Colouring, PassesPetscsTestWithAboutAsFewColoursAsItsGreedyType) {
  const Held<Mat> matrix = make_matrix(MATAIJ, grid(30, 28));
  for (const int distance : {1, 2}) {
    const Held<MatColoring> colouring = make_colouring(matrix, distance);
    const Coloured coloured = applied(colouring);
    EXPECT_FALSE(petsc_complains(colouring, coloured));
    ok(MatColoringSetType(colouring, MATCOLORINGGREEDY));
    const int for_borders = ranks() > 1 ? 2 : 0;
    EXPECT_LE(count_in(colours_of(coloured)),
              distance == 1 ? 2 : count_in(colours_of(applied(colouring))) + for_borders);
  }
}

/// F(x) = A (x * x) - b, whose Jacobian is 2 A diag(x).
struct Quadratic {
  Sparse matrix;
  Values b;

  static PetscErrorCode evaluate(SNES /*solver*/, Vec x, Vec f, void* context) {
    const auto& problem = *static_cast<const Quadratic*>(context);
    Values squares = values_of(x);
    for (double& value : squares) value *= value;
    Values result = problem.matrix.times(squares);
    std::ranges::transform(result, problem.b, result.begin(), std::minus{});
    assign(f, result);
    return PetscErrorCode{};
  }
};

TEST(Colouring, GivesFiniteDifferenceJacobians) {
  const Options options("-snes_fd_color -mat_coloring_type sheaf -snes_rtol 1e-12 -ksp_rtol 1e-8 -pc_type jacobi");
  for (const auto& [type, block_size] : {std::pair{MATAIJ, 1}, {MATAIJSHEAF, 1}, {MATAIJ, 3}, {MATBAIJ, 3}}) {
    Quadratic problem{blocked(dominant(20, 4, false), block_size), {}};
    Values root = random_values(problem.matrix.rows, 1);
    for (double& value : root) value = 1 + value / 4;
    Values squares = root;
    for (double& value : squares) value *= value;
    problem.b = problem.matrix.times(squares);

    const Held<Mat> jacobian = make_matrix(type, problem.matrix, {.block_size = block_size});
    Held<Vec> x;
    ok(MatCreateVecs(jacobian, x.address(), nullptr));
    Held<SNES> solver;
    ok(SNESCreate(PETSC_COMM_WORLD, solver.address()));
    ok(SNESSetFunction(solver, nullptr, Quadratic::evaluate, &problem));
    ok(SNESSetJacobian(solver, jacobian, jacobian, nullptr, nullptr));
    ok(SNESSetFromOptions(solver));
    ok(VecSet(x, 1));
    ok(SNESSolve(solver, nullptr, x));
    EXPECT_TRUE(close(values_of(x), root, 1e-8)) << type;

    ok(SNESComputeJacobian(solver, x, jacobian, jacobian));
    Sparse exact = problem.matrix;
    for (Entry& entry : exact.entries) entry.value *= 2 * root[entry.column];
    const Values direction = random_values(exact.rows, 2);
    Held<Vec> product;
    ok(VecDuplicate(x, product.address()));
    assign(x, direction);
    ok(MatMult(jacobian, x, product));
    EXPECT_TRUE(close(values_of(product), exact.times(direction), 1e-6)) << type;
  }
}

TEST(Colouring, ALimitOfOneGivesAnIndependentSet) {
  const Sparse matrix = dominant(60, 2, true);
  const Held<MatColoring> colouring = make_colouring(make_matrix(MATAIJ, matrix), 1);
  std::vector<int> expected = colours_of(applied(colouring));
  EXPECT_GT(count_in(expected), 2);
  for (int& colour : expected) colour = std::min(colour, 1);
  ok(MatColoringSetMaxColors(colouring, 1));
  EXPECT_EQ(colours_of(applied(colouring)), expected);
}

TEST(Colouring, ErrorsNameTheCause) {
  const auto message = [](Mat matrix, int distance) {
    const Held<MatColoring> colouring = make_colouring(matrix, distance);
    ISColoring result = nullptr;
    return error_of([&] { return MatColoringApply(colouring, &result); }).message;
  };
  EXPECT_TRUE(contains(message(make_matrix(MATAIJ, grid(3, 3)), 3), "distances 1 and 2, not 3"));
  EXPECT_TRUE(contains(message(make_matrix(MATDENSE, grid(3, 3)), 2), "AIJ or BAIJ"));
  EXPECT_TRUE(contains(message(make_matrix(MATAIJ, random_sparse(9, 14, 2, 1)), 1), "square"));
  Sparse wide{1, IS_COLORING_MAX + 1};
  for (int column = 0; column < wide.columns; ++column) wide.entries.push_back({0, column, 1});
  EXPECT_TRUE(contains(message(make_matrix(MATAIJ, wide), 2), std::to_string(wide.columns) + " colours"));
}

}  // namespace
}  // namespace sheaf::test
