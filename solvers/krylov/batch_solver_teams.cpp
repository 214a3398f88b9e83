// The batch solver in its many-thread shape: one launch for each kernel and team size that the members need.
#include <map>

#include "kernels/backend/packed_upload.hpp"
#include "solvers/krylov/batch_solver.hpp"
#include "solvers/krylov/methods.hpp"
#include "solvers/krylov/team_launch.hpp"

namespace sheaf {
namespace {

class TeamBatchSolver final : public BatchSolver {
 public:
  TeamBatchSolver(Device& device, const Members& members, const CsrView& matrix) : device_(device), members_(members) {
    const std::vector<PatternGroup> groups = group_by_pattern(members, matrix, max_team_rows);
    std::map<std::pair<int, int>, std::vector<std::pair<const PatternGroup*, std::size_t>>> by_launch;
    for (const PatternGroup& group : groups) {
      std::optional<TeamLayout> layout = lay_out_for_team(group.pattern);
      if (!layout) continue;
      by_launch[{layout->kernel, team_threads(*layout)}].emplace_back(&group, layouts_.size());
      layouts_.push_back(std::move(*layout));
      patterns_.push_back({group.pattern.row_starts, {}, group.pattern.diagonal_entries});
    }

    std::vector<TeamMember> placed;
    std::vector<std::uint32_t> tables;
    std::vector<Index> row_list;
    for (const auto& [key, patterns] : by_launch) {
      const std::size_t first = placed.size();
      for (const auto& [group, index] : patterns) {
        TeamLayout& layout = layouts_[index];
        for (const Index member : group->members) {
          const auto rows = members.rows_of(member);
          const bool contiguous = members.is_contiguous(member);
          placed.push_back({value_starts_.back(), Offset(tables.size()), member,
                            contiguous ? rows.front() : ~static_cast<Index>(row_list.size()),
                            static_cast<std::uint16_t>(layout.rows), static_cast<std::uint16_t>(layout.slots),
                            layout.steps});
          if (!contiguous) row_list.insert(row_list.end(), rows.begin(), rows.end());
          value_starts_.push_back(value_starts_.back() + layout.value_count());
          taken_.push_back(member);
          layout_of_.push_back(static_cast<Index>(index));
        }
        tables.insert(tables.end(), layout.table.begin(), layout.table.end());
        layout.table = {};
      }
      launches_.push_back({key.first, key.second, first, static_cast<Index>(placed.size() - first)});
    }
    placed_ = {device, "sheaf::batch::members", placed};
    tables_ = {device, "sheaf::batch::tables", tables};
    row_list_ = {device, "sheaf::batch::row_list", row_list};
    values_ = {device, "sheaf::batch::values", std::size_t(value_starts_.back())};
  }

  void set_values(const CsrView& matrix, bool jacobi) override {
    upload_packed(
        device_, "sheaf::batch::pack", values_.data(), std::ssize(taken_),
        [&](Offset index) { return value_starts_[index]; },
        [&](Offset index, Scalar* values) {
          const TeamLayout& layout = layouts_[layout_of_[index]];
          const Index* places = layout.places.data();
          Scalar* weights = values + Offset{layout.steps} * layout.slots;
          read_member(
              patterns_[layout_of_[index]], members_.rows_of(taken_[index]), matrix, jacobi,
              [&](Index /*row*/, Index k, Scalar value) { values[places[k]] += value; },
              [&](Index i, Scalar weight) { weights[i] = weight; });
        });
  }

  void solve(Method method, const KrylovSettings& settings, const Scalar* b, Scalar* x,
             MemberResult* results) override {
    for (const Launch& launch : launches_) {
      krylov::with_method(method, [&]<class Steps>(Steps /*method*/) {
        launch_team_solves<Steps>(device_, {launch.kernel, launch.threads, launch.count, placed_.data() + launch.first,
                                            values_.data(), tables_.data(), row_list_.data(), b, x, results, settings});
      });
    }
  }

  std::size_t device_bytes() const override {
    return placed_.bytes() + tables_.bytes() + row_list_.bytes() + values_.bytes();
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
  const Members& members_;
  std::vector<TeamLayout> layouts_;
  /// One for each layout, without the columns.
  std::vector<MemberPattern> patterns_;
  /// These two are in the order of taken().
  std::vector<Index> layout_of_;
  std::vector<Offset> value_starts_{0};
  std::vector<Launch> launches_;
  Array<TeamMember> placed_;
  Array<std::uint32_t> tables_;
  Array<Index> row_list_;
  Array<Scalar> values_;
};

}  // namespace

std::unique_ptr<BatchSolver> make_batch_solver(Gpu /*tag*/, Device& device, const Members& members,
                                               const CsrView& matrix) {
  return std::make_unique<TeamBatchSolver>(device, members, matrix);
}

}  // namespace sheaf
