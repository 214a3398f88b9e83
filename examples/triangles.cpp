// sheaf-triangles-example GRAPH.mtx: counts an undirected graph's triangles by a masked sparse product.
#include <cstdio>
#include <numeric>

#include "kernels/product/sparse_product.hpp"
#include "tools/matrix_market.hpp"

namespace {

/// Each edge once, pointing to its end of higher degree, so that even a hub's row is short. Loops are dropped.
sheaf::io::Matrix oriented(const sheaf::io::Matrix& graph) {
  if (graph.rows != graph.columns) throw std::runtime_error("a graph's matrix must be square");
  std::vector<int> degrees(graph.rows);
  for (int row = 0; row < graph.rows; ++row) degrees[row] = graph.row_starts[row + 1] - graph.row_starts[row];
  for (const int column : graph.column_indices) ++degrees[column];

  std::vector<sheaf::io::Entry> edges;
  for (int row = 0; row < graph.rows; ++row) {
    for (int k = graph.row_starts[row]; k < graph.row_starts[row + 1]; ++k) {
      int from = row;
      int to = graph.column_indices[k];
      if (std::pair(degrees[from], from) > std::pair(degrees[to], to)) std::swap(from, to);
      if (from != to) edges.push_back({from, to, 1});
    }
  }
  sheaf::io::Matrix result = sheaf::io::compress(graph.rows, graph.rows, std::move(edges));
  result.values.assign(result.values.size(), 1);
  return result;
}

double count_triangles(const sheaf::io::Matrix& edges) {
  const auto device = sheaf::open_device();
  const sheaf::DeviceCsr u(
      *device, {edges.rows, edges.columns, edges.row_starts.data(), edges.column_indices.data(), edges.values.data()});
  // U U counts the paths i -> k -> j, and the mask keeps those that an edge i -> j closes.
  sheaf::SparseProduct product(*device);
  const sheaf::Csr closed = sheaf::to_host(*device, product.multiply({{u}, {u}}, u));
  return std::reduce(closed.values.begin(), closed.values.end());
}

}  // namespace

int main(int argc, char** argv) {
  int status = 0;
  try {
    if (argc != 2) throw std::runtime_error("give one Matrix Market file");
    const sheaf::io::Matrix edges = oriented(sheaf::io::read_matrix(argv[1]));
    std::printf("%d vertices, %zu edges, %.0f triangles\n", edges.rows, edges.values.size(), count_triangles(edges));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    status = 1;
  }
  sheaf::stop_kokkos();
  return status;
}
