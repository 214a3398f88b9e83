#include "tests/plugin/direct_support.hpp"

#include <cstdio>

namespace sheaf::test {

PC pc_of(KSP solver) {
  PC preconditioner = nullptr;
  ok(KSPGetPC(solver, &preconditioner));
  return preconditioner;
}

void expect_reset_to_free_the_pc(KSP solver) {
  PetscInt64 bytes = 0;
  ok(PCSheafGetDeviceBytes(pc_of(solver), &bytes));
  EXPECT_GT(bytes, 0);
  ok(KSPReset(solver));
  ok(PCSheafGetDeviceBytes(pc_of(solver), &bytes));
  EXPECT_EQ(bytes, 0);
}

std::vector<PCSheafLUMember> factored_members(KSP solver) {
  PetscInt count = 0;
  const PCSheafLUMember* members = nullptr;
  ok(PCSheafLUGetMembers(pc_of(solver), &count, &members));
  return from_all_ranks(members, count);
}

std::string factor_failure(KSP solver) {
  const char* failure = nullptr;
  ok(PCSheafGetFailure(pc_of(solver), &failure));
  return failure;
}

std::string view_of(KSP solver) {
  std::FILE* file = std::tmpfile();
  {
    Held<PetscViewer> viewer;
    ok(PetscViewerASCIIOpenWithFILE(PETSC_COMM_WORLD, file, viewer.address()));
    ok(KSPView(solver, viewer));
  }
  std::string text(std::ftell(file), '\0');
  std::rewind(file);
  text.resize(std::fread(text.data(), 1, text.size(), file));
  std::fclose(file);
  const std::vector<char> shared = from_all_ranks(text.data(), int(text.size()));
  return {shared.begin(), shared.end()};
}

Held<Mat> make_columns(Mat matrix, const std::vector<Values>& columns) {
  PetscInt first = 0;
  PetscInt end = 0;
  ok(MatGetOwnershipRange(matrix, &first, &end));
  const PetscInt leading = end - first + 2;
  Held<Mat> result;
  ok(MatCreate(PETSC_COMM_WORLD, result.address()));
  ok(MatSetSizes(result, end - first, PETSC_DECIDE, PETSC_DETERMINE, PetscInt(columns.size())));
  ok(MatSetType(result, MATDENSE));
  ok(MatDenseSetLDA(result, leading));
  ok(MatSetUp(result));
  PetscScalar* values = nullptr;
  ok(MatDenseGetArrayWrite(result, &values));
  for (std::size_t k = 0; k < columns.size(); ++k) {
    std::copy(columns[k].begin() + first, columns[k].begin() + end, values + k * leading);
  }
  ok(MatDenseRestoreArrayWrite(result, &values));
  add_entries(result, {});
  return result;
}

std::vector<Values> columns_of(Mat dense_matrix) {
  PetscInt count = 0;
  ok(MatGetSize(dense_matrix, nullptr, &count));
  std::vector<Values> columns;
  for (PetscInt k = 0; k < count; ++k) {
    Vec column = nullptr;
    ok(MatDenseGetColumnVecRead(dense_matrix, k, &column));
    columns.push_back(values_of(column));
    ok(MatDenseRestoreColumnVecRead(dense_matrix, k, &column));
  }
  return columns;
}

}  // namespace sheaf::test
