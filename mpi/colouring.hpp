// Colours a graph whose vertices are split over ranks in order.
#pragma once

#include "mpi/communicator.hpp"

namespace sheaf {

/// Two global vertices that must differ in colour.
struct Edge {
  Offset from;
  Offset to;

  auto operator<=>(const Edge&) const = default;
};

/// Collective. Colours this rank's vertices, which are the next `vertices`, from 0 and without gaps. Any rank may give
/// any edge, either way round and more than once; loops are ignored. The result repeats on the same ranks.
///
/// A graph that two colours suit gets two, unless the ranks' shares of it fall into very many pieces. Otherwise ranks
/// settle their borders in rounds: usually two or three, and never more than there are ranks.
std::vector<Index> colour_graph(const Communicator& ranks, Index vertices, std::span<const Edge> edges);

}  // namespace sheaf
