// Kokkos Kernels' graph colouring, on the host.
#include <Kokkos_Core.hpp>
// These need the one above.
#include <KokkosGraph_Distance1Color.hpp>
#include <KokkosGraph_Distance2Color.hpp>
#include <KokkosKernels_Handle.hpp>

#include "benchmarks/smoothers/peers.hpp"

namespace sheaf::bench {

std::vector<Index> kokkos_kernels_colours(const CsrView& pattern, int distance, bool speculative) {
  namespace kg = KokkosGraph;
  using Space = Kokkos::DefaultHostExecutionSpace;
  using Indices =
      Kokkos::View<const Index*, Kokkos::LayoutLeft, Kokkos::Device<Space, Kokkos::HostSpace>, Kokkos::MemoryUnmanaged>;
  if (pattern.rows == 0) return {};
  const Indices starts(pattern.row_starts, pattern.rows + 1);
  const Indices columns(pattern.column_indices, pattern.entries());
  KokkosKernels::Experimental::KokkosKernelsHandle<Index, Index, Scalar, Space, Kokkos::HostSpace, Kokkos::HostSpace>
      handle;
  const auto from_zero = [](const auto& from_one) {
    std::vector<Index> colours(from_one.extent(0));
    for (std::size_t k = 0; k < colours.size(); ++k) colours[k] = Index(from_one(k)) - 1;
    return colours;
  };
  if (distance == 1) {
    handle.create_graph_coloring_handle(speculative ? kg::COLORING_VBBIT : kg::COLORING_DEFAULT);
    kg::Experimental::graph_color(&handle, pattern.rows, pattern.rows, starts, columns);
    return from_zero(handle.get_graph_coloring_handle()->get_vertex_colors());
  }
  handle.create_distance2_graph_coloring_handle(speculative ? kg::COLORING_D2_NB_BIT : kg::COLORING_D2_DEFAULT);
  kg::Experimental::bipartite_color_columns(&handle, pattern.rows, pattern.columns, starts, columns);
  return from_zero(handle.get_distance2_graph_coloring_handle()->get_vertex_colors());
}

}  // namespace sheaf::bench
