#include "tools/default_solver.hpp"

#include <algorithm>
#include <cmath>

namespace sheaf::tool {
namespace {

// Members up to this size take Jacobi, which Sheaf applies inside each member's own kernel.
constexpr int small_member_rows = 512;

// Up to this size a sparse LU takes seconds even if it fills in completely.
constexpr int direct_solve_rows = 10000;

PetscScalar value_at(const Matrix& matrix, int row, int column) {
  const auto columns = matrix.column_indices.begin();
  const auto last = columns + matrix.row_starts[row + 1];
  const auto found = std::lower_bound(columns + matrix.row_starts[row], last, column);
  return found != last && *found == column ? matrix.values[found - columns] : PetscScalar{};
}

enum class Kind { nonsymmetric, symmetric, likely_positive_definite };

// Symmetry is to rounding, and Hermitian if the matrix is complex. Definiteness is judged by necessary conditions only:
// the principal minors of orders 1 and 2.
Kind classify(const Matrix& matrix, const Vector& diagonal) {
  bool minors_positive =
      std::all_of(diagonal.begin(), diagonal.end(), [](PetscScalar value) { return std::real(value) > 0; });
  for (int row = 0; row < matrix.rows; ++row) {
    for (int entry = matrix.row_starts[row]; entry < matrix.row_starts[row + 1]; ++entry) {
      const int other = matrix.column_indices[entry];
      const PetscScalar value = matrix.values[entry];
      const double scale = std::sqrt(std::abs(diagonal[row])) * std::sqrt(std::abs(diagonal[other]));
      if (std::abs(value - io::conjugate(value_at(matrix, other, row))) > 1e-12 * scale) return Kind::nonsymmetric;
      if (other != row && std::abs(value) >= scale) minors_positive = false;
    }
  }
  return minors_positive ? Kind::likely_positive_definite : Kind::symmetric;
}

int largest_member_rows(const Problem& problem) {
  std::vector<int> rows(problem.members());
  for (const int member : problem.member_of_row) ++rows[member];
  return *std::max_element(rows.begin(), rows.end());
}

}  // namespace

DefaultSolver choose_default_solver(const Problem& problem) {
  const Matrix& matrix = problem.matrix;
  Vector diagonal(matrix.rows);
  for (int row = 0; row < matrix.rows; ++row) diagonal[row] = value_at(matrix, row, row);
  const Kind kind = classify(matrix, diagonal);
  if (kind == Kind::likely_positive_definite) return {true, Preconditioner::jacobi};

  const bool needs_pivoting =
      kind == Kind::symmetric || std::count(diagonal.begin(), diagonal.end(), PetscScalar{}) > 0;
  const int largest = largest_member_rows(problem);
  const bool is_batch = problem.is_folder() || (problem.members() > 1 && !needs_pivoting);
  if (is_batch && largest <= small_member_rows) return {false, Preconditioner::jacobi};
  if (needs_pivoting && largest <= direct_solve_rows) return {false, Preconditioner::pivoted_lu};
  return {false, Preconditioner::incomplete_lu, io::is_complex<PetscScalar> && problem.members() == 1};
}

}  // namespace sheaf::tool
