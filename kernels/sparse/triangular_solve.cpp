#include "kernels/sparse/triangular_solve.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "kernels/backend/host_threads.hpp"

namespace sheaf {
namespace {

std::vector<LevelRun> group_levels(const std::vector<Index>& starts) {
  std::vector<LevelRun> runs;
  for (Index level = 0; level + 1 < std::ssize(starts); ++level) {
    const Index width = starts[level + 1] - starts[level];
    if (runs.empty() || std::max(width, runs.back().widest) > narrow_level) {
      runs.push_back({level, level, starts[level], 0});
    }
    ++runs.back().end_level;
    runs.back().widest = std::max(runs.back().widest, width);
  }
  return runs;
}

/// Interleaves the entries of rows that neighbouring lanes solve, from place `first`. Rows so uneven that this would
/// be mostly padding follow one another instead. Returns the next free place.
Index place_slice(std::span<TriangularRow> rows, Index first) {
  const Index count = static_cast<Index>(rows.size());
  const Offset padded = Offset{count} * std::ranges::max(rows, {}, &TriangularRow::length).length;
  Offset entries = 0;
  for (const TriangularRow& row : rows) entries += row.length;
  const bool interleaved = padded <= 2 * (entries + count);
  const Index end = narrow(first + (interleaved ? padded : entries), "stored entries of a triangle");
  for (TriangularRow& row : rows) {
    row.first = row.length > 0 ? first : 0;
    row.stride = interleaved ? count : 1;
    first += interleaved ? 1 : row.length;
  }
  return end;
}

}  // namespace

TriangularSolve::TriangularSolve(Device& device, const CsrView& pattern, Side side, std::span<Index> places)
    : device_(device.shared_from_this()), rows_(pattern.rows), side_(side) {
  std::vector<Index> columns(device.is_gpu() ? plan_levels(pattern, places) : plan_steps(pattern, places));
  for (Index k = 0; k < pattern.entries(); ++k) columns[places[k]] = pattern.column_indices[k];
  columns_ = {device, "sheaf::triangular::columns", columns};
}

Index TriangularSolve::plan_steps(const CsrView& pattern, std::span<Index> places) {
  std::vector<Index> starts{0};
  for (Index step = 0; step < rows_; ++step) {
    const Index row = row_at(step);
    std::iota(places.begin() + pattern.row_starts[row], places.begin() + pattern.row_starts[row + 1], starts.back());
    starts.push_back(starts.back() + pattern.length(row));
  }
  starts_ = {*device_, "sheaf::triangular::starts", starts};

  constexpr Index steps_per_task = 4096;
  stretches_ = {rows_};
  for (Index step = rows_ - 1, needed = step; step >= 0; --step) {
    needed = std::min(needed, step);
    for (const Index column : pattern.columns_of(row_at(step))) needed = std::min(needed, row_at(column));
    if (step == 0 || (needed == step && stretches_.back() - step >= steps_per_task)) stretches_.push_back(step);
  }
  std::ranges::reverse(stretches_);
  return starts.back();
}

Index TriangularSolve::plan_levels(const CsrView& pattern, std::span<Index> places) {
  std::vector<Index> level_of(rows_);
  std::vector<Index> starts{0};
  for (Index step = 0; step < rows_; ++step) {
    Index& level = level_of[row_at(step)];
    for (const Index column : pattern.columns_of(row_at(step))) level = std::max(level, level_of[column] + 1);
    if (level + 1 == std::ssize(starts)) starts.push_back(0);
    ++starts[level + 1];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<TriangularRow> rows(rows_);
  std::vector<Index> next = starts;
  for (Index row = 0; row < rows_; ++row) rows[next[level_of[row]]++] = {row, 0, pattern.length(row), 0};

  // Slices run on from one level into the next, so narrow levels cost no padding.
  const Offset lanes = device_->properties().lanes;
  Index values = 0;
  for (Offset first = 0; first < rows_; first += lanes) {
    values = place_slice(std::span(rows).subspan(first, std::min(lanes, rows_ - first)), values);
  }
  for (const TriangularRow& row : rows) {
    for (Index k = 0; k < row.length; ++k) places[pattern.row_starts[row.row] + k] = row.first + k * row.stride;
  }
  ordered_rows_ = {*device_, "sheaf::triangular::rows", rows};
  starts_ = {*device_, "sheaf::triangular::starts", starts};
  runs_ = group_levels(starts);
  return values;
}

void TriangularSolve::solve(const TriangularOperands& operands) const {
#ifdef SHEAF_HAS_GPU
  if (device_->is_gpu()) {
    const LevelView levels{ordered_rows_.data(), starts_.data(), columns_.data()};
    for (const LevelRun& run : runs_) solve_levels(Gpu{}, *device_, levels, run, operands);
    return;
  }
#endif
  for_each_range("sheaf::triangular::steps", std::ssize(stretches_) - 1, 1, [&](Offset first, Offset last) {
    const TriangularOperands local = operands;
    const Index* starts = starts_.data();
    const Index* columns = columns_.data();
    const Index direction = side_ == Side::lower ? 1 : -1;
    const Index end = stretches_[last];
    for (Index step = stretches_[first], row = row_at(step); step < end; ++step, row += direction) {
      solve_row(local, columns, {row, starts[step], starts[step + 1] - starts[step], 1});
    }
  });
}

}  // namespace sheaf
