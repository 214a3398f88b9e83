// Solves A x = b member by member: each connected component of A converges, or fails, on its own.
#pragma once

#include "solvers/krylov/batch_solver.hpp"
#include "solvers/krylov/result_tally.hpp"
#include "solvers/krylov/wide_system.hpp"

namespace sheaf {

struct MemberReport : Member, MemberResult {
  /// If LU solved it: how the method had ended. The iterations are the method's; the rest is LU's.
  std::optional<Outcome> fell_back_from = {};
};

/// A member that Census names.
struct NamedMember : MemberReport {
  /// Its number among all members, in order of first row.
  Offset index;
  int column;
};

/// The last solve over all ranks and columns, for people to read.
struct Census {
  std::array<Offset, outcome_count> by_outcome = {};
  Offset fell_back = 0;
  int fewest_iterations = 0;
  int most_iterations = 0;
  double mean_iterations = 0;
  /// Worst first: those that failed, then those that fell back, then the others; within each, by iterations.
  std::vector<NamedMember> worst = {};
};

/// The same on every rank.
struct SolveSummary {
  /// That of the failed member with the lowest first row, if there is one.
  Outcome outcome = Outcome::converged_absolute;
  int most_iterations = 0;
  Scalar largest_residual = 0;
  Offset failed_members = 0;
  /// The first failed member, and its number among all members in order of first row.
  Member first_failed{-1, 0};
  Offset first_failed_index = -1;
  int first_failed_column = 0;
  /// Those that LU solved, which count as converged.
  Offset fell_back = 0;
};

/// How the members are being solved, over all ranks.
struct MemberCounts {
  Offset all = 0;
  Offset batched = 0;
  Offset spanning = 0;
};

/// Construction, set_matrix(), set_operator() and solve() are collective.
class KrylovSolver {
 public:
  KrylovSolver(Device& device, Communicator ranks, Method method, bool gpu_aware_mpi = false);

  /// These three count from the next set_matrix() or set_operator(), and are the same on all ranks. A rule takes the
  /// place of the tolerances, but not of the iteration limit. With a rule or a logger, members iterate in step across
  /// the whole device, and the host waits for each iteration.
  void set_options(const KrylovOptions& options) { options_ = options; }
  void set_stopping_rule(StoppingRule rule);
  void set_logger(MemberLogger logger);
  /// A relative tolerance for each of members(), in place of the settings' own and at full speed; or none. They last
  /// until the members change. Collective.
  void set_tolerances(std::span<const Scalar> tolerances);

  /// Copies what it needs of a square matrix. Members and layouts are found again only for a new pattern.
  void set_matrix(const RowBlockView& block, Preconditioner preconditioner, const MatrixSource& source = {});
  /// For a batch, or its transpose, whose members are the declared ones. Its values never reach the host; they must
  /// stay in place and unchanged through the solves, since large members read them there.
  void set_matrix(const BatchValues& batch, Preconditioner preconditioner, bool transposed = false);
  /// For a matrix known only by its product, which counts as one member.
  void set_operator(Index rows, const LinearMap& multiply);

  /// b and x are distinct device arrays. A member that fails is reported, not thrown. The observer sees only
  /// members that are not batched, and is never called if all are.
  SolveSummary solve(const KrylovSettings& settings, const Scalar* b, Scalar* x, const LinearMap& preconditioner = {},
                     const Observer& observer = {});

  /// As solve(), for each column. The matrix and its preconditioner are stored once.
  SolveSummary solve_columns(const KrylovSettings& settings, const Columns& columns,
                             const LinearMap& preconditioner = {});

  /// Whether `preconditioner` needs Preconditioner::external_coupling for the matrix that has been set. Collective.
  bool couples_members(const LinearMap& preconditioner) const;

  /// Those whose first row is on this rank, in row order.
  std::vector<Member> members() const;
  /// After a solve: one for each of members(), column after column.
  std::vector<MemberReport> reports() const;
  /// Names up to `worst` members. Collective, and the same on every rank.
  Census census(int worst) const;
  const MemberCounts& counts() const { return counts_; }
  std::size_t device_bytes() const;

 private:
  void forget();
  /// Makes the batch solver for the members `found`, and `make_wide` the wide one if any rank needs it.
  using MakeWide =
      std::function<std::unique_ptr<WideSystem>(const std::vector<Index>& chosen, bool coupled, bool single)>;
  void plan(Members found, bool external, const FindPatterns& find, const MakeWide& make_wide);
  void plan(const RowBlockView& block, bool external);
  void plan(std::span<const BatchGroup> groups, bool transposed, bool external);
  void set_whole(const RowBlockView& block, const MatrixSource& source);
  SolveSummary solve_members(const KrylovSettings& settings, const Scalar* b, Scalar* x,
                             const LinearMap& preconditioner = {}, const Observer& observer = {});
  SolveSummary solve_coupled(const KrylovSettings& settings, const Scalar* b, Scalar* x,
                             const LinearMap& preconditioner, const Observer& observer);
  SolveSummary summarise();
  void find_first_failure(SolveSummary& summary) const;

  std::shared_ptr<Device> device_;
  Communicator ranks_;
  Method method_;
  KrylovOptions options_;
  Scheme scheme_;
  bool gpu_aware_mpi_;
  TallyResults tally_;

  /// What the plan was made for: one of these two.
  std::optional<std::uint64_t> fingerprint_;
  std::shared_ptr<const std::vector<BatchGroup>> groups_;
  bool groups_transposed_ = false;
  /// Nothing when an operator is set, which may or may not be given one.
  std::optional<bool> external_;
  bool ready_ = false;
  bool solved_ = false;
  /// On the heap, since the batch solver refers to it.
  std::unique_ptr<Members> members_;
  MemberCounts counts_;
  std::unique_ptr<BatchSolver> batch_;
  std::unique_ptr<WideSystem> wide_;
  Array<MemberResult> results_;

  /// For Preconditioner::external_coupling: all members as one, and the iterations that they took so.
  std::unique_ptr<KrylovSolver> whole_;
  std::shared_ptr<DistributedMatrix> own_matrix_;
  std::shared_ptr<BatchPattern> own_pattern_;
  int shared_iterations_ = 0;
};

}  // namespace sheaf
