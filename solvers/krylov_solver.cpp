#include "solvers/krylov_solver.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "solvers/krylov/coupling.hpp"

namespace sheaf {

KrylovSolver::KrylovSolver(Device& device, Communicator ranks, Method method, bool gpu_aware_mpi)
    : device_(device.shared_from_this()),
      ranks_(std::move(ranks)),
      method_(method),
      gpu_aware_mpi_(gpu_aware_mpi),
      tally_(on_backend(device, [&](auto backend) { return make_tally(backend, device); })) {}

void KrylovSolver::forget() {
  ready_ = solved_ = false;
  fingerprint_.reset();
  groups_.reset();
  external_.reset();
  batch_.reset();
  wide_.reset();
  whole_.reset();
  own_pattern_.reset();
  results_ = {};
}

void KrylovSolver::set_matrix(const RowBlockView& block, Preconditioner preconditioner, const MatrixSource& source) {
  const bool external = preconditioner == Preconditioner::external;
  const Scheme scheme{options_, method_,
                      preconditioner == Preconditioner::external_coupling ? Preconditioner::jacobi : preconditioner};
  std::uint64_t fingerprint = 0;
  ranks_.together([&] {
    check_square(block, "a Krylov solve");
    fingerprint = pattern_fingerprint(block);
    if (fingerprint == fingerprint_) return;
    check_columns(block.owned);
    check_columns(block.remote);
  });
  ready_ = false;
  if (ranks_.any(fingerprint != fingerprint_ || scheme != scheme_)) {
    forget();
    scheme_ = scheme;
    plan(block, external);
    fingerprint_ = fingerprint;
    external_ = external;
  }
  const bool coupling = preconditioner == Preconditioner::external_coupling;
  ranks_.together([&] {
    if (batch_) batch_->set_values(block.owned);
  });
  if (wide_) wide_->set_values(block, source);
  whole_.reset();
  if (coupling) set_whole(block, source);
  if (!coupling || source) own_matrix_.reset();
  ready_ = true;
}

void KrylovSolver::set_matrix(const BatchValues& batch, Preconditioner preconditioner, bool transposed) {
  const bool external = preconditioner == Preconditioner::external;
  const Scheme scheme{options_, method_,
                      preconditioner == Preconditioner::external_coupling ? Preconditioner::jacobi : preconditioner};
  if (ranks_.any(!batch.groups || batch.groups != groups_ || transposed != groups_transposed_ || scheme != scheme_)) {
    ranks_.together([&] {
      if (!batch.groups) reject("a batch needs its list of groups");
      check_groups(*batch.groups);
    });
    forget();
    scheme_ = scheme;
    own_matrix_.reset();
    plan(*batch.groups, transposed, external);
    groups_ = batch.groups;
    groups_transposed_ = transposed;
    external_ = external;
  }
  ready_ = false;
  whole_.reset();
  const bool coupling = preconditioner == Preconditioner::external_coupling;
  ranks_.together([&] {
    if (batch_) batch_->set_values(batch.values);
    if (coupling && !own_pattern_) own_pattern_ = std::make_shared<BatchPattern>(*device_, *groups_, transposed);
  });
  if (wide_) wide_->set_values(batch.values);
  if (coupling) {
    whole_ = std::make_unique<KrylovSolver>(*device_, ranks_, method_);
    whole_->set_operator(own_pattern_->rows(),
                         [pattern = own_pattern_, values = batch.values](const Scalar* from, Scalar* to) {
                           pattern->multiply(values, {.x = from, .y = to});
                         });
  }
  ready_ = true;
}

void KrylovSolver::set_whole(const RowBlockView& block, const MatrixSource& source) {
  if (!source) {
    if (!own_matrix_) {
      own_matrix_ = std::make_shared<DistributedMatrix>(*device_, ranks_, DistributedOptions{false, gpu_aware_mpi_});
    }
    own_matrix_->assign(block);
  }
  whole_ = std::make_unique<KrylovSolver>(*device_, ranks_, method_);
  whole_->set_operator(block.owned.rows, [matrix = source ? source() : own_matrix_](const Scalar* from, Scalar* to) {
    matrix->multiply(from, to);
  });
}

bool KrylovSolver::couples_members(const LinearMap& preconditioner) const {
  return ready_ && counts_.all > 1 && sheaf::couples_members(*device_, ranks_, *members_, preconditioner);
}

void KrylovSolver::plan(const RowBlockView& block, bool external) {
  plan(
      find_members(ranks_, block), external,
      [&](Index max_rows, Index /*max_entries*/) {
        return group_by_pattern(*members_, block.owned, max_rows,
                                scheme_.preconditioner == Preconditioner::block_jacobi ? scheme_.block_size : 1);
      },
      [&](const std::vector<Index>& chosen, bool coupled, bool single) {
        return std::make_unique<WideSystem>(*device_, ranks_, scheme_, gpu_aware_mpi_, block, *members_, chosen,
                                            coupled, single);
      });
}

void KrylovSolver::plan(std::span<const BatchGroup> groups, bool transposed, bool external) {
  std::vector<Index> sizes;
  for (const BatchGroup& group : groups) sizes.insert(sizes.end(), group.count, group.rows);
  plan(
      consecutive_members(sizes, ranks_.sum_before(std::accumulate(sizes.begin(), sizes.end(), Offset{0}))), external,
      [&](Index max_rows, Index max_entries) {
        return group_by_pattern(groups, transposed, max_rows, max_entries,
                                scheme_.preconditioner == Preconditioner::block_jacobi ? scheme_.block_size : 1);
      },
      [&](const std::vector<Index>& chosen, bool coupled, bool single) {
        return std::make_unique<WideSystem>(*device_, ranks_, scheme_, groups, transposed, *members_, chosen, coupled,
                                            single);
      });
}

void KrylovSolver::plan(Members found, bool external, const FindPatterns& find, const MakeWide& make_wide) {
  members_ = std::make_unique<Members>(std::move(found));
  const Members& members = *members_;
  Offset own = members.count() - members.spanning;
  ranks_.sum(std::span(&own, 1));
  counts_ = {own + members.spanning, 0, members.spanning};

  std::vector<Index> wide(members.count());
  std::iota(wide.begin(), wide.end(), 0);
  ranks_.together([&] {
    results_ = {*device_, "sheaf::krylov::results", wide.size()};
    // A lone member goes to the wide solver, which can show its iterations.
    if (external || counts_.all == 1) return;
    batch_ = on_backend(*device_,
                        [&](auto backend) { return make_batch_solver(backend, *device_, scheme_, members, find); });
    for (const Index member : batch_->taken()) wide[member] = -1;
    counts_.batched = Offset(std::erase(wide, -1));
  });
  ranks_.sum(std::span(&counts_.batched, 1));
  if (counts_.batched == counts_.all) return;
  wide_ = make_wide(wide, ranks_.size() > 1 && (external || members.spanning > 0), counts_.all == 1);
}

void KrylovSolver::set_operator(Index rows, const LinearMap& multiply) {
  forget();
  scheme_ = {options_, method_};
  Offset all_rows = rows;
  ranks_.sum(std::span(&all_rows, 1));
  members_ = std::make_unique<Members>();
  members_->list = {{0, all_rows}};
  members_->spanning = ranks_.size() > 1 ? 1 : 0;
  members_->first_row = ranks_.sum_before(rows);
  members_->starts = {0, rows};
  members_->rows.resize(rows);
  std::iota(members_->rows.begin(), members_->rows.end(), 0);
  counts_ = {1, 0, members_->spanning};
  ranks_.together([&] { results_ = {*device_, "sheaf::krylov::results", 1}; });
  wide_ = std::make_unique<WideSystem>(*device_, ranks_, scheme_, rows, multiply);
  ready_ = true;
}

SolveSummary KrylovSolver::solve(const KrylovSettings& settings, const Scalar* b, Scalar* x,
                                 const LinearMap& preconditioner, const Observer& observer) {
  if (!ready_) reject("a solve needs a matrix that has been set");
  if (external_ && (*external_ || whole_) != static_cast<bool>(preconditioner)) {
    reject("a solve takes a preconditioner exactly when its matrix was set for an external one");
  }
  if (!(settings.relative_tolerance >= 0 && settings.absolute_tolerance >= 0 && settings.divergence_tolerance >= 1 &&
        settings.max_iterations >= 0)) {
    reject("tolerances and the iteration limit cannot be negative, nor the divergence tolerance below 1");
  }
  if (b == x && !members_->rows.empty()) reject("a solve cannot overwrite its right-hand side");
  shared_iterations_ = 0;
  return whole_ ? solve_coupled(settings, b, x, preconditioner, observer)
                : solve_members(settings, b, x, preconditioner, observer);
}

// The whole system's tolerance says too little of a member with a small right-hand side. A few steps of Jacobi settle
// a loose boundary row; if some member needs more, the whole is solved more closely.
SolveSummary KrylovSolver::solve_coupled(const KrylovSettings& settings, const Scalar* b, Scalar* x,
                                         const LinearMap& preconditioner, const Observer& observer) {
  constexpr int few_steps = 4;
  constexpr int max_rounds = 4;
  constexpr Scalar tightening = 0.01;
  const Observer counting_on = [&](int iteration, Scalar norm) { observer(shared_iterations_ + iteration, norm); };
  KrylovSettings together = settings;
  KrylovSettings apart = settings;
  for (int round = 1;; ++round) {
    together.max_iterations = settings.max_iterations - shared_iterations_;
    const SolveSummary whole = whole_->solve(together, b, x, preconditioner, observer ? counting_on : Observer{});
    shared_iterations_ += whole.most_iterations;
    const int left = settings.max_iterations - shared_iterations_;
    const bool is_last = round == max_rounds || !is_converged(whole.outcome) || left <= few_steps;
    // After any other end, one member may have spoilt the iterate of all.
    apart.use_guess =
        is_converged(whole.outcome) || whole.outcome == Outcome::iteration_limit || whole.outcome == Outcome::stagnated;
    apart.max_iterations = is_last ? left : few_steps;
    SolveSummary summary = solve_members(apart, b, x);
    summary.most_iterations += shared_iterations_;
    if (is_last || summary.failed_members == 0) return summary;
    shared_iterations_ = summary.most_iterations;
    together.use_guess = true;
    together.relative_tolerance *= tightening;
    together.absolute_tolerance *= tightening;
  }
}

SolveSummary KrylovSolver::solve_members(const KrylovSettings& settings, const Scalar* b, Scalar* x,
                                         const LinearMap& preconditioner, const Observer& observer) {
  solved_ = false;
  const SolveTask task{settings, {b, x}, results_.data(), members_->count()};
  if (batch_) batch_->solve(task);
  if (wide_) wide_->solve(task, {preconditioner, observer});
  solved_ = true;
  return summarise();
}

SolveSummary KrylovSolver::summarise() {
  const Tally tally = tally_(results_.data(), members_->count());
  std::array<Offset, 3> most{tally.most_iterations, tally.any_relative, tally.any_failed};
  ranks_.maximum(most);
  SolveSummary summary{most[1] != 0 ? Outcome::converged_relative : Outcome::converged_absolute,
                       static_cast<int>(most[0]), ranks_.largest_magnitude(tally.largest_residual)};
  if (most[2] != 0) find_first_failure(summary);
  return summary;
}

void KrylovSolver::find_first_failure(SolveSummary& summary) const {
  const std::vector<MemberReport> own = reports();
  const auto failed = [](const MemberReport& report) { return !is_converged(report.outcome); };
  const auto first = std::ranges::find_if(own, failed);
  const MemberReport report = first != own.end() ? *first : MemberReport{};
  const std::array<Offset, 6> mine{std::ssize(own),     std::ranges::count_if(own, failed),
                                   first - own.begin(), report.first_row,
                                   report.rows,         static_cast<Offset>(report.outcome)};
  const std::vector<Offset> all = ranks_.gather(mine);
  Offset earlier = 0;
  for (std::size_t at = 0; at < all.size(); at += mine.size()) {
    if (summary.failed_members == 0 && all[at + 1] > 0) {
      summary.first_failed_index = earlier + all[at + 2];
      summary.first_failed = {all[at + 3], all[at + 4]};
      summary.outcome = static_cast<Outcome>(all[at + 5]);
    }
    earlier += all[at];
    summary.failed_members += all[at + 1];
  }
}

std::vector<MemberReport> KrylovSolver::reports() const {
  if (!solved_) return {};
  const std::vector<MemberResult> results = results_.to_host();
  std::vector<MemberReport> reports;
  for (Index member = 0; member < members_->count(); ++member) {
    if (members_->leads(member)) reports.push_back({members_->list[member], results[member]});
  }
  for (MemberReport& report : reports) report.iterations += shared_iterations_;
  if (members_->spanning > 0) std::ranges::sort(reports, {}, &Member::first_row);
  return reports;
}

std::size_t KrylovSolver::device_bytes() const {
  return (batch_ ? batch_->device_bytes() : 0) + (wide_ ? wide_->device_bytes() : 0) + results_.bytes() +
         (whole_ ? whole_->device_bytes() : 0) + (own_matrix_ ? own_matrix_->device_bytes() : 0) +
         (own_pattern_ ? own_pattern_->device_bytes() : 0);
}

}  // namespace sheaf
