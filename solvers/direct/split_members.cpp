#include "solvers/direct/split_members.hpp"

#include <algorithm>
#include <bit>

#include "kernels/backend/error.hpp"

namespace sheaf {
namespace {

struct SplitRowInfo {
  Offset member;
  Offset row;
  Offset length;
  /// Among the entries of all ranks' split rows.
  Offset first_entry;
  /// In the list of this rank's entries followed by those that it receives.
  Offset source = 0;
};

std::span<const Index> split_rows_of(const Members& members) {
  return std::span(members.rows).first(members.starts[members.spanning]);
}

Index remote_length(const RowBlockView& block, Index row) {
  return block.remote.rows > 0 ? block.remote.length(row) : 0;
}

/// The rows of each member of which this rank has any, in order of rank.
std::vector<SplitRowInfo> list_rows(const Communicator& ranks, const RowBlockView& block, const Members& members) {
  std::vector<Offset> own;
  for (Index member = 0; member < members.spanning; ++member) {
    for (const Index row : members.rows_of(member)) {
      own.insert(own.end(), {member, members.first_row + row, block.owned.length(row) + remote_length(block, row)});
    }
  }
  const std::vector<Offset> all = ranks.gather(own);
  std::vector<SplitRowInfo> rows;
  Offset entries = 0;
  for (std::size_t k = 0; k < all.size(); entries += all[k + 2], k += 3) {
    if (!members.rows_of(static_cast<Index>(all[k])).empty()) rows.push_back({all[k], all[k + 1], all[k + 2], entries});
  }
  return rows;
}

}  // namespace

SplitMembers::SplitMembers(Device& device, const Communicator& ranks, const DirectSettings& settings,
                           bool gpu_aware_mpi, const RowBlockView& block, const Members& members)
    : ranks_(ranks),
      members_(members),
      solver_(device, {}, settings),
      selection_(device, ranks, {false, gpu_aware_mpi}),
      vectors_(make_vector_kernels(device)) {
  std::vector<SplitRowInfo> rows = list_rows(ranks, block, members);
  const auto is_own = [&](const SplitRowInfo& info) {
    return info.row >= members.first_row && info.row < members.first_row + block.owned.rows;
  };
  Offset own_entries = 0;
  for (SplitRowInfo& info : rows) {
    if (is_own(info)) info.source = std::exchange(own_entries, own_entries + info.length);
  }
  std::vector<Offset> ghost_entries;
  RowBlock selection;
  for (SplitRowInfo& info : rows) {
    if (is_own(info)) continue;
    info.source = own_entries + std::ssize(ghost_entries);
    for (Offset k = 0; k < info.length; ++k) ghost_entries.push_back(info.first_entry + k);
    selection.ghosts.push_back(info.row);
  }
  entry_halo_ = HaloPattern(ranks, static_cast<Index>(own_entries), ghost_entries);

  std::ranges::sort(selection.ghosts);
  selection.owned.columns = block.owned.rows;
  selection.remote.columns = static_cast<Index>(selection.ghosts.size());
  const auto key = [](const SplitRowInfo& info) { return std::pair(info.member, info.row); };
  std::ranges::sort(rows, {}, key);
  std::vector<Index> gathered_rows;
  for (const SplitRowInfo& info : rows) {
    if (is_own(info)) {
      gathered_rows.push_back(selection.owned.rows());
      selection.owned.add(static_cast<Index>(info.row - members.first_row), 1);
    } else {
      selection.remote.add(
          static_cast<Index>(std::ranges::lower_bound(selection.ghosts, info.row) - selection.ghosts.begin()), 1);
    }
    selection.owned.end_row();
    selection.remote.end_row();
    for (Offset k = 0; k < info.length; ++k) entry_sources_.push_back(static_cast<Index>(info.source + k));
    if (info.row == members.list[info.member].first_row)
      sizes_.push_back(static_cast<Index>(members.list[info.member].rows));
  }
  selection_.assign(selection);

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
    gathered_rows_ = {device, "sheaf::direct::gathered_rows", gathered_rows};
    own_rows_ = {device, "sheaf::direct::split_rows", split_rows_of(members)};
    sides_ = {device, "sheaf::direct::split_sides", 2 * rows.size()};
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
  ranks_.together([&] { solver_.factor({gathered_}, sizes_); });
}

void SplitMembers::solve(const Scalar* b, Scalar* x, bool transposed) {
  Scalar* whole_b = sides_.data();
  Scalar* whole_x = whole_b + gathered_.rows();
  const Index count = static_cast<Index>(own_rows_.size());
  selection_.multiply(b, whole_b);
  solver_.solve(whole_b, whole_x, transposed);
  vectors_->gather(count, whole_b, whole_x, gathered_rows_.data());
  vectors_->scatter(count, x, whole_b, own_rows_.data());
}

std::vector<DirectReport> SplitMembers::reports() const {
  const std::vector<DirectReport> gathered = solver_.reports();
  std::vector<DirectReport> led;
  for (Index member = 0, next = 0; member < members_.spanning; ++member) {
    if (members_.rows_of(member).empty()) continue;
    DirectReport report = gathered[next++];
    report.first_row = members_.list[member].first_row;
    if (members_.leads(member)) led.push_back(report);
  }
  return led;
}

std::size_t SplitMembers::device_bytes() const {
  return solver_.device_bytes() + selection_.device_bytes() + gathered_rows_.bytes() + own_rows_.bytes() +
         sides_.bytes();
}

}  // namespace sheaf
