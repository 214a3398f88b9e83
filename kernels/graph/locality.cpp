#include "kernels/graph/locality.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "kernels/backend/host_threads.hpp"

namespace sheaf {
namespace {

constexpr Index cluster_size = 512;
constexpr Offset entries_per_task = 1 << 16;

/// Cache lines of x touched for each entry, over a sample of runs of rows. An empty order is the old one.
double lines_per_entry(const CsrView& matrix, const LocalityOrder& orders) {
  constexpr Offset samples = 32;
  constexpr Index scalars_per_line = 8;
  constexpr Index most_from_a_row = 64;
  const std::vector<Index>& order = orders.rows;
  const std::vector<Index> place = order.empty() ? order : inverse_order(orders.columns, matrix.columns);
  double lines = 0;
  double entries = 1;
  std::vector<Index> touched;
  for (Offset sample = 0; sample < samples; ++sample) {
    touched.clear();
    const Offset first = matrix.rows * sample / samples;
    for (Offset k = first; k < std::min<Offset>(first + cluster_size, matrix.rows); ++k) {
      const auto columns = matrix.columns_of(order.empty() ? static_cast<Index>(k) : order[k]);
      for (const Index column : columns.first(std::min<std::size_t>(columns.size(), most_from_a_row))) {
        touched.push_back((order.empty() ? column : place[column]) / scalars_per_line);
      }
    }
    entries += double(touched.size());
    std::ranges::sort(touched);
    lines += double(std::unique(touched.begin(), touched.end()) - touched.begin());
  }
  return lines / entries;
}

/// The columns that have any of `uses`, most used first to within a factor of two.
std::vector<Index> by_uses(const std::vector<Index>& uses) {
  std::array<std::vector<Index>, 32> classes;
  for (Index column = 0; column < std::ssize(uses); ++column) {
    if (uses[column] > 0) classes[std::countl_zero(static_cast<std::uint32_t>(uses[column]))].push_back(column);
  }
  std::vector<Index> order;
  for (const auto& columns : classes) order.insert(order.end(), columns.begin(), columns.end());
  return order;
}

/// The used columns, with the most used first; empty unless a few hold most entries. It judges by a sample.
std::vector<Index> by_popularity(const CsrView& matrix) {
  constexpr Offset run = 64;
  constexpr Offset one_run_in = 5;
  std::vector<Index> uses(matrix.columns);
  Offset sampled = 0;
  for (Offset first = 0; first + run <= matrix.entries(); first += one_run_in * run, sampled += run) {
    for (const Index column : std::span(matrix.column_indices + first, run)) ++uses[column];
  }
  std::vector<Index> order = by_uses(uses);
  Offset in_few = 0;
  for (Index k = 0; k < std::min<Offset>(matrix.columns / 16, std::ssize(order)); ++k) in_few += uses[order[k]];
  if (2 * in_few <= sampled) return {};

  std::vector<char> is_used(matrix.columns);
  for_each_range("sheaf::graph::used_columns", matrix.entries(), entries_per_task, [&](Offset begin, Offset end) {
    for (const Index column : std::span(matrix.column_indices + begin, end - begin)) {
      const std::atomic_ref flag(is_used[column]);
      if (flag.load(std::memory_order_relaxed) == 0) flag.store(1, std::memory_order_relaxed);
    }
  });
  for (Index column = 0; column < matrix.columns; ++column) {
    if (uses[column] == 0 && is_used[column] != 0) order.push_back(column);
  }
  return order;
}

/// Breadth-first clusters, each seeded from the rim of an earlier one.
std::vector<Index> by_clusters(const CsrView& matrix) {
  std::vector<Index> order;
  order.reserve(matrix.rows);
  std::vector<bool> placed(matrix.rows);
  std::vector<bool> seeded(matrix.rows);
  std::vector<Index> seeds;
  std::size_t next_seed = 0;
  for (Index unreached = 0; std::ssize(order) < matrix.rows;) {
    const Index seed = next_seed < seeds.size() ? seeds[next_seed++] : unreached++;
    if (placed[seed]) continue;
    const std::size_t first = order.size();
    order.push_back(seed);
    placed[seed] = true;
    for (std::size_t next = first; next < order.size(); ++next) {
      constexpr std::size_t ahead = 8;
      if (next + ahead < order.size()) {
        __builtin_prefetch(matrix.column_indices + matrix.row_starts[order[next + ahead]]);
        __builtin_prefetch(matrix.column_indices + matrix.row_starts[order[next + ahead] + 1]);
      }
      for (const Index column : matrix.columns_of(order[next])) {
        if (placed[column]) continue;
        if (order.size() - first < cluster_size) {
          __builtin_prefetch(matrix.row_starts + column);
          order.push_back(column);
          placed[column] = true;
        } else if (!seeded[column]) {
          seeds.push_back(column);
          seeded[column] = true;
        }
      }
    }
  }
  return order;
}

/// For rows and columns that are numbered apart: clusters of the graph that has both as its vertices.
LocalityOrder by_two_sided_clusters(const CsrView& matrix) {
  if (!std::in_range<Index>(Offset{2} * matrix.entries())) return {};
  Csr graph = transpose(matrix);
  for (Index& row : graph.column_indices) row += matrix.columns;
  for (Index row = 0; row < matrix.rows; ++row) {
    graph.column_indices.insert(graph.column_indices.end(), matrix.columns_of(row).begin(),
                                matrix.columns_of(row).end());
    graph.end_row();
  }
  LocalityOrder order;
  for (const Index vertex : by_clusters(graph)) {
    vertex < matrix.columns ? order.columns.push_back(vertex) : order.rows.push_back(vertex - matrix.columns);
  }
  return order;
}

}  // namespace

std::vector<Index> inverse_order(const std::vector<Index>& order, Index size) {
  std::vector<Index> place(size);
  for (Index k = 0; k < std::ssize(order); ++k) place[order[k]] = k;
  return place;
}

bool may_gain_locality(Index columns, Index entries) {
  constexpr Index columns_in_cache = 65536;
  constexpr Offset least_reuse = 6;
  return columns > columns_in_cache && entries >= least_reuse * columns;
}

LocalityOrder order_for_locality(const CsrView& matrix) {
  constexpr double scattered = 0.25;
  if (!may_gain_locality(matrix.columns, matrix.entries())) return {};
  const double before = lines_per_entry(matrix, {});
  if (before < scattered) return {};
  if (std::vector<Index> columns = by_popularity(matrix); !columns.empty()) return {{}, std::move(columns)};
  const auto pays = [&](const LocalityOrder& order) { return 3 * lines_per_entry(matrix, order) < before; };
  if (matrix.rows == matrix.columns) {
    const std::vector<Index> order = by_clusters(matrix);
    if (pays({order, order})) return {order, order};
  }
  const LocalityOrder order = by_two_sided_clusters(matrix);
  return pays(order) ? order : LocalityOrder{};
}

std::vector<Index> renumber_columns(const CsrView& matrix, const std::vector<Index>& order) {
  const std::vector<Index> place = inverse_order(order, matrix.columns);
  std::vector<Index> columns(matrix.entries());
  for_each_range("sheaf::graph::renumber", matrix.entries(), entries_per_task, [&](Offset begin, Offset end) {
    for (Offset k = begin; k < end; ++k) columns[k] = place[matrix.column_indices[k]];
  });
  return columns;
}

}  // namespace sheaf
