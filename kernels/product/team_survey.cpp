#include "kernels/product/team_survey.hpp"

#include "kernels/backend/array_loops.hpp"
#include "kernels/backend/atomics.hpp"
#include "kernels/product/team_crew.hpp"
#include "kernels/product/team_leads.hpp"

namespace sheaf::product {
namespace {

SHEAF_INLINE void add_to(Tally& sum, const Tally& part) {
  if (part.count == 0) return;
  add_atomically(&sum.count, part.count);
  add_atomically(&sum.left_entries, part.left_entries);
  lower_atomically(&sum.longest_result, part.longest_result);
  lower_atomically(&sum.longest_inner, part.longest_inner);
}

struct TallyRows {
  static constexpr int sample_spacing = 61;
  RowSizes sizes;
  /// Without its stretch.
  Cuts given;
  Index wanted_stretches;
  Survey* survey;

  /// A small result has shorter stretches, so that they still fill the device.
  SHEAF_TEAM_INLINE Index stretch() const {
    if (sizes.inner_starts != nullptr) return most_sums;
    const Index sums = span_of(sizes.result_starts, 0, sizes.left.rows) / divide_up(wanted_stretches, sizes.area);
    return greater(128, lesser(sums, given.stretch)) / sizes.area;
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, gpu::lanes);
    const DeviceCsrView& left = sizes.left;
    const Cuts cuts{stretch(), given.walk, given.lists_leads};
    Survey& shared = *reinterpret_cast<Survey*>(team.scratch());
    if (team.rank() == 0) shared = {};
    team.barrier();
    Classed run{};
    unsigned long long entries = 0;
    unsigned long long reaches = 0;
    for (Offset row = Offset{team.index()} * team.size() + team.rank(); row < left.rows;
         row += Offset{team.count()} * team.size()) {
      const Classed next = classify(sizes, cuts, row);
      entries += -next.tally.longest_result;
      reaches += next.reaches;
      if (next.kind != run.kind) add_to(shared.tallies[run.kind], run.tally);
      run = {next.kind, next.kind == run.kind ? joined(run.tally, next.tally) : next.tally};
      if (Index(row) % sample_spacing != 0 || next.tally.left_entries < 2) continue;
      const Index* const columns = left.column_indices + left.row_starts[row];
      add_atomically(&shared.scattered, columns[next.tally.left_entries - 1] - columns[0] > left.columns / 2 ? 1 : -1);
    }
    add_to(shared.tallies[run.kind], run.tally);
    entries = crew.sum(entries);
    reaches = crew.sum(reaches);
    if (crew.lane == 0) add_atomically(&shared.entries, entries);
    if (crew.lane == 0 && reaches > 0) add_atomically(&shared.reaches, reaches);
    team.barrier();
    if (team.rank() < Survey::kinds) add_to(survey->tallies[team.rank()], shared.tallies[team.rank()]);
    if (team.rank() != 0) return;
    add_atomically(&survey->entries, shared.entries);
    add_atomically(&survey->reaches, shared.reaches);
    add_atomically(&survey->scattered, shared.scattered);
    if (team.index() == 0) survey->cuts = cuts;
  }
};

}  // namespace

bool Survey::has_cut_rows() const {
  return std::any_of(tallies.begin(), tallies.begin() + whole, [](const Tally& tally) { return tally.count != 0; });
}

Survey survey_rows(const Workspace& workspace, const RowSizes& sizes, std::size_t spare_bytes) {
  Device& device = workspace.device;
  const auto held = workspace.array<Index>("sheaf::product::survey", sizeof(Survey) / sizeof(Index));
  const Index walk = sizes.inner_starts != nullptr ? longest_walk : fair_walk(device, sizes.left.entries);
  TallyRows kernel{sizes,
                   {most_sums, walk, spare_bytes / 2 >= LeadLists::least_bytes},
                   device.properties().processors * 128,
                   reinterpret_cast<Survey*>(held.data())};
  for (;;) {
    gpu::fill(device, "sheaf::product::clear", Offset(held.size()), held.data(), 0);
    gpu::launch_teams<gpu::loop_threads>(
        device, "sheaf::product::tally_rows",
        {gpu::loop_teams(device, divide_up(sizes.left.rows, 2)), gpu::loop_threads, sizeof(Survey)}, kernel);
    Survey survey{};
    device.transfer(&survey, held.data(), sizeof survey);
    survey.spare_bytes = spare_bytes;
    const std::size_t part_bytes = sizeof(Scalar) * survey.cuts.stretch * sizes.area + sizeof(Portion) + sizeof(Index);
    if (survey.tallies[Survey::parted].count * part_bytes <= spare_bytes / 4) return survey;
    kernel.given.walk = static_cast<Index>(std::min<Offset>(Offset{2} * kernel.given.walk, INT32_MAX));
  }
}

}  // namespace sheaf::product
