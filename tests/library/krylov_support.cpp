#include "tests/library/krylov_support.hpp"

namespace sheaf::test {

Solved solve(const Csr& matrix, const Values& b, const Attempt& attempt) {
  const auto [first, end] = own_range(matrix.rows(), attempt.split_seed);
  const Index rows = end - first;
  const RowBlock block = split_rows(problems::rows_of(matrix, first, end), first, rows);
  KrylovSolver solver(device(), world(), attempt.method);
  solver.set_options(attempt.options);
  // Stale values must leave no trace.
  RowBlock stale = block;
  for (Scalar& value : stale.owned.values) value = NAN;
  solver.set_matrix(stale, attempt.preconditioner);
  solver.set_matrix(block, attempt.preconditioner);

  KrylovSettings settings = attempt.settings;
  settings.use_guess = !attempt.guess.empty();
  const Array<Scalar> device_b = on_device({b.begin() + first, b.begin() + end});
  const Array<Scalar> x = on_device(
      settings.use_guess ? Values(attempt.guess.begin() + first, attempt.guess.begin() + end) : Values(rows, NAN));
  const Array<Scalar> divisors = on_device(diagonal(block.owned));
  const auto kernels = make_vector_kernels(device());
  LinearMap outside;
  if (attempt.preconditioner == Preconditioner::external) {
    outside = [&](const Scalar* from, Scalar* to) {
      kernels->pointwise(Pointwise::divide, rows, to, from, divisors.data());
    };
  }
  const SolveSummary summary = solver.solve(settings, device_b.data(), x.data(), outside, attempt.observer);
  return {summary, solver.counts(), gather_all(x.to_host()), gather_all(solver.reports())};
}

std::vector<Index> check_reports(const Csr& matrix, const Values& b, const Solved& solved, const Attempt& attempt) {
  const auto members = search_members(matrix);
  EXPECT_EQ(solved.counts.all, std::ssize(members));
  EXPECT_EQ(solved.members.size(), members.size());
  if (solved.members.size() != members.size()) return {-1};
  const Values image = reference_product(matrix, solved.x);
  std::vector<Index> failed;
  for (Index member = 0; member < std::ssize(members); ++member) {
    const MemberReport& report = solved.members[member];
    EXPECT_EQ(report.first_row, members[member].front());
    EXPECT_EQ(report.rows, std::ssize(members[member]));
    if (!is_converged(report.outcome)) {
      failed.push_back(member);
      continue;
    }
    long double residual = 0;
    long double norm = 0;
    for (const Index row : members[member]) {
      residual = std::hypot(residual, static_cast<long double>(b[row]) - image[row]);
      norm = std::hypot(norm, static_cast<long double>(b[row]));
    }
    const long double rounding = 1e-13 * norm;
    const long double allowed =
        std::max<long double>(attempt.settings.relative_tolerance * norm, attempt.settings.absolute_tolerance);
    EXPECT_LE(residual, allowed + rounding) << "member " << member;
    EXPECT_LE(std::fabs(report.residual_norm - residual), rounding) << "member " << member;
  }
  EXPECT_EQ(solved.summary.failed_members, std::ssize(failed));
  EXPECT_EQ(solved.summary.first_failed_index, failed.empty() ? -1 : failed.front());
  EXPECT_EQ(is_converged(solved.summary.outcome), failed.empty());
  return failed;
}

}  // namespace sheaf::test
