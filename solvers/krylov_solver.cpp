// Gives a KrylovSolver its matrix: finds the members and shares them out. krylov_solver_solves.cpp has the solves.
#include "solvers/krylov_solver.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "solvers/krylov/coupling.hpp"
#include "solvers/krylov/fallback.hpp"
#include "solvers/krylov/lone_member.hpp"
#include "solvers/krylov/scheme.hpp"

namespace sheaf {
namespace {

Members declared_members(const Communicator& ranks, std::span<const BatchGroup> groups) {
  std::vector<Index> sizes;
  for (const BatchGroup& group : groups) sizes.insert(sizes.end(), group.count, group.rows);
  return consecutive_members(sizes, ranks.sum_before(std::accumulate(sizes.begin(), sizes.end(), Offset{0})));
}

/// Listing millions of rows would take as long as solving them with multigrid, so it lists only the rank's first. The
/// starts still end with the count of rows.
Members one_member(const Communicator& ranks, Index rows) {
  Offset all_rows = rows;
  ranks.sum(std::span(&all_rows, 1));
  return {{{0, all_rows}}, ranks.size() > 1, {0, std::min(rows, 1), rows}, {0}, ranks.sum_before(rows)};
}

bool have_same_rows(const Members& some, const Members& others) {
  if (some.count() == 1 && others.count() == 1) return some.starts.back() == others.starts.back();
  return some.spanning == others.spanning && some.starts == others.starts && some.rows == others.rows;
}

/// A member of one row, such as a Dirichlet condition, is solved in one step under any preconditioner. Left with the
/// others, it would cost about as much as 64 of their rows in each of their iterations. Collective.
bool has_many_lone_rows(const Communicator& ranks, const Members& members) {
  Offset excess = 64 * std::ranges::count(members.list, 1, &Member::rows) - members.starts.back();
  ranks.sum(std::span(&excess, 1));
  return excess > 0;
}

}  // namespace

KrylovSolver::KrylovSolver(Device& device, Communicator ranks, Method method, bool gpu_aware_mpi)
    : device_(device.shared_from_this()),
      ranks_(std::move(ranks)),
      method_(method),
      gpu_aware_mpi_(gpu_aware_mpi),
      tally_(on_backend(device, [&](auto backend) { return make_tally(backend, device); })) {}

KrylovSolver::KrylovSolver(KrylovSolver&&) noexcept = default;
KrylovSolver& KrylovSolver::operator=(KrylovSolver&&) noexcept = default;
KrylovSolver::~KrylovSolver() = default;

void KrylovSolver::begin_matrix() {
  ready_ = false;
  whole_.reset();
  if (next_rule_) rule_ = *std::exchange(next_rule_, std::nullopt);
  if (next_logger_) logger_ = *std::exchange(next_logger_, std::nullopt);
}

KrylovSolver::Plan KrylovSolver::plan_for(Preconditioner preconditioner) const {
  if (options_.only_for_batches && !counts_.is_batch() && preconditioner < Preconditioner::external) {
    preconditioner = Preconditioner::external;
  }
  return {make_scheme(options_, method_, preconditioner), rule_ || logger_};
}

void KrylovSolver::forget_plan() {
  plan_.reset();
  fallback_.reset();
  batch_.reset();
  wide_.reset();
}

void KrylovSolver::forget_pattern() {
  forget_plan();
  has_device_member_ = false;
  fingerprint_.reset();
  groups_.reset();
  own_matrix_.reset();
  own_pattern_.reset();
  results_ = {};
  guesses_ = {};
  result_columns_ = solved_columns_ = 0;
}

void KrylovSolver::set_members(Members found) {
  if (has_tolerances_ && ranks_.any(!have_same_rows(found, *members_))) {
    has_tolerances_ = false;
    tolerances_ = {};
  }
  *members_ = std::move(found);
  Offset own = members_->count() - members_->spanning;
  ranks_.sum(std::span(&own, 1));
  Offset most_rows = 0;
  for (const Member& member : members_->list) most_rows = std::max(most_rows, member.rows);
  ranks_.maximum(std::span(&most_rows, 1));
  counts_ = {own + members_->all_spanning(), 0, members_->all_spanning(), most_rows};
}

void KrylovSolver::make_plan(const Plan& plan, const FindPatterns& find, const MakeWide& make_wide) {
  forget_plan();
  const bool external = plan.scheme.preconditioner == Preconditioner::external;
  const bool single = counts_.all == 1;
  const bool takes_lone_rows = external && counts_.most_rows > 1 && has_many_lone_rows(ranks_, *members_);
  counts_.batched = 0;
  ranks_.together([&] {
    wide_members_.resize(members_->count());
    std::iota(wide_members_.begin(), wide_members_.end(), 0);
    // A matrix that is one member goes to the wide solver, which can show its iterations.
    if ((external && !takes_lone_rows) || plan.supervised || (single && !plan.scheme.many_columns)) return;
    Scheme scheme = plan.scheme;
    if (external) scheme.preconditioner = Preconditioner::jacobi;
    const FindPatterns find_taken = [&](Index max_rows, Index max_entries) {
      return find(external ? 1 : max_rows, max_entries);
    };
    batch_ = on_backend(
        *device_, [&](auto backend) { return make_batch_solver(backend, *device_, scheme, *members_, find_taken); });
    for (const Index member : batch_->taken()) wide_members_[member] = -1;
    counts_.batched = Offset(std::erase(wide_members_, -1));
  });
  ranks_.sum(std::span(&counts_.batched, 1));
  if (counts_.batched < counts_.all) wide_ = make_wide(ranks_.size() > 1 && (external || counts_.spanning > 0), single);
  plan_ = plan;
}

Fallback* KrylovSolver::fallback_for_options() {
  const Index max_rows = options_.fallback_rows;
  if (fallback_ && fallback_->max_rows() != max_rows) fallback_.reset();
  if (!fallback_ && max_rows > 0) {
    fallback_ = std::make_unique<Fallback>(*device_, ranks_, gpu_aware_mpi_, *members_, max_rows);
  }
  return fallback_.get();
}

std::shared_ptr<DistributedMatrix> KrylovSolver::whole_matrix(
    const MatrixSource& source, const std::function<void(DistributedMatrix&, bool is_new)>& assign) {
  if (source) {
    own_matrix_.reset();
    // The source's own collectives would not hear of a rank that has failed.
    ranks_.agree();
    return source();
  }
  const bool is_new = ranks_.any(!own_matrix_);
  if (is_new)
    own_matrix_ = std::make_shared<DistributedMatrix>(*device_, ranks_, DistributedOptions{false, gpu_aware_mpi_});
  assign(*own_matrix_, is_new);
  return own_matrix_;
}

void KrylovSolver::set_whole(Index rows, const LinearMap& multiply) {
  whole_ = std::make_unique<KrylovSolver>(*device_, ranks_, method_);
  whole_->set_options(options_);
  whole_->set_operator(rows, multiply);
}

void KrylovSolver::set_matrix(const RowBlockView& block, Preconditioner preconditioner, const MatrixSource& source) {
  std::uint64_t fingerprint = 0;
  ranks_.together([&] {
    check_options(options_);
    check_square(block, "a Krylov solve");
    fingerprint = pattern_fingerprint(block);
    if (fingerprint == fingerprint_) return;
    check_columns(block.owned);
    check_columns(block.remote);
  });
  begin_matrix();
  ranks_.together([&] {
    if (ranks_.any(fingerprint != fingerprint_)) {
      forget_pattern();
      set_members(find_members(ranks_, block));
      fingerprint_ = fingerprint;
    }
    if (preconditioner == Preconditioner::external_coupling && counts_.all == 1)
      preconditioner = Preconditioner::external;
    const Plan plan = plan_for(preconditioner);
    const Scheme& scheme = plan.scheme;
    if (ranks_.any(plan != plan_)) {
      make_plan(
          plan,
          [&](Index max_rows, Index /*max_entries*/) {
            return group_by_pattern(*members_, block.owned, max_rows, scheme.block_size);
          },
          [&](bool coupled, bool single) {
            return std::make_unique<WideSystem>(*device_, ranks_, scheme, gpu_aware_mpi_, block, *members_,
                                                wide_members_, coupled, single);
          });
    }
    if (batch_) batch_->set_values(block.owned);
    if (Fallback* fallback = fallback_for_options()) {
      fallback->set_values(block, wide_members_, batch_ ? &batch_->values() : nullptr);
    }
    if (wide_) wide_->set_values(block, source);

    if (preconditioner == Preconditioner::external_coupling) {
      const auto matrix = whole_matrix(source, [&](DistributedMatrix& own, bool /*is_new*/) { own.assign(block); });
      set_whole(block.owned.rows, [matrix](const Scalar* from, Scalar* to) { matrix->multiply(from, to); });
    } else {
      own_matrix_.reset();
    }
  });
  ready_ = true;
}

void KrylovSolver::set_device_matrix(const DeviceRowBlockView& block, bool same_pattern, const MatrixSource& source,
                                     const RowBlockView* on_host, bool keeps_members_apart) {
  const Index rows = block.owned.rows;
  ranks_.together([&] {
    check_options(options_);
    check_square({{rows, block.owned.columns}}, "a Krylov solve");
  });
  Offset all_rows = rows;
  ranks_.sum(std::span(&all_rows, 1));
  const bool is_known = same_pattern && has_device_member_ && !ranks_.any(rows != members_->starts.back());
  bool needs_host = all_rows <= options_.fallback_rows || options_.equilibrate;
  if (!needs_host && !is_known) ranks_.together([&] { needs_host = !is_lone_member(*device_, ranks_, block); });
  if (needs_host) {
    RowBlock host;
    ranks_.together([&] {
      if (on_host == nullptr) host = to_host(*device_, block);
    });
    return set_matrix(on_host != nullptr ? *on_host : RowBlockView(host),
                      keeps_members_apart ? Preconditioner::external : Preconditioner::external_coupling, source);
  }
  begin_matrix();
  if (!is_known) forget_pattern();
  has_device_member_ = false;
  ranks_.together([&] {
    const auto matrix = whole_matrix(source, [&](DistributedMatrix& own, bool is_new) { own.assign(block, !is_new); });
    if (!is_known) set_members(one_member(ranks_, rows));
    if (const Plan plan = plan_for(Preconditioner::external); ranks_.any(plan != plan_)) {
      forget_plan();
      wide_ = std::make_unique<WideSystem>(*device_, ranks_, plan.scheme, rows, LinearMap{});
      plan_ = plan;
    }
    wide_->set_values(matrix);
  });
  has_device_member_ = ready_ = true;
}

void KrylovSolver::set_matrix(const BatchValues& batch, Preconditioner preconditioner, bool transposed) {
  ranks_.together([&] {
    check_options(options_);
    if (!batch.groups) reject("a batch needs its list of groups");
    if (batch.groups != groups_) check_groups(*batch.groups);
  });
  begin_matrix();
  ranks_.together([&] {
    if (ranks_.any(batch.groups != groups_ || transposed != groups_transposed_)) {
      forget_pattern();
      set_members(declared_members(ranks_, *batch.groups));
      groups_ = batch.groups;
      groups_transposed_ = transposed;
    }
    const Plan plan = plan_for(preconditioner);
    const Scheme& scheme = plan.scheme;
    if (ranks_.any(plan != plan_)) {
      make_plan(
          plan,
          [&](Index max_rows, Index max_entries) {
            return group_by_pattern(*groups_, transposed, max_rows, max_entries, scheme.block_size);
          },
          [&](bool coupled, bool single) {
            return std::make_unique<WideSystem>(*device_, ranks_, scheme, *groups_, transposed, *members_,
                                                wide_members_, coupled, single);
          });
    }
    const bool coupling = preconditioner == Preconditioner::external_coupling;
    if (batch_) batch_->set_values(batch.values);
    if (Fallback* fallback = fallback_for_options()) fallback->set_values(batch, transposed);
    if (coupling && !own_pattern_) own_pattern_ = std::make_shared<BatchPattern>(*device_, *groups_, transposed);
    if (wide_) wide_->set_values(batch.values);
    if (coupling) {
      set_whole(own_pattern_->rows(), [pattern = own_pattern_, values = batch.values](const Scalar* from, Scalar* to) {
        pattern->multiply(values, {.x = from, .y = to});
      });
    }
  });
  ready_ = true;
}

void KrylovSolver::set_operator(Index rows, const LinearMap& multiply) {
  Scheme scheme;
  ranks_.together([&] { scheme = make_scheme(options_, method_, Preconditioner::none); });
  scheme.equilibrate = false;
  begin_matrix();
  forget_pattern();
  ranks_.together([&] {
    set_members(one_member(ranks_, rows));
    wide_ = std::make_unique<WideSystem>(*device_, ranks_, scheme, rows, multiply);
  });
  plan_ = {scheme, rule_ || logger_};
  ready_ = true;
}

void KrylovSolver::set_tolerances(std::span<const Scalar> tolerances) {
  if (!ranks_.any(!tolerances.empty())) {
    has_tolerances_ = false;
    tolerances_ = {};
    return;
  }
  std::vector<Scalar> all;
  ranks_.together([&] {
    all.resize(members_->count());
    const std::vector<Index> led = led_members();
    if (tolerances.size() != led.size()) {
      reject("there are " + std::to_string(tolerances.size()) + " tolerances for " + std::to_string(led.size()) +
             " members");
    }
    for (std::size_t k = 0; k < led.size(); ++k) {
      if (!(tolerances[k] >= 0)) {
        reject("the tolerance of the member at row " + std::to_string(members_->list[led[k]].first_row) +
               " is negative or not a number");
      }
      all[led[k]] = tolerances[k];
    }
  });
  members_->sum_spanning(ranks_, std::span(all).first(members_->spanning));
  Array<Scalar> uploaded;
  ranks_.together([&] { uploaded = {*device_, "sheaf::krylov::tolerances", all}; });
  tolerances_ = std::move(uploaded);
  has_tolerances_ = true;
}

bool KrylovSolver::couples_members(const LinearMap& preconditioner) const {
  bool couples = false;
  if (ready_ && counts_.all > 1)
    ranks_.together([&] { couples = sheaf::couples_members(*device_, ranks_, *members_, preconditioner); });
  return couples;
}

std::vector<Index> KrylovSolver::led_members() const {
  std::vector<Index> led;
  for (Index member = 0; member < members_->count(); ++member) {
    if (members_->leads(member)) led.push_back(member);
  }
  std::ranges::inplace_merge(led, std::ranges::lower_bound(led, members_->spanning), {},
                             [&](Index member) { return members_->list[member].first_row; });
  return led;
}

std::vector<Member> KrylovSolver::members() const {
  std::vector<Member> members;
  for (const Index member : led_members()) members.push_back(members_->list[member]);
  return members;
}

std::size_t KrylovSolver::device_bytes() const {
  const auto bytes_of = [](const auto&... parts) { return ((parts ? parts->device_bytes() : 0) + ...); };
  return bytes_of(batch_, wide_, fallback_, whole_, own_matrix_, own_pattern_) + results_.bytes() +
         tolerances_.bytes() + guesses_.bytes();
}

}  // namespace sheaf
