// The numeric phase on a GPU, in one launch. A few lanes hold each row in scratch. Teams take rows in level order, so
// whatever a row waits for is already with a running team. A factor is its own flag, which needs no fence: it replaces
// an infinity, and is written as NaN if it is not finite.
#include <bit>

#include "kernels/backend/atomics.hpp"
#include "kernels/backend/tickets.hpp"
#include "kernels/dense/member/workers.hpp"
#include "kernels/graph/colouring_kernels.hpp"
#include "kernels/sparse/sparse_triangle.hpp"
#include "solvers/ilu/kernels.hpp"

namespace sheaf::ilu {
namespace {

constexpr Scalar awaited = std::numeric_limits<Scalar>::infinity();
constexpr int most_threads = 128;
/// About as many as a processor has registers for.
constexpr int running_threads = 1024;
/// Leaves room for a few teams on a processor.
constexpr std::size_t most_scratch = 56 << 10;

struct RowLanes {
  const gpu::Team& team;
  int count;

  SHEAF_TEAM_INLINE int rank() const { return team.rank() & (count - 1); }
  SHEAF_TEAM_INLINE int size() const { return count; }
  SHEAF_TEAM_INLINE void barrier() const { team.lane_barrier(); }
  SHEAF_TEAM_INLINE static void store(Scalar* to, Scalar value) {
    publish(to, is_finite(value) ? value : not_a_number);
  }
};

struct Launch {
  const Index* rows;
  /// Each row's first entry after the diagonal.
  const Index* uppers;
  unsigned* tickets;
  int lanes_of_row;
  /// The most blocks of a row that scratch holds. Longer rows are in `spill`.
  Index capacity;
  Scalar* spill;
};

/// The rows of a group of lanes go in step, `Depth` updates at a time, so that the loads of those overlap. If all
/// rows fit in scratch, `AreShort` may be set, which makes addresses cheaper.
template <int Size, int Depth, bool AreShort = false>
struct FactorTeam {
  using Work = WorkRow<Size>;
  FactorJob job;
  Launch launch;

  /// The entries of an earlier row that are to be subtracted. Entry e's point (i, j) is factor `shift + e size + j +
  /// i width`.
  struct Earlier {
    Index begin = 0;
    Index end = 0;
    Index shift = 0;
    Index width = 0;
  };

  /// One column of points of an earlier row, to be multiplied by block `multiplier` and subtracted.
  struct Update {
    /// -1 if this lane has nothing to do.
    Index block_column;
    int point;
    Index multiplier;
    Index source;
    Index width;
    Index target;
    /// Blocks without code of their own are loaded each time instead.
    Scalar held[Size > 0 ? Size : 1];
  };

  SHEAF_TEAM_INLINE Earlier open_earlier(const Work& work, Index row) const {
    Earlier earlier{launch.uppers[row], job.pattern.row_starts[row + 1]};
    if constexpr (Size != 1) {
      const Index* const starts = job.factor_starts + row * work.size();
      earlier.shift = starts[1] - earlier.end * work.size();
      earlier.width = starts[1] - starts[0];
    }
    if (!job.diagonal_only) return earlier;
    const Index* const columns = job.pattern.column_indices;
    earlier.begin += count_below(columns + earlier.begin, earlier.end - earlier.begin, work.row);
    earlier.end = earlier.begin + (earlier.begin < earlier.end && columns[earlier.begin] == work.row ? 1 : 0);
    return earlier;
  }

  /// Starts the loads of update number `item` by an earlier row. Returns how many that has.
  SHEAF_TEAM_INLINE Index start_update(const Work& work, const Index* own, const Earlier& earlier, Index multiplier,
                                       unsigned item, Update& update) const {
    const Index* const columns = job.pattern.column_indices;
    const Index entries = earlier.end - earlier.begin;
    const bool looks_up = !AreShort && should_look_up(entries, work.length - multiplier);
    const Index count = (looks_up ? work.length - multiplier - 1 : entries) * work.size();
    update.block_column = -1;
    if (Index(item) >= count) return count;
    Index entry = earlier.begin + item / work.size();
    if (looks_up) {
      entry = earlier.begin + count_below(columns + earlier.begin, entries, own[multiplier + 1 + item / work.size()]);
      if (entry == earlier.end || columns[entry] != own[multiplier + 1 + item / work.size()]) return count;
    }
    update.block_column = columns[entry];
    update.point = item % work.size();
    update.multiplier = multiplier;
    update.source = earlier.shift + entry * work.size() + update.point;
    update.width = earlier.width;
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i) update.held[i] = load(update, i);
    return count;
  }

  SHEAF_TEAM_INLINE Scalar load(const Update& update, int i) const {
    return load_published(job.factors + (update.source + i * update.width));
  }

  /// Drops the updates whose columns the row lacks. The binary searches go in step.
  SHEAF_TEAM_INLINE static void find_targets(const Work& work, const Index* own, Update (&updates)[Depth]) {
    if (work.length == 0) return;
    SHEAF_UNROLL
    for (int d = 0; d < Depth; ++d) updates[d].target = 0;
    for (Index count = work.length; count > 1; count -= count / 2) {
      SHEAF_UNROLL
      for (int d = 0; d < Depth; ++d) {
        Update& update = updates[d];
        if (own[update.target + count / 2] <= update.block_column) update.target += count / 2;
      }
    }
    SHEAF_UNROLL
    for (int d = 0; d < Depth; ++d) {
      Update& update = updates[d];
      if (own[update.target] != update.block_column) update.block_column = -1;
    }
  }

  SHEAF_TEAM_INLINE bool is_waiting(int size, Update (&updates)[Depth]) const {
    bool waits = false;
    SHEAF_UNROLL
    for (int d = 0; d < Depth; ++d) {
      Update& update = updates[d];
      SHEAF_UNROLL
      for (int i = 0; i < Size; ++i) {
        if (update.block_column >= 0 && update.held[i] == awaited) update.held[i] = load(update, i);
      }
    }
    SHEAF_UNROLL
    for (int d = 0; d < Depth; ++d) {
      const Update& update = updates[d];
      if (update.block_column < 0) continue;
      SHEAF_UNROLL
      for (int i = 0; i < Size; ++i) waits |= update.held[i] == awaited;
      for (int i = Size; i < size; ++i) waits |= load(update, i) == awaited;
    }
    return waits;
  }

  SHEAF_TEAM_INLINE void subtract(const Work& work, const Update& update) const {
    const int size = work.size();
    for (int i = 0; i < size; ++i) {
      Scalar& target = work.at(i, update.target * size + update.point);
      Scalar value = target;
      const Scalar* const multipliers = &work.at(i, update.multiplier * size);
      SHEAF_UNROLL
      for (int j = 0; j < Size; ++j) value -= multipliers[j] * update.held[j];
      for (int j = Size; j < size; ++j) value -= multipliers[j] * load(update, j);
      target = value;
    }
  }

  SHEAF_TEAM_INLINE void eliminate(const RowLanes& lanes, const Work& work, const Index* own) const {
    const gpu::Team& team = lanes.team;
    for (Index first = 0; team.any_lane(first < work.lower); first += lanes.size()) {
      const Index count = lesser(lanes.size(), work.lower - first);
      const Earlier opened = lanes.rank() < count ? open_earlier(work, own[first + lanes.rank()]) : Earlier{};
      Index next = 0;
      Index item = 0;
      do {
        Update updates[Depth];
        SHEAF_UNROLL
        for (int d = 0; d < Depth; ++d) {
          Update& update = updates[d];
          Earlier earlier{team.shuffle(opened.begin, next, lanes.size()), team.shuffle(opened.end, next, lanes.size())};
          if constexpr (Size != 1) {
            earlier.shift = team.shuffle(opened.shift, next, lanes.size());
            earlier.width = team.shuffle(opened.width, next, lanes.size());
          }
          update.block_column = -1;
          if (next >= count) continue;
          const Index items = start_update(work, own, earlier, first + next, item + lanes.rank(), update);
          item = item + lanes.size() < items ? item + lanes.size() : 0;
          next += item == 0 ? 1 : 0;
        }
        find_targets(work, own, updates);
        while (team.any_lane(is_waiting(work.size(), updates))) {
        }
        SHEAF_UNROLL
        for (int d = 0; d < Depth; ++d) {
          const Update& update = updates[d];
          if (update.block_column >= 0) subtract(work, update);
          lanes.barrier();
        }
      } while (team.any_lane(next < count));
    }
  }

  SHEAF_TEAM_INLINE bool finish_points(const RowLanes& lanes, const Work& work, Index first, Scalar given) const {
    const Scalar pivot = work.has_diagonal ? judge_pivot(job, work.pivot(0, 0), given) : not_a_number;
    const Scalar weight = 1 / pivot;
    bool is_sound = work.has_diagonal;
    for (Index p = work.length - 1 - lanes.rank(); p >= 0; p -= lanes.size()) {
      const Scalar value = p == work.lower ? pivot : work.values[p];
      is_sound &= is_finite(value * weight);
      lanes.store(job.factors + first + p, p < work.lower + work.has_diagonal ? value : value * weight);
    }
    return is_sound;
  }

  /// Lanes that have no row give -1.
  SHEAF_TEAM_INLINE void factor_row(const RowLanes& lanes, Index row, Scalar* held_values, Index* held_columns) const {
    const Index first = row < 0 ? 0 : job.pattern.row_starts[row];
    Work work{held_values, job.block_size, row, row < 0 ? 0 : job.pattern.row_starts[row + 1] - first};
    const Index* own = job.pattern.column_indices + first;
    const bool fits = AreShort || work.length <= launch.capacity;
    if (!fits) work.values = launch.spill + (first + Offset{Work::spares} * row) * work.size() * work.size();
    const bool is_copied = Size == 1 && job.has_matrix_pattern();
    for (Index p = lanes.rank(); p < work.length; p += lanes.size()) {
      const Index column = own[p];
      if constexpr (Size == 1) work.values[p] = is_copied ? job.matrix.values[first + p] : 0;
      if (fits) held_columns[p] = column;
    }
    if (Size != 1 && work.length > 0) {
      for (Index k = lanes.rank(); k < work.width() * work.size(); k += lanes.size()) work.values[k] = 0;
    }
    if (fits) own = held_columns;
    lanes.barrier();
    if (!is_copied) {
      load_points(lanes, job, work, [&](Index column) { return count_below(own, work.length, column); });
      lanes.barrier();
    }
    work.find_diagonal(own);
    bool is_sound = false;
    if constexpr (Size == 1) {
      const Scalar given = work.has_diagonal ? work.pivot(0, 0) : 0;
      lanes.barrier();
      eliminate(lanes, work, own);
      is_sound = finish_points(lanes, work, first, given);
    } else {
      note_given(lanes, work);
      eliminate(lanes, work, own);
      is_sound = finish_blocks(lanes, job, work);
    }
    if (row >= 0 && !is_sound) job.is_unsound[row] = true;
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const RowLanes lanes{team, launch.lanes_of_row};
    const int size = Size > 0 ? Size : job.block_size;
    const int chunk = team.size() / lanes.size();
    const int member = team.rank() / lanes.size();
    const unsigned chunks = divide_up(job.pattern.rows, chunk);
    const Index room = launch.capacity > 0 ? (launch.capacity + Work::spares) * size * size : 0;
    auto* const indices = reinterpret_cast<Index*>(team.scratch() + chunk * room);
    Index& ticket = indices[chunk * launch.capacity];
    while (true) {
      if (team.rank() == 0) ticket = static_cast<Index>(gpu::take_ticket(launch.tickets, chunks + team.count()));
      team.barrier();
      if (unsigned(ticket) >= chunks) return;
      const Offset place = Offset{ticket} * chunk + member;
      const Index listed = place < job.pattern.rows ? launch.rows[place] : 0;
      // Rows that go in step must not need each other, so a group of lanes takes its levels one after another.
      const int lane = team.rank() % gpu::lanes;
      int turn = listed < 0 && lane >= lanes.size() ? 1 : 0;
      if (team.any_lane(turn > 0)) {
        for (int distance = lanes.size(); distance < gpu::lanes; distance *= 2) {
          const int before = team.shuffle(turn, lane >= distance ? lane - distance : lane, gpu::lanes);
          if (lane >= distance) turn += before;
        }
      }
      const Index row = place >= job.pattern.rows ? -1 : listed < 0 ? ~listed : listed;
      for (; team.any_lane(turn >= 0 && row >= 0); --turn)
        factor_row(lanes, turn == 0 ? row : -1, team.scratch() + member * room, indices + member * launch.capacity);
      team.barrier();
    }
  }
};

/// More lanes finish a row sooner, and fewer waste less. So rows get as many as leave three levels running at once.
int lanes_for(const Device& device, const FactorJob& job, const Schedule& schedule) {
  const Offset rows = job.pattern.rows;
  const Offset affordable = Offset{device.properties().processors} * running_threads * schedule.levels / (3 * rows);
  const Offset upper_points = (job.pattern.entries - rows) * job.block_size / (2 * rows);
  // With fill, the rows that are needed most are the longest.
  const bool has_fill = Offset{job.pattern.entries} * job.block_size * job.block_size > job.matrix.entries;
  const Offset least = has_fill ? 2 * upper_points : upper_points / 2;
  const Offset wanted = std::clamp<Offset>(std::max(affordable, least), 2, gpu::lanes);
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(wanted)));
}

}  // namespace

Schedule schedule_rows(Gpu tag, Device& device, const DeviceCsrView& pattern) {
  KeyGroups levels = group_by_level(device, pattern, dense::Triangle::lower);
  const Index count = static_cast<Index>(levels.starts.size()) - 1;
  Index* const rows = levels.items.data();
  const Index* const starts = levels.starts.data();
  gpu::for_each(
      device, "sheaf::ilu::mark_levels", count, SHEAF_LAMBDA(Offset level) { rows[starts[level]] ^= -1; });
  return {std::move(levels.items), count, longest_row(tag, device, pattern)};
}

void factor_rows(Gpu /*tag*/, Device& device, const FactorJob& given, const Schedule& schedule) {
  const FactorJob job = given;
  const Index rows = job.pattern.rows;
  const int size = job.block_size;
  const Offset area = Offset{size} * size;
  const Array<Index> first_uppers(device, "sheaf::ilu::uppers", std::size_t(rows) + 1);
  Index* const uppers = first_uppers.data();
  auto* const tickets = reinterpret_cast<unsigned*>(uppers + rows);
  gpu::for_each(
      device, "sheaf::ilu::prepare", rows, SHEAF_LAMBDA(Offset row) {
        uppers[row] = job.pattern.first_from(Index(row), Index(row) + 1);
        job.is_unsound[row] = false;
        if (row == 0) *tickets = 0;
      });
  gpu::for_each(
      device, "sheaf::ilu::await", divide_up(job.factor_entries, 2), SHEAF_LAMBDA(Offset pair) {
        job.factors[2 * pair] = awaited;
        if (2 * pair + 1 < job.factor_entries) job.factors[2 * pair + 1] = awaited;
      });

  const int lanes = lanes_for(device, job, schedule);
  // The emulator's one processor would only wait longer in a larger team.
  const int threads = device.properties().processors > 1 ? most_threads : 2 * gpu::lanes;
  const int chunk = threads / lanes;
  const Offset spares = size > 1 ? WorkRow<0>::spares : 0;
  const Offset spare_bytes = spares * area * Offset{sizeof(Scalar)};
  const Offset block_bytes = area * Offset{sizeof(Scalar)} + Offset{sizeof(Index)};
  const Offset scratch_of_team = std::min(most_scratch, device.properties().scratch_bytes) - sizeof(Index);
  // A few very long rows should not cost all the others their room on a processor.
  const Offset wanted = std::min<Offset>(schedule.longest_row, 4 * divide_up(job.pattern.entries, rows) + 16);
  const Offset capacity = std::clamp<Offset>((scratch_of_team / chunk - spare_bytes) / block_bytes, 0, wanted);
  const std::size_t scratch = (capacity > 0 ? chunk * (capacity * block_bytes + spare_bytes) : 0) + sizeof(Index);
  const Array<Scalar> spill(device, "sheaf::ilu::long_rows",
                            capacity < schedule.longest_row ? (job.pattern.entries + spares * rows) * area : 0);

  // Teams start at most this many levels early, so that a long chain does not fill the device with polling.
  const Offset lead = 64;
  const Offset teams =
      std::min({divide_up<Offset>(lead * rows, Offset{schedule.levels} * chunk) + 2, Offset{divide_up(rows, chunk)},
                Offset{device.properties().processors} * 2 * running_threads / threads});
  const Launch launch{schedule.rows.data(), uppers, tickets, lanes, static_cast<Index>(capacity), spill.data()};
  const auto run = [&]<int Size, bool AreShort>() {
    constexpr int depth = Size == 1 ? 4 : Size == 0 ? 1 : 2;
    constexpr int resident = Size == 1 ? 8 : Size <= 3 ? 6 : 4;
    gpu::launch_teams<most_threads, resident>(device, "sheaf::ilu::factor", {teams, threads, scratch},
                                              FactorTeam<Size, depth, AreShort>{job, launch});
  };
  if (size > largest_fixed_size) return run.operator()<0, false>();
  with_constant<1, largest_fixed_size>(size, [&]<int Size>() {
    spill.size() == 0 ? run.template operator()<Size, true>() : run.template operator()<Size, false>();
  });
}

}  // namespace sheaf::ilu
