// Work is split by entries, so that long rows cost no more than short ones.
#include "kernels/product/team_words.hpp"

#include "kernels/backend/error.hpp"
#include "kernels/backend/loops.hpp"
#include "kernels/product/team_starts.hpp"
#include "kernels/sparse/subset.hpp"

namespace sheaf::product {
namespace {

/// Sets a bit for each entry in another word than the one before, and for the place after the last.
struct MarkChanges {
  static constexpr int rounds = 4;
  DeviceCsrView matrix;
  unsigned* bits;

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
      if (k % 32 == 0 && k <= matrix.entries) bits[k / 32] = static_cast<unsigned>(set >> k % gpu::lanes);
    }
  }
};

/// The entries that start a word, and the place after the last.
Subset find_firsts(const Workspace& workspace, const DeviceCsrView& matrix) {
  Device& device = workspace.device;
  const Index groups = matrix.entries / 32 + 1;
  Subset firsts{0, workspace.array<unsigned>("sheaf::product::firsts", groups),
                workspace.array<Index>("sheaf::product::first_counts", groups + 1)};
  unsigned* const bits = firsts.bits.data();
  Index* const counts = firsts.counts.data();
  static_assert(gpu::lanes % 32 == 0);
  gpu::launch_teams<gpu::loop_threads>(
      device, "sheaf::product::mark_changes",
      {matrix.entries / (MarkChanges::rounds * gpu::loop_threads) + 1, gpu::loop_threads}, MarkChanges{matrix, bits});
  const Index* const starts = matrix.row_starts;
  gpu::for_each(
      device, "sheaf::product::mark_rows", matrix.rows, SHEAF_LAMBDA(Offset row) {
        const Index k = starts[row];
        if (k < starts[row + 1]) set_bits_atomically(bits[k / 32], 1U << k % 32);
      });
  gpu::for_each(
      device, "sheaf::product::count_words", groups,
      SHEAF_LAMBDA(Offset group) { counts[group] = bit_count(bits[group]); });
  firsts.size = narrow(QueuedStarts(workspace, counts, groups, counts).total(), "words");
  return firsts;
}

struct Pack {
  DeviceCsrView matrix;
  Subset::View firsts;
  Index* row_starts;
  Word* words;

  SHEAF_TEAM_INLINE void operator()(Offset item) const {
    if (item <= matrix.rows) row_starts[item] = firsts.below(matrix.row_starts[item]);
    if (item >= matrix.entries || !firsts.has(Index(item))) return;
    Word word{matrix.column_indices[item] / 32, 0};
    auto k = static_cast<Index>(item);
    do {
      word.bits |= 1U << matrix.column_indices[k] % 32;
    } while (!firsts.has(++k));
    words[firsts.below(Index(item))] = word;
  }
};

}  // namespace

WordRows::WordRows(const Workspace& workspace, const DeviceCsrView& matrix) {
  Device& device = workspace.device;
  constexpr Offset short_row = 8;
  const std::size_t budget = workspace.room() / 3;
  if (matrix.entries <= short_row * matrix.rows || matrix.entries / 4UL > budget) return;
  const Subset firsts = find_firsts(workspace, matrix);
  const Index count = firsts.size - 1;
  if (count * sizeof(Word) + matrix.rows * sizeof(Index) > budget) return;
  row_starts_ = workspace.array<Index>("sheaf::product::word_starts", std::size_t(matrix.rows) + 1);
  words_ = workspace.array<Word>("sheaf::product::words", count);
  gpu::for_each(device, "sheaf::product::pack_words", std::max<Offset>(matrix.entries, Offset{matrix.rows} + 1),
                Pack{matrix, firsts.view(), row_starts_.data(), words_.data()});
}

}  // namespace sheaf::product
