#include "kernels/product/team_bins.hpp"

#include "kernels/backend/array_loops.hpp"
#include "kernels/backend/atomics.hpp"
#include "kernels/product/team_crew.hpp"

namespace sheaf::product {
namespace {

/// Class 0 is of rows that are cut. Each later one is of rows with half the work of the one before.
constexpr int classes = 7;

struct Tally {
  Index count;
  Index left_entries;
  /// These two are negated, as only the least of some numbers can be found atomically.
  Index longest_result;
  Index longest_inner;
};
constexpr int tally_words = classes * sizeof(Tally) / sizeof(Index);

struct Classed {
  int number;
  Tally tally;
};

SHEAF_INLINE Classed classify(const RowSizes& sizes, Offset row) {
  const Index left = sizes.left[row + 1] - sizes.left[row];
  const Index result = sizes.result[row + 1] - sizes.result[row];
  const Index inner = sizes.inner != nullptr ? sizes.inner[row + 1] - sizes.inner[row] : 0;
  const Index longer = greater(result, inner);
  if (longer > sizes.stretch) return {0, {divide_up(longer, sizes.stretch), left, -result, -inner}};
  // A long walk needs a wide crew, even if it has few sums.
  const Index work = greater(longer * sizes.area, left / 4);
  int number = 1;
  while (number < classes - 1 && work <= 1024 >> number) ++number;
  return {number, {1, left, -result, -inner}};
}

SHEAF_INLINE void add_to(Tally& sum, const Tally& part) {
  if (part.count == 0) return;
  add_atomically(&sum.count, part.count);
  add_atomically(&sum.left_entries, part.left_entries);
  lower_atomically(&sum.longest_result, part.longest_result);
  lower_atomically(&sum.longest_inner, part.longest_inner);
}

SHEAF_INLINE Tally joined(const Tally& a, const Tally& b) {
  return {a.count + b.count, a.left_entries + b.left_entries, -greater(-a.longest_result, -b.longest_result),
          -greater(-a.longest_inner, -b.longest_inner)};
}

struct TallyRows {
  RowSizes sizes;
  Tally* tallies;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    auto* const shared = reinterpret_cast<Tally*>(team.scratch());
    if (team.rank() < classes) shared[team.rank()] = {};
    team.barrier();
    Classed run{};
    for (Offset row = Offset{team.index()} * team.size() + team.rank(); row < sizes.rows;
         row += Offset{team.count()} * team.size()) {
      const Classed next = classify(sizes, row);
      if (next.number != run.number) add_to(shared[run.number], run.tally);
      run = {next.number, next.number == run.number ? joined(run.tally, next.tally) : next.tally};
    }
    add_to(shared[run.number], run.tally);
    team.barrier();
    if (team.rank() < classes) add_to(tallies[team.rank()], shared[team.rank()]);
  }
};

/// The order within a bin varies, but no row's arithmetic depends on it.
struct ListRows {
  RowSizes sizes;
  int bins;
  std::array<int, classes> bin_of_class;
  std::array<Index, classes> bin_starts;
  Index* listed;
  Stretch* stretches;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, gpu::lanes);
    const Offset row = Offset{team.index()} * team.size() + team.rank();
    const Classed own = row < sizes.rows ? classify(sizes, row) : Classed{};
    for (int bin = 0; bin < bins; ++bin) {
      const Index count = bin_of_class[own.number] == bin ? own.tally.count : 0;
      if (!team.any_lane(count > 0)) continue;
      Index total = 0;
      const Index before = crew.scan(count, total);
      const Index first = crew.from(0, crew.lane == 0 ? add_atomically(listed + bin, total) : 0);
      for (Index i = 0; i < count; ++i)
        stretches[bin_starts[bin] + first + before + i] = {Index(row), i * sizes.stretch};
    }
  }
};

}  // namespace

RowBins::RowBins(const Workspace& workspace, const RowSizes& sizes) {
  Device& device = workspace.device;
  const auto counters = workspace.array<Index>("sheaf::product::tallies", tally_words + classes);
  gpu::fill(device, "sheaf::product::clear", tally_words + classes, counters.data(), 0);
  gpu::launch_teams<gpu::loop_threads>(
      device, "sheaf::product::tally_rows",
      {gpu::loop_teams(device, divide_up(sizes.rows, 2)), gpu::loop_threads, classes * sizeof(Tally)},
      TallyRows{sizes, reinterpret_cast<Tally*>(counters.data())});
  std::array<Tally, classes> tallies{};
  device.transfer(tallies.data(), counters.data(), sizeof tallies);

  // A class joins the heavier one before it, unless it has enough rows to be worth a launch and a list.
  ListRows list{sizes, 0, {}, {}, counters.data() + tally_words, nullptr};
  const Index few = 32 * device.properties().processors;
  std::vector<Tally> merged;
  for (int number = 0; number < classes; ++number) {
    const Tally& tally = tallies[number];
    const bool follows_cut = merged.size() == 1 && tallies[0].count > 0;
    if (!merged.empty() && !follows_cut && tally.count <= std::max(few, merged.back().count / 2)) {
      merged.back() = joined(merged.back(), tally);
    } else if (tally.count > 0) {
      merged.push_back(tally);
    }
    list.bin_of_class[number] = static_cast<int>(merged.size()) - 1;
  }
  Index total = 0;
  for (const Tally& tally : merged) {
    list.bin_starts[list.bins++] = std::exchange(total, total + tally.count);
    bins_.push_back({tally.count, tally.left_entries, std::min(-tally.longest_result, sizes.stretch),
                     -tally.longest_inner, bins_.empty() && tallies[0].count > 0});
  }
  if (bins_.size() == 1 && !bins_[0].is_cut) return;
  stretches_ = workspace.array<Stretch>("sheaf::product::bins", total);
  list.stretches = stretches_.data();
  for (int bin = 0; bin < list.bins; ++bin) bins_[bin].stretches = list.stretches + list.bin_starts[bin];
  gpu::launch_teams<gpu::loop_threads>(device, "sheaf::product::list_rows",
                                       {divide_up(sizes.rows, gpu::loop_threads), gpu::loop_threads}, list);
}

}  // namespace sheaf::product
