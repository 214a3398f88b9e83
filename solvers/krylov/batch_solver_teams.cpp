// The batch solver in its many-thread shape: one launch for each kernel and team size that the members need.
#include <map>

#include "kernels/backend/error.hpp"
#include "solvers/krylov/batch_solver.hpp"
#include "solvers/krylov/job_order.hpp"
#include "solvers/krylov/methods.hpp"

namespace sheaf {
namespace {

class TeamBatchSolver final : public BatchSolver {
 public:
  TeamBatchSolver(Device& device, const Scheme& scheme, const Members& members, const FindPatterns& find)
      : BatchSolver(device, scheme, members, find(max_team_rows, max_team_entries)), device_(device) {
    const bool with_factors = scheme.has_factors() || !krylov::with_method(scheme, []<class Method>(const Method&) {
                                return fits_beside_matrix<Method>;
                              });
    std::map<std::pair<int, int>, std::vector<std::pair<const PatternGroup*, TeamLayout>>> by_launch;
    for (const PatternGroup& group : groups_) {
      std::optional<TeamLayout> layout = lay_out_for_team(group.pattern, with_factors);
      if (!layout) continue;
      auto& alike = by_launch[{layout->kernel, team_threads(*layout)}];
      alike.emplace_back(&group, std::move(*layout));
    }

    std::vector<TeamMember> placed;
    std::vector<krylov::FactorPlace> factor_places;
    std::vector<std::uint32_t> tables;
    std::vector<Index> row_list;
    for (auto& [key, patterns] : by_launch) {
      Launch& launch = launches_.emplace_back(Launch{key.first, key.second, placed.size()});
      const int group_threads = team_kernels[launch.kernel].group;
      const krylov::SweepShape sweeps{group_threads > 0 ? group_threads : device.properties().lanes, rounds_ahead};
      for (auto& [group, layout] : patterns) {
        krylov::FactorRun run = place(
            {group, 0, Index(group->members.size()), std::move(layout.places), layout.steps * layout.slots}, sweeps);
        for (const Index member : group->members) {
          const auto rows = members.rows_of(member);
          const bool contiguous = members.is_contiguous(member);
          placed.push_back({run.first_value, Offset(tables.size()), member,
                            contiguous ? rows.front() : ~static_cast<Index>(row_list.size()),
                            static_cast<std::uint16_t>(layout.rows), static_cast<std::uint16_t>(layout.slots),
                            layout.steps});
          if (!contiguous) row_list.insert(row_list.end(), rows.begin(), rows.end());
          if (with_factors) factor_places.push_back(run.place);
          run.first_value += run.values_per_pack;
          run.place.first_factor += run.factors_per_pack;
          taken_.push_back(member);
        }
        tables.insert(tables.end(), layout.table.begin(), layout.table.end());
        launch.most_factors = std::max(launch.most_factors, run.place.size);
        launch.most_rows = std::max(launch.most_rows, layout.rows);
      }
      launch.count = static_cast<Index>(placed.size() - launch.first);
    }
    placed_ = {device, "sheaf::batch::members", placed};
    factor_places_ = {device, "sheaf::batch::factor_places", factor_places};
    order_ = {device, "sheaf::batch::order", 2 * placed.size()};
    tables_ = {device, "sheaf::batch::tables", tables};
    row_list_ = {device, "sheaf::batch::row_list", row_list};
    workspace_.tickets = {device, "sheaf::batch::tickets", std::array{0U}};
    allocate();
  }

  void solve(const SolveTask& task) override {
    for (const Launch& launch : launches_) {
      const TeamLaunch work{.kernel = launch.kernel,
                            .threads = launch.threads,
                            .most_rows = launch.most_rows,
                            .most_factors = launch.most_factors,
                            .jobs = narrow(Offset{launch.count} * task.columns.count, "systems"),
                            .members = placed_.data() + launch.first,
                            .order = uneven_solves_ > 0 ? order_.data() + launch.first : nullptr,
                            .factor_places = factor_places_.size() > 0 ? factor_places_.data() + launch.first : nullptr,
                            .values = values_.data(),
                            .tables = tables_.data(),
                            .row_list = row_list_.data(),
                            .factors = factors_.tables(),
                            .scheme = scheme_,
                            .task = task};
      krylov::with_method(scheme_, [&](const auto& method) { launch_team_solves(device_, method, work, workspace_); });
    }
  }

  std::size_t device_bytes() const override {
    return order_.bytes() + placed_.bytes() + factor_places_.bytes() + tables_.bytes() + row_list_.bytes() +
           workspace_.memory.bytes() + values_.device_bytes() + factors_.device_bytes();
  }

 private:
  struct Launch {
    int kernel;
    int threads;
    std::size_t first;
    Index count = 0;
    Index most_rows = 0;
    Index most_factors = 0;
  };

  int uneven_ratio() const override { return 4; }

  void sort_by_work(const MemberResult* results) override {
    for (const Launch& launch : launches_) {
      const int group = team_kernels[launch.kernel].group;
      Index* order = order_.data() + launch.first;
      order_jobs(device_, placed_.data() + launch.first, launch.count, group > 0 ? launch.threads / group : 1, results,
                 order + placed_.size(), order);
    }
  }

  int team_threads(const TeamLayout& layout) const {
    const TeamKernel& kernel = team_kernels[layout.kernel];
    // A dense product reads as many inputs as the kernel is wide, so there must be a thread to write each.
    const int slots = kernel.holding == Holding::dense ? kernel.width : layout.slots;
    // Groups that share a team would all keep their registers until the slowest is done.
    const int lanes = device_.properties().lanes;
    return kernel.group > 0 ? lanes : round_up(divide_up(slots, kernel.slots_per_thread), lanes);
  }

  Device& device_;
  std::vector<Launch> launches_;
  Array<TeamMember> placed_;
  Array<krylov::FactorPlace> factor_places_;
  TeamWorkspace workspace_;
  /// Each launch's order of members, after an uneven solve; and then room to make it.
  Array<Index> order_;
  Array<std::uint32_t> tables_;
  Array<Index> row_list_;
};

}  // namespace

std::unique_ptr<BatchSolver> make_batch_solver(Gpu /*tag*/, Device& device, const Scheme& scheme,
                                               const Members& members, const FindPatterns& find) {
  return std::make_unique<TeamBatchSolver>(device, scheme, members, find);
}

}  // namespace sheaf
