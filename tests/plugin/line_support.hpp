// What a sheafline must do, worked out from lists of entries.
#pragma once

#include <algorithm>
#include <set>

#include "tests/plugin/direct_support.hpp"

namespace sheaf::test {

inline const std::string line_solve = "-ksp_type preonly -pc_type sheafline ";

struct Line {
  std::vector<PetscInt> rows;
  bool periodic = false;

  auto operator<=>(const Line&) const = default;
};
using Lines = std::vector<Line>;

inline Lines consecutive(int block_rows, int length, bool periodic = false) {
  Lines lines;
  for (int row = 0; row < block_rows; ++row) {
    if (row % length == 0) lines.push_back({{}, periodic});
    lines.back().rows.push_back(row);
  }
  return lines;
}

/// The diagonal blocks, and those between neighbours on a line.
inline Sparse on_lines(Sparse matrix, const Lines& lines, int block_size = 1) {
  std::set<std::pair<int, int>> links;
  for (const auto& [rows, periodic] : lines) {
    for (std::size_t k = periodic ? 0 : 1; k < rows.size(); ++k) {
      links.insert(std::minmax(rows[k], rows[(k + rows.size() - 1) % rows.size()]));
    }
  }
  std::erase_if(matrix.entries, [&](const Entry& entry) {
    const int row = entry.row / block_size;
    const int column = entry.column / block_size;
    return row != column && !links.contains(std::minmax(row, column));
  });
  return matrix;
}

/// A grid's matrix of blocks, in which no block is symmetric or like another.
inline Sparse uneven_grid(int width, int height, int block_size) {
  Sparse matrix = blocked(grid(width, height, 1), block_size);
  const Values noise = random_values(int(matrix.entries.size()), 5);
  for (std::size_t k = 0; k < noise.size(); ++k) {
    Entry& entry = matrix.entries[k];
    entry.value *= (entry.row == entry.column ? 1.25 : 1) + noise[k] / 8;
  }
  return matrix;
}

/// x += omega T^-1 (b - A x), again and again.
inline Values swept(const Sparse& matrix, const Sparse& lines, const Values& b, Values x, int sweeps, double omega) {
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    Values residual = matrix.times(x);
    for (std::size_t k = 0; k < b.size(); ++k) residual[k] = b[k] - residual[k];
    const Values step = direct_solution(lines, residual);
    for (std::size_t k = 0; k < b.size(); ++k) x[k] += omega * step[k];
  }
  return x;
}

/// Those that this rank lists.
inline Lines own_lines(KSP solver) {
  PetscInt count = 0;
  const IS* sets = nullptr;
  const PetscBool* periodic = nullptr;
  ok(PCSheafLineGetLines(pc_of(solver), &count, &sets, &periodic));
  Lines lines;
  for (PetscInt line = 0; line < count; ++line) {
    PetscInt length = 0;
    const PetscInt* rows = nullptr;
    ok(ISGetLocalSize(sets[line], &length));
    ok(ISGetIndices(sets[line], &rows));
    lines.push_back({{rows, rows + length}, bool(periodic[line])});
    ok(ISRestoreIndices(sets[line], &rows));
  }
  return lines;
}

/// The error of making a sheafline and setting it up.
inline Raised line_set_up_error(Mat matrix, const std::string& options, DM grid = nullptr) {
  const Options scope(line_solve + options);
  Held<PC> pc;
  ok(PCCreate(PETSC_COMM_WORLD, pc.address()));
  ok(PCSetOperators(pc, matrix, matrix));
  if (grid != nullptr) ok(PCSetDM(pc, grid));
  return error_of([&] {
    const PetscErrorCode code = PCSetFromOptions(pc);
    return code != 0 ? code : PCSetUp(pc);
  });
}

}  // namespace sheaf::test
