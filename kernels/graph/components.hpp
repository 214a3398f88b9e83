// Connected components on the host.
#pragma once

#include <numeric>
#include <vector>

#include "kernels/sparse/csr.hpp"

namespace sheaf {

/// Union-find in which a set is always named by its lowest element.
class DisjointSets {
 public:
  explicit DisjointSets(Index size) { reset(size); }

  /// Makes each element a set of its own.
  void reset(Index size) {
    parents_.resize(size);
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  Index lowest(Index element) {
    while (parents_[element] != element) element = parents_[element] = parents_[parents_[element]];
    return element;
  }

  /// lowest() of each element, until the next join().
  std::span<const Index> all_lowest() {
    for (Index& parent : parents_) parent = parents_[parent];
    return parents_;
  }

  /// Returns the name of the joined set.
  Index join(Index a, Index b) {
    a = lowest(a);
    b = lowest(b);
    return parents_[std::max(a, b)] = std::min(a, b);
  }

 private:
  std::vector<Index> parents_;
};

/// In order of their lowest rows.
struct Components {
  /// Component c has rows[starts[c]] to rows[starts[c + 1] - 1], ascending.
  std::vector<Index> starts{0};
  std::vector<Index> rows;
  /// For each, an earlier one whose pattern it repeats, with all rows and columns moved by the same amount; or -1. Only
  /// repeats that directly follow one another are noticed.
  std::vector<Index> models;

  Index count() const { return static_cast<Index>(starts.size()) - 1; }
  std::span<const Index> rows_of(Index component) const {
    return {rows.data() + starts[component], rows.data() + starts[component + 1]};
  }
  /// For each row, the lowest of its component.
  std::vector<Index> lowest_rows() const;
};

/// Of a valid square matrix. Any stored entry couples, in either direction, even one that is zero now. A batch with one
/// pattern costs one pass of comparisons.
Components connected_components(const CsrView& matrix);

}  // namespace sheaf
