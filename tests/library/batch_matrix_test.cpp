// BatchMatrix, and Krylov solves with its values, against the same entries as plain CSR. Each rank has its own batch.
#include "kernels/sparse/batch_matrix.hpp"

#include <algorithm>

#include "solvers/krylov_solver.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

using Form = BatchGroup::Form;
using Groups = std::vector<BatchGroup>;

/// With a diagonal, a symmetric pattern, and columns in no order.
BatchGroup sparse_group(Index count, Index rows, std::uint32_t seed) {
  BatchGroup group{Form::csr, count, rows, 0, 0, {0}};
  const Csr pattern = dominant_matrix(rows, 5, true, seed, 1);
  std::mt19937 random(seed);
  for (Index row = 0; row < rows; ++row) {
    const auto given = CsrView(pattern).columns_of(row);
    std::vector<Index> columns(given.begin(), given.end());
    std::ranges::sort(columns);
    columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
    std::ranges::shuffle(columns, random);
    group.columns.insert(group.columns.end(), columns.begin(), columns.end());
    group.row_starts.push_back(Index(group.columns.size()));
  }
  return group;
}

Groups mixed_groups() {
  return {{Form::dense, 13, 3},   {Form::band, 9, 40, 2, 5}, sparse_group(11, 30, 1),   {Form::dense, 0, 7},
          {Form::dense, 2, 37},   {Form::dense, 5, 1},       {Form::band, 3, 9, 12, 8}, {Form::band, 2, 6, 0, 0},
          sparse_group(1, 70, 2), sparse_group(2, 30, 1),    {Form::dense, 4, 3},       {Form::band, 1, 5, 7, 1}};
}

struct Filled {
  /// Diagonally dominant, and NaN where a band's corners are.
  Values values;
  Csr rows;
  std::vector<Index> member_starts{0};
};

Filled fill(const Groups& groups, std::uint32_t seed, bool symmetric = false) {
  Filled filled;
  std::mt19937 random(seed + world().rank());
  std::uniform_real_distribution<Scalar> uniform(-1, 1);
  for (const BatchGroup& group : groups) {
    for (Index member = 0; member < group.count; ++member) {
      const std::size_t first = filled.values.size();
      filled.values.resize(first + group.values_per_member(), NAN);
      std::vector<std::vector<std::pair<Index, Offset>>> rows(group.rows);
      group.for_each_entry([&](Index i, Index j, Offset place) { rows[i].emplace_back(j, place); });
      const Scalar phase = uniform(random);
      for (Index i = 0; i < group.rows; ++i) {
        for (const auto& [j, place] : rows[i]) {
          Scalar value = symmetric ? std::sin(phase + i * j + i + j) : uniform(random);
          if (i == j) value += (2 + i % 3) * Scalar(rows[i].size());
          filled.rows.add(filled.member_starts.back() + j, filled.values[first + place] = value);
        }
        filled.rows.end_row();
      }
      filled.member_starts.push_back(filled.rows.columns += group.rows);
    }
  }
  return filled;
}

void upload(const BatchMatrix& matrix, const Filled& filled) {
  device().transfer(matrix.data(), filled.values.data(), filled.values.size() * sizeof(Scalar));
}

void expect_products(BatchMatrix& matrix, const Csr& expected) {
  const Values x = random_vector(expected.rows(), 1);
  const Array<Scalar> input = on_device(x);
  for (const bool transposed : {false, true}) {
    const auto multiply = transposed ? &BatchMatrix::multiply_transposed : &BatchMatrix::multiply;
    const Array<Scalar> y = on_device(Values(x.size(), NAN));
    Values product = reference_product(expected, x, transposed);
    (matrix.*multiply)({.x = input.data(), .y = y.data()});
    EXPECT_TRUE(are_close(y.to_host(), product));
    (matrix.*multiply)({.x = input.data(), .y = y.data(), .addend = y.data()});
    for (Scalar& value : product) value *= 2;
    EXPECT_TRUE(are_close(y.to_host(), product));

    Csr magnitudes = expected;
    for (Scalar& value : magnitudes.values) value = std::abs(value);
    matrix.magnitudes(y.data(), transposed);
    EXPECT_TRUE(are_close(y.to_host(), reference_product(magnitudes, Values(x.size(), 1), transposed)));
    matrix.diagonal(y.data());
    EXPECT_TRUE(are_close(y.to_host(), diagonal(expected)));
  }
}

TEST(BatchMatrix, MultipliesInEveryForm) {
  Groups groups = mixed_groups();
  groups.push_back({Form::csr, 3, 4, 0, 0, {0, 0, 2, 3, 3}, {3, 0, 2}});
  groups.push_back({Form::csr, 2, 2, 0, 0, {0, 0, 0}, {}});
  const Filled filled = fill(groups, 1);
  BatchMatrix matrix(device(), groups);
  EXPECT_EQ(matrix.members(), std::ssize(filled.member_starts) - 1);
  EXPECT_EQ(matrix.value_count(), std::ssize(filled.values));
  Csr zeros = filled.rows;
  std::ranges::fill(zeros.values, 0);
  expect_products(matrix, zeros);
  upload(matrix, filled);
  expect_products(matrix, filled.rows);
}

TEST(BatchMatrix, TakesManyGroupsOfOneMemberInTheCallersArray) {
  Groups groups;
  for (Index k = 0; k < (is_slow() ? 150 : 3000); ++k) {
    const Index rows = 1 + k * 7 % 11;
    groups.push_back(k % 3 == 0   ? BatchGroup{Form::dense, 1, rows}
                     : k % 3 == 1 ? BatchGroup{Form::band, 1, rows, k % 4, k % 5}
                                  : sparse_group(1, rows + 5, k % 20));
  }
  const Filled filled = fill(groups, 2);
  const Array<Scalar> values = on_device(filled.values);
  BatchMatrix matrix(device(), groups, values.data());
  EXPECT_EQ(matrix.data(), values.data());
  EXPECT_EQ(matrix.device_bytes(), 0U);
  expect_products(matrix, filled.rows);
}

TEST(BatchMatrix, NamesWhatIsWrongWithAGroup) {
  const std::vector<std::pair<BatchGroup, std::string>> cases{
      {{Form::dense, -1, 2}, "-1 members"},
      {{Form::dense, 1, 0}, "0 rows"},
      {{Form::dense, 1, 50000}, "values of a member"},
      {{Form::dense, 1 << 30, 2}, "rows on one rank"},
      {{Form::band, 1, 2, -1, 0}, "negative"},
      {{Form::band, 1, 2, 1 << 30, 1 << 30}, "values of a member"},
      {{Form::csr, 1, 2, 0, 0, {0, 1}, {0}}, "row start"},
      {{Form::csr, 1, 2, 0, 0, {0, 2, 1}, {0}}, "row 1"},
      {{Form::csr, 1, 2, 0, 0, {0, 1, 3}, {0, 1}}, "end at 3"},
      {{Form::csr, 1, 2, 0, 0, {0, 1, 2}, {0, 2}}, "row 1"},
      {{Form::csr, 1, 2, 0, 0, {0, 1, 3}, {0, 1, 1}}, "row 1 repeats column 1"}};
  for (const auto& bad : cases) {
    const std::string message = error_of([&] { const BatchMatrix matrix(device(), {{Form::dense, 1, 1}, bad.first}); });
    EXPECT_TRUE(message.starts_with("group 1 ") && message.find(bad.second) != std::string::npos) << message;
  }
}

/// Solves, and checks each member's report against its residual from the CSR copy.
Values expect_solved(KrylovSolver& solver, const Filled& filled, bool transposed, const LinearMap& outside = {}) {
  const Values b = random_vector(filled.rows.rows(), 3);
  const Array<Scalar> right = on_device(b);
  const Array<Scalar> solution = on_device(Values(b.size(), NAN));
  EXPECT_EQ(solver.solve({.relative_tolerance = 1e-10}, right.data(), solution.data(), outside).failed_members, 0);
  Values x = solution.to_host();
  const Values product = reference_product(filled.rows, x, transposed);
  const Offset first_row = world().sum_before(filled.rows.rows());
  const std::vector<MemberReport> reports = solver.reports();
  EXPECT_EQ(reports.size() + 1, filled.member_starts.size());
  for (std::size_t m = 0; m < reports.size(); ++m) {
    Scalar residual = 0;
    Scalar norm = 0;
    for (Index row = filled.member_starts.at(m); row < filled.member_starts.at(m + 1); ++row) {
      residual = std::hypot(residual, b[row] - product[row]);
      norm = std::hypot(norm, b[row]);
    }
    EXPECT_LE(residual, 1.001e-10 * norm) << "member " << m;
    EXPECT_EQ(reports[m].first_row, first_row + filled.member_starts[m]);
  }
  return x;
}

Groups unless_second_rank(const Groups& groups) { return world().rank() == 1 ? Groups{} : groups; }

TEST(BatchMatrixSolves, SmallAndLargeMembersWithNewValues) {
  Groups groups = mixed_groups();
  groups.insert(groups.begin() + 2, {Form::band, 1, device().is_gpu() ? 2100 : 4200, 1, 2});
  groups = unless_second_rank(groups);
  BatchMatrix matrix(device(), groups);
  KrylovSolver solver(device(), world(), Method::bicgstab);
  std::uint32_t seed = 0;
  for (const bool transposed : {false, true}) {
    for (const Preconditioner preconditioner : {Preconditioner::jacobi, Preconditioner::none}) {
      if (is_slow() && transposed != (preconditioner == Preconditioner::none)) continue;
      const Filled filled = fill(groups, seed += 10);
      upload(matrix, filled);
      solver.set_matrix(matrix.values(), preconditioner, transposed);
      expect_solved(solver, filled, transposed);
      EXPECT_EQ(solver.counts().all - solver.counts().batched, std::max(1, world().size() - 1));
    }
  }
}

TEST(BatchMatrixSolves, GiveTheBitsOfTheSameMatrixAsCsr) {
  const Groups groups{{Form::dense, 13, 22}, {Form::band, 9, 40, 3, 3}, sparse_group(7, 50, 4)};
  const Filled filled = fill(groups, 5, true);
  BatchMatrix matrix(device(), groups);
  upload(matrix, filled);
  KrylovSolver solver(device(), world(), Method::cg);
  solver.set_matrix(matrix.values(), Preconditioner::jacobi);
  const Values declared = expect_solved(solver, filled, false);
  solver.set_matrix(RowBlockView{filled.rows}, Preconditioner::jacobi);
  EXPECT_EQ(expect_solved(solver, filled, false), declared);
}

TEST(BatchMatrixSolves, UnderAnOutsidePreconditioner) {
  const Groups groups = unless_second_rank({{Form::dense, 2, 5}, {Form::band, 1, 12, 2, 1}, sparse_group(1, 9, 3)});
  const Filled filled = fill(groups, 6);
  BatchMatrix matrix(device(), groups);
  upload(matrix, filled);
  const Array<Scalar> weights = on_device(diagonal(filled.rows));
  const auto vectors = make_vector_kernels(device());
  KrylovSolver solver(device(), world(), Method::bicgstab);
  for (const Preconditioner kind : {Preconditioner::external, Preconditioner::external_coupling}) {
    solver.set_matrix(matrix.values(), kind);
    expect_solved(solver, filled, false, [&](const Scalar* from, Scalar* to) {
      vectors->pointwise(Pointwise::divide, matrix.rows(), to, from, weights.data());
    });
  }
}

TEST(BatchMatrixSolves, ALoneMemberAndNone) {
  KrylovSolver solver(device(), world(), Method::cg);
  for (const Index count : {1, 0}) {
    const Groups groups{{Form::dense, world().rank() == world().size() - 1 ? count : 0, 20}};
    const Filled filled = fill(groups, 7, true);
    BatchMatrix matrix(device(), groups);
    upload(matrix, filled);
    solver.set_matrix(matrix.values(), Preconditioner::jacobi);
    expect_solved(solver, filled, false);
    EXPECT_EQ(solver.counts().all, count);
  }
  EXPECT_NE(error_of([&] { solver.set_matrix(BatchValues{}, Preconditioner::none); }), "");
}

}  // namespace
}  // namespace sheaf::test
