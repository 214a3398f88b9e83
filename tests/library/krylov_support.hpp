// Solves a whole system, known on every rank, with its rows split over the ranks.
#pragma once

#include "solvers/krylov_solver.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {

struct Solved {
  SolveSummary summary;
  MemberCounts counts;
  /// Both of all ranks.
  Values x;
  std::vector<MemberReport> members;
};

struct Attempt {
  Method method = Method::bicgstab;
  /// `external` is Jacobi, applied from outside.
  Preconditioner preconditioner = Preconditioner::jacobi;
  KrylovSettings settings = {};
  Values guess = {};
  std::uint32_t split_seed = 1;
  Observer observer = {};
  KrylovOptions options = {};
};

Solved solve(const Csr& matrix, const Values& b, const Attempt& attempt = {});

/// Finds the members by a plain search, and checks the report of each against its residual in long double.
/// Returns the members that did not converge.
std::vector<Index> check_reports(const Csr& matrix, const Values& b, const Solved& solved, const Attempt& attempt = {});

}  // namespace sheaf::test
