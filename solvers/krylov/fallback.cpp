#include "solvers/krylov/fallback.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "mpi/spanning_sums.hpp"
#include "solvers/direct_solver.hpp"
#include "solvers/krylov/scheme.hpp"
#include "solvers/krylov/wide_system.hpp"

namespace sheaf {
namespace {

/// A lot's members would have at most this many entries if they were dense, unless it is one member.
constexpr Offset lot_entries = Offset{2} * max_dense_rows * max_dense_rows;
/// Lots beyond this much device memory are factored for each solve.
constexpr std::size_t kept_bytes = std::size_t{1} << 30;
constexpr int refinement_restart = 3;
constexpr int max_refinements = 6;

/// Collective. This rank's part of each lot. The rank that will factor a member chooses its lot, and a member that may
/// be too large to factor has one to itself.
std::vector<std::vector<Index>> share_into_lots(const Communicator& ranks, const Members& members,
                                                std::span<const Index> failed) {
  std::vector<Scalar> lot_of(members.count());
  std::vector<Index> large;
  Offset lots = 0;
  Offset entries = lot_entries;
  for (const Index member : failed) {
    if (member < members.spanning && !members.leads(member)) continue;
    const Offset rows = members.list[member].rows;
    if (rows > max_dense_rows) {
      large.push_back(member);
      continue;
    }
    entries += rows * rows;
    if (entries > lot_entries) {
      entries = rows * rows;
      ++lots;
    }
    lot_of[member] = Scalar(lots - 1);
  }
  ranks.maximum({&lots, 1});
  lots += ranks.sum_before(std::ssize(large));
  for (const Index member : large) lot_of[member] = Scalar(lots++);
  ranks.maximum({&lots, 1});
  if (ranks.size() > 1) members.sum_spanning(ranks, std::span(lot_of).first(members.spanning));
  std::vector<std::vector<Index>> chosen(lots);
  for (const Index member : failed) chosen[std::size_t(lot_of[member])].push_back(member);
  return chosen;
}

/// The `chosen` among all members, with their rows one after another. They all span ranks if there are several ranks.
Members members_of_lot(const Communicator& ranks, const Members& all, std::span<const Index> chosen) {
  Members inside;
  for (const Index member : chosen) {
    inside.list.push_back(all.list[member]);
    inside.starts.push_back(inside.starts.back() + static_cast<Index>(all.rows_of(member).size()));
  }
  inside.rows.resize(inside.starts.back());
  std::iota(inside.rows.begin(), inside.rows.end(), 0);
  if (ranks.size() == 1) return inside;
  inside.spanning = inside.count();
  if (all.sums) inside.sums = std::make_shared<SpanningSums>(ranks, inside);
  return inside;
}

bool lu_may_cure(Outcome outcome) {
  return outcome == Outcome::breakdown || outcome == Outcome::stagnated || outcome == Outcome::diverged ||
         outcome == Outcome::not_finite;
}

}  // namespace

/// One call of solve(). The lists are in the order of the task's results.
struct Fallback::Rescue {
  const SolveTask& task;
  const Scalar* guesses;
  Supervision& supervision;
  std::vector<MemberResult> results = {};
  std::vector<bool> wanted = {};
  std::vector<std::optional<Outcome>> fell_back_from = {};
};

/// Members that are factored together, as a system of their own. Its calls are collective on its ranks.
class Fallback::Lot {
 public:
  Lot(Device& device, const Communicator& ranks, bool gpu_aware_mpi, const Members& all, MemberBlock read)
      : device_(device),
        ranks_(ranks),
        all_rows_(std::ssize(all.rows)),
        members_(std::move(read.members)),
        factors_(device, ranks, {}, gpu_aware_mpi),
        vectors_(make_vector_kernels(device)) {
    std::vector<Index> sizes;
    for (const Index member : members_) {
      sizes.push_back(static_cast<Index>(all.rows_of(member).size()));
      std::ranges::copy(all.rows_of(member), std::back_inserter(rows_));
    }
    const bool spans = ranks.size() > 1;
    inside_ = members_of_lot(ranks, all, members_);
    // A declared member need not be connected.
    spans ? factors_.factor(read.block) : factors_.factor(read.block, sizes);
    std::vector<Index> chosen(members_.size());
    std::iota(chosen.begin(), chosen.end(), 0);
    const Scheme scheme = make_scheme({.restart = refinement_restart}, Method::gmres, Preconditioner::external);
    system_.emplace(device, ranks, scheme, gpu_aware_mpi, read.block, inside_, chosen, spans,
                    members_.size() == 1 && !inside_.sums);
    system_->set_values(read.block, {});
    ranks.together([&] {
      device_members_ = {device, "sheaf::fallback::members", members_};
      device_rows_ = {device, "sheaf::fallback::rows", rows_};
      solved_rows_ = {device, "sheaf::fallback::solved_rows", 2 * rows_.size()};
      b_ = {device, "sheaf::fallback::b", rows_.size()};
      x_ = {device, "sheaf::fallback::x", rows_.size()};
      tolerances_ = {device, "sheaf::fallback::tolerances", members_.size()};
      results_ = {device, "sheaf::fallback::results", members_.size()};
    });
  }

  void solve(Rescue& rescue, int column) {
    const SolveTask& whole = rescue.task;
    const Offset first = Offset{column} * whole.members;
    if (!ranks_.any(std::ranges::any_of(members_, [&](Index member) { return rescue.wanted[first + member]; }))) return;
    const auto rows = static_cast<Index>(rows_.size());
    SolveTask task{whole.settings, {b_.data(), x_.data()}, results_.data(), inside_.count()};
    task.settings.max_iterations = max_refinements;
    task.settings.use_guess = rescue.guesses != nullptr;
    vectors_->gather(rows, b_.data(), whole.columns.b + column * whole.columns.b_leading, device_rows_.data());
    if (rescue.guesses != nullptr) {
      vectors_->gather(rows, x_.data(), rescue.guesses + column * all_rows_, device_rows_.data());
    }
    if (whole.tolerances != nullptr) {
      vectors_->gather(task.members, tolerances_.data(), whole.tolerances, device_members_.data());
      task.tolerances = tolerances_.data();
    }
    system_->solve(task, {.preconditioner = [&](const Scalar* from, Scalar* to) { factors_.solve(from, to); },
                          .supervisor = supervisor(rescue, first)});
    publish(rescue, first, results_.to_host(), whole.columns.x + column * whole.columns.x_leading);
  }

  std::size_t device_bytes() const {
    return factors_.device_bytes() + system_->device_bytes() + device_members_.bytes() + device_rows_.bytes() +
           solved_rows_.bytes() + b_.bytes() + x_.bytes() + tolerances_.bytes() + results_.bytes();
  }

 private:
  /// Shows the rule and the logger only LU's verified residuals, as if at the method's last iteration.
  Supervisor supervisor(Rescue& rescue, Offset first) const {
    Supervisor outer = rescue.supervision.supervisor(rescue.task.results + first, 0, ranks_.size() > 1);
    if (!outer) return {};
    return [this, &rescue, first, outer = std::move(outer)](std::span<MemberNews> news) {
      std::vector<MemberNews> shown;
      std::vector<Verdict*> verdicts;
      for (MemberNews& item : news) {
        const Index member = members_[item.result];
        if (!rescue.wanted[first + member]) {
          item.verdict = Verdict::diverged;
        } else if (!item.progress.is_verified) {
          if (rescue.supervision.has_rule()) item.verdict = Verdict::converged;
        } else if (item.progress.iterations > 0) {
          shown.push_back({member, item.progress});
          shown.back().progress.iterations = rescue.results[first + member].iterations;
          verdicts.push_back(&item.verdict);
        }
      }
      outer(shown);
      for (std::size_t k = 0; k < shown.size(); ++k) *verdicts[k] = shown[k].verdict;
    };
  }

  /// Hands over x and the result of each wanted member that has converged.
  void publish(Rescue& rescue, Offset first, std::span<const MemberResult> results, Scalar* x) {
    std::vector<Index> solved;
    for (Index k = 0; k < inside_.count(); ++k) {
      const Offset place = first + members_[k];
      if (!rescue.wanted[place] || !is_converged(results[k].outcome)) continue;
      MemberResult& result = rescue.results[place];
      rescue.fell_back_from[place] = result.outcome == Outcome::iteration_limit ? Outcome::stagnated : result.outcome;
      result = {results[k].residual_norm, result.iterations, results[k].outcome};
      std::ranges::copy(inside_.rows_of(k), std::back_inserter(solved));
    }
    const auto count = static_cast<Index>(solved.size());
    if (count == 0) return;
    for (Index k = 0; k < count; ++k) solved.push_back(rows_[solved[k]]);
    device_.transfer(solved_rows_.data(), solved.data(), solved.size() * sizeof(Index));
    vectors_->gather(count, b_.data(), x_.data(), solved_rows_.data());
    vectors_->scatter(count, x, b_.data(), solved_rows_.data() + count);
  }

  Device& device_;
  Communicator ranks_;
  Offset all_rows_;
  /// Where its members and its rows are in the whole system.
  std::vector<Index> members_;
  std::vector<Index> rows_;
  /// The same members in its own numbering.
  Members inside_;
  DirectSolver factors_;
  std::optional<WideSystem> system_;
  std::unique_ptr<VectorKernels> vectors_;
  Array<Index> device_members_;
  Array<Index> device_rows_;
  /// Some of its rows, and then where those are in the whole system.
  Array<Index> solved_rows_;
  Array<Scalar> b_;
  Array<Scalar> x_;
  Array<Scalar> tolerances_;
  Array<MemberResult> results_;
};

Fallback::Fallback(Device& device, Communicator ranks, bool gpu_aware_mpi, const Members& members, Index max_rows)
    : device_(device),
      ranks_(std::move(ranks)),
      gpu_aware_mpi_(gpu_aware_mpi),
      members_(members),
      rows_(device, members, max_rows) {}

Fallback::~Fallback() = default;

void Fallback::forget_factors() {
  own_ = {};
  spanning_ = {};
}

std::vector<std::optional<Outcome>> Fallback::solve(const SolveTask& task, const Scalar* guesses,
                                                    Supervision& supervision) {
  const Offset count = Offset{task.members} * task.columns.count;
  Rescue rescue{task, guesses, supervision};
  std::vector<Index> failed;
  ranks_.together([&] {
    rescue.results.resize(count);
    rescue.wanted.resize(count);
    rescue.fell_back_from.resize(count);
    if (count > 0) device_.transfer(rescue.results.data(), task.results, count * sizeof(MemberResult));
    for (Index member = 0; member < task.members; ++member) {
      if (members_.list[member].rows > max_rows()) continue;
      for (Offset place = member; place < count; place += task.members) {
        const MemberResult& result = rescue.results[place];
        const bool may_cure = lu_may_cure(result.outcome) || was_cut_short(result, task.settings);
        rescue.wanted[place] = may_cure && !supervision.gave_up(task.results + place);
        if (rescue.wanted[place] && (failed.empty() || failed.back() != member)) failed.push_back(member);
      }
    }
  });
  // Each of a member's ranks has its result.
  const auto first_own = std::ranges::lower_bound(failed, members_.spanning);
  solve(ranks_, {failed.begin(), first_own}, spanning_, rescue);
  ranks_.together([&] {
    solve(Communicator(), {first_own, failed.end()}, own_, rescue);
    if (count > 0) device_.transfer(task.results, rescue.results.data(), count * sizeof(MemberResult));
  });
  return std::move(rescue.fell_back_from);
}

void Fallback::solve(const Communicator& ranks, std::span<const Index> failed, Factored& factored, Rescue& rescue) {
  if (!ranks.any(!failed.empty())) return;
  if (ranks.any(!std::ranges::equal(failed, factored.members))) factored = {{failed.begin(), failed.end()}, {}};
  const std::vector<std::vector<Index>> chosen = share_into_lots(ranks, members_, failed);
  factored.lots.resize(chosen.size());
  std::size_t bytes = 0;
  for (std::size_t number = 0; number < chosen.size(); ++number) {
    std::unique_ptr<Lot>& lot = factored.lots[number];
    if (!lot) lot = make_lot(ranks, chosen[number]);
    if (!lot) continue;
    for (int column = 0; column < rescue.task.columns.count; ++column) lot->solve(rescue, column);
    bytes += lot->device_bytes();
    if (ranks.any(bytes > kept_bytes)) lot.reset();
  }
}

std::unique_ptr<Fallback::Lot> Fallback::make_lot(const Communicator& ranks, std::span<const Index> chosen) const {
  std::unique_ptr<Lot> lot;
  const auto make = [&](MemberBlock read) {
    lot = std::make_unique<Lot>(device_, ranks, gpu_aware_mpi_, members_, std::move(read));
  };
  // A rank that has failed before would not be here to pass over the error.
  ranks.agree();
  try {
    ranks.together([&] { make(ranks.size() > 1 ? rows_.read_spanning(ranks, chosen) : rows_.read(chosen)); });
  } catch (const Error& error) {
    lot.reset();
    if (error.cause() != Error::Cause::unsupported && error.cause() != Error::Cause::out_of_memory) throw;
  }
  return lot;
}

std::size_t Fallback::device_bytes() const {
  std::size_t bytes = 0;
  for (const Factored* factored : {&own_, &spanning_}) {
    for (const std::unique_ptr<Lot>& lot : factored->lots) bytes += lot ? lot->device_bytes() : 0;
  }
  return bytes;
}

}  // namespace sheaf
