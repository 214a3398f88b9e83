// A multicolour method as a serial one, on a matrix that is renumbered by colour.
#pragma once

#include "tests/plugin/line_support.hpp"

namespace sheaf::test {

inline const std::string sor = "-ksp_type preonly -pc_type sheafsor ";
inline const std::string ilu = "-ksp_type preonly -pc_type sheafilu ";

/// The rank that has each row.
inline std::vector<int> owners_of(Mat matrix) {
  PetscInt rows = 0;
  ok(MatGetLocalSize(matrix, &rows, nullptr));
  return from_all_ranks(std::vector<int>(rows, rank()).data(), rows);
}

inline Sparse within_ranks(Sparse entries, Mat matrix) {
  const std::vector<int> owners = owners_of(matrix);
  std::erase_if(entries.entries, [&](const Entry& entry) { return owners[entry.row] != owners[entry.column]; });
  return entries;
}

/// Of all ranks' block rows.
inline std::vector<PetscInt> colours_of(KSP solver) {
  PC pc = pc_of(solver);
  Held<IS> list;
  ok((type_of(pc) == PCSHEAFSOR ? PCSheafSORGetColours : PCSheafILUGetColours)(pc, list.address()));
  PetscInt count = 0;
  const PetscInt* own = nullptr;
  ok(ISGetLocalSize(list, &count));
  ok(ISGetIndices(list, &own));
  std::vector<PetscInt> all = from_all_ranks(own, count);
  ok(ISRestoreIndices(list, &own));
  return all;
}

/// A whole matrix on each rank, with its block rows in the order of their colours.
class ByColour {
 public:
  ByColour(const Sparse& entries, const std::vector<PetscInt>& colours) : places_(entries.rows) {
    const int size = entries.rows / int(colours.size());
    std::vector<int> order(entries.rows);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return colours[a / size] < colours[b / size]; });
    for (int place = 0; place < entries.rows; ++place) places_[order[place]] = place;
    ok(MatCreate(PETSC_COMM_SELF, matrix_.address()));
    ok(MatSetSizes(matrix_, entries.rows, entries.rows, entries.rows, entries.rows));
    ok(MatSetType(matrix_, size > 1 ? MATSEQBAIJ : MATSEQAIJ));
    ok(MatSeqAIJSetPreallocation(matrix_, entries.rows, nullptr));
    ok(MatSeqBAIJSetPreallocation(matrix_, size, entries.rows / size, nullptr));
    // With them PETSc would relax like rows together.
    if (size == 1) ok(MatSetOption(matrix_, MAT_USE_INODES, PETSC_FALSE));
    for (const auto& [row, column, value] : entries.entries) {
      EXPECT_TRUE(row / size == column / size || colours[row / size] != colours[column / size]) << row << " " << column;
      ok(MatSetValue(matrix_, places_[row], places_[column], value, ADD_VALUES));
    }
    ok(MatAssemblyBegin(matrix_, MAT_FINAL_ASSEMBLY));
    ok(MatAssemblyEnd(matrix_, MAT_FINAL_ASSEMBLY));
  }

  /// One application of PETSc's PC with these options. Both vectors are in the first numbering.
  Values apply(const std::string& options, const Values& b) const {
    const Options scope(options);
    Held<PC> pc;
    ok(PCCreate(PETSC_COMM_SELF, pc.address()));
    ok(PCSetOperators(pc, matrix_, matrix_));
    ok(PCSetFromOptions(pc));
    Held<Vec> right;
    Held<Vec> solution;
    ok(MatCreateVecs(matrix_, solution.address(), right.address()));
    Values values(b.size());
    for (std::size_t row = 0; row < b.size(); ++row) values[places_[row]] = b[row];
    assign(right, values);
    ok(PCApply(pc, right, solution));
    const Values x = values_of(solution);
    for (std::size_t row = 0; row < b.size(); ++row) values[row] = x[places_[row]];
    return values;
  }

 private:
  std::vector<int> places_;
  Held<Mat> matrix_;
};

/// Whether c . M^-1 b = b . M^-T c, for random vectors.
inline testing::AssertionResult has_its_transpose(KSP solver, int rows) {
  const Values b = random_values(rows, 7);
  const Values c = random_values(rows, 8);
  const Values x = solve(solver, b).x;
  const Values y = solve(solver, c, {.transposed = true}).x;
  const double forward = std::inner_product(c.begin(), c.end(), x.begin(), 0.0);
  const double backward = std::inner_product(b.begin(), b.end(), y.begin(), 0.0);
  if (std::abs(forward - backward) <= 1e-12 * (1 + std::abs(forward))) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the transpose gives " << backward << ", not " << forward;
}

}  // namespace sheaf::test
