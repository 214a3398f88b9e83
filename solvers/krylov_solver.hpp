// Solves A x = b member by member: each connected component of A converges, or fails, on its own.
#pragma once

#include "solvers/krylov/batch_solver.hpp"
#include "solvers/krylov/reports.hpp"
#include "solvers/krylov/result_tally.hpp"
#include "solvers/krylov/wide_system.hpp"

namespace sheaf {

class Fallback;
class Supervision;

/// How the members are being solved, over all ranks.
struct MemberCounts {
  Offset all = 0;
  Offset batched = 0;
  Offset spanning = 0;
  /// The rows of the largest.
  Offset most_rows = 0;

  /// The same on any device and any number of ranks.
  bool is_batch() const { return all > 1 && most_rows <= max_batch_rows; }
};

/// Construction, set_matrix(), set_operator() and the solves are collective, and so are their errors.
class KrylovSolver {
 public:
  KrylovSolver(Device& device, Communicator ranks, Method method, bool gpu_aware_mpi = false);
  KrylovSolver(KrylovSolver&&) noexcept;
  KrylovSolver& operator=(KrylovSolver&&) noexcept;
  ~KrylovSolver();

  /// These three count from the next set_matrix() or set_operator(), which checks them, and are the same on all ranks.
  /// A rule takes the place of the tolerances, but not of the iteration limit. With a rule or a logger, members iterate
  /// in step across the whole device, and the host waits for each iteration. If either throws, the solve throws: the
  /// same exception on one rank, and on several an Error with its text.
  void set_options(const KrylovOptions& options) { options_ = options; }
  void set_stopping_rule(StoppingRule rule) { next_rule_ = std::move(rule); }
  void set_logger(MemberLogger logger) { next_logger_ = std::move(logger); }
  /// A relative tolerance for each of members(), in place of the settings' own and at full speed; or none. They last
  /// until the members change. Collective.
  void set_tolerances(std::span<const Scalar> tolerances);

  /// Copies what it needs of a square matrix. Members and layouts are found again only for a new pattern.
  void set_matrix(const RowBlockView& block, Preconditioner preconditioner, const MatrixSource& source = {});
  /// The same for an external preconditioner and a matrix in device memory, such as AmgSolver::matrix(). A single large
  /// member never reaches the host. `same_pattern`, on which the ranks must agree, promises the last matrix's pattern.
  /// Any other matrix is downloaded, unless the caller has it `on_host` too. Several members iterate as one, unless the
  /// preconditioner is said to keep them apart.
  void set_device_matrix(const DeviceRowBlockView& block, bool same_pattern = false, const MatrixSource& source = {},
                         const RowBlockView* on_host = nullptr, bool keeps_members_apart = false);
  /// For a batch, or its transpose, whose members are the declared ones. Its values must stay in place and
  /// unchanged through the solves, since large members read them there. Only those members' values reach the host, and
  /// only for SOR, ILU, block Jacobi or equilibration.
  void set_matrix(const BatchValues& batch, Preconditioner preconditioner, bool transposed = false);
  /// For a matrix known only by its product, which counts as one member. It has no entries to equilibrate or to
  /// factor, and a solve may or may not give it a preconditioner.
  void set_operator(Index rows, const LinearMap& multiply);

  /// b and x are distinct device arrays. A member that fails is reported, not thrown. The observer sees only
  /// members that are not batched, and is never called if all are.
  SolveSummary solve(const KrylovSettings& settings, const Scalar* b, Scalar* x,
                     const ExternalPreconditioner& preconditioner = {}, const Observer& observer = {});

  /// As solve(), for each column. The matrix and its preconditioner are stored once.
  SolveSummary solve_columns(const KrylovSettings& settings, const Columns& columns,
                             const ExternalPreconditioner& preconditioner = {});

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
  /// What the solvers of the members are built for.
  struct Plan {
    Scheme scheme;
    bool supervised;
    bool operator==(const Plan&) const = default;
  };
  using MakeWide = std::function<std::unique_ptr<WideSystem>(bool coupled, bool single)>;

  /// Takes up the rule and the logger, and leaves the solver without a matrix.
  void begin_matrix();
  /// For the members that have been set.
  Plan plan_for(Preconditioner preconditioner) const;
  void forget_plan();
  void forget_pattern();
  void set_members(Members found);
  /// Makes the batch solver, and `make_wide` the wide one if any rank needs it.
  void make_plan(const Plan& plan, const FindPatterns& find, const MakeWide& make_wide);
  /// Null if the options turn it off.
  Fallback* fallback_for_options();
  /// The source's matrix; or else own_matrix_, which `assign` brings up to date.
  std::shared_ptr<DistributedMatrix> whole_matrix(const MatrixSource& source,
                                                  const std::function<void(DistributedMatrix&, bool is_new)>& assign);
  void set_whole(Index rows, const LinearMap& multiply);
  /// The members whose first row is on this rank, in row order.
  std::vector<Index> led_members() const;

  SolveSummary run(const KrylovSettings& settings, const Columns& columns, const SolveHooks& hooks);
  void check_solve(const KrylovSettings& settings, const Columns& columns, const SolveHooks& hooks) const;
  /// Copies the guesses if the fallback would need them, and otherwise gives null.
  Scalar* keep_guesses(const SolveTask& task);
  /// These four take one column. The first gives the members that were cut short for LU, in vain, the rest of their
  /// iterations; `guess` is the one kept, if any.
  void resume_cut_short(SolveTask task, Scalar* guess, const SolveHooks& hooks, Supervision& supervision);
  void solve_apart(const SolveTask& task, const SolveHooks& hooks);
  /// For Preconditioner::external_coupling.
  void solve_coupled(SolveTask apart, KrylovSettings together, const SolveHooks& hooks, Supervision& supervision);
  std::vector<Scalar> tolerances_against_b(const SolveTask& task);
  /// Over all ranks.
  Tally tally(const SolveTask& task) const;

  std::shared_ptr<Device> device_;
  Communicator ranks_;
  Method method_;
  bool gpu_aware_mpi_;
  TallyResults tally_;
  KrylovOptions options_;
  std::optional<StoppingRule> next_rule_;
  std::optional<MemberLogger> next_logger_;
  StoppingRule rule_;
  MemberLogger logger_;

  /// What the members were found for: one of these three, or none for an operator.
  bool has_device_member_ = false;
  std::optional<std::uint64_t> fingerprint_;
  std::shared_ptr<const std::vector<BatchGroup>> groups_;
  bool groups_transposed_ = false;
  /// On the heap, since the solvers refer to it.
  std::unique_ptr<Members> members_ = std::make_unique<Members>();
  MemberCounts counts_;
  /// One for each of members_, if the caller has given any.
  Array<Scalar> tolerances_;
  bool has_tolerances_ = false;

  std::optional<Plan> plan_;
  bool ready_ = false;
  std::vector<Index> wide_members_;
  std::unique_ptr<BatchSolver> batch_;
  std::unique_ptr<WideSystem> wide_;
  std::unique_ptr<Fallback> fallback_;

  /// For Preconditioner::external_coupling: all members as one.
  std::unique_ptr<KrylovSolver> whole_;
  /// Of that, or of a member from the device.
  std::shared_ptr<DistributedMatrix> own_matrix_;
  std::shared_ptr<BatchPattern> own_pattern_;

  /// For each of members_, column after column, with room for `result_columns_`.
  Array<MemberResult> results_;
  int result_columns_ = 0;
  int solved_columns_ = 0;
  /// As the results, or empty if the fallback was not needed.
  std::vector<std::optional<Outcome>> fell_back_from_;
  Array<Scalar> guesses_;
};

}  // namespace sheaf
