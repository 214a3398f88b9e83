// Connected components on the host.
#pragma once

#include <numeric>
#include <vector>

#include "kernels/sparse/csr.hpp"

namespace sheaf {

/// Union-find in which a set is always named by its lowest element.
class DisjointSets {
 public:
  explicit DisjointSets(Index size) : parents_(size) { std::iota(parents_.begin(), parents_.end(), 0); }

  Index lowest(Index element) {
    while (parents_[element] != element) element = parents_[element] = parents_[parents_[element]];
    return element;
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

/// For each row of a square matrix, the lowest row of its component. Any stored entry couples, in either direction,
/// even one that is zero now.
std::vector<Index> connected_components(const CsrView& matrix);

}  // namespace sheaf
