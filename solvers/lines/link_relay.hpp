// Passes values between the block rows that are linked on paths.
#pragma once

#include "solvers/lines/coupling_graph.hpp"

namespace sheaf {

/// A value for each of the two links of each own row.
using LinkValues = std::vector<std::array<Offset, 2>>;

/// The links must not change while it lives. Every call is collective.
class LinkRelay {
 public:
  LinkRelay(CouplingGraph& graph, const PathLinks& links);

  /// The global row at the far end of each link. Here and below, -1 stands where there is no link.
  const LinkValues& neighbours() const { return neighbours_; }
  /// For each link, the value that the row at its far end has for the same link.
  LinkValues facing(const LinkValues& values) { return fetch(values, 0); }
  /// For each link, the value that the row at its far end has for its other link.
  LinkValues beyond(const LinkValues& values) { return fetch(values, 1); }

 private:
  LinkValues fetch(const LinkValues& values, int flip);

  CouplingGraph& graph_;
  const PathLinks& links_;
  LinkValues neighbours_;
  /// Which of its two links the row at the far end takes this one for.
  std::vector<std::array<bool, 2>> far_sides_;
};

}  // namespace sheaf
