// The methods and the preconditioners in the kernels, against plain dense references.
#include "tests/library/krylov_support.hpp"

namespace sheaf::test {
namespace {

using Dense = std::vector<Values>;
using problems::block_diagonal;

Dense dense_of(const CsrView& matrix) {
  Dense dense(matrix.rows, Values(matrix.rows));
  for (Index i = 0; i < matrix.rows; ++i) {
    for (Index k = matrix.row_starts[i]; k < matrix.row_starts[i + 1]; ++k) {
      dense[i][matrix.column_indices[k]] += matrix.values[k];
    }
  }
  return dense;
}

long double dot(const Values& one, const Values& other) {
  long double sum = 0;
  for (std::size_t i = 0; i < one.size(); ++i) sum += static_cast<long double>(one[i]) * other[i];
  return sum;
}

void subtract(Values& from, long double multiple, const Values& other) {
  for (std::size_t i = 0; i < from.size(); ++i) from[i] = static_cast<Scalar>(from[i] - multiple * other[i]);
}

/// The least residual over `steps` Krylov vectors, from an orthonormal basis of their images.
Scalar least_residual(const Csr& matrix, Values residual, int steps) {
  Dense images;
  for (int step = 0; step < steps; ++step) {
    Values image = reference_product(matrix, images.empty() ? residual : images.back());
    for (int pass = 0; pass < 2; ++pass) {
      for (const Values& earlier : images) subtract(image, dot(image, earlier), earlier);
    }
    const long double norm = std::sqrt(dot(image, image));
    for (Scalar& entry : image) entry = static_cast<Scalar>(entry / norm);
    subtract(residual, dot(residual, image), image);
    images.push_back(image);
  }
  return static_cast<Scalar>(std::sqrt(dot(residual, residual)));
}

Values repeated(const Values& values, Index count) {
  Values all;
  for (Index k = 0; k < count; ++k) all.insert(all.end(), values.begin(), values.end());
  return all;
}

/// A lone member takes the whole device, and the others a pack or a team.
std::vector<Index> counts() { return is_slow() ? std::vector<Index>{1, 2} : std::vector<Index>{1, 9}; }

Solved solve_copies(const Csr& member, const Values& b, Index count, Attempt attempt) {
  attempt.options.fallback_rows = 0;
  return solve(block_diagonal(std::vector{member}, count), repeated(b, count), attempt);
}

TEST(KrylovGmres, MinimisesTheResidualAtEveryLength) {
  for (const Index side : {3, 6}) {
    const Csr matrix = problems::grid(side, 7);
    const Values b = random_vector(matrix.rows(), side);
    for (const int steps : {1, 2, 3, 4, 5, 8, 11}) {
      if (is_slow() && steps != 11) continue;
      const Attempt attempt{Method::gmres, Preconditioner::none, {.relative_tolerance = 0, .max_iterations = steps}};
      const Scalar least = least_residual(matrix, b, steps);
      for (const Index count : counts()) {
        EXPECT_NEAR(solve_copies(matrix, b, count, attempt).members.back().residual_norm, least, 1e-9 * least);
      }
    }
  }
}

/// Random, with 3 added to the diagonal.
Dense random_dense(Index rows) {
  const Values entries = random_vector(rows * rows, 5);
  Dense dense;
  for (Index i = 0; i < rows; ++i) dense.push_back(part_of(entries, Offset{i} * rows, rows));
  for (Index i = 0; i < rows; ++i) dense[i][i] += 3;
  return dense;
}

// With rows graded over six decades, classical Gram-Schmidt leaves a residual near 1e-4 after a full basis.
TEST(KrylovGmres, StaysOrthogonalWhereClassicalGramSchmidtDoesNot) {
  constexpr Index rows = 24;
  Dense dense = random_dense(rows);
  for (Index i = 0; i < rows; ++i) {
    for (Scalar& entry : dense[i]) entry *= std::pow(10.0, -6.0 * i / (rows - 1));
  }
  const Attempt attempt{Method::gmres, Preconditioner::none, {.max_iterations = rows}};
  for (const Index count : counts()) {
    EXPECT_EQ(solve_copies(from_dense(dense), Values(rows, 1), count, attempt).summary.failed_members, 0);
  }
}

TEST(KrylovGmres, TakesAnyRestart) {
  const Csr matrix = problems::grid(is_slow() ? 4 : 9, 7);
  const Values b = random_vector(matrix.rows(), 1);
  for (const Index count : counts()) {
    int before = std::numeric_limits<int>::max();
    for (const int restart : {1, 6, max_restart}) {
      Attempt attempt{Method::gmres, Preconditioner::jacobi, {.relative_tolerance = is_slow() ? 1e-4 : 1e-8}};
      attempt.options.restart = restart;
      const SolveSummary summary = solve_copies(matrix, b, count, attempt).summary;
      EXPECT_EQ(summary.failed_members, 0);
      EXPECT_LT(summary.most_iterations, std::exchange(before, summary.most_iterations));
    }
  }
}

// In exact arithmetic IDR(s) ends within n + n / s products, on any matrix.
TEST(KrylovIdr, EndsWithinItsBoundForEveryS) {
  constexpr Index rows = 16;
  const Dense dense = random_dense(rows);
  for (int s = 1; s <= max_shadows; s += is_slow() ? 3 : 1) {
    Attempt attempt{Method::idr, Preconditioner::none, {.relative_tolerance = 1e-7}};
    attempt.options.shadows = s;
    for (const Index count : counts()) {
      const SolveSummary summary = solve_copies(from_dense(dense), random_vector(rows, 6), count, attempt).summary;
      EXPECT_EQ(summary.failed_members, 0);
      EXPECT_LE(summary.most_iterations, rows + divide_up(rows, s)) << "s = " << s;
      EXPECT_GE(summary.most_iterations, rows);
    }
  }
}

/// M^-1 b, from the textbook forms.
Values preconditioned(const Csr& matrix, Values b, const Attempt& attempt) {
  Dense a = dense_of(matrix);
  const Index rows = matrix.rows();
  const KrylovOptions& options = attempt.options;
  if (attempt.preconditioner == Preconditioner::sor) {
    Values x(rows);
    const auto relax = [&](Index i) { x[i] += options.omega * (b[i] - Scalar(dot(a[i], x))) / a[i][i]; };
    for (Index i = 0; options.sweep != SorSweep::backward && i < rows; ++i) relax(i);
    for (Index i = rows - 1; options.sweep != SorSweep::forward && i >= 0; --i) relax(i);
    return x;
  }
  const bool blocks = attempt.preconditioner == Preconditioner::block_jacobi;
  for (Index i = 0; blocks && i < rows; ++i) {
    for (Index j = 0; j < rows; ++j) a[i][j] *= i / options.block_size == j / options.block_size;
  }
  for (Index k = 0; k < rows; ++k) {
    for (Index i = k + 1; i < rows; ++i) {
      if (a[i][k] == 0) continue;
      const Scalar multiplier = a[i][k] / a[k][k];
      for (Index j = k + 1; j < rows; ++j) a[i][j] -= blocks || a[i][j] != 0 ? multiplier * a[k][j] : 0;
      b[i] -= multiplier * b[k];
    }
  }
  for (Index i = rows - 1; i >= 0; --i) {
    for (Index j = i + 1; j < rows; ++j) b[i] -= a[i][j] * b[j];
    b[i] /= a[i][i];
  }
  return b;
}

// One step of GMRES gives a multiple of M^-1 b. The members are declared, so that none is split over ranks.
TEST(KrylovPreconditioners, AreThoseOfTheTextbooksInEveryShape) {
  std::vector<Csr> kinds;
  for (const auto& [rows, per_row] : {std::pair{1, 1}, {7, 7}, {16, 3}, {33, 20}, {64, 5}, {150, 40}, {700, 7}}) {
    if (!is_slow() || rows <= 150) kinds.push_back(dominant_matrix(rows, per_row, false, rows, rows));
  }
  const Index copies = is_slow() ? 1 : 7;
  const Csr matrix = block_diagonal(kinds, copies * Index(kinds.size()));
  const Values b = random_vector(matrix.rows(), 7);
  const std::pair<Preconditioner, KrylovOptions> choices[] = {
      {Preconditioner::ilu, {}},
      {Preconditioner::sor, {.omega = 1.4}},
      {Preconditioner::sor, {.omega = 0.8, .sweep = SorSweep::forward}},
      {Preconditioner::sor, {.sweep = SorSweep::backward, .equilibrate = true}},
      {Preconditioner::block_jacobi, {.block_size = 3}},
      {Preconditioner::block_jacobi, {.block_size = max_jacobi_block}}};
  for (const auto& [preconditioner, options] : choices) {
    const Attempt attempt{Method::gmres, preconditioner, {.max_iterations = 1}, {}, 1, {}, options, true};
    const Solved solved = solve(matrix, b, attempt);
    for (std::size_t k = 0; k < solved.members.size(); ++k) {
      const MemberReport& member = solved.members[k];
      Values expected = preconditioned(kinds[k % kinds.size()], part_of(b, member.first_row, member.rows), attempt);
      const Values x = part_of(solved.x, member.first_row, member.rows);
      const auto multiple = Scalar(dot(x, expected) / dot(expected, expected));
      EXPECT_GT(multiple, 0.1);
      for (Scalar& entry : expected) entry *= multiple;
      EXPECT_TRUE(are_close(x, expected, 1e-12)) << int(preconditioner) << ", " << member.rows << " rows";
    }
  }
}

TEST(KrylovPreconditioners, PivotWithinABlock) {
  const Csr matrix = from_dense({{1e-300, 2, 1e-30}, {3, 1e-300, 0}, {1e-30, 0, 1}});
  Attempt attempt{Method::gmres, Preconditioner::block_jacobi};
  attempt.options.block_size = 2;
  attempt.declared = true;
  for (const Index count : counts())
    EXPECT_EQ(solve_copies(matrix, {1, 2, 3}, count, attempt).summary.most_iterations, 1);
}

// Powers of two leave the equilibrated system exactly as it was.
TEST(KrylovEquilibration, MakesTheIteratesIndependentOfTheScalesOfRows) {
  const Csr matrix = dominant_matrix(40, 6, false, 1, 2);
  const Values b = random_vector(matrix.rows(), 3);
  Csr scaled = matrix;
  Values scaled_b = b;
  for (Index i = 0; i < matrix.rows(); ++i) {
    const Scalar factor = std::ldexp(1.0, i * 7 % 41 - 20);
    scaled_b[i] *= factor;
    for (Index k = matrix.row_starts[i]; k < matrix.row_starts[i + 1]; ++k) scaled.values[k] *= factor;
  }
  for (const Method method : {Method::bicgstab, Method::gmres, Method::idr}) {
    for (const Preconditioner preconditioner : {Preconditioner::none, Preconditioner::jacobi}) {
      for (const Index count : counts()) {
        Attempt attempt{method, preconditioner, {.divergence_tolerance = INFINITY, .max_iterations = 6}};
        attempt.settings.relative_tolerance = 0;
        EXPECT_FALSE(are_close(solve_copies(scaled, scaled_b, count, attempt).x,
                               solve_copies(matrix, b, count, attempt).x, 1e-9));
        attempt.options.equilibrate = true;
        EXPECT_TRUE(are_close(solve_copies(scaled, scaled_b, count, attempt).x,
                              solve_copies(matrix, b, count, attempt).x, 1e-9));
      }
    }
  }
}

TEST(KrylovEquilibration, LetsGmresGoOnWhileOnlyTheWeightedResidualFalls) {
  Csr matrix = problems::grid(is_slow() ? 5 : 12, 7);
  for (Index i = 0; i < matrix.rows(); ++i) {
    const Scalar factor = std::pow(10.0, 6 * problems::uniform(i));
    for (Index k = matrix.row_starts[i]; k < matrix.row_starts[i + 1]; ++k) matrix.values[k] *= factor;
  }
  Attempt attempt{Method::gmres, Preconditioner::jacobi, {.relative_tolerance = 1e-4}};
  attempt.options = {.restart = 4, .equilibrate = true};
  for (const Index count : counts()) {
    EXPECT_EQ(solve_copies(matrix, Values(matrix.rows(), 1), count, attempt).summary.failed_members, 0);
  }
}

TEST(KrylovEquilibration, TakesTheSameStepsOnARankWithoutASplitMember) {
  const Csr matrix = joined({dominant_matrix(30, 4, false, 1, 1), from_dense({{2}}), from_dense({{3}})});
  const Values b = random_vector(matrix.rows(), 1);
  for (std::uint32_t seed = 0; seed < (is_slow() ? 2 : 12); ++seed) {
    Attempt attempt{seed % 2 == 0 ? Method::gmres : Method::bicgstab};
    attempt.split_seed = seed;
    attempt.options = {.equilibrate = true, .fallback_rows = 0};
    EXPECT_EQ(check_reports(matrix, b, solve(matrix, b, attempt)), std::vector<Index>{});
  }
}

TEST(KrylovGmres, SizesEachMembersTableByItsOwnRows) {
  std::vector<Csr> members(is_slow() ? 8 : 500, from_dense({{2, 1}, {0, 3}}));
  members.push_back(dominant_matrix(200, 3, false, 1, 1));
  const Csr matrix = joined(members);
  const Values b = random_vector(matrix.rows(), 1);
  Posed posed(matrix, {Method::gmres, Preconditioner::external, {}, {}, 1, {}, {.restart = 200, .fallback_rows = 0}});
  EXPECT_EQ(check_reports(matrix, b, posed.solve(b)), std::vector<Index>{});
  EXPECT_LT(posed.solver.device_bytes(), 4 << 20);
}

// Slow members are solved in another order, or with other neighbours, which must not show.
TEST(KrylovMixedDifficulty, ChangesNoMembersBits) {
  const Index count = is_slow() ? 24 : 4000;
  const Csr hard = problems::grid(3, 7);
  const auto shifted = [&](Scalar factor) {
    Csr result = hard;
    for (Index i = 0; i < hard.rows(); ++i) {
      for (Index k = hard.row_starts[i]; k < hard.row_starts[i + 1]; ++k) {
        if (hard.column_indices[k] == i) result.values[k] *= factor;
      }
    }
    return result;
  };
  const std::vector<Csr> kinds{shifted(0.8), shifted(5), shifted(1e6)};
  std::vector<Index> order(count);
  for (Index k = 0; k < count; ++k) order[k] = k % 11 == 3 ? 0 : k % 5 == 1 ? 1 : 2;
  const Values b = random_vector(hard.rows(), 8);
  for (const Method method : {Method::bicgstab, Method::gmres}) {
    Attempt attempt{method, method == Method::gmres ? Preconditioner::sor : Preconditioner::jacobi};
    attempt.declared = true;
    attempt.guess = Values(std::size_t(count) * hard.rows(), 1);
    const Csr matrix = block_diagonal(kinds, order);
    Posed posed(matrix, attempt);
    const Solved first = posed.solve(repeated(b, count));
    EXPECT_EQ(check_reports(matrix, repeated(b, count), first, attempt), std::vector<Index>{});
    for (int again = 0; again < 2; ++again) EXPECT_EQ(posed.solve(repeated(b, count)).x, first.x);
    for (Index kind = 0; kind < std::ssize(kinds); ++kind) {
      const Solved uniform = solve(block_diagonal(std::vector{kinds[kind]}, count), repeated(b, count), attempt);
      for (Index k = 0; k < count; ++k) {
        if (order[k] != kind) continue;
        const Offset row = first.members[k].first_row;
        EXPECT_EQ(part_of(first.x, row, hard.rows()), part_of(uniform.x, row, hard.rows()));
      }
    }
  }
}

}  // namespace
}  // namespace sheaf::test
