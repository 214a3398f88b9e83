#include "kernels/graph/components.hpp"

#include <utility>

#include "kernels/graph/stretches.hpp"

namespace sheaf {
namespace {

/// Searches one stretch after another, with the same work arrays.
class Search {
 public:
  Search(const CsrView& matrix, Components& found) : matrix_(matrix), found_(found) {}

  void add_stretch(Index first, Index rows) {
    const Index count = join_rows(first, rows);
    found_.models.insert(found_.models.end(), count, -1);
    Index* listed = found_.rows.data() + first;
    if (count == 1) {
      std::iota(listed, listed + rows, first);
      return found_.starts.push_back(first + rows);
    }
    next_.assign(rows, 0);
    for (Index i = 0; i < rows; ++i) ++next_[sets_.lowest(i)];
    for (Index& next : next_) {
      const Index size = std::exchange(next, found_.starts.back() - first);
      if (size > 0) found_.starts.push_back(found_.starts.back() + size);
    }
    for (Index i = 0; i < rows; ++i) listed[next_[sets_.lowest(i)]++] = first + i;
  }

 private:
  /// Returns the number of components.
  Index join_rows(Index first, Index rows) {
    sets_.reset(rows);
    Index count = rows;
    for (Index i = 0; i < rows && count > 1; ++i) {
      Index set = sets_.lowest(i);
      for (const Index column : matrix_.columns_of(first + i)) {
        if (sets_.lowest(column - first) == set) continue;
        set = sets_.join(set, column - first);
        --count;
      }
    }
    return count;
  }

  const CsrView& matrix_;
  Components& found_;
  DisjointSets sets_{0};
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
  for (const StretchRun& run : independent_stretches(matrix)) {
    const Index first_component = found.count();
    search.add_stretch(run.first, run.rows);
    if (run.count > 1) add_repeats(run, first_component, found);
  }
  return found;
}

}  // namespace sheaf
