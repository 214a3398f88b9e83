// PC sheaflu on a Mat sheafbatch, whose values are on the device.
#include <cmath>

#include "tests/plugin/direct_support.hpp"

namespace sheaf::test {
namespace {

enum class Form { dense, band, csr };
constexpr int count = 5;
constexpr int rows = 7;
constexpr int lower = 2;
constexpr int upper = 1;

/// Every rank has these groups, except the second, which has none.
class Batch {
 public:
  explicit Batch(const std::vector<Form>& forms) : forms_(forms) {
    ok(MatCreateSheafBatch(PETSC_COMM_WORLD, matrix.address()));
    // An arrow that points to the last row.
    std::vector<PetscInt> starts{0};
    std::vector<PetscInt> columns;
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < rows; ++j) {
        if (is_in_arrow(i, j)) columns.push_back(j);
      }
      starts.push_back(PetscInt(columns.size()));
    }
    for (const Form form : rank() == 1 ? std::vector<Form>{} : forms) {
      if (form == Form::dense) ok(MatSheafBatchAddDense(matrix, count, rows));
      if (form == Form::band) ok(MatSheafBatchAddBand(matrix, count, rows, lower, upper));
      if (form == Form::csr) ok(MatSheafBatchAddCSR(matrix, count, rows, starts.data(), columns.data()));
    }
    ok(MatSetUp(matrix));
  }

  /// Writes new values on the device, and returns the entries of all ranks. `zeroed` numbers a member of all ranks'.
  Sparse fill(unsigned seed, int zeroed = -1) {
    Sparse whole;
    Values own;
    for (int owner = 0; owner < ranks(); ++owner) {
      for (int member = 0; member < count * std::ssize(forms_) && owner != 1; ++member) {
        Sparse block{rows, rows};
        const Values random = random_values(rows * rows, seed + whole.rows);
        const auto add = [&](int i, int j) {
          const bool is_inside = i >= 0 && i < rows;
          const double value = !is_inside                    ? NAN
                               : whole.rows / rows == zeroed ? 0
                                                             : random[i + j * rows] + (i == j ? 2 : 0);
          if (is_inside) block.entries.push_back({i, j, value});
          if (owner == rank()) own.push_back(value);
        };
        const Form form = forms_[member / count];
        for (int outer = 0; outer < rows; ++outer) {
          for (int inner = 0; inner < (form == Form::band ? lower + upper + 1 : rows); ++inner) {
            if (form == Form::dense) add(inner, outer);
            if (form == Form::band) add(outer - upper + inner, outer);
            if (form == Form::csr && is_in_arrow(outer, inner)) add(outer, inner);
          }
        }
        whole.append(block);
      }
    }
    PetscScalar* values = nullptr;
    ok(MatSheafBatchGetDeviceValues(matrix, &values));
    ok(SheafMemcpy(values, own.data(), own.size() * sizeof(double)));
    ok(MatSheafBatchRestoreDeviceValues(matrix, &values));
    return whole;
  }

  Held<Mat> matrix;

 private:
  static bool is_in_arrow(int i, int j) { return i == j || i == rows - 1 || j == rows - 1; }
  std::vector<Form> forms_;
};

const std::vector<Form> mixed{Form::band, Form::dense, Form::csr, Form::band};

TEST(DirectOnDevice, EachFormUnderEachStorage) {
  for (const auto& forms : {{Form::dense}, {Form::band}, {Form::csr}, mixed}) {
    for (const std::string option :
         {"storage auto", "storage dense", "storage band", "storage sparse", "factorization qr"}) {
      SCOPED_TRACE(option + " " + testing::PrintToString(forms));
      Batch batch(forms);
      batch.fill(1);
      const Held<KSP> solver = make_solver(batch.matrix, direct + "-pc_sheaflu_" + option);
      const Sparse entries = batch.fill(2);
      const Values b = random_values(entries.rows, 1);
      EXPECT_TRUE(close(solve(solver, b).x, direct_solution(entries, b), 1e-12));
      EXPECT_TRUE(close(solve(solver, b, {.transposed = true}).x, direct_solution(entries.transposed(), b), 1e-12));
      EXPECT_EQ(factored_members(solver).size(), entries.rows / rows);
      EXPECT_TRUE(contains(view_of(solver), "analyses: 1\n"));
    }
  }
}

TEST(DirectOnDevice, NothingIsCopiedToTheHost) {
  for (const std::string method : {"preonly", "sheafbcgs"}) {
    Batch batch(mixed);
    const Values b = random_values(batch.fill(1).rows, 1);
    const Held<KSP> solver = make_solver(batch.matrix, "-pc_type sheaflu -ksp_type " + method);
    Held<Vec> x;
    Held<Vec> right;
    ok(MatCreateVecs(batch.matrix, x.address(), right.address()));
    assign(right, b);
    move_to_device(right);
    const auto copies = [] { return vector_transfers() + count_of("SheafMatToHost") + count_of("MatConvert"); };
    const int before = copies();
    const Sparse entries = batch.fill(2);
    ok(KSPSolve(solver, right, x));
    EXPECT_EQ(copies(), before) << method;
    EXPECT_TRUE(close(values_of(x), direct_solution(entries, b), 1e-12)) << method;
  }
}

TEST(DirectOnDevice, ASingularMemberIsNamedAndHarmsNoOther) {
  Batch batch(mixed);
  const Sparse healthy = batch.fill(1);
  const Values b = random_values(healthy.rows, 1);
  const Held<KSP> solver = make_solver(batch.matrix, direct);
  Values expected = solve(solver, b).x;
  std::fill_n(expected.begin() + 12 * rows, rows, NAN);
  batch.fill(1, 12);
  const Solved solved = solve(solver, b);
  EXPECT_EQ(solved.reason, KSP_DIVERGED_PC_FAILED);
  EXPECT_TRUE(close(solved.x, expected, 0));
  EXPECT_TRUE(contains(factor_failure(solver), "member 12 (7 rows from row 84)"));
}

TEST(DirectOnDevice, ValuesThatAreLentOutAreRejected) {
  Batch batch(mixed);
  batch.fill(1);
  const Held<KSP> solver = make_solver(batch.matrix, direct);
  PetscScalar* values = nullptr;
  ok(MatSheafBatchGetDeviceValues(batch.matrix, &values));
  ok(PCSheafLUSetStorage(pc_of(solver), PC_SHEAFLU_STORAGE_BAND));
  EXPECT_NE(error_of([&] { return KSPSetUpOnBlocks(solver); }).code, 0);
  ok(MatSheafBatchRestoreDeviceValues(batch.matrix, &values));
  ok(KSPSetUpOnBlocks(solver));
}

}  // namespace
}  // namespace sheaf::test
