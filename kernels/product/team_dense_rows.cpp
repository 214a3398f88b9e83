// The pattern of a product's longest rows, from bitmaps.
#include <limits>

#include "kernels/backend/array_loops.hpp"
#include "kernels/product/team_tiers.hpp"

namespace sheaf::product {
namespace {

constexpr int threads = 256;
constexpr int groups = threads / gpu::lanes;

/// The start of a team's scratch.
struct Shared {
  Index starts[threads];
  Index before[threads];
  Index totals[groups];
  Index next_window;
  Index next_item;
};

/// Each group of lanes gives a number. Returns the sum of those before its own.
SHEAF_TEAM_INLINE Index scan_groups(const Crew& crew, Shared& shared, Index value, Index& total) {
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

/// Calls body(word) for each word in run_of(entry), for some entries of the left factor: a team's worth from `first`
/// on, and then again after each `stride`.
template <class RunOf, class Body>
SHEAF_TEAM_INLINE void walk_words(const Crew& crew, Shared& shared, const WordsView& right, Offset first, Index end,
                                  Offset stride, const RunOf& run_of, const Body& body) {
  constexpr int steps = 4;
  const int rank = crew.team.rank();
  for (; first < end; first += stride) {
    const WordRun run = first + rank < end ? run_of(Index(first + rank)) : WordRun{};
    Index total = 0;
    Index before = crew.scan(run.length, total);
    before += scan_groups(crew, shared, total, total);
    shared.starts[rank] = run.start - before;
    shared.before[rank] = before;
    crew.team.barrier();
    const auto runs = static_cast<Index>(end - first < threads ? end - first : threads);
    for (Offset item = rank; item < total; item += Offset{steps} * threads) {
      Word words[steps] = {};
      SHEAF_UNROLL
      for (int i = 0; i < steps; ++i) {
        if (item + i * threads >= total) break;
        const auto at = static_cast<Index>(item + i * threads);
        words[i] = right[shared.starts[count_below(shared.before + 1, runs - 1, at + 1)] + at];
      }
      SHEAF_UNROLL
      for (const Word& word : words) {
        if (word.bits != 0) body(word);
      }
    }
    crew.team.barrier();
  }
}

/// A bit for each of some consecutive columns, after a summary bit for each word of those.
struct Window {
  /// A word of the summary, with those that it stands for.
  static constexpr int unit = 33;
  unsigned* summary;
  Index summary_words;

  SHEAF_TEAM_INLINE void mark(Index word, unsigned bits) const {
    unsigned& own = summary[summary_words + word];
    if ((bits & ~load_published(&own)) != 0 && set_bits_atomically(own, bits) == 0)
      set_bits_atomically(summary[word / 32], 1U << word % 32);
  }

  /// Calls body(word, bits) on all lanes for the words of the group's share of the window, in order.
  template <class Body>
  SHEAF_TEAM_INLINE void for_each_word(const Crew& crew, bool clears, const Body& body) const {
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

  /// Returns how many columns it has. Unless `columns` is null it writes them, counting its words from `first_word`.
  /// It is left clear.
  SHEAF_TEAM_INLINE Index collect(const Crew& crew, Shared& shared, Index first_word, Index* columns) const {
    Index total = 0;
    const Index before = count(crew, shared, columns == nullptr, total);
    if (columns == nullptr) return total;
    columns += before;
    for_each_word(crew, true, [&](Index word, unsigned bits) {
      columns += write_columns(crew, {first_word + word, bits}, columns);
    });
    return total;
  }

  /// Returns how many columns come before the group's share.
  SHEAF_TEAM_INLINE Index count(const Crew& crew, Shared& shared, bool clears, Index& total) const {
    Index found = 0;
    for_each_word(crew, clears, [&](Index, unsigned bits) { found += bit_count(bits); });
    return scan_groups(crew, shared, crew.sum(found), total);
  }
};

/// A team takes one row after another. If the columns are too many for its window, it moves that along them.
struct DenseRows {
  static constexpr Index no_word = std::numeric_limits<Index>::max();

  PatternTask task;
  RowList from;
  Index* tickets;
  Index summary_words;
  /// The window of each team, or null if they are in scratch.
  unsigned* pool;

  /// With the window at `first_word`. Returns the row's first word after it.
  SHEAF_TEAM_INLINE Index mark(const Crew& crew, Shared& shared, Index row, Index first_word,
                               const Window& window) const {
    if (crew.team.rank() == 0) shared.next_window = no_word;
    Index later = no_word;
    const auto run_of = [&](Index entry) { return task.run_of(entry); };
    const Index* const ends = task.left.row_starts + row;
    walk_words(crew, shared, task.right, ends[0], ends[1], threads, run_of, [&](Word word) {
      const Index own = word.index - first_word;
      if (own >= 32 * summary_words) {
        later = lesser(later, word.index);
      } else if (own >= 0) {
        window.mark(own, word.bits);
      }
    });
    if (later != no_word) lower_atomically(&shared.next_window, later);
    crew.team.barrier();
    return shared.next_window;
  }

  SHEAF_TEAM_INLINE void take_rows(const Crew& crew, Shared& shared, unsigned* summary) const {
    const gpu::Team& team = crew.team;
    const PatternOutput& output = task.output;
    const Window window{summary, summary_words};
    for (Index i = team.rank(); i < Window::unit * summary_words; i += threads) summary[i] = 0;
    for (Index item = team.index(); item < *from.count; item = shared.next_item) {
      const Index row = from.rows[item];
      Index length = 0;
      for (Index first_word = 0; first_word != no_word;) {
        const Index next = mark(crew, shared, row, first_word, window);
        if (next == no_word && team.rank() == 0) shared.next_item = team.count() + add_atomically(tickets, 1);
        length +=
            window.collect(crew, shared, first_word,
                           output.lengths != nullptr ? nullptr : output.columns + output.row_starts[row] + length);
        first_word = next;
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
    if (pool != nullptr) return take_rows(crew, *shared, pool + Offset{team.index()} * Window::unit * summary_words);
    take_rows(crew, *shared, reinterpret_cast<unsigned*>(shared + 1));
  }
};

/// Each row has windows for all the columns. Several teams mark it, and then each window has a team.
struct SharedRows {
  static constexpr Index summary_words = 64;
  static constexpr Index window_words = 32 * summary_words;
  /// The first pass shares out the entries of the left factor, and leaves the long rows that they lead to for the
  /// second.
  enum class Pass { mark, mark_long_runs, count, finish };

  PatternTask task;
  Index windows = divide_up(task.right.columns, 32 * window_words);
  Index most_long_runs = task.right.count / DenseLists::most_for_a_team;
  const Index* rows = nullptr;
  /// For each row, its windows and then how many long runs it has. It starts clear.
  unsigned* pool = nullptr;
  WordRun* long_runs = nullptr;
  /// Of the columns in each window.
  Index* counts = nullptr;
  Pass pass = Pass::mark;
  Index teams_for_each = 0;

  SHEAF_INLINE Offset pooled_words() const { return Offset{windows} * Window::unit * summary_words + 1; }
  SHEAF_INLINE Window window(Index item, Index number) const {
    return {pool + item * pooled_words() + Offset{number} * Window::unit * summary_words, summary_words};
  }

  SHEAF_TEAM_INLINE void mark(const Crew& crew, Shared& shared, Index item, Index own) const {
    unsigned* const long_count = window(item, windows).summary;
    WordRun* const put_off = long_runs + Offset{item} * most_long_runs;
    const Offset first = Offset{own} * threads;
    const Offset stride = Offset{teams_for_each} * threads;
    const auto mark_word = [&](Word word) {
      window(item, word.index / window_words).mark(word.index % window_words, word.bits);
    };
    if (pass == Pass::mark_long_runs) {
      for (unsigned i = 0; i < *long_count; ++i) {
        for (Offset k = first + crew.team.rank(); k < put_off[i].length; k += stride)
          mark_word(task.right[put_off[i].start + Index(k)]);
      }
      return;
    }
    const auto run_of = [&](Index entry) {
      const WordRun run = task.run_of(entry);
      if (run.length <= DenseLists::most_for_a_team) return run;
      put_off[add_atomically(long_count, 1U)] = run;
      return WordRun{};
    };
    const Index* const ends = task.left.row_starts + rows[item];
    walk_words(crew, shared, task.right, ends[0] + first, ends[1], stride, run_of, mark_word);
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, gpu::lanes);
    Shared& shared = *reinterpret_cast<Shared*>(team.scratch());
    const Index item = team.index() / teams_for_each;
    const Index own = team.index() % teams_for_each;
    if (pass < Pass::count) return mark(crew, shared, item, own);
    if (pass == Pass::count) {
      Index total = 0;
      window(item, own).count(crew, shared, false, total);
      if (team.rank() == 0) counts[team.index()] = total;
      return;
    }
    const PatternOutput& output = task.output;
    if (output.lengths != nullptr ? own + 1 < windows : counts[team.index()] == 0) return;
    const Index row = rows[item];
    Index before = 0;
    for (Index i = crew.lane; i < own; i += gpu::lanes) before += counts[item * windows + i];
    before = crew.sum(before);
    if (output.lengths == nullptr) {
      window(item, own).collect(crew, shared, own * window_words, output.columns + output.row_starts[row] + before);
    } else if (team.rank() == 0) {
      output.lengths[row] = before + counts[team.index()];
    }
  }
};

constexpr std::size_t most_pooled_bytes = 512 << 20;

/// Returns false if the workspace has no room for even one.
bool run_shared_rows(const Workspace& workspace, const PatternTask& task, const Index* rows, Index count) {
  Device& device = workspace.device;
  SharedRows kernel{task};
  const std::size_t each =
      (kernel.pooled_words() + kernel.windows) * sizeof(Index) + kernel.most_long_runs * sizeof(WordRun);
  const std::size_t at_once = std::min<std::size_t>(count, std::min(workspace.room(), most_pooled_bytes) / each);
  if (at_once == 0) return false;
  const auto pool = workspace.array<unsigned>("sheaf::product::bitmaps", at_once * kernel.pooled_words());
  const auto long_runs = workspace.array<WordRun>("sheaf::product::long_runs", at_once * kernel.most_long_runs);
  const auto counts = workspace.array<Index>("sheaf::product::window_counts", at_once * kernel.windows);
  kernel.pool = pool.data();
  kernel.long_runs = long_runs.data();
  kernel.counts = counts.data();
  for (Offset first = 0; first < count; first += Offset(at_once)) {
    const auto taken = static_cast<Index>(std::min(Offset(at_once), count - first));
    kernel.rows = rows + first;
    gpu::fill(device, "sheaf::product::clear", taken * kernel.pooled_words(), kernel.pool, 0);
    using Pass = SharedRows::Pass;
    for (const Pass pass : {Pass::mark, Pass::mark_long_runs, Pass::count, Pass::finish}) {
      kernel.pass = pass;
      kernel.teams_for_each =
          pass < Pass::count ? divide_up(8 * device.properties().processors, taken) : kernel.windows;
      gpu::launch_teams<threads, 4>(device, "sheaf::product::shared_rows",
                                    {Offset{taken} * kernel.teams_for_each, threads, sizeof(Shared)}, kernel);
    }
  }
  return true;
}

/// In words of the summary.
struct WindowSizes {
  std::size_t wanted;
  std::size_t in_scratch;

  WindowSizes(const Device& device, Index columns)
      : wanted(std::min(columns / (32 * 32) + 1, 32 << 10)),
        in_scratch((std::min<std::size_t>(72 << 10, device.properties().scratch_bytes) - sizeof(Shared)) /
                   (Window::unit * sizeof(unsigned))) {}
};

/// For about `count` rows.
void run_own_rows(const Workspace& workspace, const PatternTask& task, RowList list, Index count, Index* tickets) {
  Device& device = workspace.device;
  constexpr std::size_t each = Window::unit * sizeof(unsigned);
  const auto [wanted, in_scratch] = WindowSizes(device, task.right.columns);
  gpu::TeamShape shape{std::clamp(count, 1, 8 * device.properties().processors), threads, sizeof(Shared)};
  const std::size_t pooled_teams = std::min(workspace.room(), most_pooled_bytes / 2) / (wanted * each);
  Array<unsigned> pool;
  if (wanted > in_scratch && pooled_teams > 0 && count > 0) {
    shape.teams = std::min(shape.teams, Offset(pooled_teams));
    pool = workspace.array<unsigned>("sheaf::product::bitmaps", shape.teams * wanted * Window::unit);
  } else {
    shape.scratch_bytes += std::min(wanted, in_scratch) * each;
  }
  const auto summary_words = static_cast<Index>(pool.size() > 0 ? wanted : std::min(wanted, in_scratch));
  gpu::launch_teams<threads, 4>(device, "sheaf::product::dense_rows", shape,
                                DenseRows{task, list, tickets, summary_words, pool.data()});
}

}  // namespace

void run_dense_rows(const Workspace& workspace, const PatternTask& task, const DenseLists& lists, PatternHints& hints) {
  if (!hints.dense) {
    // Only memory to allocate is worth a wait.
    const WindowSizes sizes(workspace.device, task.right.columns);
    hints.dense = {task.left.rows, 0};
    if (sizes.wanted > sizes.in_scratch || DenseLists::most_shared(task) > 0) {
      workspace.device.transfer(&*hints.dense, lists.own.count, sizeof *hints.dense);
      if (hints.dense->own + hints.dense->shared == 0) return;
    }
  }
  const auto [own, shared] = *hints.dense;
  if (shared > 0 && !run_shared_rows(workspace, task, lists.shared.rows, shared))
    run_own_rows(workspace, task, lists.shared, shared, lists.tickets + 1);
  // Even for none, since the order in which a table fills may change which rows overflow.
  run_own_rows(workspace, task, lists.own, own, lists.tickets);
}

}  // namespace sheaf::product
