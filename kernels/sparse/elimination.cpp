#include "kernels/sparse/elimination.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "kernels/graph/locality.hpp"

namespace sheaf {
namespace {

/// A graph as rows of bits, from which vertices are eliminated.
class EliminationGraph {
 public:
  explicit EliminationGraph(Index size) : words_(divide_up(size, 64)), bits_(std::size_t(size) * words_) {}

  void link(Index a, Index b) {
    if (a == b) return;
    of(a)[b / 64] |= bit(b);
    of(b)[a / 64] |= bit(a);
  }

  Index degree(Index vertex) {
    Index count = 0;
    for (const std::uint64_t word : of(vertex)) count += std::popcount(word);
    return count;
  }

  /// Links the vertex's neighbours to each other, and returns them.
  std::vector<Index> eliminate(Index vertex) {
    std::vector<Index> neighbours;
    for (Index k = 0; k < words_; ++k) {
      for (std::uint64_t word = of(vertex)[k]; word != 0; word &= word - 1)
        neighbours.push_back(64 * k + std::countr_zero(word));
    }
    for (const Index other : neighbours) {
      std::ranges::transform(of(other), of(vertex), of(other).begin(), std::bit_or{});
      of(other)[other / 64] &= ~bit(other);
      of(other)[vertex / 64] &= ~bit(vertex);
    }
    return neighbours;
  }

 private:
  static std::uint64_t bit(Index vertex) { return std::uint64_t{1} << vertex % 64; }
  std::span<std::uint64_t> of(Index vertex) { return std::span(bits_).subspan(std::size_t(vertex) * words_, words_); }

  Index words_;
  std::vector<std::uint64_t> bits_;
};

/// Gives `column` a row, by the shortest chain of other columns that each take another. False if there is none.
bool augment(Index column, const std::vector<std::vector<Index>>& rows_in, std::vector<Index>& row_of,
             std::vector<Index>& column_of) {
  std::vector<Index> reached_from(rows_in.size(), -1);
  std::vector<Index> queue{column};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    for (Index row : rows_in[queue[next]]) {
      if (reached_from[row] >= 0) continue;
      reached_from[row] = queue[next];
      if (column_of[row] >= 0) {
        queue.push_back(column_of[row]);
        continue;
      }
      while (row >= 0) {
        column_of[row] = reached_from[row];
        row = std::exchange(row_of[reached_from[row]], row);
      }
      return true;
    }
  }
  return false;
}

}  // namespace

PivotOrder diagonal_order(Index rows, std::span<const Place> places, bool match) {
  std::vector<Index> natural(rows);
  std::iota(natural.begin(), natural.end(), 0);
  if (!match) return {natural, natural};
  std::vector<std::vector<Index>> rows_in(rows);
  std::vector<Index> row_of(rows, -1);
  for (const auto [row, column] : places) {
    if (row == Place::unused) continue;
    rows_in[column].push_back(row);
    if (row == column) row_of[column] = row;
  }
  std::vector<Index> column_of = row_of;
  for (Index column = 0; column < rows; ++column) {
    // A pattern with no full matching is singular in any order.
    if (row_of[column] < 0 && !augment(column, rows_in, row_of, column_of)) return {natural, natural};
  }
  return {row_of, natural};
}

Elimination plan_elimination(std::span<const Place> places, const PivotOrder& order, bool minimum_degree) {
  const Index n = static_cast<Index>(order.rows.size());
  const std::vector<Index> vertex_of_row = inverse_order(order.rows, n);
  const std::vector<Index> vertex_of_column = inverse_order(order.columns, n);
  EliminationGraph graph(n);
  for (const auto [row, column] : places) {
    if (row != Place::unused) graph.link(vertex_of_row[row], vertex_of_column[column]);
  }
  std::vector<Index> degrees(n);
  for (Index vertex = 0; vertex < n; ++vertex) degrees[vertex] = graph.degree(vertex);

  Elimination plan;
  std::vector<Index> sequence(n);
  std::vector<std::vector<Index>> later(n);
  for (Index step = 0; step < n; ++step) {
    const Index vertex =
        minimum_degree ? static_cast<Index>(std::ranges::min_element(degrees) - degrees.begin()) : step;
    sequence[step] = vertex;
    plan.order.rows.push_back(order.rows[vertex]);
    plan.order.columns.push_back(order.columns[vertex]);
    later[step] = graph.eliminate(vertex);
    plan.products += std::ssize(later[step]) * std::ssize(later[step]);
    degrees[vertex] = n;
    for (const Index other : later[step]) degrees[other] = graph.degree(other);
  }

  const std::vector<Index> step_of = inverse_order(sequence, n);
  std::vector<std::vector<Index>> earlier(n);
  plan.starts = {0};
  for (Index step = 0; step < n; ++step) {
    for (Index& other : later[step]) earlier[other = step_of[other]].push_back(step);
    std::ranges::sort(later[step]);
    plan.rows.insert(plan.rows.end(), earlier[step].begin(), earlier[step].end());
    plan.diagonals.push_back(static_cast<Index>(plan.rows.size()));
    plan.rows.push_back(step);
    plan.rows.insert(plan.rows.end(), later[step].begin(), later[step].end());
    plan.starts.push_back(static_cast<Index>(plan.rows.size()));
  }
  return plan;
}

}  // namespace sheaf
