// The batch solver in its many-thread shape: one launch for each kernel and team size that the members need.
#include <map>

#include "solvers/krylov/batch_solver.hpp"
#include "solvers/krylov/methods.hpp"
#include "solvers/krylov/team_launch.hpp"

namespace sheaf {
namespace {

class TeamBatchSolver final : public BatchSolver {
 public:
  TeamBatchSolver(Device& device, const Scheme& scheme, const Members& members, const FindPatterns& find)
      : BatchSolver(device, scheme, members, find(max_team_rows, max_team_entries)), device_(device) {
    std::map<std::pair<int, int>, std::vector<std::pair<const PatternGroup*, TeamLayout>>> by_launch;
    for (const PatternGroup& group : groups_) {
      std::optional<TeamLayout> layout = lay_out_for_team(group.pattern);
      if (!layout) continue;
      auto& alike = by_launch[{layout->kernel, team_threads(*layout)}];
      alike.emplace_back(&group, std::move(*layout));
    }

    std::vector<TeamMember> placed;
    std::vector<std::uint32_t> tables;
    std::vector<Index> row_list;
    for (auto& [key, patterns] : by_launch) {
      const std::size_t first = placed.size();
      for (auto& [group, layout] : patterns) {
        Offset first_value = values_.add(
            {group, 0, Index(group->members.size()), std::move(layout.places), layout.steps * layout.slots});
        for (const Index member : group->members) {
          const auto rows = members.rows_of(member);
          const bool contiguous = members.is_contiguous(member);
          placed.push_back({first_value, Offset(tables.size()), member,
                            contiguous ? rows.front() : ~static_cast<Index>(row_list.size()),
                            static_cast<std::uint16_t>(layout.rows), static_cast<std::uint16_t>(layout.slots),
                            layout.steps});
          if (!contiguous) row_list.insert(row_list.end(), rows.begin(), rows.end());
          first_value += layout.value_count();
          taken_.push_back(member);
        }
        tables.insert(tables.end(), layout.table.begin(), layout.table.end());
      }
      launches_.push_back({key.first, key.second, first, static_cast<Index>(placed.size() - first)});
    }
    placed_ = {device, "sheaf::batch::members", placed};
    tables_ = {device, "sheaf::batch::tables", tables};
    row_list_ = {device, "sheaf::batch::row_list", row_list};
    values_.allocate();
  }

  void solve(const SolveTask& task) override {
    const Method method = scheme_.method;
    const KrylovSettings& settings = task.settings;
    const Scalar* b = task.columns.b;
    Scalar* x = task.columns.x;
    MemberResult* results = task.results;
    for (const Launch& launch : launches_) {
      krylov::with_method(method, [&]<class Steps>(Steps /*method*/) {
        launch_team_solves<Steps>(device_, {launch.kernel, launch.threads, launch.count, placed_.data() + launch.first,
                                            values_.data(), tables_.data(), row_list_.data(), b, x, results, settings});
      });
    }
  }

  std::size_t device_bytes() const override {
    return placed_.bytes() + tables_.bytes() + row_list_.bytes() + values_.device_bytes();
  }

 private:
  struct Launch {
    int kernel;
    int threads;
    std::size_t first;
    Index count;
  };

  int team_threads(const TeamLayout& layout) const {
    const TeamKernel& kernel = team_kernels[layout.kernel];
    // A dense product reads as many inputs as the kernel is wide, so there must be a thread to write each.
    const int slots = kernel.holding == Holding::dense ? kernel.width : layout.slots;
    return kernel.group > 0 ? kernel.max_threads
                            : round_up(divide_up(slots, kernel.slots_per_thread), device_.properties().lanes);
  }

  Device& device_;
  std::vector<Launch> launches_;
  Array<TeamMember> placed_;
  Array<std::uint32_t> tables_;
  Array<Index> row_list_;
};

}  // namespace

std::unique_ptr<BatchSolver> make_batch_solver(Gpu /*tag*/, Device& device, const Scheme& scheme,
                                               const Members& members, const FindPatterns& find) {
  return std::make_unique<TeamBatchSolver>(device, scheme, members, find);
}

}  // namespace sheaf
