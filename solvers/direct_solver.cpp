#include "solvers/direct_solver.hpp"

#include <numeric>

#include "kernels/sparse/batch_matrix_layout.hpp"
#include "mpi/fold.hpp"
#include "solvers/direct/member_factors.hpp"
#include "solvers/direct/split_members.hpp"

namespace sheaf {
namespace {

/// Row scales and then column scales, in the order of rows that `source` solves in; or nothing if none are given.
std::vector<Scalar> ordered_scales(const Scalings& scalings, const MemberSource& source) {
  if (scalings.rows.empty() && scalings.columns.empty()) return {};
  const std::vector<Index>& order = source.members().rows;
  std::vector<Scalar> scales;
  for (const std::vector<Scalar>* list : {&scalings.rows, &scalings.columns}) {
    if (!list->empty() && list->size() != order.size()) reject("a scaling needs an entry for each of the rank's rows");
    for (std::size_t k = 0; k < order.size(); ++k) {
      const std::size_t row = source.is_in_order() ? k : order[k];
      scales.push_back(list->empty() ? 1 : (*list)[row]);
      if (!std::isnormal(scales.back()))
        reject("the scale of row or column " + std::to_string(source.members().first_row + row) +
               " is zero or not finite");
    }
  }
  return scales;
}

}  // namespace

DirectSolver::DirectSolver(Device& device, Communicator ranks, DirectSettings settings, bool gpu_aware_mpi)
    : device_(device.shared_from_this()),
      ranks_(std::move(ranks)),
      settings_(settings),
      gpu_aware_mpi_(gpu_aware_mpi),
      vectors_(make_vector_kernels(device)) {}

DirectSolver::~DirectSolver() = default;

void DirectSolver::forget() {
  ready_ = false;
  fingerprint_.reset();
  batch_groups_.reset();
  split_.reset();
  own_.reset();
  source_.reset();
  row_order_ = {};
  reordered_ = {};
}

void DirectSolver::set_permutations(Permutations permutations) {
  permutations_ = std::move(permutations);
  fingerprint_.reset();
  batch_groups_.reset();
}

void DirectSolver::set_scalings(Scalings scalings) { scalings_ = std::move(scalings); }

const DirectSummary& DirectSolver::factor(const RowBlockView& block) { return factor_rows(block, nullptr); }

const DirectSummary& DirectSolver::factor(const RowBlockView& block, std::span<const Index> block_sizes) {
  return factor_rows(block, &block_sizes);
}

const DirectSummary& DirectSolver::factor_rows(const RowBlockView& block, const std::span<const Index>* block_sizes) {
  const Index rows = block.owned.rows;
  std::uint64_t fingerprint = 0;
  ready_ = false;
  ranks_.together([&] {
    check_square(block, "a direct solve");
    fingerprint = pattern_fingerprint(block);
    if (block_sizes != nullptr) fingerprint += hash_of_indices(*block_sizes);
    if (fingerprint == fingerprint_) return;
    check_columns(block.owned);
    check_columns(block.remote);
    if (block_sizes != nullptr && (std::ranges::any_of(*block_sizes, [](Index size) { return size < 0; }) ||
                                   std::accumulate(block_sizes->begin(), block_sizes->end(), Offset{0}) != rows)) {
      reject("block sizes cannot be negative, and must add up to the rank's " + std::to_string(rows) + " rows");
    }
  });
  ranks_.together([&] {
    if (ranks_.any(fingerprint != fingerprint_)) {
      forget();
      Members members = block_sizes != nullptr ? consecutive_members(*block_sizes, ranks_.sum_before(rows))
                                               : find_members(ranks_, block);
      ranks_.together([&] {
        source_ = std::make_unique<MemberSource>(std::move(members), block.owned, block_sizes != nullptr);
        start_factors();
      });
      if (source_->members().all_spanning() > 0) {
        split_ = std::make_unique<SplitMembers>(*device_, ranks_, settings_, gpu_aware_mpi_, block, source_->members());
      }
      fingerprint_ = fingerprint;
    }
    if (split_) split_->factor(block);
    factor_own(source_->values_of(*device_, block.owned));
  });
  return summary_;
}

const DirectSummary& DirectSolver::factor(const BatchValues& batch) {
  ready_ = false;
  ranks_.together([&] {
    if (ranks_.any(batch.groups != batch_groups_ || !batch.groups)) {
      forget();
      Offset rows = 0;
      ranks_.together([&] {
        if (!batch.groups) reject("a batch needs its list of groups");
        check_groups(*batch.groups);
        for (const BatchGroup& group : *batch.groups) rows += Offset{group.count} * group.rows;
      });
      const Offset first_row = ranks_.sum_before(rows);
      ranks_.together([&] {
        source_ = std::make_unique<MemberSource>(*batch.groups, first_row);
        start_factors();
      });
      batch_groups_ = batch.groups;
    }
    // A batch without entries has no values to point to.
    factor_own({batch.values, [](Index /*member*/, Scalar* /*to*/) {}});
  });
  return summary_;
}

void DirectSolver::start_factors() {
  source_->set_order(permutations_, settings_.factorization == Factorization::cholesky);
  own_ = std::make_unique<MemberFactors>(*device_, settings_, *source_, source_->groups());
  ++analyses_;
  if (source_->is_in_order()) return;
  row_order_ = {*device_, "sheaf::direct::row_order", source_->members().rows};
  reordered_ = {*device_, "sheaf::direct::reordered", 2 * row_order_.size()};
}

const DirectSummary& DirectSolver::factor_own(const MemberValues& values) {
  const Members& members = source_->members();
  ranks_.together([&] {
    own_->set_scales(ordered_scales(scalings_, *source_));
    own_->factor(values);
    std::vector<Index> rows;
    for (const auto& [member, step] : own_->failures())
      rows.insert(rows.end(), members.rows_of(member).begin(), members.rows_of(member).end());
    failed_rows_ = {*device_, "sheaf::direct::failed_rows", rows};
    not_numbers_ = {*device_, "sheaf::direct::not_numbers",
                    std::vector<Scalar>(rows.size(), std::numeric_limits<Scalar>::quiet_NaN())};
  });
  ready_ = true;
  summarise();
  return summary_;
}

void DirectSolver::summarise() {
  DirectSummary& all = summary_ = {};
  own_->count(all);
  all.failed = std::ssize(own_->failures());
  all.spanning = source_->members().all_spanning();
  for (const DirectReport& report : split_ ? split_->reports() : std::vector<DirectReport>{}) {
    ++all.with(report.redone ? Storage::sparse : report.storage);
    all.redone += report.redone;
    all.failed += report.outcome != DirectOutcome::factored;
  }
  const Offset own_members = all.dense + all.band + all.sparse;
  std::array counts{all.dense, all.band, all.sparse, all.redone, all.failed};
  ranks_.sum(counts);
  std::tie(all.dense, all.band, all.sparse, all.redone, all.failed) = std::tuple_cat(counts);
  all.members = all.dense + all.band + all.sparse;
  if (all.failed == 0) return;

  const Offset before = ranks_.sum_before(own_members);
  const std::vector<DirectReport> own = reports();
  const auto first =
      std::ranges::find_if(own, [](const DirectReport& report) { return report.outcome != DirectOutcome::factored; });
  std::vector<Offset> mine;
  if (first != own.end()) {
    mine = {before + (first - own.begin()), first->first_row, first->rows, Offset(first->outcome), first->failed_step,
            Offset(first->storage),         first->redone};
  }
  const std::vector<Offset> lowest = lowest_words(ranks_, mine);
  all.first_failed_index = lowest[0];
  all.first_failed = {
      {lowest[1], lowest[2]}, DirectOutcome(lowest[3]), Index(lowest[4]), Storage(lowest[5]), lowest[6] != 0};
}

void DirectSolver::solve(const Scalar* b, Scalar* x, bool transposed, int columns, Offset b_leading, Offset x_leading) {
  if (!ready_) reject("a solve needs a matrix that has been factored");
  const Index rows = static_cast<Index>(source_->members().rows.size());
  const auto solve_own = [&] {
    if (b == x && rows > 0 && columns > 0) reject("a solve cannot overwrite its right-hand side");
    if (columns < 0 || (columns > 1 && std::min(b_leading, x_leading) < rows))
      reject("columns cannot be fewer than none, or closer than their length");
    // A job's steps are 32-bit, and its right-hand sides should stay in cache.
    constexpr Offset most_columns = 64;
    const Offset reach = std::numeric_limits<Index>::max() / std::max<Offset>({b_leading, x_leading, 1});
    const int at_once = source_->is_in_order() ? static_cast<int>(std::clamp<Offset>(reach, 1, most_columns)) : 1;
    for (int first = 0; first < columns; first += at_once) {
      const Scalar* from = b + first * b_leading;
      Scalar* to = x + first * x_leading;
      if (source_->is_in_order()) {
        const int count = std::min(at_once, columns - first);
        own_->solve({from, rows, count, 1, static_cast<int>(b_leading)},
                    {to, rows, count, 1, static_cast<int>(x_leading)}, transposed);
      } else {
        vectors_->gather(rows, reordered_.data(), from, row_order_.data());
        own_->solve({reordered_.data(), rows, 1}, {reordered_.data() + rows, rows, 1}, transposed);
        vectors_->scatter(rows, to, reordered_.data() + rows, row_order_.data());
      }
    }
  };
  // Otherwise no rank waits for another.
  split_ ? ranks_.together(solve_own) : solve_own();
  for (int j = 0; j < columns; ++j) {
    vectors_->scatter(static_cast<Index>(failed_rows_.size()), x + j * x_leading, not_numbers_.data(),
                      failed_rows_.data());
    if (split_) split_->solve(b + j * b_leading, x + j * x_leading, transposed);
  }
}

bool DirectSolver::is_recordable() const { return ready_ && !split_ && own_->is_recordable(); }

Permutations DirectSolver::permutations() const {
  if (!ready_) return {};
  std::vector<Index> identity(source_->members().rows.size());
  std::iota(identity.begin(), identity.end(), 0);
  Permutations result{identity, identity};
  own_->get_permutations(result);
  return result;
}

Scalings DirectSolver::scalings() const {
  if (!ready_) return {};
  const std::vector<Index>& order = source_->members().rows;
  std::vector<Scalar> scales(2 * order.size(), 1);
  own_->get_scales(scales);
  Scalings result{std::vector<Scalar>(order.size()), std::vector<Scalar>(order.size())};
  for (std::size_t k = 0; k < order.size(); ++k) {
    const std::size_t row = source_->is_in_order() ? k : order[k];
    result.rows[row] = scales[k];
    result.columns[row] = scales[order.size() + k];
  }
  return result;
}

std::vector<DirectReport> DirectSolver::reports() const {
  if (!ready_) return {};
  const Members& members = source_->members();
  std::vector<DirectReport> reports;
  for (const Member& member : members.list) reports.push_back({member});
  own_->describe(reports);
  const DirectOutcome failure =
      settings_.factorization == Factorization::cholesky                 ? DirectOutcome::not_positive_definite
      : settings_.factorization == Factorization::lu && !settings_.pivot ? DirectOutcome::bad_pivot
                                                                         : DirectOutcome::singular;
  for (const auto& [member, step] : own_->failures()) {
    reports[member].outcome = failure;
    reports[member].failed_step = step;
  }
  if (!split_) return reports;
  reports.erase(reports.begin(), reports.begin() + members.spanning);
  std::ranges::copy(split_->reports(), std::back_inserter(reports));
  std::ranges::sort(reports, {}, &Member::first_row);
  return reports;
}

std::size_t DirectSolver::factor_bytes() const {
  return (own_ ? own_->factor_bytes() : 0) + (split_ ? split_->factor_bytes() : 0);
}

std::size_t DirectSolver::device_bytes() const {
  return (own_ ? own_->device_bytes() : 0) + (split_ ? split_->device_bytes() : 0) + row_order_.bytes() +
         reordered_.bytes() + failed_rows_.bytes() + not_numbers_.bytes();
}

}  // namespace sheaf
