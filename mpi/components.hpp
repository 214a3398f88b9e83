// Connected components across ranks, of parts that each rank has already found within itself.
#pragma once

#include "mpi/communicator.hpp"

namespace sheaf {

/// Two global items.
struct Link {
  Offset from;
  Offset to;

  auto operator<=>(const Link&) const = default;
};

struct JoinedPart {
  Offset part;
  /// Of its whole component: the lowest part, and the sum of the weights.
  Offset lowest;
  Offset weight;
};

/// Collective. Each rank has the next `items`, some of which name parts. A link leads from one of this rank's parts to
/// another rank's, which need not give it too. Returns this rank's parts that have links, either way, ascending.
///
/// No rank sees more links than lead out of two groups of consecutive ranks.
std::vector<JoinedPart> join_parts(const Communicator& ranks, Offset items, std::vector<Link> links,
                                   const std::function<Offset(Offset own_part)>& weight_of);

}  // namespace sheaf
