#include "tools/problem.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>

#include "kernels/graph/components.hpp"
#include "tools/batch_folder.hpp"
#include "tools/matrix_market.hpp"
#include "tools/petsc_binary.hpp"

namespace sheaf::tool {
namespace {

namespace fs = std::filesystem;
using std::to_string;

void find_components(Problem& problem) {
  const Matrix& matrix = problem.matrix;
  const std::vector<Index> lowest_rows =
      connected_components({matrix.rows, matrix.columns, matrix.row_starts.data(), matrix.column_indices.data()})
          .lowest_rows();
  problem.member_of_row.resize(matrix.rows);
  for (int row = 0; row < matrix.rows; ++row) {
    const int first_row = lowest_rows[row];
    problem.member_of_row[row] = first_row == row ? problem.members() : problem.member_of_row[first_row];
    if (first_row == row) problem.member_first_rows.push_back(row);
  }
}

void check_solvable(const fs::path& path, const Matrix& matrix) {
  if (matrix.rows != matrix.columns || matrix.rows == 0) {
    throw io::InputError(path.string() + ": the matrix is " + to_string(matrix.rows) + " x " +
                         to_string(matrix.columns) + "; a solve needs a square matrix with at least one row");
  }
  for (int row = 0; row < matrix.rows; ++row) {
    for (int entry = matrix.row_starts[row]; entry < matrix.row_starts[row + 1]; ++entry) {
      const double real = std::real(matrix.values[entry]);
      const double part = std::isfinite(real) ? std::imag(matrix.values[entry]) : real;
      if (std::isfinite(part)) continue;
      throw io::InputError(path.string() + ": the value in row " + to_string(row + 1) + ", column " +
                           to_string(matrix.column_indices[entry] + 1) + " (counting from 1) is " + to_string(part) +
                           "; a solve needs finite values");
    }
  }
}

Problem load_file(const fs::path& path) {
  Problem problem;
  problem.is_petsc_binary = io::is_petsc_binary(path);
  if (problem.is_petsc_binary) {
    auto system = io::read_petsc_system<PetscScalar>(path);
    problem.matrix = std::move(system.matrix);
    if (system.right_hand_side) problem.right_hand_side = std::move(*system.right_hand_side);
    problem.right_hand_side_origin = "stored after the matrix";
  } else {
    problem.matrix = io::read_matrix<PetscScalar>(path);
  }
  check_solvable(path, problem.matrix);
  find_components(problem);
  return problem;
}

// A member with values that are not finite is left to fail in the solve, so that the others are still solved.
Problem load_folder(const fs::path& path) {
  const auto members = io::read_batch_folder<PetscScalar>(path);
  Problem problem;
  problem.matrix = io::block_diagonal(members);
  problem.right_hand_side_origin = "the folder's b_*.mtx";
  for (const auto& member : members) {
    const int index = problem.members();
    problem.member_first_rows.push_back(static_cast<int>(problem.member_of_row.size()));
    problem.member_of_row.insert(problem.member_of_row.end(), member.matrix.rows, index);
    problem.member_files.push_back(member.name);
    problem.right_hand_side.insert(problem.right_hand_side.end(), member.right_hand_side.begin(),
                                   member.right_hand_side.end());
  }
  return problem;
}

Vector row_sums(const Matrix& matrix) {
  Vector sums(matrix.rows);
  const auto values = matrix.values.begin();
  for (int row = 0; row < matrix.rows; ++row) {
    sums[row] = std::accumulate(values + matrix.row_starts[row], values + matrix.row_starts[row + 1], PetscScalar{});
  }
  return sums;
}

}  // namespace

Problem load_problem(const fs::path& path, const fs::path& right_hand_side) {
  std::error_code reported_on_opening;
  Problem problem = is_directory(path, reported_on_opening) ? load_folder(path) : load_file(path);
  const int rows = problem.matrix.rows;
  if (!right_hand_side.empty()) {
    problem.right_hand_side = io::is_petsc_binary(right_hand_side)
                                  ? io::read_petsc_vector<PetscScalar>(right_hand_side, rows)
                                  : io::read_vector<PetscScalar>(right_hand_side, rows);
    problem.right_hand_side_origin = right_hand_side.string();
  } else if (problem.right_hand_side.empty()) {
    problem.right_hand_side = row_sums(problem.matrix);
    problem.right_hand_side_origin = "A times a vector of ones";
    problem.solution_is_ones = true;
  }
  return problem;
}

std::vector<int> partition_rows(const Problem& problem, int ranks, int block_size) {
  const Matrix& matrix = problem.matrix;
  const auto check_whole_blocks = [&](int rows) {
    if (block_size > 0 && rows % block_size == 0) return;
    throw io::InputError("the block size " + to_string(block_size) + " does not divide " +
                         (problem.is_folder() ? "every member's rows" : "the " + to_string(rows) + " rows"));
  };
  check_whole_blocks(matrix.rows);
  if (problem.is_folder()) {
    for (const int first_row : problem.member_first_rows) check_whole_blocks(first_row);
  }

  const auto work_before = [&](int row) { return std::int64_t{matrix.row_starts[row]} + row; };
  std::vector<int> first_rows{0};
  for (int row = 0; row < matrix.rows; row += block_size) {
    if (problem.is_folder() && problem.member_first_rows[problem.member_of_row[row]] != row) continue;
    while (work_before(row) * ranks >= work_before(matrix.rows) * std::ssize(first_rows)) first_rows.push_back(row);
  }
  first_rows.resize(ranks + 1, matrix.rows);
  return first_rows;
}

}  // namespace sheaf::tool
