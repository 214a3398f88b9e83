// The triangular solve in its many-thread shape: a thread for each row of a level.
#include "kernels/backend/gpu_loops.hpp"
#include "kernels/sparse/triangular_rows.hpp"

namespace sheaf {
namespace {

struct WideLevel {
  Index count;
  const TriangularRow* rows;
  const Index* columns;
  TriangularOperands operands;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Offset i = Offset{team.index()} * gpu::loop_threads + team.rank();
    if (i >= count) return;
    const TriangularRow row = rows[i];
    solve_row(operands, columns, row);
  }
};

struct NarrowLevels {
  LevelView levels;
  LevelRun run;
  TriangularOperands operands;

  SHEAF_TEAM_INLINE TriangularRow own_row(const gpu::Team& team, Index level) const {
    if (level == run.end_level) return {-1, 0, 0, 0};
    const Index first = levels.level_starts[level];
    if (team.rank() >= levels.level_starts[level + 1] - first) return {-1, 0, 0, 0};
    return levels.rows[first + team.rank()];
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    TriangularRow row = own_row(team, run.first_level);
    for (Index level = run.first_level; level < run.end_level; ++level) {
      // Loaded a level ahead, so that only the entries lie on the path from one barrier to the next.
      const TriangularRow next = own_row(team, level + 1);
      if (row.row >= 0) solve_row(operands, levels.columns, row);
      team.barrier();
      row = next;
    }
  }
};

}  // namespace

void solve_levels(Gpu /*tag*/, Device& device, const LevelView& levels, const LevelRun& run,
                  const TriangularOperands& operands) {
  if (run.widest > narrow_level) {
    // Otherwise the unrolled row takes so many registers that few threads are resident.
    constexpr int resident_teams = 4;
    return gpu::launch_teams<gpu::loop_threads, resident_teams>(
        device, "sheaf::triangular::wide_level", {divide_up(run.widest, gpu::loop_threads), gpu::loop_threads},
        WideLevel{run.widest, levels.rows + run.first_row, levels.columns, operands});
  }
  gpu::launch_teams<narrow_level>(device, "sheaf::triangular::narrow_levels", {1, round_up(run.widest, gpu::lanes)},
                                  NarrowLevels{levels, run, operands});
}

}  // namespace sheaf
