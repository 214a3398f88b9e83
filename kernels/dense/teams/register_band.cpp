// Band LU of doubles with the active window in registers. A thread has Depth entries of one column, and each step moves
// them up by a row. The pivot column's thread goes on to the column that enters the window.
#include "kernels/dense/teams/pivot_keys.hpp"
#include "kernels/dense/teams/special.hpp"

namespace sheaf::dense {
namespace {

template <int Depth>
struct RegisterBand {
  using Work = Job<BandKernel, double>;
  static constexpr int most_threads = 256;
  /// The lanes that search a column together, and the rows of each.
  static constexpr int searchers = std::min<int>(gpu::lanes, std::bit_ceil(unsigned(Depth)));
  static constexpr int rows = divide_up(Depth, searchers);
  struct alignas(16) Column {
    double at[rows * searchers];
  };
  JobList<Work> jobs;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Work& job = jobs.of(team).job;
    const int lanes = jobs.lanes;
    const int own = team.rank() / lanes;
    const int rank = team.rank() - own * lanes;
    const Offset wanted = (team.index() - jobs.of(team).first_team) * (team.size() / lanes) + own;
    const bool active = wanted < job.count();
    const Offset member = active ? wanted : 0;
    const Bands bands = job.kernel.bands;
    const MatrixView<double> from = bands.square(job.matrices[0].from[member]);
    const MatrixView<double> to = bands.square(job.matrices[0].to[member]);
    const Pivots pivots = job.pivots.to.exists() ? job.pivots.to[member] : Pivots{};
    const int n = agreed(team, to.rows);
    const Crew<double> crew{team, lanes, active ? rank : Crew<double>::idle_rank};
    // Each set of searchers has its own multipliers, and each crew two pivot columns in turn: one barrier a step.
    Column* columns = scratch_after_combine<Column>(team);
    Column& multipliers = columns[team.rank() / searchers];
    Column* raw = columns + team.size() / searchers + 2 * own;
    const int searcher = rank % searchers;

    const auto load = [&](int i, int j) {
      return active && i < n && j < n && unsigned(i - j + bands.upper) <= unsigned(bands.lower + bands.upper)
                 ? from(i, j)
                 : 0.0;
    };
    double a[Depth];
    SHEAF_UNROLL
    for (int i = 0; i < Depth; ++i) a[i] = load(i, rank);
    int j = rank;
    double entering = load(Depth, rank == 0 ? lanes : rank);
    int failed = n;
    for (int k = 0; k < n; ++k) {
      const bool is_pivot_column = j == k;
      if (is_pivot_column) j += lanes;
      const double next_entering = load(k + 1 + Depth, j == k + 1 ? j + lanes : j);
      constexpr int line = 16;
      if (k + lanes + line < n && rank * line <= bands.lower + bands.upper)
        gpu::prefetch(&from(k + lanes + line - bands.upper + rank * line, k + lanes + line));
      if (is_pivot_column) {
        SHEAF_UNROLL
        for (int i = 0; i < Depth; ++i) {
          raw[k & 1].at[i] = a[i];
          a[i] = 0;
        }
      }
      crew.barrier();

      const double* column = raw[k & 1].at;
      const int reach = pivots.data != nullptr ? lesser(bands.lower, n - 1 - k) : 0;
      unsigned best = 0;
      int pivot_row = 0;
      SHEAF_UNROLL
      for (int r = 0; r < rows; ++r) {
        const int i = r * searchers + searcher;
        const unsigned key = i <= reach ? pivot_key(column[i]) : 0;
        if (key > best) pivot_row = i;
        best = larger(best, key);
      }
      const int holder = team.largest_lane<searchers>(best, searcher);
      pivot_row = rows == 1 ? holder : team.shuffle(pivot_row, holder, searchers);
      const PivotDivider<double> divided(column[pivot_row]);
      SHEAF_UNROLL
      for (int r = 0; r < rows; ++r) {
        const int i = r * searchers + searcher;
        const bool is_in_band = i <= lesser(bands.lower, n - 1 - k);
        const double value = i == 0 ? divided.pivot : is_in_band ? divided(column[i == pivot_row ? 0 : i]) : 0;
        multipliers.at[i] = value;
        if (!divided.is_sound || (i > 0 && magnitude(value) > largest_multiplier<double>)) failed = lesser(failed, k);
        if (active && rank < searchers && is_in_band) to(k + i, k) = value;
      }
      if (active && rank == 0 && pivots.data != nullptr) pivots(k) = k + pivot_row;
      team.lane_barrier();

      double above = a[0];
      with_constant<1, Depth - 1>(pivot_row, [&]<int Row>() {
        above = gpu::in_register(a[Row]);
        a[Row] = gpu::in_register(a[0]);
      });
      if (active && j < n && j - k <= bands.lower + bands.upper) to(k, j) = above;
      SHEAF_UNROLL
      for (int i = 1; i < Depth; ++i) a[i - 1] = a[i] - multipliers.at[i] * above;
      a[Depth - 1] = entering;
      entering = next_entering;
    }

    failed = Crew<double>{team, searchers, 0}.combine(failed, [](int one, int other) { return lesser(one, other); });
    if (job.status != nullptr && crew.rank() == 0) job.status[member] = failed < n ? failed + 1 : 0;
  }

  static void start(Device& device, gpu::TeamShape shape, const JobList<Work>& list) {
    gpu::launch_teams<most_threads, Depth <= 9    ? 3
                                    : Depth <= 34 ? 2
                                                  : 1>(device, "sheaf::dense::register_band", shape,
                                                       RegisterBand{list});
  }

  static std::optional<TeamPlan<Work>> plan(const Work& job) {
    const int width = Depth + job.kernel.bands.upper;
    if (job.kernel.bands.lower >= Depth || width > most_threads) return {};
    const int lanes = width <= gpu::lanes ? int(std::bit_ceil(unsigned(width))) : round_up(width, gpu::lanes);
    const int threads = std::max(lanes, gpu::lanes);
    return TeamPlan<Work>{start,
                          {lanes, threads, 0},
                          divide_up<Offset>(job.count(), threads / lanes),
                          combine_bytes + (threads / searchers + 2 * threads / lanes) * sizeof(Column)};
  }
};

template <int... Depths>
PlanOf<BandKernel, double> plan_shallowest_of(const Job<BandKernel, double>& job) {
  PlanOf<BandKernel, double> plan;
  std::ignore = ((plan = RegisterBand<Depths>::plan(job)) || ...);
  return plan;
}

}  // namespace

PlanOf<BandKernel, double> plan_special(const Job<BandKernel, double>& job, const std::optional<Launch>& /*wish*/) {
  if (job.matrices[0].to.shape.columns == 0) return {};
  return plan_shallowest_of<2, 4, 8, 12, 17, 24, 34, 48, 66>(job);
}

}  // namespace sheaf::dense
