// Goes through rows that depend on earlier ones, in one launch. Teams take chunks of places in order, so whatever a row
// waits for is already with a running team. A value is its own flag: it replaces a NaN that no result has. Within a
// team it passes through scratch, which is several times quicker than the cache that teams share.
#include <bit>

#include "kernels/backend/atomics.hpp"
#include "kernels/backend/tickets.hpp"
#include "kernels/sparse/triangle_plan.hpp"

namespace sheaf {
namespace {

constexpr std::int64_t awaited = -1;
/// A lane's entries that it holds at once.
constexpr int batch = 4;
constexpr int most_threads = 512;

/// `Rows` has open(place, column), which gives a row. That has `count` entries, each with need() and coefficient();
/// add(), which takes one into a lane's total, starting from 0; value(), given the total; and store().
template <int Lanes, class Rows>
struct Walk {
  Rows rows;
  Index places;
  int columns;
  std::int64_t* solved;
  unsigned* tickets;

  SHEAF_TEAM_INLINE void take_chunk(const gpu::Team& team, Index first, int column, std::int64_t* own) const {
    std::int64_t* const shared = solved + Offset{column} * places;
    const int lane = team.rank() % Lanes;
    const Offset place = Offset{first} + team.rank() / Lanes;
    bool is_solved = place >= places;
    const auto row = rows.open(is_solved ? places - 1 : Index(place), column);
    // The batches end with the row, so that the last has the entries that come latest.
    Index next = is_solved ? row.count : row.count + lane - round_up(row.count, batch * Lanes);
    const std::int64_t* sources[batch];
    std::int64_t values[batch];
    Scalar coefficients[batch];
    const auto load_batch = [&] {
      SHEAF_UNROLL
      for (int j = 0; j < batch; ++j, next += Lanes) {
        const bool exists = next >= 0 && next < row.count;
        const Index need = exists ? row.need(next) : 0;
        coefficients[j] = exists ? row.coefficient(next) : 0;
        sources[j] = need >= first ? own + (need - first) : shared + need;
        values[j] = exists ? awaited : 0;
      }
    };
    load_batch();
    Scalar total = 0;
    bool is_summed = false;
    do {
      bool is_ready = !is_summed;
      SHEAF_UNROLL
      for (int j = 0; j < batch; ++j) {
        if (values[j] == awaited) values[j] = load_published(sources[j]);
      }
      SHEAF_UNROLL
      for (const std::int64_t value : values) is_ready &= value != awaited;
      if (is_ready) {
        SHEAF_UNROLL
        for (int j = 0; j < batch; ++j) total = row.add(total, coefficients[j], std::bit_cast<Scalar>(values[j]));
        is_summed = next >= row.count;
        if (!is_summed) load_batch();
      }
      std::array<Scalar, 1> whole{total};
      gpu::combine_lanes<Lanes, typename Rows::Operation>(team, whole);
      if (team.sum_lanes<Lanes>(is_summed ? 0 : 1) != 0 || is_solved) continue;
      is_solved = true;
      if (lane != 0) continue;
      const Scalar value = row.value(whole[0]);
      const auto bits = std::bit_cast<std::int64_t>(value);
      publish(own + (place - first), bits == awaited ? awaited - 1 : bits);
      publish(shared + place, bits == awaited ? awaited - 1 : bits);
      row.store(value);
    } while (team.any_lane(!is_solved));
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const int chunk = team.size() / Lanes;
    const unsigned chunks = unsigned(divide_up(places, chunk)) * columns;
    auto* const own = reinterpret_cast<std::int64_t*>(team.scratch());
    while (true) {
      if (team.rank() < chunk) own[team.rank()] = awaited;
      if (team.rank() == 0) own[chunk] = gpu::take_ticket(tickets, chunks + team.count());
      team.barrier();
      const auto ticket = static_cast<unsigned>(team.shuffle(own[chunk], 0, gpu::lanes));
      if (ticket >= chunks) return;
      take_chunk(team, Index(ticket / columns) * chunk, int(ticket % columns), own);
      team.barrier();
    }
  }
};

struct SolveRows {
  using Operation = Sum;
  TriangleView triangle;
  TriangleOperands operands;

  struct Row {
    Index count;
    const Index* needs;
    const Scalar* values;
    Scalar given;
    Scalar* result;

    SHEAF_TEAM_INLINE Index need(Index k) const { return needs[k]; }
    SHEAF_TEAM_INLINE Scalar coefficient(Index k) const { return values[k]; }
    SHEAF_TEAM_INLINE static Scalar add(Scalar total, Scalar coefficient, Scalar value) {
      return total + coefficient * value;
    }
    SHEAF_TEAM_INLINE Scalar value(Scalar total) const { return given - total; }
    SHEAF_TEAM_INLINE void store(Scalar value) const { *result = value; }
  };

  SHEAF_TEAM_INLINE Row open(Index place, int column) const {
    const Index first = triangle.starts[place];
    const Index row = triangle.vector_rows[place];
    const Scalar weight = triangle.weights != nullptr ? triangle.weights[place] : 1;
    return {triangle.starts[place + 1] - first, triangle.needs + first, triangle.values + first,
            weight * operands.b[row + column * operands.b_leading], operands.x + row + column * operands.x_leading};
  }
};

/// In the natural order. A row's value is one more than its level.
struct LevelRows {
  using Operation = Maximum;
  DeviceCsrView pattern;
  bool is_lower;
  Index* levels;

  struct Row {
    Index count;
    const LevelRows& rows;
    SideEntries side;
    Index row;

    SHEAF_TEAM_INLINE Index need(Index k) const { return rows.natural(rows.pattern.column_indices[side[k]]); }
    SHEAF_TEAM_INLINE static Scalar coefficient(Index /*k*/) { return 0; }
    SHEAF_TEAM_INLINE static Scalar add(Scalar total, Scalar /*coefficient*/, Scalar value) {
      return value > total ? value : total;
    }
    SHEAF_TEAM_INLINE static Scalar value(Scalar total) { return total + 1; }
    SHEAF_TEAM_INLINE void store(Scalar value) const { rows.levels[row] = static_cast<Index>(value) - 1; }
  };

  SHEAF_TEAM_INLINE Index natural(Index place) const { return is_lower ? place : pattern.rows - 1 - place; }
  SHEAF_TEAM_INLINE Row open(Index place, int /*column*/) const {
    const Index row = natural(place);
    const Index count = count_on_side(pattern, is_lower, row);
    return {count, *this, side_entries(pattern, is_lower, row, count), row};
  }
};

/// Enough lanes that each has at most `for_lane` entries of the row that the average entry is in.
int lanes_for(Device& device, const Index* starts, Index rows, int for_lane) {
  const auto sums = gpu::Reducer(device).reduce<2, Sum>(
      "sheaf::triangle::lengths", rows, SHEAF_LAMBDA(Offset row) {
        const Scalar length = starts[row + 1] - starts[row];
        return std::array{length, length * length};
      });
  const double typical = sums[1] / std::max(sums[0], 1.0);
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::clamp<double>(std::ceil(typical / for_lane), 1, 32))));
}

template <class Rows>
void launch_walk(Device& device, const char* label, const TriangleWalk& walk, Index places, int columns,
                 const Rows& rows) {
  auto* const solved = reinterpret_cast<std::int64_t*>(walk.solved.data());
  gpu::for_each(
      device, "sheaf::triangle::await", Offset{places} * columns, SHEAF_LAMBDA(Offset i) { solved[i] = awaited; });
  const int chunk = walk.threads / walk.lanes;
  const Offset resident = Offset{device.properties().processors} * 2 * most_threads / walk.threads;
  const Offset teams = std::min(resident, Offset{std::min(walk.teams, divide_up(places, chunk))} * columns);
  with_constant<0, 5>(std::countr_zero(unsigned(walk.lanes)), [&]<int Bits>() {
    gpu::launch_teams<most_threads, 2>(device, label, {teams, walk.threads, (chunk + 1) * sizeof(Scalar)},
                                       Walk<1 << Bits, Rows>{rows, places, columns, solved, walk.tickets.data()});
  });
}

TriangleWalk start_walk(Device& device, Index places, int lanes, Offset places_at_once) {
  // The emulator's one processor would take the square of a team's size over a chain.
  const int wanted = device.properties().processors > 1 ? most_threads : 2 * gpu::lanes;
  const auto threads =
      static_cast<int>(std::clamp<Offset>(round_up<Offset>(Offset{places} * lanes, gpu::lanes), gpu::lanes, wanted));
  constexpr int spare_teams = 4;
  return {lanes,
          threads,
          static_cast<Index>(std::min<Offset>(places_at_once, places) * lanes / threads + spare_teams),
          {device, "sheaf::triangle::tickets", std::vector<unsigned>{0}},
          {device, "sheaf::triangle::solved", std::size_t(places)},
          {}};
}

}  // namespace

Array<Index> find_levels(Gpu /*tag*/, Device& device, const DeviceCsrView& pattern, bool is_lower) {
  Array<Index> levels(device, "sheaf::triangle::levels", pattern.rows);
  // In the natural order few rows are ready at a time, so a team should hold many.
  const TriangleWalk walk =
      start_walk(device, pattern.rows, lanes_for(device, pattern.row_starts, pattern.rows, 48), pattern.rows);
  launch_walk(device, "sheaf::triangle::levels", walk, pattern.rows, 1, LevelRows{pattern, is_lower, levels.data()});
  return levels;
}

TriangleWalk plan_walk(Gpu /*tag*/, Device& device, const TrianglePlan& plan, Index levels) {
  const Index rows = plan.view.rows;
  // Teams fetch their entries this many levels early. Any more would only slow the cache with their polling.
  constexpr Offset lead = 7;
  return start_walk(device, rows, lanes_for(device, plan.view.starts, rows, 10), lead * rows / std::max(levels, 1));
}

void walk_triangle(Gpu /*tag*/, Device& device, const TriangleView& triangle, TriangleWalk& walk,
                   const TriangleOperands& operands) {
  if (operands.columns > 1 && walk.outgrown.size() == 0) {
    walk.outgrown =
        std::exchange(walk.solved, {device, "sheaf::triangle::solved", std::size_t(triangle.rows) * columns_together});
  }
  launch_walk(device, "sheaf::triangle::solve", walk, triangle.rows, operands.columns, SolveRows{triangle, operands});
}

}  // namespace sheaf
