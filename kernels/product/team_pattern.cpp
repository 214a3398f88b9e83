#include "kernels/product/team_pattern.hpp"

#include <limits>

#include "kernels/backend/array_loops.hpp"
#include "kernels/product/team_tiers.hpp"

namespace sheaf::product {
namespace {

/// A thread merges the few short rows that its own leads to, which must not be packed into words.
struct MergedRows {
  static constexpr int threads = 128;
  static constexpr int most_entries = 8;
  static constexpr int most_terms = 256;
  /// How many columns a thread finds before they are written.
  static constexpr int batch = 32;
  static constexpr Index ended = std::numeric_limits<Index>::max();

  PatternTask task;
  RowList overflow;

  struct Cursor {
    Index next;
    Index end;
    Index column;
  };
  SHEAF_TEAM_INLINE void advance(Cursor& cursor) const {
    cursor.column = cursor.next < cursor.end ? task.right.column_indices[cursor.next] : ended;
    ++cursor.next;
  }

  SHEAF_TEAM_INLINE Index take_least(Cursor (&cursors)[most_entries]) const {
    Index least = ended;
    SHEAF_UNROLL
    for (const Cursor& cursor : cursors) least = lesser(least, cursor.column);
    if (least == ended) return ended;
    SHEAF_UNROLL
    for (Cursor& cursor : cursors) {
      if (cursor.column == least) advance(cursor);
    }
    return least;
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, gpu::lanes);
    const Offset item = Offset{team.index()} * threads + team.rank();
    const bool has_row = item < task.left.rows;
    const Index row = has_row ? Index(item) : 0;
    const Index entries = has_row ? task.left.length(row) : 0;
    Cursor cursors[most_entries];
    Index terms = 0;
    SHEAF_UNROLL
    for (int i = 0; i < most_entries; ++i) {
      const WordRun run = i < entries ? task.run_of(task.left.row_starts[row] + i) : WordRun{};
      cursors[i] = {run.start, run.start + run.length, ended};
      terms += run.length;
    }
    const bool fits = entries <= most_entries && terms <= most_terms;
    if (!fits) overflow.add(row);
    SHEAF_UNROLL
    for (Cursor& cursor : cursors) {
      if (fits) advance(cursor);
    }
    if (task.output.lengths != nullptr) {
      Index length = 0;
      while (take_least(cursors) != ended) ++length;
      if (has_row) task.output.lengths[row] = length;
      return;
    }
    const InScratch<Index> found{int{sizeof(Index)} * (team.rank() - crew.lane) * (batch + 1)};
    WordRun own{task.output.row_starts[row], batch};
    for (; team.any_lane(own.length == batch); own.start += own.length) {
      own.length = 0;
      for (Index column = 0; own.length < batch && (column = take_least(cursors)) != ended;)
        found(crew, crew.lane * (batch + 1) + own.length++) = column;
      team.lane_barrier();
      SHEAF_UNROLL_BY(4)
      for (int other = 0; other < gpu::lanes; ++other) {
        const WordRun run = crew.from(other, own);
        if (crew.lane < run.length)
          task.output.columns[run.start + crew.lane] = found(crew, other * (batch + 1) + crew.lane);
      }
      team.lane_barrier();
    }
  }

  void launch(Device& device) const {
    static_assert(batch <= gpu::lanes);
    const std::size_t bytes = task.output.lengths != nullptr ? 0 : sizeof(Index) * threads * (batch + 1);
    gpu::launch_teams<threads, 10>(device, "sheaf::product::merged_rows",
                                   {divide_up(task.left.rows, threads), threads, bytes}, *this);
  }
};

using Sample = PatternHints::Sample;

/// The rows of a list, or else every `spacing`-th one.
struct HashedRows {
  static constexpr int steps = 4;
  static constexpr int most_probes = 12;
  static constexpr int most_slots = 512;
  static constexpr Index vacant = std::numeric_limits<Index>::max();

  PatternTask task;
  CrewShape shape;
  /// A power of two, and no fewer than the crew's lanes.
  int slots;
  /// A row with more entries in the left factor overflows at once.
  Index walk;
  RowList from = {};
  RowList overflow = {};
  /// For the rows that teams must share.
  RowList long_overflow = overflow;
  Index spacing = 1;
  /// If set, the only output.
  Sample* samples = nullptr;

  struct alignas(16) FourKeys {
    Index keys[4];
  };
  struct Table {
    InScratch<WordRun> leads;
    /// With room for four more.
    Index* keys;
    unsigned* bits;
    std::uint16_t* order;
  };
  SHEAF_INLINE int crew_bytes() const { return round_up(shape.leads() * 8 + 16 + slots * 10, 16); }

  /// Returns how many columns are new, or -1 if there is no room.
  SHEAF_TEAM_INLINE int insert(const Table& table, Word word) const {
    int slot = static_cast<int>(static_cast<unsigned>(word.index) * 0x9E3779B1U >> (32 - lowest_bit(unsigned(slots))));
    for (int probe = 1; probe <= most_probes; ++probe) {
      const Index key = claim_atomically(table.keys[slot], vacant, word.index);
      if (key == vacant || key == word.index)
        return bit_count(word.bits & ~set_bits_atomically(table.bits[slot], word.bits));
      slot = (slot + probe) & (slots - 1);
    }
    return -1;
  }

  /// Returns the row's length, or -1.
  SHEAF_TEAM_INLINE Index fill(const Crew& crew, const Table& table, Index first, Index entries) const {
    for (int slot = crew.lane; slot < slots; slot += crew.lanes) {
      table.keys[slot] = vacant;
      table.bits[slot] = 0;
    }
    Index found = 0;
    bool fits = entries <= walk;
    const auto lead_of = [&](Index k) {
      const WordRun run = task.run_of(first + k);
      fits = fits && run.length <= slots;
      return run;
    };
    walk_products<steps>(crew, shape.strand_lanes, fits ? entries : 0, table.leads, lead_of, [&](const auto& items) {
      Word words[steps];
      SHEAF_UNROLL
      for (int i = 0; i < steps; ++i)
        words[i] = items[i].is_live() ? task.right[items[i].lead.start + items[i].offset] : Word{};
      SHEAF_UNROLL
      for (const Word& word : words) {
        const int added = word.bits != 0 && fits ? insert(table, word) : 0;
        fits = fits && added >= 0;
        found += added;
      }
      return crew.lanes_where(!fits) == 0;
    });
    const Index length = crew.sum(found);
    return crew.lanes_where(!fits) == 0 ? length : -1;
  }

  /// Moves the table's words to its front, and returns their number.
  SHEAF_TEAM_INLINE int gather(const Crew& crew, const Table& table) const {
    int count = 0;
    for (int slot = crew.lane; slot < slots; slot += crew.lanes) {
      const Word word{table.keys[slot], table.bits[slot]};
      crew.team.lane_barrier();
      const int place = crew.enlist(word.bits != 0, count);
      if (word.bits == 0) continue;
      table.keys[place] = word.index;
      table.bits[place] = word.bits;
    }
    crew.team.lane_barrier();
    for (int i = crew.lane; i < 4; i += crew.lanes) table.keys[count + i] = vacant;
    crew.team.lane_barrier();
    return count;
  }

  /// A word's place is the number of smaller ones.
  SHEAF_TEAM_INLINE void write(const Crew& crew, const Table& table, int count, Index* columns) const {
    for (int own = 2 * crew.lane; own < count; own += 2 * crew.lanes) {
      const Index keys[2] = {table.keys[own], table.keys[own + 1]};
      int places[2] = {};
      for (int other = 0; other < count; other += 4) {
        const FourKeys others = *reinterpret_cast<const FourKeys*>(table.keys + other);
        SHEAF_UNROLL
        for (int i = 0; i < 8; ++i) places[i / 4] += others.keys[i % 4] < keys[i / 4] ? 1 : 0;
      }
      table.order[places[0]] = own;
      if (own + 1 < count) table.order[places[1]] = own + 1;
    }
    crew.team.lane_barrier();
    for (int place = crew.lane; crew.team.any_lane(place < count); place += crew.lanes) {
      const int slot = place < count ? table.order[place] : 0;
      columns += write_columns(crew, place < count ? Word{table.keys[slot], table.bits[slot]} : Word{}, columns);
    }
  }

  SHEAF_TEAM_INLINE bool needs_teams(const Crew& crew, Index row, Index entries) const {
    Index longest = entries;
    if (entries <= walk && DenseLists::may_have_long_runs(task.right)) {
      SHEAF_UNROLL_BY(1)
      for (Index k = crew.lane; k < entries; k += crew.lanes)
        longest = greater(longest, task.run_of(task.left.row_starts[row] + k).length);
    }
    return crew.lanes_where(longest > DenseLists::most_for_a_team) != 0;
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, shape.lanes);
    Table table{};
    table.leads = {crew.index() * crew_bytes()};
    table.keys = &table.leads.after<Index>(shape.leads())(crew);
    table.bits = reinterpret_cast<unsigned*>(table.keys + slots + 4);
    table.order = reinterpret_cast<std::uint16_t*>(table.bits + slots);
    const Index items = from.rows != nullptr ? *from.count : spacing > 1 ? task.left.rows / spacing : task.left.rows;
    for (Offset item = crew.number(); team.any_lane(item < items); item += Offset{team.count()} * crew.per_team()) {
      const bool has_row = item < items;
      // Samples are scattered, lest they all lie on one face of a grid.
      const Index row = !has_row               ? 0
                        : from.rows != nullptr ? from.rows[item]
                        : spacing > 1          ? Index(item * spacing + unsigned(item) * 0x9E3779B1U % spacing)
                                               : Index(item);
      const Index entries = has_row ? task.left.length(row) : 0;
      const Index length = fill(crew, table, task.left.row_starts[row], entries);
      const bool reports = has_row && crew.lane == 0;
      if (task.output.lengths != nullptr && samples == nullptr) {
        if (reports) task.output.lengths[row] = length;
      } else {
        const int count = gather(crew, table);
        if (samples == nullptr) {
          write(crew, table, length > 0 ? count : 0, task.output.columns + task.output.row_starts[row]);
        } else if (reports) {
          samples[item] = {entries, length >= 0 ? count : most_slots};
        }
      }
      if (samples == nullptr && team.any_lane(length < 0)) {
        const bool is_long = needs_teams(crew, row, length < 0 ? entries : 0);
        if (reports && length < 0) (is_long ? long_overflow : overflow).add(row);
      }
      team.lane_barrier();
    }
  }

  /// With more rows than crews, each takes several.
  void launch(Device& device, Offset crews) const {
    gpu::launch_teams<256, 5>(device, "sheaf::product::hashed_rows",
                              teams_for(device, crews, shape.lanes, crew_bytes()), *this);
  }
};

constexpr Index least_samples = 256;

/// What all but a few of a sample of the rows stay within.
Sample sample_rows(const Workspace& workspace, HashedRows sampler) {
  sampler.spacing = sampler.task.left.rows / least_samples;
  const Index count = sampler.task.left.rows / sampler.spacing;
  const auto taken = workspace.array<Sample>("sheaf::product::samples", count);
  sampler.samples = taken.data();
  sampler.launch(workspace.device, count);
  std::vector<Sample> samples = taken.to_host();
  const auto most = [&](Index Sample::*field) {
    const auto nth = samples.begin() + count * 15 / 16;
    std::ranges::nth_element(samples, nth, {}, field);
    return *nth.*field;
  };
  return {most(&Sample::entries), most(&Sample::words)};
}

/// Runs a tier that is quicker than `large` for most rows, if there is one.
bool run_first_tier(const Workspace& workspace, const HashedRows& large, RowList overflow, PatternHints& hints) {
  const PatternTask& task = large.task;
  const bool is_short = task.right.words == nullptr && task.left.entries < Offset{7} * task.left.rows;
  if (!hints.usual) hints.usual = is_short ? Sample{} : sample_rows(workspace, large);
  const Sample usual = *hints.usual;
  if (task.right.words == nullptr && usual.entries <= MergedRows::most_entries) {
    MergedRows{task, overflow}.launch(workspace.device);
    return true;
  }
  const int slots = std::max(16, static_cast<int>(std::bit_ceil(unsigned(usual.words * 7 / 4))));
  if (slots >= large.slots) return false;
  const auto wanted = static_cast<int>(std::bit_floor(unsigned(std::max(usual.entries / 8, slots / 16))));
  const int lanes = std::clamp(wanted, 4, gpu::lanes);
  const CrewShape shape{lanes, std::min(large.shape.strand_lanes, lanes)};
  HashedRows{task, shape, std::max(slots, lanes), large.walk, {}, overflow}.launch(workspace.device, task.left.rows);
  return true;
}

constexpr Index counters = 1 + DenseLists::counters;

}  // namespace

std::size_t pattern_workspace() { return counters * sizeof(Index) + 2 * least_samples * sizeof(Sample); }

void find_pattern(const Workspace& workspace, const DeviceCsrView& left, const WordsView& right,
                  const PatternOutput& output, PatternHints& hints) {
  Device& device = workspace.device;
  const PatternTask task{left, right, output};
  const Index most_shared = DenseLists::most_shared(task);
  const auto lists =
      workspace.array<Index>("sheaf::product::overflow", counters + 2 * std::size_t(left.rows) + most_shared);
  Index* const count = lists.data();
  Index* const rows = count + counters;
  gpu::fill(device, "sheaf::product::clear", counters, count, 0);
  const RowList for_large{count, rows};
  const DenseLists dense{{count + 1, rows + left.rows}, {count + 2, rows + Offset{2} * left.rows}, count + 3};

  const CrewShape widest{gpu::lanes, strand_lanes_for(1.0 * right.count / right.rows)};
  HashedRows large{task, widest, HashedRows::most_slots, fair_walk(device, left.entries), {}, dense.own, dense.shared};
  const Offset resident = Offset{device.properties().processors} * 32;
  if (left.rows > std::max<Offset>(4 * resident, 2 * least_samples) &&
      run_first_tier(workspace, large, for_large, hints))
    large.from = for_large;
  large.launch(device, large.from.rows != nullptr ? resident : left.rows);
  run_dense_rows(workspace, task, dense, hints);
}

}  // namespace sheaf::product
