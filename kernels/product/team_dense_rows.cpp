// The pattern of a product's longest rows, from bitmaps.
#include <limits>

#include "kernels/product/team_tiers.hpp"

namespace sheaf::product {
namespace {

/// A team sets a bit for each column of a row, and a summary bit for each word of those. It leaves them all clear. If
/// the columns are too many for its bitmap, it takes them in windows.
struct DenseRows {
  static constexpr int threads = 256;
  static constexpr int groups = threads / gpu::lanes;
  static constexpr Index no_word = std::numeric_limits<Index>::max();

  PatternTask task;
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
          words[i] = task.right[shared.starts[count_below(shared.before + 1, runs - 1, at + 1)] + at];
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

}  // namespace

void run_dense_rows(const Workspace& workspace, const PatternTask& task, RowList list, Index* tickets) {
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

}  // namespace sheaf::product
