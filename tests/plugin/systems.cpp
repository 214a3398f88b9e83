#include "tests/plugin/systems.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace sheaf::test {
namespace {

/// For each row, the lowest row connected to it.
std::vector<int> first_rows(const Sparse& matrix) {
  std::vector<int> first(matrix.rows);
  std::iota(first.begin(), first.end(), 0);
  const auto root = [&](int row) {
    while (first[row] != row) row = first[row] = first[first[row]];
    return row;
  };
  for (const Entry& entry : matrix.entries) {
    const int a = root(entry.row);
    const int b = root(entry.column);
    first[std::max(a, b)] = std::min(a, b);
  }
  for (int row = 0; row < matrix.rows; ++row) first[row] = root(row);
  return first;
}

Values plus(Values left, const Values& right) {
  for (std::size_t k = 0; k < left.size(); ++k) left[k] += right[k];
  return left;
}

}  // namespace

Sparse& Sparse::append(const Sparse& block, double scale) {
  for (const auto& [row, column, value] : block.entries)
    entries.push_back({rows + row, columns + column, scale * value});
  rows += block.rows;
  columns += block.columns;
  return *this;
}

Sparse Sparse::transposed() const {
  Sparse result{columns, rows, entries};
  for (Entry& entry : result.entries) std::swap(entry.row, entry.column);
  return result;
}

Sparse Sparse::interleaved(int stride) const {
  Sparse result = *this;
  for (Entry& entry : result.entries) entry = {entry.row * stride % rows, entry.column * stride % rows, entry.value};
  return result;
}

Values Sparse::times(const Values& x) const {
  std::vector<long double> sums(rows);
  for (const Entry& entry : entries) sums[entry.row] += static_cast<long double>(entry.value) * x[entry.column];
  return {sums.begin(), sums.end()};
}

Sparse dense(const std::vector<Values>& rows) {
  Sparse result{int(rows.size()), int(rows[0].size())};
  for (int row = 0; row < result.rows; ++row) {
    for (int column = 0; column < result.columns; ++column) {
      if (rows[row][column] != 0) result.entries.push_back({row, column, rows[row][column]});
    }
  }
  return result;
}

Sparse identity(int size) {
  Sparse result{size, size};
  for (int row = 0; row < size; ++row) result.entries.push_back({row, row, 1});
  return result;
}

Sparse grid(int width, int height, double convection) {
  Sparse result{width * height, width * height};
  for (int row = 0; row < result.rows; ++row) {
    result.entries.push_back({row, row, 4 + convection});
    if (row % width > 0) result.entries.push_back({row, row - 1, -1 - convection});
    if (row % width < width - 1) result.entries.push_back({row, row + 1, -1});
    if (row >= width) result.entries.push_back({row, row - width, -1});
    if (row + width < result.rows) result.entries.push_back({row, row + width, -1});
  }
  return result;
}

Sparse random_sparse(int rows, int columns, int per_row, unsigned seed) {
  std::mt19937 generator(seed);
  Sparse result{rows, columns};
  for (const double value : random_values(rows * per_row, seed + 1)) {
    result.entries.push_back({int(generator() % rows), int(generator() % columns), value});
  }
  return result;
}

Sparse dominant(int size, unsigned seed, bool symmetric) {
  std::minstd_rand generator(seed + 1);
  const auto weight = [&] { return 0.1 + double(generator() % 1000) / 1000; };
  Sparse result{size, size};
  const auto couple = [&](int a, int b) {
    const double forward = weight();
    const double backward = symmetric ? forward : weight();
    result.entries.insert(result.entries.end(),
                          {{a, b, -forward}, {a, a, forward}, {b, a, -backward}, {b, b, backward}});
  };
  for (int row = 0; row < size; ++row) {
    result.entries.push_back({row, row, 1 + weight()});
    if (row > 0) couple(row, row - 1);
    if (row > 1 && generator() % 2 == 0) couple(row, int(generator() % (row - 1)));
  }
  return result;
}

Sparse batch(const std::vector<int>& sizes, bool symmetric) {
  Sparse result;
  for (const int size : sizes) result.append(dominant(size, result.rows, symmetric));
  return result;
}

Sparse blocked(const Sparse& matrix, int block_size) {
  Sparse result{matrix.rows * block_size, matrix.columns * block_size};
  for (const auto& [row, column, value] : matrix.entries) {
    for (int i = 0; i < block_size; ++i) {
      for (int j = 0; j < block_size; ++j) {
        result.entries.push_back({row * block_size + i, column * block_size + j, value * (i == j ? 1 + i : 0.125)});
      }
    }
  }
  return result;
}

Layout all_on(int owner, const Sparse& matrix) {
  return rank() == owner ? Layout{matrix.rows, matrix.columns} : Layout{0, 0};
}

Held<Mat> make_matrix(MatType type, const Sparse& matrix, Layout layout) {
  Held<Mat> result;
  ok(MatCreate(PETSC_COMM_WORLD, result.address()));
  ok(MatSetSizes(result, layout.local_rows, layout.local_columns, matrix.rows, matrix.columns));
  ok(MatSetBlockSize(result, layout.block_size));
  ok(MatSetType(result, type));
  PetscLayout rows = nullptr;
  PetscLayout columns = nullptr;
  PetscInt first = 0;
  PetscInt end = 0;
  PetscInt own_columns = 0;
  ok(MatGetLayouts(result, &rows, &columns));
  ok(PetscLayoutSetUp(rows));
  ok(PetscLayoutSetUp(columns));
  ok(PetscLayoutGetRange(rows, &first, &end));
  ok(PetscLayoutGetLocalSize(columns, &own_columns));
  std::vector<PetscInt> lengths((end - first) / layout.block_size);
  for (const Entry& entry : matrix.entries) {
    if (entry.row >= first && entry.row < end) ++lengths[(entry.row - first) / layout.block_size];
  }
  std::vector<PetscInt> owned = lengths;
  std::vector<PetscInt> remote = lengths;
  for (PetscInt& length : owned) length = std::min(length, own_columns / layout.block_size);
  for (PetscInt& length : remote) length = std::min(length, (matrix.columns - own_columns) / layout.block_size);
  ok(MatXAIJSetPreallocation(result, layout.block_size, owned.data(), remote.data(), owned.data(), remote.data()));
  ok(MatSetUp(result));
  ok(MatSetOption(result, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
  if (type_of(result).ends_with("sbaij")) ok(MatSetOption(result, MAT_IGNORE_LOWER_TRIANGULAR, PETSC_TRUE));
  add_entries(result, matrix);
  return result;
}

void add_entries(Mat target, const Sparse& matrix) {
  PetscInt first = 0;
  PetscInt end = 0;
  ok(MatGetOwnershipRange(target, &first, &end));
  for (const auto& [row, column, value] : matrix.entries) {
    if (row >= first && row < end) ok(MatSetValue(target, row, column, value, ADD_VALUES));
  }
  ok(MatAssemblyBegin(target, MAT_FINAL_ASSEMBLY));
  ok(MatAssemblyEnd(target, MAT_FINAL_ASSEMBLY));
}

Values preallocate_coordinates(Mat target, const Sparse& matrix) {
  std::vector<PetscInt> rows;
  std::vector<PetscInt> columns;
  Values values;
  for (std::size_t k = rank(); k < matrix.entries.size(); k += ranks()) {
    rows.push_back(matrix.entries[k].row);
    columns.push_back(matrix.entries[k].column);
    values.push_back(matrix.entries[k].value);
  }
  ok(MatSetPreallocationCOO(target, PetscCount(rows.size()), rows.data(), columns.data()));
  return values;
}

Sparse entries_of(Mat matrix) {
  PetscInt sizes[2];
  ok(MatGetSize(matrix, &sizes[0], &sizes[1]));
  Sparse result{int(sizes[0]), int(sizes[1])};
  PetscInt first = 0;
  PetscInt end = 0;
  ok(MatGetOwnershipRange(matrix, &first, &end));
  for (PetscInt row = first; row < end; ++row) {
    PetscInt count = 0;
    const PetscInt* columns = nullptr;
    const PetscScalar* values = nullptr;
    ok(MatGetRow(matrix, row, &count, &columns, &values));
    for (PetscInt k = 0; k < count; ++k) result.entries.push_back({int(row), int(columns[k]), values[k]});
    ok(MatRestoreRow(matrix, row, &count, &columns, &values));
  }
  result.entries = from_all_ranks(result.entries.data(), int(result.entries.size()));
  return result;
}

testing::AssertionResult acts_as(Mat matrix, const Sparse& expected) {
  std::string faults;
  const auto compare = [&](const char* name, Vec actual, const Values& wanted) {
    const auto result = close(values_of(actual), wanted, 1e-12);
    if (!result) faults += std::string(name) + ": " + result.message() + "; ";
  };
  Held<Vec> right;
  Held<Vec> left;
  ok(MatCreateVecs(matrix, right.address(), left.address()));
  for (const bool transposed : {false, true}) {
    const Sparse applied = transposed ? expected.transposed() : expected;
    Vec x = transposed ? left : right;
    Vec y = transposed ? right : left;
    const Values input = random_values(applied.columns, 1);
    const Values product = applied.times(input);
    assign(x, input);
    move_to_device(x);
    assign(y, Values(applied.rows, NAN));
    move_to_device(y);
    ok((transposed ? MatMultTranspose : MatMult)(matrix, x, y));
    compare(transposed ? "MatMultTranspose" : "MatMult", y, product);

    const Values addend = random_values(applied.rows, 2);
    Held<Vec> z;
    ok(VecDuplicate(y, z.address()));
    assign(z, addend);
    const auto add = transposed ? MatMultTransposeAdd : MatMultAdd;
    ok(add(matrix, x, z, y));
    ok(add(matrix, x, y, y));
    compare(transposed ? "MatMultTransposeAdd" : "MatMultAdd", y, plus(plus(addend, product), product));
  }
  if (expected.rows == expected.columns) {
    Values diagonal(expected.rows);
    for (const auto& [row, column, value] : expected.entries) diagonal[row] += row == column ? value : 0;
    ok(MatGetDiagonal(matrix, left));
    compare("MatGetDiagonal", left, diagonal);
  }
  return faults.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << faults;
}

Values direct_solution(const Sparse& matrix, const Values& b) {
  Values columns(std::size_t(matrix.rows) * matrix.rows);
  for (const Entry& entry : matrix.entries) columns[std::size_t(entry.column) * matrix.rows + entry.row] += entry.value;
  Values x(b.size());
  Held<Mat> factors;
  Held<Vec> right;
  Held<Vec> solution;
  ok(MatCreateSeqDense(PETSC_COMM_SELF, matrix.rows, matrix.rows, columns.data(), factors.address()));
  ok(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, matrix.rows, b.data(), right.address()));
  ok(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, matrix.rows, x.data(), solution.address()));
  ok(MatLUFactor(factors, nullptr, nullptr, nullptr));
  ok(MatSolve(factors, right, solution));
  return x;
}

Held<KSP> make_solver(Mat matrix, const std::string& options, Mat preconditioning) {
  const Options scope("-ksp_rtol 1e-10 -ksp_atol 0 -ksp_max_it 500 " + options);
  Held<KSP> solver;
  ok(KSPCreate(PETSC_COMM_WORLD, solver.address()));
  ok(KSPSetOperators(solver, matrix, preconditioning != nullptr ? preconditioning : matrix));
  ok(KSPSetFromOptions(solver));
  // Nested solvers read their options now.
  ok(KSPSetUp(solver));
  ok(KSPSetUpOnBlocks(solver));
  return solver;
}

Solved solve(KSP solver, const Values& b, const SolveWith& with) {
  Mat matrix = nullptr;
  Held<Vec> solution;
  Held<Vec> right;
  ok(KSPGetOperators(solver, &matrix, nullptr));
  ok(MatCreateVecs(matrix, solution.address(), right.address()));
  assign(right, b);
  assign(solution, with.guess.empty() ? Values(b.size(), NAN) : with.guess);
  move_to_device(right);
  ok(KSPSetInitialGuessNonzero(solver, with.guess.empty() ? PETSC_FALSE : PETSC_TRUE));
  ok((with.transposed ? KSPSolveTranspose : KSPSolve)(solver, right, solution));
  EXPECT_TRUE(close(values_of(right), b, 0)) << "the right-hand side changed";

  Solved solved{values_of(solution), KSP_CONVERGED_ITERATING, 0, {}, {}};
  ok(KSPGetConvergedReason(solver, &solved.reason));
  ok(KSPGetIterationNumber(solver, &solved.iterations));
  if (!type_of(solver).starts_with("sheaf")) return solved;
  PetscInt count = 0;
  const KSPSheafMember* members = nullptr;
  const char* failure = nullptr;
  ok(KSPSheafGetMembers(solver, &count, &members));
  ok(KSPSheafGetFailure(solver, &failure));
  solved.members = from_all_ranks(members, count);
  solved.failure = failure;
  const std::size_t verdict = std::hash<std::string>()(solved.failure + std::to_string(solved.reason) + " " +
                                                       std::to_string(solved.iterations));
  EXPECT_EQ(std::ranges::count(from_all_ranks(&verdict, 1), verdict), ranks()) << "the ranks disagree";
  return solved;
}

testing::AssertionResult solves(const Solved& solved, const Sparse& matrix, const Values& b,
                                const std::vector<int>& failing, double tolerance) {
  // Long double holds the squares of every double.
  struct Sums {
    int rows = 0;
    long double residual = 0;
    long double right = 0;
  };
  const std::vector<int> first = first_rows(matrix);
  const Values product = matrix.times(solved.x);
  std::vector<Sums> sums(matrix.rows);
  for (int row = 0; row < matrix.rows; ++row) {
    const long double right = b[row];
    ++sums[first[row]].rows;
    sums[first[row]].residual += (right - product[row]) * (right - product[row]);
    sums[first[row]].right += right * right;
  }
  auto failure = testing::AssertionFailure();
  if ((solved.reason > 0) != failing.empty() || solved.failure.empty() != failing.empty()) {
    return failure << "the reason is " << int(solved.reason) << ": " << solved.failure;
  }
  int index = 0;
  PetscInt most_iterations = 0;
  for (int row = 0; row < matrix.rows; ++row) {
    if (first[row] != row) continue;
    if (index == std::ssize(solved.members)) return failure << "only " << index << " members were found";
    const KSPSheafMember& member = solved.members[index];
    const auto residual = double(std::sqrt(sums[row].residual));
    const auto right = double(std::sqrt(sums[row].right));
    const double rounding = 1e-13 * right;
    const bool should_fail = std::ranges::count(failing, index) > 0;
    if (member.first_row != row || member.rows != sums[row].rows || (member.reason < 0) != should_fail ||
        (!should_fail &&
         !(residual <= tolerance * right + rounding && std::abs(member.residual_norm - residual) <= rounding))) {
      return failure << "member " << index << " has " << sums[row].rows << " rows from " << row << " and residual "
                     << residual << " of " << right << ", but reports " << member.rows << " rows from "
                     << member.first_row << ", residual " << member.residual_norm << ", reason " << int(member.reason);
    }
    most_iterations = std::max(most_iterations, member.iterations);
    ++index;
  }
  if (index != std::ssize(solved.members)) return failure << solved.members.size() << " members, not " << index;
  if (solved.iterations != most_iterations)
    return failure << solved.iterations << " iterations, not " << most_iterations;
  return testing::AssertionSuccess();
}

double relative_residual(const Sparse& matrix, const Values& x, const Values& b) {
  const Values product = matrix.times(x);
  double residual = 0;
  double right = 0;
  for (int row = 0; row < matrix.rows; ++row) {
    residual = std::hypot(residual, b[row] - product[row]);
    right = std::hypot(right, b[row]);
  }
  return residual / right;
}

}  // namespace sheaf::test
