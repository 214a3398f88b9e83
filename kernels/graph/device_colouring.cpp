#include "kernels/graph/device_colouring.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/graph/colouring.hpp"

namespace sheaf {

DeviceColouring colour_rows(Device& device, const DeviceCsrView& pattern, ColouringMethod /*method*/) {
  if (pattern.rows == 0) return {};
  DeviceCsrView bare = pattern;
  bare.values = nullptr;
  const Csr sides[] = {to_host(device, bare), to_host(device, transpose(device, bare))};
  Csr graph;
  graph.columns = std::max(pattern.rows, pattern.columns);
  for (Index row = 0; row < pattern.rows; ++row) {
    for (const CsrView side : sides) {
      if (row >= side.rows) continue;
      for (const Index column : side.columns_of(row)) graph.add(column, 0);
    }
    graph.end_row();
  }
  std::vector<Index> order(pattern.rows);
  std::iota(order.begin(), order.end(), 0);
  std::vector<Index> colours(graph.columns, -1);
  colour_greedily(graph, order, colours);
  colours.resize(pattern.rows);
  return {{device, "sheaf::colouring::colours", colours}, std::ranges::max(colours) + 1};
}

}  // namespace sheaf
