#include "kernels/graph/device_colouring.hpp"

#include <algorithm>

#include "kernels/backend/dispatch.hpp"
#include "kernels/graph/colouring.hpp"
#include "kernels/graph/colouring_kernels.hpp"

namespace sheaf {
namespace {

/// At distance 2 the columns of a row are coloured one after another. Past this many, the host is the faster.
constexpr Index longest_row_for_gpu = 128;

/// The vertices are the first `vertices` columns.
struct Patterns {
  Index vertices;
  int distance;
  DeviceCsrView rows;
  /// Empty if it is not needed.
  DeviceCsrView columns;
};

Neighbours neighbours_in(const Patterns& graph) {
  return {graph.vertices, IndexLists::of(graph.rows), IndexLists::of(graph.columns), graph.distance};
}

void colour_patterns(Cpu /*tag*/, Device& /*device*/, const Patterns& graph, ColouringMethod /*method*/,
                     Array<Index>& colours) {
  colour_in_order(neighbours_in(graph), colours.data());
}

#ifdef SHEAF_HAS_GPU
void colour_patterns(Gpu tag, Device& device, const Patterns& graph, ColouringMethod method, Array<Index>& colours) {
  if (method == ColouringMethod::automatic && graph.distance == 2 &&
      longest_row(tag, device, graph.rows) > longest_row_for_gpu) {
    const Csr rows = to_host(device, graph.rows);
    const Csr columns = to_host(device, graph.columns);
    std::vector<Index> found(graph.vertices);
    colour_in_order({graph.vertices, IndexLists::of<CsrView>(rows), IndexLists::of<CsrView>(columns), 2}, found.data());
    colours.upload(found.data());
    return;
  }
  const double in_row = double(graph.rows.entries) / graph.rows.rows;
  const double in_column = double(graph.columns.entries) / graph.vertices;
  colour_in_order(tag, device, neighbours_in(graph), graph.distance == 1 ? in_row + in_column : in_row * in_column,
                  method, colours.data());
}
#endif

DeviceCsrView without_values(DeviceCsrView matrix) {
  matrix.values = nullptr;
  return matrix;
}

}  // namespace

DeviceColouring colour_rows(Device& device, const DeviceCsrView& pattern, ColouringMethod method) {
  if (pattern.rows == 0) return {};
  Array<Index> colours(device, "sheaf::colouring::colours", pattern.rows);
  DeviceCsrView rows = without_values(pattern);
  rows.columns = std::max(rows.rows, rows.columns);
  return on_backend(device, [&](auto tag) {
    if (!colour_with_two(tag, device, rows, colours.data())) {
      const DeviceCsr columns = names_lower_neighbours(tag, device, rows) ? DeviceCsr() : transpose(device, rows);
      colour_patterns(tag, device, Patterns{rows.rows, 1, rows, columns}, method, colours);
    }
    const Index count = largest_key(tag, device, colours.data(), rows.rows) + 1;
    return DeviceColouring{std::move(colours), count};
  });
}

DeviceColouring colour_columns(Device& device, const DeviceCsrView& pattern, ColouringMethod method) {
  if (pattern.columns == 0) return {};
  if (pattern.entries == 0) return {{device, "sheaf::colouring::colours", std::vector<Index>(pattern.columns)}, 1};
  Array<Index> colours(device, "sheaf::colouring::colours", pattern.columns);
  const DeviceCsrView rows = without_values(pattern);
  const DeviceCsr columns = transpose(device, rows);
  return on_backend(device, [&](auto tag) {
    colour_patterns(tag, device, Patterns{rows.columns, 2, rows, columns}, method, colours);
    const Index count = largest_key(tag, device, colours.data(), rows.columns) + 1;
    return DeviceColouring{std::move(colours), count};
  });
}

}  // namespace sheaf
