#include "solvers/direct/split_members.hpp"

#include <algorithm>
#include <bit>

#include "kernels/backend/error.hpp"
#include "kernels/graph/sorted.hpp"
#include "mpi/exchange.hpp"

namespace sheaf {
namespace {

struct SplitRowInfo {
  Offset member;
  Offset row;
  Offset length;
  /// Among all ranks' split rows, and among their entries.
  Offset number;
  Offset first_entry;
};

std::span<const Index> split_rows_of(const Members& members) {
  return std::span(members.rows).first(members.starts[members.spanning]);
}

Index remote_length(const RowBlockView& block, Index row) {
  return block.remote.rows > 0 ? block.remote.length(row) : 0;
}

/// The rows of each member that this rank leads, in order of rank. This rank's split rows and their entries are
/// numbered from `number` and `entry`.
std::vector<SplitRowInfo> list_rows(const Communicator& ranks, const RowBlockView& block, const Members& members,
                                    Offset number, Offset entry) {
  const auto spanning = std::span(members.list).first(members.spanning);
  std::vector<Offset> first_rows;
  for (const Member& member : spanning) first_rows.push_back(member.first_row);
  const Ownership owners(ranks, block.owned.rows, first_rows);
  Messages messages;
  for (Index member = 0; member < members.spanning; ++member) {
    std::vector<Offset>& words = messages[owners.owner(first_rows[member])];
    for (const Index row : members.rows_of(member)) {
      const Index length = block.owned.length(row) + remote_length(block, row);
      words.insert(words.end(), {first_rows[member], members.first_row + row, length, number++, entry});
      entry += length;
    }
  }
  std::vector<SplitRowInfo> rows;
  for (const auto& [rank, words] : exchange_messages(ranks, std::move(messages))) {
    for (auto at = words.begin(); at != words.end(); at += 5)
      rows.push_back({place_in(first_rows, at[0]), at[1], at[2], at[3], at[4]});
  }
  return rows;
}

}  // namespace

SplitMembers::SplitMembers(Device& device, const Communicator& ranks, const DirectSettings& settings,
                           bool gpu_aware_mpi, const RowBlockView& block, const Members& members)
    : ranks_(ranks),
      members_(members),
      solver_(device, {}, settings),
      to_leaders_(device, ranks, {false, gpu_aware_mpi}),
      from_leaders_(device, ranks, {true, gpu_aware_mpi}),
      vectors_(make_vector_kernels(device)) {
  const auto own_rows = split_rows_of(members);
  Offset own_entries = 0;
  for (const Index row : own_rows) own_entries += block.owned.length(row) + remote_length(block, row);
  const Offset first_own_row = ranks.sum_before(std::ssize(own_rows));
  const Offset first_own_entry = ranks.sum_before(own_entries);
  std::vector<SplitRowInfo> rows = list_rows(ranks, block, members, first_own_row, first_own_entry);
  RowBlock selection;
  std::vector<Offset> ghost_entries;
  // From here a row's entries are numbered in the list of this rank's, followed by those that it receives.
  for (SplitRowInfo& info : rows) {
    const bool is_own = info.number < first_own_row + std::ssize(own_rows);
    const Offset source = is_own ? info.first_entry - first_own_entry : own_entries + std::ssize(ghost_entries);
    for (Offset k = 0; !is_own && k < info.length; ++k) ghost_entries.push_back(info.first_entry + k);
    info.first_entry = source;
    if (!is_own) selection.ghosts.push_back(info.number);
  }
  ranks.together([&] { narrow(own_entries + std::ssize(ghost_entries), "entries of members that span ranks"); });
  entry_halo_ = HaloPattern(ranks, static_cast<Index>(own_entries), ghost_entries);

  const auto key = [](const SplitRowInfo& info) { return std::pair(info.member, info.row); };
  std::ranges::sort(rows, {}, key);
  selection.owned.columns = static_cast<Index>(own_rows.size());
  selection.remote.columns = static_cast<Index>(selection.ghosts.size());
  for (const SplitRowInfo& info : rows) {
    if (info.number < first_own_row + std::ssize(own_rows)) {
      selection.owned.add(static_cast<Index>(info.number - first_own_row), 1);
    } else {
      selection.remote.add(place_in(selection.ghosts, info.number), 1);
    }
    selection.owned.end_row();
    selection.remote.end_row();
    for (Offset k = 0; k < info.length; ++k) entry_sources_.push_back(static_cast<Index>(info.first_entry + k));
    if (info.row != members.list[info.member].first_row) continue;
    sizes_.push_back(static_cast<Index>(members.list[info.member].rows));
    first_rows_.push_back(info.row);
  }
  to_leaders_.assign(selection);
  from_leaders_.assign(selection);

  const std::vector<Offset> columns = gather_entries(
      block, [&](Index k) { return members.first_row + block.owned.column_indices[k]; },
      [&](Index k) { return block.ghosts[block.remote.column_indices[k]]; });
  gathered_.columns = static_cast<Index>(rows.size());
  for (auto column = columns.begin(); const SplitRowInfo& info : rows) {
    for (Offset k = 0; k < info.length; ++k) {
      gathered_.add(
          static_cast<Index>(std::ranges::lower_bound(rows, std::pair(info.member, *column++), {}, key) - rows.begin()),
          0);
    }
    gathered_.end_row();
  }
  ranks.together([&] {
    own_rows_ = {device, "sheaf::direct::split_rows", own_rows};
    sides_ = {device, "sheaf::direct::split_sides", 2 * rows.size() + own_rows.size()};
  });
}

template <class Owned, class Remote>
std::vector<Offset> SplitMembers::gather_entries(const RowBlockView& block, const Owned& of_owned,
                                                 const Remote& of_remote) {
  std::vector<Offset> labels;
  for (const Index row : split_rows_of(members_)) {
    for (Index k = 0; k < block.owned.length(row); ++k) labels.push_back(of_owned(block.owned.row_starts[row] + k));
    for (Index k = 0; k < remote_length(block, row); ++k) labels.push_back(of_remote(block.remote.row_starts[row] + k));
  }
  const std::vector<Offset> received = entry_halo_.labels_of_ghosts([&](Index entry) { return labels[entry]; });
  labels.insert(labels.end(), received.begin(), received.end());
  std::vector<Offset> gathered(entry_sources_.size());
  std::ranges::transform(entry_sources_, gathered.begin(), [&](Index source) { return labels[source]; });
  return gathered;
}

void SplitMembers::factor(const RowBlockView& block) {
  const std::vector<Offset> bits = gather_entries(
      block, [&](Index k) { return std::bit_cast<Offset>(block.owned.values[k]); },
      [&](Index k) { return std::bit_cast<Offset>(block.remote.values[k]); });
  std::ranges::transform(bits, gathered_.values.begin(), [](Offset value) { return std::bit_cast<Scalar>(value); });
  ranks_.together([&] {
    try {
      solver_.factor({gathered_}, sizes_);
    } catch (const Error& error) {
      if (first_rows_.empty()) throw;
      throw Error(error.cause(), "in the members that span ranks from row " + std::to_string(first_rows_[0]) +
                                     ", gathered and numbered from 0: " + error.what());
    }
  });
}

void SplitMembers::solve(const Scalar* b, Scalar* x, bool transposed) {
  const Index count = static_cast<Index>(own_rows_.size());
  Scalar* own = sides_.data();
  Scalar* whole_b = own + count;
  Scalar* whole_x = whole_b + gathered_.rows();
  vectors_->gather(count, own, b, own_rows_.data());
  to_leaders_.multiply(own, whole_b);
  ranks_.together([&] { solver_.solve(whole_b, whole_x, transposed); });
  from_leaders_.multiply(whole_x, own);
  vectors_->scatter(count, x, own, own_rows_.data());
}

std::vector<DirectReport> SplitMembers::reports() const {
  std::vector<DirectReport> led = solver_.reports();
  for (std::size_t k = 0; k < led.size(); ++k) led[k].first_row = first_rows_[k];
  return led;
}

std::size_t SplitMembers::device_bytes() const {
  return solver_.device_bytes() + to_leaders_.device_bytes() + from_leaders_.device_bytes() + own_rows_.bytes() +
         sides_.bytes();
}

}  // namespace sheaf
