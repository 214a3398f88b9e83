// A graph in the form that colouring reads, made of the rows of patterns so that it need not be built.
#pragma once

#include "kernels/backend/types.hpp"

namespace sheaf {

/// The rows of a pattern.
struct IndexLists {
  const Index* starts = nullptr;
  const Index* items = nullptr;

  template <class Pattern>
  static IndexLists of(const Pattern& pattern) {
    return {pattern.row_starts, pattern.column_indices};
  }
  SHEAF_INLINE Index length(Index list) const { return starts[list + 1] - starts[list]; }
};

/// A vertex's neighbours are the items of some lists. They may repeat, and the vertex itself may be among them.
struct Neighbours {
  struct List {
    const Index* first;
    const Index* last;
    SHEAF_INLINE const Index* begin() const { return first; }
    SHEAF_INLINE const Index* end() const { return last; }
  };

  Index vertices = 0;
  IndexLists rows = {};
  /// The pattern's transpose. Distance 1 can do without it if the pattern is symmetric.
  IndexLists columns = {};
  /// At distance 1, vertex v has row v and column v. At distance 2 it has the rows that column v meets.
  int distance = 1;

  SHEAF_INLINE Index list_count(Index vertex) const {
    if (distance == 2) return columns.length(vertex);
    return columns.starts == nullptr ? 1 : 2;
  }
  /// For distance 2.
  SHEAF_INLINE Index row_of_list(Index vertex, Index list) const {
    return columns.items[columns.starts[vertex] + list];
  }
  SHEAF_INLINE List list(Index vertex, Index list) const {
    const IndexLists& from = distance == 1 && list == 1 ? columns : rows;
    const Index which = distance == 1 ? vertex : row_of_list(vertex, list);
    return {from.items + from.starts[which], from.items + from.starts[which + 1]};
  }
  template <class Predicate>
  bool any_of(Index vertex, const Predicate& holds) const {
    for (Index k = 0; k < list_count(vertex); ++k) {
      for (const Index neighbour : list(vertex, k)) {
        if (holds(neighbour)) return true;
      }
    }
    return false;
  }
};

}  // namespace sheaf
