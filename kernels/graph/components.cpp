#include "kernels/graph/components.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "kernels/backend/host_threads.hpp"
#include "kernels/graph/stretches.hpp"

namespace sheaf {
namespace {

constexpr Offset rows_per_task = 4096;

/// Whether each row but the first has an entry left of the diagonal, as on a grid. All then lead to the first.
bool descends_to_first_row(const CsrView& matrix) {
  std::atomic<bool> descends = true;
  for_each_range("sheaf::graph::descent", matrix.rows - 1, rows_per_task, [&](Offset begin, Offset end) {
    for (auto row = static_cast<Index>(begin + 1); row <= end && descends; ++row) {
      if (std::ranges::none_of(matrix.columns_of(row), [row](Index column) { return column < row; })) descends = false;
    }
  });
  return descends;
}

/// Searches one stretch after another, with the same work arrays.
class Search {
 public:
  Search(const CsrView& matrix, Components& found) : matrix_(matrix), found_(found) {}

  void add_component(Index first, Index rows) {
    std::iota(found_.rows.begin() + first, found_.rows.begin() + first + rows, first);
    found_.starts.push_back(first + rows);
    found_.models.push_back(-1);
  }

  void add_stretch(Index first, Index rows) {
    const Index count = join_rows(first, rows);
    if (count == 1) return add_component(first, rows);
    found_.models.insert(found_.models.end(), count, -1);
    Index* listed = found_.rows.data() + first;
    next_.assign(rows, 0);
    for (Index i = 0; i < rows; ++i) ++next_[sets_.lowest(i)];
    for (Index& next : next_) {
      const Index size = std::exchange(next, found_.starts.back() - first);
      if (size > 0) found_.starts.push_back(found_.starts.back() + size);
    }
    for (Index i = 0; i < rows; ++i) listed[next_[sets_.lowest(i)]++] = first + i;
  }

 private:
  /// Returns the number of components. The two ends of each row join nearly all that will be joined, so the other
  /// entries need only a comparison, which all threads share.
  Index join_rows(Index first, Index rows) {
    sets_.reset(rows);
    Index count = rows;
    const auto join = [&](Index i, Index column) {
      if (sets_.lowest(i) == sets_.lowest(column - first)) return;
      sets_.join(i, column - first);
      --count;
    };
    for (Index i = 0; i < rows; ++i) {
      const auto columns = matrix_.columns_of(first + i);
      if (columns.empty()) continue;
      join(i, columns.front());
      join(i, columns.back());
    }
    if (count == 1) return count;
    const std::span<const Index> lowest = sets_.all_lowest();
    joins_more_.resize(rows);
    for_each_range("sheaf::graph::components", rows, rows_per_task, [&](Offset begin, Offset end) {
      for (auto i = static_cast<Index>(begin); i < end; ++i) {
        Index differs = 0;
        for (const Index column : matrix_.columns_of(first + i)) differs |= lowest[column - first] ^ lowest[i];
        joins_more_[i] = char(differs != 0);
      }
    });
    for (Index i = 0; i < rows && count > 1; ++i) {
      if (joins_more_[i] == 0) continue;
      for (const Index column : matrix_.columns_of(first + i)) join(i, column);
    }
    return count;
  }

  const CsrView& matrix_;
  Components& found_;
  DisjointSets sets_{0};
  std::vector<char> joins_more_;
  /// By a component's lowest row: first its size, and then where its next row is listed.
  std::vector<Index> next_;
};

/// Repeats the components from `first_component` on, which are those of the run's first stretch.
void add_repeats(const StretchRun& run, Index first_component, Components& found) {
  const Index each = found.count() - first_component;
  const Index end = first_component + each * run.count;
  found.starts.resize(std::size_t(end) + 1);
  found.models.resize(end);
  for (Index component = first_component + each; component < end; ++component) {
    found.starts[component + 1] = found.starts[component + 1 - each] + run.rows;
    found.models[component] = component - each;
  }
  Index* rows = found.rows.data();
  if (each == 1) return std::iota(rows + run.first + run.rows, rows + run.end(), run.first + run.rows);
  for (Index k = run.first + run.rows; k < run.end(); ++k) rows[k] = rows[k - run.rows] + run.rows;
}

}  // namespace

std::vector<Index> Components::lowest_rows() const {
  std::vector<Index> lowest(rows.size());
  for (Index component = 0; component < count(); ++component) {
    const auto own = rows_of(component);
    for (const Index row : own) lowest[row] = own.front();
  }
  return lowest;
}

Components connected_components(const CsrView& matrix) {
  Components found;
  found.rows.resize(matrix.rows);
  Search search(matrix, found);
  if (matrix.rows > 0 && descends_to_first_row(matrix)) {
    search.add_component(0, matrix.rows);
    return found;
  }
  for (const StretchRun& run : independent_stretches(matrix)) {
    const Index first_component = found.count();
    search.add_stretch(run.first, run.rows);
    if (run.count > 1) add_repeats(run, first_component, found);
  }
  return found;
}

}  // namespace sheaf
