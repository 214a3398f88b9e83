#include "tools/default_solver.hpp"

#include <algorithm>
#include <cmath>

namespace sheaf::tool {
namespace {

// Members up to this size take Jacobi, which Sheaf applies inside each member's own kernel.
constexpr int small_member_rows = 512;

// Up to this size a sparse LU takes seconds even if it fills in completely.
constexpr int direct_solve_rows = 10000;

double value_at(const io::Matrix& matrix, int row, int column) {
  const auto columns = matrix.column_indices.begin();
  const auto last = columns + matrix.row_starts[row + 1];
  const auto found = std::lower_bound(columns + matrix.row_starts[row], last, column);
  return found != last && *found == column ? matrix.values[found - columns] : 0;
}

// Necessary conditions only: symmetry to rounding, and positive principal minors of orders one and two.
bool looks_positive_definite(const io::Matrix& matrix, const std::vector<double>& diagonal) {
  if (!std::all_of(diagonal.begin(), diagonal.end(), [](double value) { return value > 0; })) return false;
  for (int row = 0; row < matrix.rows; ++row) {
    for (int entry = matrix.row_starts[row]; entry < matrix.row_starts[row + 1]; ++entry) {
      const int column = matrix.column_indices[entry];
      if (column == row) continue;
      const double value = matrix.values[entry];
      const double scale = std::sqrt(diagonal[row]) * std::sqrt(diagonal[column]);
      const double mirrored = value_at(matrix, matrix.column_indices[entry], row);
      if (std::abs(value) >= scale || std::abs(value - mirrored) > 1e-12 * scale) return false;
    }
  }
  return true;
}

int largest_member_rows(const Problem& problem) {
  std::vector<int> rows(problem.members());
  for (const int member : problem.member_of_row) ++rows[member];
  return *std::max_element(rows.begin(), rows.end());
}

}  // namespace

DefaultSolver choose_default_solver(const Problem& problem) {
  const io::Matrix& matrix = problem.matrix;
  std::vector<double> diagonal(matrix.rows);
  for (int row = 0; row < matrix.rows; ++row) diagonal[row] = value_at(matrix, row, row);
  if (looks_positive_definite(matrix, diagonal)) return {true, Preconditioner::jacobi};

  const bool diagonal_has_zero = std::find(diagonal.begin(), diagonal.end(), 0.0) != diagonal.end();
  const int largest = largest_member_rows(problem);
  const bool is_batch = problem.is_folder() || (problem.members() > 1 && !diagonal_has_zero);
  if (is_batch && largest <= small_member_rows) return {false, Preconditioner::jacobi};
  if (diagonal_has_zero && largest <= direct_solve_rows) return {false, Preconditioner::pivoted_lu};
  return {false, Preconditioner::incomplete_lu};
}

}  // namespace sheaf::tool
