// Work is split by entries, so that long rows cost no more than short ones.
#include "kernels/product/team_words.hpp"

#include "kernels/backend/bits.hpp"
#include "kernels/backend/loops.hpp"

namespace sheaf::product {
namespace {

/// A bit for each entry that starts a word, and for the place after the last; in groups of 32.
struct Firsts {
  unsigned* bits;
  /// How many are set in the groups before.
  Index* before;

  SHEAF_INLINE bool has(Offset entry) const { return (bits[entry / 32] >> entry % 32 & 1) != 0; }
  SHEAF_INLINE Index word_of(Offset entry) const {
    return before[entry / 32] + bit_count(bits[entry / 32] & ((1U << entry % 32) - 1));
  }
};

struct MarkChanges {
  static constexpr int rounds = 4;
  DeviceCsrView matrix;
  Firsts firsts;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Offset first = Offset{team.index()} * rounds * gpu::loop_threads + team.rank();
    bool changes[rounds];
    SHEAF_UNROLL
    for (int i = 0; i < rounds; ++i) {
      const Offset k = first + i * gpu::loop_threads;
      changes[i] = k > 0 && k < matrix.entries ? (matrix.column_indices[k] ^ matrix.column_indices[k - 1]) >= 32
                                               : k == matrix.entries;
    }
    SHEAF_UNROLL
    for (int i = 0; i < rounds; ++i) {
      const Offset k = first + i * gpu::loop_threads;
      const gpu::LaneSet set = team.lanes_where(changes[i]);
      if (k % 32 == 0 && k <= matrix.entries) firsts.bits[k / 32] = static_cast<unsigned>(set >> k % gpu::lanes);
    }
  }
};

void find_firsts(Device& device, const DeviceCsrView& matrix, Firsts firsts, Index groups) {
  static_assert(gpu::lanes % 32 == 0);
  gpu::launch_teams<gpu::loop_threads>(
      device, "sheaf::product::mark_changes",
      {matrix.entries / (MarkChanges::rounds * gpu::loop_threads) + 1, gpu::loop_threads}, MarkChanges{matrix, firsts});
  const Index* const starts = matrix.row_starts;
  gpu::for_each(
      device, "sheaf::product::mark_rows", matrix.rows, SHEAF_LAMBDA(Offset row) {
        const Index k = starts[row];
        if (k < starts[row + 1]) set_bits_atomically(firsts.bits[k / 32], 1U << k % 32);
      });
  gpu::for_each(
      device, "sheaf::product::count_words", groups,
      SHEAF_LAMBDA(Offset group) { firsts.before[group] = bit_count(firsts.bits[group]); });
}

struct Pack {
  DeviceCsrView matrix;
  Firsts firsts;
  Index* row_starts;
  Word* words;

  SHEAF_TEAM_INLINE void operator()(Offset item) const {
    if (item <= matrix.rows) row_starts[item] = firsts.word_of(matrix.row_starts[item]);
    if (item >= matrix.entries || !firsts.has(item)) return;
    Word word{matrix.column_indices[item] / 32, 0};
    Offset k = item;
    do {
      word.bits |= 1U << matrix.column_indices[k] % 32;
    } while (!firsts.has(++k));
    words[firsts.word_of(item)] = word;
  }
};

}  // namespace

WordRows::WordRows(const Workspace& workspace, const DeviceCsrView& matrix) {
  Device& device = workspace.device;
  const Index groups = matrix.entries / 32 + 1;
  constexpr Offset short_row = 8;
  const std::size_t budget = workspace.room() / 3;
  if (matrix.entries <= short_row * matrix.rows || groups * 8UL > budget) return;
  const auto marks = workspace.array<Index>("sheaf::product::firsts", 2 * std::size_t(groups) + 1);
  const Firsts firsts{reinterpret_cast<unsigned*>(marks.data()), marks.data() + groups};
  find_firsts(device, matrix, firsts, groups);
  const Index count = count_to_starts(Gpu{}, device, firsts.before, groups, "words") - 1;
  if (count * sizeof(Word) + matrix.rows * sizeof(Index) > budget) return;
  row_starts_ = workspace.array<Index>("sheaf::product::word_starts", std::size_t(matrix.rows) + 1);
  words_ = workspace.array<Word>("sheaf::product::words", count);
  gpu::for_each(device, "sheaf::product::pack_words", std::max<Offset>(matrix.entries, Offset{matrix.rows} + 1),
                Pack{matrix, firsts, row_starts_.data(), words_.data()});
}

}  // namespace sheaf::product
