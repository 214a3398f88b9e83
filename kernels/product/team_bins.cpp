#include "kernels/product/team_bins.hpp"

#include "kernels/backend/array_loops.hpp"
#include "kernels/backend/atomics.hpp"
#include "kernels/product/team_crew.hpp"

namespace sheaf::product {
namespace {

/// The order within a list varies, but no row's arithmetic depends on it.
struct ListRows {
  RowSizes sizes;
  Cuts cuts;
  /// Each cut kind has a list, and so has each bin of whole rows. The number of that is its first kind's.
  std::array<int, Survey::kinds> list_of_kind = {};
  std::array<Index, Survey::kinds> list_starts = {};
  /// Of each list, and then of the reaches if there are any.
  Index* filled = nullptr;
  bool has_reaches = false;
  LongRow* long_rows = nullptr;
  Portion* portions = nullptr;
  Index* rows = nullptr;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, gpu::lanes);
    const Offset item = Offset{team.index()} * team.size() + team.rank();
    const Classed own = item < sizes.left.rows ? classify(sizes, cuts, item) : Classed{};
    const auto row = static_cast<Index>(item);
    const Index left = own.tally.left_entries;
    Index place = 0;
    for (int list = 0; list < (rows != nullptr ? Survey::kinds : Survey::whole); ++list) {
      const Index count = list_of_kind[own.kind] == list ? own.tally.count : 0;
      if (!team.any_lane(count > 0)) continue;
      Index total = 0;
      const Index before = crew.scan(count, total);
      const Index first = crew.from(0, crew.lane == 0 ? add_atomically(filled + list, total) : 0);
      if (count > 0) place = list_starts[list] + first + before;
    }
    if (own.tally.count == 0) return;
    if (own.kind >= Survey::whole) {
      if (rows != nullptr) rows[place] = row;
    } else if (own.kind == Survey::listed) {
      long_rows[place] = {row, left, divide_up(-own.tally.longest_result, cuts.stretch)};
    } else {
      const int parts = Portion::parts_for(left, cuts.walk);
      const Index reaches = has_reaches ? add_atomically(filled + Survey::kinds, Index(own.reaches)) : 0;
      for (int part = 0; part < parts; ++part) {
        Portion portion = Portion{row, 0, 0, left}.piece(part, parts);
        for (Index i = part, number = 0; i < own.tally.count; i += parts, ++number) {
          portion.first = number * cuts.stretch;
          if (has_reaches) portion.reaches = reaches + number * left;
          portions[place + i] = portion;
        }
      }
    }
  }
};

/// A crew finds the reaches of a portion.
struct FindReaches {
  Operands operands;
  const Portion* portions;
  Index count;
  Index stretch;
  Index* reaches;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, gpu::lanes);
    if (crew.number() >= count) return;
    const Portion portion = portions[crew.number()];
    const auto& [left, right, result] = operands;
    const Index first = result.row_starts[portion.row] + portion.first;
    const Index end = result.row_starts[portion.row + 1];
    Index* const own = reaches + portion.reaches;
    for (Offset k = portion.begin + crew.lane; k < portion.end; k += gpu::lanes) {
      const Index middle = left.column_indices[left.row_starts[portion.row] + k];
      own[k] = right.first_from(middle, result.column_indices[first]);
      if (end - first <= stretch)
        own[left.length(portion.row) + k] = right.first_from(middle, result.column_indices[end - 1] + 1);
    }
  }
};

/// Sorts rows by their list, and then by their first column in the result. Rows that agree in that are likely to read
/// the same rows of the right factor, which are then found in the cache.
Array<Index> cluster_rows(const Workspace& workspace, const ListRows& list, const DeviceCsrView& result) {
  const auto held = workspace.array<Index>("sheaf::product::row_keys", result.rows);
  Index* const keys = held.data();
  const Index groups = result.rows / 8 + 1;
  const Index width = result.columns / groups + 1;
  gpu::for_each(
      workspace.device, "sheaf::product::key_rows", result.rows, SHEAF_LAMBDA(Offset row) {
        const Index first = result.length(Index(row)) > 0 ? result.column_indices[result.row_starts[row]] : 0;
        const int number = list.list_of_kind[classify(list.sizes, list.cuts, row).kind];
        keys[row] = number < Survey::whole ? (Survey::kinds - Survey::whole) * groups
                                           : (number - Survey::whole) * groups + first / width;
      });
  return group_by_key(Gpu{}, workspace.device, keys, result.rows, (Survey::kinds - Survey::whole) * groups + 1).items;
}

}  // namespace

void Bin::allocate_parts(const Workspace& workspace, Index parted, int area) {
  partial_sums = workspace.array<Scalar>("sheaf::product::partial_sums", std::size_t(parted) * longest_result * area);
  arrivals = workspace.array<Index>("sheaf::product::arrivals", parted);
  gpu::fill(workspace.device, "sheaf::product::clear", parted, arrivals.data(), 0);
}

RowBins::RowBins(const Workspace& workspace, const Survey& survey, const Operands& operands,
                 const Index* inner_starts) {
  Device& device = workspace.device;
  const Blocks& result = operands.result;
  const int area = result.height * result.width;
  const auto& tallies = survey.tallies;
  ListRows list{{operands.left, result.row_starts, area, inner_starts}, survey.cuts};

  // Portions are in one bin, with the slowest first.
  Tally portions{};
  for (int kind = Survey::parted; kind < Survey::whole; ++kind) {
    list.list_of_kind[kind] = kind;
    list.list_starts[kind] = portions.count;
    portions = joined(portions, tallies[kind]);
  }
  if (portions.count > 0) {
    Bin& bin = bins_.emplace_back(Bin{portions.count, std::min(-portions.longest_result, survey.cuts.stretch)});
    bin.portions = workspace.array<Portion>("sheaf::product::portions", portions.count);
    bin.allocate_parts(workspace, tallies[Survey::parted].count, area);
    list.portions = bin.portions.data();
    list.has_reaches = !has_blocks(std::array{operands.left, operands.right}) && survey.reaches <= INT32_MAX &&
                       bin.bytes() + survey.reaches * sizeof(Index) <=
                           survey.spare_bytes / (tallies[Survey::listed].count > 0 ? 4 : 1);
    if (list.has_reaches) bin.reaches = workspace.array<Index>("sheaf::product::reaches", survey.reaches);
  }

  // A kind of whole rows joins the heavier one before it, unless it has enough to be worth a launch and a list.
  const Index few = 32 * device.properties().processors;
  std::vector<std::pair<int, Tally>> merged;
  Index rows = 0;
  for (int kind = Survey::whole; kind < Survey::kinds; ++kind) {
    const Tally& tally = tallies[kind];
    if (tally.count == 0) continue;
    if (merged.empty() || tally.count > std::max(few, merged.back().second.count / 2)) merged.push_back({kind, {}});
    merged.back().second = joined(merged.back().second, tally);
    list.list_of_kind[kind] = merged.back().first;
    list.list_starts[kind] = std::exchange(rows, rows + tally.count);
  }

  constexpr Index entries_in_cache = 4 << 20;
  constexpr std::size_t bytes_to_cluster = 32;
  if (survey.scattered > 0 && rows > result.rows / 2 && inner_starts == nullptr &&
      Offset{operands.right.entries} * operands.right.height * operands.right.width > entries_in_cache &&
      bytes_to_cluster * result.rows + (16 << 10) <= std::min(workspace.room(), survey.spare_bytes / 2)) {
    rows_ = cluster_rows(workspace, list, result);
  } else if (merged.size() > 1 || survey.has_cut_rows()) {
    rows_ = workspace.array<Index>("sheaf::product::bins", rows);
    list.rows = rows_.data();
  }
  for (const auto& [kind, tally] : merged) {
    bins_.push_back({tally.count, -tally.longest_result, -tally.longest_inner, tally.left_entries,
                     rows_.size() > 0 ? rows_.data() + list.list_starts[kind] : nullptr});
  }
  if (list.rows == nullptr && !survey.has_cut_rows()) return;

  const auto filled = workspace.array<Index>("sheaf::product::filled", Survey::kinds + 1);
  const auto long_rows = workspace.array<LongRow>("sheaf::product::long_rows", tallies[Survey::listed].count);
  list.filled = filled.data();
  list.long_rows = long_rows.data();
  gpu::fill(device, "sheaf::product::clear", Survey::kinds + 1, list.filled, 0);
  gpu::launch_teams<gpu::loop_threads>(device, "sheaf::product::list_rows",
                                       {divide_up(result.rows, gpu::loop_threads), gpu::loop_threads}, list);
  if (list.has_reaches) {
    gpu::launch_teams<256>(
        device, "sheaf::product::find_reaches", teams_for(device, portions.count, gpu::lanes, 0),
        FindReaches{operands, list.portions, portions.count, survey.cuts.stretch, bins_[0].reaches.data()});
  }
  if (long_rows.size() > 0)
    lists_ = {workspace, survey.spare_bytes / 4 * 3, operands, survey.cuts.stretch, long_rows.to_host()};
}

void RowBins::for_each(const Workspace& workspace, const Operands& operands,
                       const std::function<void(const Bin&)>& body) const {
  lists_.for_each_bin(workspace, operands, body);
  for (const Bin& bin : bins_) body(bin);
}

std::size_t RowBins::bytes() const {
  std::size_t bytes = lists_.bytes() + rows_.bytes();
  for (const Bin& bin : bins_) bytes += bin.bytes();
  return bytes;
}

}  // namespace sheaf::product
