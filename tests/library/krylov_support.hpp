// Solves a whole system, known on every rank, with its rows split over the ranks.
#pragma once

#include "solvers/krylov_solver.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {

struct Solved {
  SolveSummary summary;
  MemberCounts counts;
  /// Both of all ranks, column after column.
  Values x;
  std::vector<MemberReport> members;
};

struct Attempt {
  Method method = Method::bicgstab;
  /// `external` and `external_coupling` are Jacobi, applied from outside.
  Preconditioner preconditioner = Preconditioner::jacobi;
  KrylovSettings settings = {};
  Values guess = {};
  std::uint32_t split_seed = 1;
  Observer observer = {};
  KrylovOptions options = {};
  /// Gives the members, whose rows must be consecutive, as a batch in device memory.
  bool declared = false;
  /// For the members of all ranks.
  Values tolerances = {};
  StoppingRule rule = {};
  MemberLogger logger = {};
  /// For an external preconditioner: may add promises to it, or wrap it. It is told this rank's first and end row.
  std::function<void(ExternalPreconditioner&, Index first, Index end)> adapt = {};
};

/// A solver that has been given a matrix.
class Posed {
 public:
  Posed(const Csr& matrix, Attempt given);

  /// Takes up any change to the attempt's preconditioner or options. The members must be the same.
  void set_matrix(const Csr& matrix);
  /// `b`, like the guess, has one column or several in a row.
  Solved solve(const Values& b);

  Attempt attempt;
  KrylovSolver solver;

 private:
  Index all_rows_;
  Index first_ = 0;
  Index end_ = 0;
  /// Of this rank's members, if they are declared.
  std::vector<Index> sizes_;
  BatchValues batch_;
  Array<Scalar> batch_values_;
  Array<Scalar> divisors_;
};

inline Solved solve(const Csr& matrix, const Values& b, const Attempt& attempt = {}) {
  return Posed(matrix, attempt).solve(b);
}

/// Finds the members by a plain search, and checks the report of each against its residual in long double.
/// Returns the places in `solved.members` of those that did not converge.
std::vector<Index> check_reports(const Csr& matrix, const Values& b, const Solved& solved, const Attempt& attempt = {});

struct Case {
  Method method;
  Preconditioner preconditioner;
  bool declared;
  /// Whether it is one of a few that have every method and preconditioner between them.
  bool essential;
};
std::ostream& operator<<(std::ostream& stream, const Case& tested);

/// Every method with every preconditioner; each of those meets both kinds of matrix.
std::vector<Case> all_cases();
std::vector<Case> essential_cases();

/// Runs only the essential cases where tests are slow.
class CaseTest : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override;

  /// One that the method can solve.
  Csr member(Index rows, Index per_row, std::uint32_t pattern, std::uint32_t values) const {
    return dominant_matrix(rows, per_row, attempt.method == Method::cg, pattern, values);
  }
  /// By the method itself.
  Solved expect_solved(const Csr& matrix, const Values& b) const;

  Attempt attempt;
};

inline Csr joined(const std::vector<Csr>& members) { return problems::block_diagonal(members, Index(members.size())); }
/// Entries `first` to `first + count - 1`.
inline Values part_of(const Values& values, Offset first, Offset count) {
  return {values.begin() + first, values.begin() + first + count};
}

}  // namespace sheaf::test
