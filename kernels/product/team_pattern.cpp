#include "kernels/product/team_pattern.hpp"

#include <limits>

#include "kernels/backend/atomics.hpp"
#include "kernels/product/knob.hpp"
#include "kernels/product/team_crew.hpp"

namespace sheaf::product {
namespace {

/// Rows that wait for the next tier.
struct RowList {
  Index* count = nullptr;
  Index* rows = nullptr;
};

struct alignas(8) WordRun {
  Index start;
  Index length;
};

struct Task {
  DeviceCsrView left;
  WordsView right;
  PatternOutput output;

  SHEAF_INLINE WordRun run_of(Index entry) const {
    const Index row = left.column_indices[entry];
    const Index start = right.row_starts[row];
    return {start, right.row_starts[row + 1] - start};
  }
};

/// Each lane gives a word, in ascending order. Returns how many columns they have.
SHEAF_TEAM_INLINE Index write_columns(const Crew& crew, Word word, Index* columns) {
  return for_each_bit(crew, word.index, word.bits, [&](bool is_live, Index place, Index column) {
    if (is_live) columns[place] = column;
  });
}

/// What a row asks of a table.
struct Sample {
  Index entries;
  Index words;
};

/// The rows of a list, or else every `spacing`-th one.
struct HashedRows {
  static constexpr int steps = 4;
  static constexpr int most_probes = 12;
  static constexpr int most_slots = 512;
  static constexpr Index vacant = std::numeric_limits<Index>::max();

  Task task;
  CrewShape shape;
  /// A power of two, and no fewer than the crew's lanes.
  int slots;
  RowList from = {};
  RowList overflow = {};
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
    bool fits = true;
    const auto lead_of = [&](Index k) {
      const WordRun run = task.run_of(first + k);
      fits = fits && run.length <= slots;
      return run;
    };
    walk_products<steps>(crew, shape.strand_lanes, entries, table.leads, lead_of, [&](const auto& items) {
      Word words[steps];
      SHEAF_UNROLL
      for (int i = 0; i < steps; ++i)
        words[i] = items[i].is_live() ? task.right.words[items[i].lead.start + items[i].offset] : Word{};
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
      if (reports && length < 0 && samples == nullptr) overflow.rows[add_atomically(overflow.count, 1)] = row;
      team.lane_barrier();
    }
  }

  /// With more rows than crews, each takes several.
  void launch(Device& device, Offset crews) const {
    gpu::launch_teams<256, 5>(device, "sheaf::product::hashed_rows",
                              teams_for(device, crews, shape.lanes, crew_bytes()), *this);
  }
};

/// A team sets a bit for each column of a row, and a summary bit for each word of those. It leaves them all clear. If
/// the columns are too many for its bitmap, it takes them in windows.
struct DenseRows {
  static constexpr int threads = 256;
  static constexpr int groups = threads / gpu::lanes;
  static constexpr Index no_word = std::numeric_limits<Index>::max();

  Task task;
  RowList from;
  Index* tickets;
  Index summary_words;
  /// The bits of each team, or null if they are in scratch.
  unsigned* pool;

  struct Shared {
    Index starts[threads];
    Index before[threads];
    Index totals[groups];
    Index next_window;
    Index next_item;
  };
  /// With the words that it stands for.
  static constexpr std::size_t summary_word_bytes = 33 * sizeof(unsigned);

  /// Each group of lanes gives a number. Returns the sum of those before its own.
  SHEAF_TEAM_INLINE static Index scan_groups(const Crew& crew, Shared& shared, Index value, Index& total) {
    if (crew.lane == 0) shared.totals[crew.index()] = value;
    crew.team.barrier();
    Index before = 0;
    total = 0;
    SHEAF_UNROLL
    for (int group = 0; group < groups; ++group) {
      if (group == crew.index()) before = total;
      total += shared.totals[group];
    }
    return before;
  }

  /// Marks the row's words in the window that starts at word `window`, and finds the first one after it.
  SHEAF_TEAM_INLINE void mark(const Crew& crew, Shared& shared, Index row, Index window, unsigned* summary) const {
    constexpr int steps = 4;
    const int rank = crew.team.rank();
    const Index end = task.left.row_starts[row + 1];
    if (rank == 0) shared.next_window = no_word;
    for (Offset first = task.left.row_starts[row]; first < end; first += threads) {
      const WordRun run = first + rank < end ? task.run_of(Index(first + rank)) : WordRun{};
      Index total = 0;
      Index before = crew.scan(run.length, total);
      before += scan_groups(crew, shared, total, total);
      shared.starts[rank] = run.start - before;
      shared.before[rank] = before;
      crew.team.barrier();
      const auto runs = static_cast<Index>(end - first < threads ? end - first : threads);
      Index later = no_word;
      for (Offset item = rank; item < total; item += Offset{steps} * threads) {
        Word words[steps] = {};
        SHEAF_UNROLL
        for (int i = 0; i < steps; ++i) {
          if (item + i * threads >= total) break;
          const auto at = static_cast<Index>(item + i * threads);
          words[i] = task.right.words[shared.starts[count_below(shared.before + 1, runs - 1, at + 1)] + at];
        }
        SHEAF_UNROLL
        for (const Word& word : words) {
          const Index own = word.index - window;
          if (word.bits == 0 || own < 0) continue;
          if (own >= 32 * summary_words) {
            later = word.index < later ? word.index : later;
          } else if (set_bits_atomically(summary[summary_words + own], word.bits) == 0) {
            set_bits_atomically(summary[own / 32], 1U << own % 32);
          }
        }
      }
      if (later != no_word) lower_atomically(&shared.next_window, later);
      crew.team.barrier();
    }
  }

  /// Calls body(word, bits) on all lanes for the words of the group's share of the window, in order.
  template <class Body>
  SHEAF_TEAM_INLINE void for_each_word(const Crew& crew, unsigned* summary, bool clears, const Body& body) const {
    constexpr int skip = 8 * gpu::lanes;
    unsigned* const bitmap = summary + summary_words;
    const Index share = divide_up(summary_words, groups);
    const Index end = (crew.index() + 1) * share < summary_words ? (crew.index() + 1) * share : summary_words;
    for (Index first = crew.index() * share; first < end; first += skip) {
      unsigned any = 0;
      SHEAF_UNROLL
      for (int i = 0; i < skip; i += gpu::lanes)
        any |= first + i + crew.lane < end ? load_published(summary + first + i + crew.lane) : 0;
      for (Index own = first + crew.lane; crew.team.any_lane(any != 0 && own < end && own < first + skip);
           own += gpu::lanes) {
        const unsigned used = own < end ? load_published(summary + own) : 0;
        if (clears && used != 0) summary[own] = 0;
        for_each_bit(crew, own, used, [&](bool is_live, Index /*place*/, Index word) {
          const unsigned bits = is_live ? load_published(bitmap + word) : 0;
          if (clears && is_live) bitmap[word] = 0;
          body(is_live ? word : 0, bits);
        });
      }
    }
  }

  /// Returns how many columns the window has, and writes them unless `columns` is null.
  SHEAF_TEAM_INLINE Index collect(const Crew& crew, Shared& shared, Index window, unsigned* summary,
                                  Index* columns) const {
    Index found = 0;
    for_each_word(crew, summary, columns == nullptr, [&](Index, unsigned bits) { found += bit_count(bits); });
    const Index before = scan_groups(crew, shared, crew.sum(found), found);
    if (columns == nullptr) return found;
    columns += before;
    for_each_word(crew, summary, true, [&](Index word, unsigned bits) {
      columns += write_columns(crew, {window + word, bits}, columns);
    });
    return found;
  }

  SHEAF_TEAM_INLINE void take_rows(const Crew& crew, Shared& shared, unsigned* summary) const {
    const gpu::Team& team = crew.team;
    const PatternOutput& output = task.output;
    for (Index i = team.rank(); i < 33 * summary_words; i += threads) summary[i] = 0;
    for (Index item = team.index(); item < *from.count; item = shared.next_item) {
      const Index row = from.rows[item];
      Index length = 0;
      for (Index window = 0; window != no_word;) {
        mark(crew, shared, row, window, summary);
        const Index next = shared.next_window;
        if (next == no_word && team.rank() == 0) shared.next_item = team.count() + add_atomically(tickets, 1);
        length += collect(crew, shared, window, summary,
                          output.lengths != nullptr ? nullptr : output.columns + output.row_starts[row] + length);
        window = next;
        team.barrier();
      }
      if (output.lengths != nullptr && team.rank() == 0) output.lengths[row] = length;
    }
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    if (team.index() >= *from.count) return;
    const Crew crew(team, gpu::lanes);
    auto* const shared = reinterpret_cast<Shared*>(team.scratch());
    // Two calls, so that each knows which kind of memory it has.
    if (pool != nullptr) return take_rows(crew, *shared, pool + Offset{team.index()} * 33 * summary_words);
    take_rows(crew, *shared, reinterpret_cast<unsigned*>(shared + 1));
  }
};

void run_dense_rows(const Workspace& workspace, const Task& task, RowList list, Index* tickets) {
  Device& device = workspace.device;
  constexpr std::size_t most_scratch = 72 << 10;
  constexpr std::size_t most_pooled = 256 << 20;
  constexpr std::size_t most_summary_words = 32 << 10;
  constexpr std::size_t each = DenseRows::summary_word_bytes;
  const int processors = device.properties().processors;
  gpu::TeamShape shape{std::min(task.left.rows, 8 * processors), DenseRows::threads, sizeof(DenseRows::Shared)};
  const std::size_t wanted = std::min<std::size_t>(task.right.columns / (32 * 32) + 1, most_summary_words);
  const std::size_t in_scratch =
      (std::min(most_scratch, device.properties().scratch_bytes) - shape.scratch_bytes) / each;
  const std::size_t pooled_teams = std::min(workspace.room(), most_pooled) / (wanted * each);
  Array<unsigned> pool;
  if (wanted > in_scratch && pooled_teams > 0) {
    Index rows = 0;
    device.transfer(&rows, list.count, sizeof rows);
    if (rows == 0) return;
    shape.teams = std::min<Offset>({shape.teams, rows, Offset(pooled_teams)});
    pool = workspace.array<unsigned>("sheaf::product::bitmaps", shape.teams * wanted * each / sizeof(unsigned));
  } else {
    shape.scratch_bytes += std::min(wanted, in_scratch) * each;
  }
  const auto summary_words = static_cast<Index>(pool.size() > 0 ? wanted : std::min(wanted, in_scratch));
  gpu::launch_teams<DenseRows::threads, 4>(device, "sheaf::product::dense_rows", shape,
                                           DenseRows{task, list, tickets, summary_words, pool.data()});
}

constexpr Index least_samples = 256;

/// Fits the table and the crew to most of a sample of rows.
void fit_to_sample(const Workspace& workspace, HashedRows& tier) {
  HashedRows sampler = tier;
  sampler.spacing = tier.task.left.rows / least_samples;
  const Index count = tier.task.left.rows / sampler.spacing;
  const auto taken = workspace.array<Sample>("sheaf::product::samples", count);
  sampler.samples = taken.data();
  sampler.launch(workspace.device, count);
  std::vector<Sample> samples = taken.to_host();
  const auto most = [&](Index Sample::*field) {
    const auto nth = samples.begin() + count * 15 / 16;
    std::ranges::nth_element(samples, nth, {}, field);
    return *nth.*field;
  };
  const auto slots = static_cast<int>(std::bit_ceil(unsigned(most(&Sample::words) * knob("slack", 7) / 4)));
  tier.slots = std::clamp(slots, 16, HashedRows::most_slots);
  const auto lanes =
      static_cast<int>(std::bit_floor(unsigned(std::max(most(&Sample::entries) / 8, tier.slots / knob("spl", 16)))));
  tier.shape.lanes = std::clamp(lanes, 4, gpu::lanes);
  tier.shape.strand_lanes = std::min(tier.shape.strand_lanes, tier.shape.lanes);
}

constexpr Index counters = 3;

}  // namespace

std::size_t pattern_workspace(Index rows) {
  return (counters + 2 * std::size_t(rows)) * sizeof(Index) + 2 * least_samples * sizeof(Sample);
}

void find_pattern(const Workspace& workspace, const DeviceCsrView& left, const WordsView& right,
                  const PatternOutput& output) {
  Device& device = workspace.device;
  const auto lists = workspace.array<Index>("sheaf::product::overflow", counters + 2 * std::size_t(left.rows));
  clear_counters(device, lists.data(), counters);
  const RowList for_large{lists.data(), lists.data() + counters};
  const RowList for_dense{lists.data() + 1, for_large.rows + left.rows};
  const Task task{left, right, output};

  const CrewShape widest{gpu::lanes, strand_lanes_for(0.1 * knob("sg", 10) * right.count / right.rows)};
  HashedRows large{task, widest, HashedRows::most_slots, {}, for_dense};
  const Offset resident = Offset{device.properties().processors} * 32;
  if (left.rows > std::max<Offset>(4 * resident, 2 * least_samples)) {
    HashedRows small = large;
    small.overflow = for_large;
    fit_to_sample(workspace, small);
    if (small.slots < large.slots) {
      small.launch(device, left.rows);
      large.from = for_large;
    }
  }
  large.launch(device, large.from.rows != nullptr ? resident : left.rows);
  run_dense_rows(workspace, task, for_dense, lists.data() + 2);
}

}  // namespace sheaf::product
