// Colours a graph whose vertices are split over ranks in order.
#pragma once

#include "kernels/backend/device.hpp"
#include "mpi/communicator.hpp"
#include "mpi/row_block.hpp"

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

// Collective. As in kernels/graph/device_colouring.hpp, for a matrix that is split over ranks: each colours its own
// rows or columns on its device, and they settle their borders on the host as above, which may take more colours.
std::vector<Index> colour_rows(Device& device, const Communicator& ranks, const RowBlockView& block);
std::vector<Index> colour_columns(Device& device, const Communicator& ranks, const RowBlockView& block);

}  // namespace sheaf
