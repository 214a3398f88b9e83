#include "kernels/product/cpu_repeats.hpp"

#include "kernels/product/cpu_ranks.hpp"
#include "kernels/product/cpu_words.hpp"

namespace sheaf::product {
namespace {

constexpr int samples = 24;

/// The first entry from `k` to `end` whose column is not that of the entry `back` before it plus `shift`, or is one
/// that `picked`, if given, does not mark; or `end`.
SHEAF_INLINE Offset first_stray(const Index* columns, Offset k, Offset end, Offset back, Index shift,
                                const bool* picked) {
  for (; k + key_lanes <= end; k += key_lanes) {
    __builtin_prefetch(columns + k + 512);
    const auto load = [&](Offset at) { return Keys(columns + at, std::experimental::element_aligned); };
    if (any_of(load(k) - load(k - back) != shift)) break;
    if (picked == nullptr) continue;
    unsigned all = 1;
    SHEAF_UNROLL
    for (Index lane = 0; lane < key_lanes; ++lane) all &= unsigned{picked[columns[k + lane]]};
    if (all == 0) break;
  }
  while (k < end && columns[k] - columns[k - back] == shift && (picked == nullptr || picked[columns[k]])) ++k;
  return k;
}

/// Whether a row is the one `step` before it plus `shift`.
bool follows(const DeviceCsrView& matrix, Index row, Index step, Index shift) {
  if (row < step || matrix.length(row) != matrix.length(row - step)) return false;
  const Index* const starts = matrix.row_starts + row;
  return first_stray(matrix.column_indices, starts[0], starts[1], starts[0] - starts[-step], shift, nullptr) ==
         starts[1];
}

/// Marks the rows that follow and pick only rows that `picked`, if given, marks. Consecutive rows that are as long as
/// their models are compared as one.
void mark_followers(const DeviceCsrView matrix, Index row, Index end, Index step, Index shift, const bool* picked,
                    bool* marks) {
  const Index* const starts = matrix.row_starts;
  std::fill(marks + row, marks + end, false);
  for (row = std::max(row, step); row < end;) {
    const Index back = starts[row] - starts[row - step];
    Index stop = row;
    while (stop < end && starts[stop + 1] - starts[stop + 1 - step] == back) ++stop;
    while (row < stop) {
      const Offset stray = first_stray(matrix.column_indices, starts[row], starts[stop], back, shift, picked);
      while (row < stop && starts[row + 1] <= stray) marks[row++] = true;
      if (row < stop) ++row;
    }
    if (row < end) ++row;
  }
}

struct Symmetry {
  Index shift = 0;
  /// Of a sample of the rows.
  double share = 0;
};

/// The commonest shift between rows that are `step` apart.
Symmetry find_symmetry(const DeviceCsrView& matrix, Index step) {
  if (step == 0) return {0, 1};
  std::array<Index, samples> shifts;
  auto* end = shifts.begin();
  for (int i = 0; i < samples; ++i) {
    const Index row = pick(i, matrix.rows);
    if (row < step || matrix.length(row) == 0 || matrix.length(row - step) == 0) continue;
    const Index shift = columns_of(matrix, row)[0] - columns_of(matrix, row - step)[0];
    if (shift >= 0 && follows(matrix, row, step, shift)) *end++ = shift;
  }
  Symmetry best;
  for (const Index shift : std::span(shifts.begin(), end)) {
    const double share = static_cast<double>(std::count(shifts.begin(), end, shift)) / samples;
    if (share > best.share) best = {shift, share};
  }
  return best;
}

/// Of a sample of the rows of the first two factors' product, those that repeat.
double share_of_products(Chain factors, std::span<const Index> steps) {
  int repeats = 0;
  for (int i = 0; i < samples; ++i) {
    const Index row = pick(i, factors[0].rows);
    repeats += follows(factors[0], row, steps[0], steps[1]) &&
               std::ranges::all_of(columns_of(factors[0], row),
                                   [&](Index k) { return follows(factors[1], k, steps[1], steps[2]); });
  }
  return static_cast<double>(repeats) / samples;
}

}  // namespace

Repeats::Repeats(Device& device, Chain factors, std::size_t allowance) {
  constexpr Index fewest_entries = 1024;
  constexpr Index longest_period = 12;
  constexpr double least_share = 0.3;
  std::size_t most_rows = 0;
  for (const Blocks& factor : factors) most_rows = std::max<std::size_t>(most_rows, factor.rows);
  if (factors[0].entries < fewest_entries || 2 * most_rows > allowance) return;
  for (Index period = 1; period <= (factors.size() == 2 ? longest_period : 1) && share_ < 0.75; ++period) {
    Steps steps{period};
    double share = 1;
    for (std::size_t i = 0; i < factors.size() && share >= least_share; ++i) {
      const Symmetry symmetry = find_symmetry(factors[i], steps[i]);
      steps[i + 1] = symmetry.shift;
      share *= symmetry.share;
    }
    if (share >= least_share && steps[1] > 0) share = std::min(share, share_of_products(factors, steps));
    if (share < std::max(least_share, 1.2 * share_)) continue;
    steps_ = steps;
    share_ = share;
  }
  if (share_ == 0) return;
  last_step_ = steps_[factors.size()];
  for (std::size_t i = factors.size(); i-- > 0;) {
    if (steps_[i] == 0) continue;
    Array<bool> flags(device, "sheaf::product::repeats", factors[i].rows);
    for_each_range("sheaf::product::find_repeats", factors[i].rows, 2048, [&](Offset begin, Offset end) {
      mark_followers(factors[i], Index(begin), Index(end), steps_[i], steps_[i + 1], flags_.data(), flags.data());
    });
    flags_ = std::move(flags);
  }
}

void Repeats::copy_columns(const Index* row_starts, Index first, Index end, Index* columns) const {
  const Index* const model = columns + row_starts[first - period()];
  const Index* const stop = columns + row_starts[end];
  // Each round copies all the periods so far.
  Offset shift = last_step_;
  for (Index* next = columns + row_starts[first]; next < stop; shift *= 2) {
    const Offset count = std::min(next - model, stop - next);
#pragma omp simd
    for (Offset k = 0; k < count; ++k) next[k] = model[k] + static_cast<Index>(shift);
    next += count;
  }
}

}  // namespace sheaf::product
