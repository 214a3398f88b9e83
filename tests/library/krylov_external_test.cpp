// What a solver makes of an external preconditioner's promises, and preconditioners that serve only batches.
#include "solvers/krylov/pace.hpp"
#include "tests/library/krylov_support.hpp"

namespace sheaf::test {
namespace {

/// Takes the squared residual over its target after each iteration.
void expect_paced(const std::function<Scalar(int)>& factor_after, int most_looks, int most_idle) {
  int needed = 0;
  while (factor_after(needed) > 1) ++needed;
  krylov::Pace pace;
  int looks = 0;
  int queued = 0;
  for (; queued < needed; ++looks) queued += pace.next(krylov::Pace::distance_of(factor_after(queued)), 10000);
  EXPECT_LE(looks, most_looks) << needed;
  EXPECT_LE(queued - needed, most_idle) << needed;
}

TEST(Pace, LooksSeldomAndLeavesFewIterationsIdle) {
  expect_paced([](int k) { return k < 1 ? 1e16 : 0; }, 1, 0);
  expect_paced([](int k) { return 1e16 * std::pow(0.01, k); }, 8, 0);
  expect_paced([](int k) { return 1e16 * std::pow(0.9, k); }, 28, 0);
  expect_paced([](int k) { return 1e16 * std::pow(0.999, k * k); }, 24, 0);
  expect_paced([](int k) { return 1e16 * std::pow(0.9, k) * (2 + std::sin(k)); }, 40, 4);
  expect_paced([](int k) { return k < 40 ? 1e16 : 0; }, 12, 20);
}

TEST(Pace, KeepsToTheIterationLimitWithoutATarget) {
  krylov::Pace pace;
  int queued = 0;
  while (queued < 100) queued += pace.next(krylov::Pace::distance_of(INFINITY), 100 - queued);
  EXPECT_EQ(queued, 100);
}

/// With members that stop at different times.
Csr system_for_cg(bool is_single) {
  const Csr grid = problems::grid(is_slow() ? 3 : 12, 7);
  return is_single ? grid : joined({dominant_matrix(9, 3, true, 1, 1), grid});
}

TEST(DistributedExternal, RecordingChangesNoBitAndEndsWithTheSolve) {
  for (const Method method : {Method::cg, Method::bicgstab, Method::gmres, Method::idr}) {
    const Csr matrix = system_for_cg(method == Method::cg || method == Method::idr);
    const Values b = random_vector(matrix.rows(), 1);
    Posed posed(matrix, {.method = method, .preconditioner = Preconditioner::external, .options = {.restart = 4}});
    posed.attempt.settings.relative_tolerance = is_slow() ? 1e-3 : 1e-8;
    const Solved plain = posed.solve(b);
    EXPECT_EQ(check_reports(matrix, b, plain, posed.attempt), std::vector<Index>{});
    std::vector<Array<Scalar>> retired;
    for (int round = 0; round < (is_slow() ? 1 : 2); ++round) {
      // It allocates when first called, and a recording that was kept would multiply by NaN.
      Array<Scalar> ones;
      const auto kernels = make_vector_kernels(device());
      posed.attempt.adapt = [&](ExternalPreconditioner& given, Index first, Index end) {
        given.apply = [&, jacobi = given.apply, rows = end - first](const Scalar* from, Scalar* to) {
          if (ones.size() == 0) ones = on_device(Values(rows + 1, 1));
          jacobi(from, to);
          kernels->pointwise(Pointwise::divide, rows, to, to, ones.data());
        };
        given.is_recordable = true;
      };
      const Solved recorded = posed.solve(b);
      EXPECT_EQ(recorded.x, plain.x) << int(method);
      EXPECT_EQ(recorded.summary.most_iterations, plain.summary.most_iterations);
      ones.upload(Values(ones.size(), NAN).data());
      retired.push_back(std::move(ones));
    }
  }
}

/// Solves by CG with a preconditioner that gives the products with `multiplied`, and counts those.
Solved solve_with_products(Posed& posed, const Csr& multiplied, const Values& b, int& calls) {
  DistributedMatrix product(device(), world());
  posed.attempt.adapt = [&](ExternalPreconditioner& given, Index first, Index end) {
    product.assign(split_rows(problems::rows_of(multiplied, first, end), first, end - first));
    given.apply_and_multiply = [&, jacobi = given.apply](const Scalar* from, Scalar* to, Scalar* image) {
      ++calls;
      jacobi(from, to);
      product.multiply(to, image);
    };
    given.is_recordable = true;
  };
  Solved solved = posed.solve(b);
  posed.attempt.adapt = {};
  return solved;
}

TEST(DistributedExternal, CgTakesItsProductsFromThePreconditioner) {
  for (const bool is_single : {true, false}) {
    const Csr matrix = system_for_cg(is_single);
    const Values b = random_vector(matrix.rows(), 1);
    Values norms;
    Posed posed(matrix, {.method = Method::cg, .preconditioner = Preconditioner::external});
    if (is_single) posed.attempt.observer = [&](int /*iteration*/, Scalar norm) { norms.push_back(norm); };
    const Solved plain = posed.solve(b);
    const Values plain_norms = std::exchange(norms, {});
    int calls = 0;
    const Solved fused = solve_with_products(posed, matrix, b, calls);
    EXPECT_EQ(check_reports(matrix, b, fused, posed.attempt), std::vector<Index>{});
    EXPECT_GT(calls, 1);
    EXPECT_EQ(fused.summary.most_iterations, plain.summary.most_iterations);
    EXPECT_TRUE(are_close(norms, plain_norms, 1e-10));
    if (is_slow()) continue;
    EXPECT_EQ(posed.solve(b).x, plain.x);
  }
}

TEST(DistributedExternal, WrongProductsCannotPassForConvergence) {
  const Csr matrix = dominant_matrix(12, 3, true, 1, 1);
  Csr other = matrix;
  for (Scalar& value : other.values) value *= 1.001;
  const Values b = random_vector(matrix.rows(), 1);
  Posed posed(matrix, {.method = Method::cg, .preconditioner = Preconditioner::external});
  posed.attempt.settings = {.relative_tolerance = 1e-5, .fall_back = false};
  int calls = 0;
  EXPECT_EQ(check_reports(matrix, b, solve_with_products(posed, other, b, calls), posed.attempt), std::vector<Index>{});
}

TEST(DistributedExternal, LoneRowsAreSolvedApartAndHarmNoOthers) {
  constexpr Index lone_rows = 20;
  for (const Method method : {Method::cg, Method::gmres}) {
    std::vector<Csr> members{problems::grid(is_slow() ? 3 : 6, 7)};
    for (Index k = 0; k < lone_rows; ++k) members.push_back(dominant_matrix(1, 1, true, 1, k + 1));
    // The large member is first, or between the others.
    if (method == Method::gmres) std::swap(members[0], members[lone_rows / 2]);
    Csr matrix = joined(members);
    const Values b = random_vector(matrix.rows(), 1);
    Posed posed(matrix, {.method = method, .preconditioner = Preconditioner::external});
    const Solved sound = posed.solve(b);
    EXPECT_EQ(sound.counts.batched, lone_rows);
    EXPECT_EQ(check_reports(matrix, b, sound, posed.attempt), std::vector<Index>{});

    matrix.values.back() = NAN;
    posed.set_matrix(matrix);
    const Solved spoilt = posed.solve(b);
    EXPECT_EQ(check_reports(matrix, b, spoilt, posed.attempt), std::vector<Index>{lone_rows});
    EXPECT_EQ(part_of(spoilt.x, 0, matrix.rows() - 1), part_of(sound.x, 0, matrix.rows() - 1));
  }
}

TEST(DistributedExternal, AnInverseIsTheFirstIterationAndAFalseOneIsMadeGood) {
  // Jacobi inverts the diagonal members, of which the second has no right-hand side, and not the last.
  const auto diagonal = [](Index rows) {
    Csr member = problems::band(rows, 1, rows);
    for (Index row = 0; row < rows; ++row) {
      for (Index k = member.row_starts[row]; k < member.row_starts[row + 1]; ++k)
        member.values[k] *= member.column_indices[k] == row ? 1 : 0;
    }
    return member;
  };
  const Csr matrix = joined({diagonal(3), diagonal(2), diagonal(7), dominant_matrix(9, 3, true, 1, 1)});
  Values b = random_vector(matrix.rows(), 1);
  b[3] = b[4] = 0;
  for (const Method method : {Method::cg, Method::bicgstab, Method::gmres, Method::idr}) {
    Posed posed(matrix, {.method = method, .preconditioner = Preconditioner::external});
    posed.attempt.settings.fall_back = false;
    posed.attempt.adapt = [](ExternalPreconditioner& given, Index, Index) { given.is_inverse = true; };
    const Solved solved = posed.solve(b);
    EXPECT_EQ(check_reports(matrix, b, solved, posed.attempt), std::vector<Index>{});
    for (const int member : {0, 1, 2}) EXPECT_EQ(solved.members[member].iterations, member == 1 ? 0 : 1);
    EXPECT_GT(solved.members[3].iterations, 1);
    posed.attempt.settings.max_iterations = 1;
    EXPECT_EQ(check_reports(matrix, b, posed.solve(b), posed.attempt), std::vector<Index>{3});
  }
}

// The longest member decides how many threads each one gets.
TEST(External, ShortMembersKeepTheirBitsBesideLongerOnes) {
  if (world().size() > 1) GTEST_SKIP() << "the ranks' borders would move with the longer member";
  const Attempt attempt{.preconditioner = Preconditioner::external, .settings = {.fall_back = false}};
  for (const Index rows : {2, 7, 13, 29}) {
    const Csr member = problems::band(rows, 1, 1);
    Values first;
    for (const Index longest : {rows, 2 * rows, 70, 300}) {
      const Csr matrix = joined({member, member, member, problems::band(longest, 1, 2)});
      const Values b = random_vector(matrix.rows(), 1);
      const Solved solved = solve(matrix, b, attempt);
      EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{});
      if (first.empty()) first = part_of(solved.x, 0, Offset{3} * rows);
      EXPECT_EQ(part_of(solved.x, 0, Offset{3} * rows), first) << rows << " beside " << longest;
    }
  }
}

TEST(DistributedExternal, TakesThePlaceOfAPreconditionerThatServesOnlyBatches) {
  const Csr small = problems::band(5, 1, 1);
  KrylovSolver solver(device(), world(), Method::gmres);
  solver.set_options({.only_for_batches = true});
  const auto expect_batch = [&](const Csr& matrix, bool expected) {
    const auto [first, end] = own_range(matrix.rows(), 1);
    solver.set_matrix(split_rows(problems::rows_of(matrix, first, end), first, end - first), Preconditioner::sor);
    EXPECT_EQ(solver.counts().is_batch(), expected);
    const Array<Scalar> zero = on_device(Values(end - first));
    const Array<Scalar> x = on_device(Values(end - first));
    EXPECT_EQ(error_of([&] { solver.solve({}, zero.data(), x.data()); }).empty(), expected);
  };
  expect_batch(small, false);
  expect_batch(joined({small, problems::band(is_slow() ? 6 : max_batch_rows, 1, 1)}), true);
  expect_batch(joined({small, problems::band(max_batch_rows + 1, 1, 1)}), false);
}

}  // namespace
}  // namespace sheaf::test
