// Links each block row to at most two others, along the strongest couplings.
#pragma once

#include "solvers/lines/coupling_graph.hpp"

namespace sheaf {

/// Collective. The links form paths and rings, which do not depend on how the rows are shared among ranks. A part of
/// the graph that is itself a path or a ring is kept whole, whatever its weights.
PathLinks cover_with_paths(CouplingGraph& graph);

}  // namespace sheaf
