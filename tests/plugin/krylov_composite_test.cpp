// MATNEST and MATKAIJ are solved member by member, as the matrices that they stand for.
#include "tests/plugin/batch_matrix_support.hpp"
#include "tests/plugin/krylov_support.hpp"

namespace sheaf::test {
namespace {

/// A matrix, and the entries that it should have.
struct Known {
  Held<Mat> matrix;
  Sparse entries;
};

Known known(MatType type, const Sparse& entries, Layout layout = {}) {
  return {make_matrix(type, entries, layout), entries};
}

struct Block {
  int row;
  int column;
  const Known* part;
};

/// `stride` scatters the rows, over other ranks too; with 1 they are numbered as PETSc would. There must be a block on
/// each place of the diagonal, and those come first.
Known nest(int size, const std::vector<Block>& blocks, int stride = 1) {
  PetscInt own = 0;
  PetscInt all = 0;
  std::vector<PetscInt> counts(size);
  for (int k = 0; k < size; ++k) {
    ok(MatGetLocalSize(blocks[k].part->matrix, &counts[k], nullptr));
    own += counts[k];
    all += blocks[k].part->entries.rows;
  }
  const std::vector<PetscInt> owned = from_all_ranks(&own, 1);
  PetscInt next = std::accumulate(owned.begin(), owned.begin() + rank(), 0);
  std::vector<Held<IS>> lists(size);
  std::vector<std::vector<PetscInt>> places;
  for (int k = 0; k < size; ++k) {
    std::vector<PetscInt> rows(counts[k]);
    for (PetscInt& row : rows) row = next++ * stride % all;
    ok(ISCreateGeneral(PETSC_COMM_WORLD, counts[k], rows.data(), PETSC_COPY_VALUES, lists[k].address()));
    places.push_back(from_all_ranks(rows.data(), counts[k]));
  }
  Known result{{}, {int(all), int(all)}};
  std::vector<Mat> table(std::size_t(size) * size);
  for (const auto& [i, j, part] : blocks) {
    table[i * size + j] = part->matrix;
    for (const auto& [row, column, value] : part->entries.entries) {
      result.entries.entries.push_back({int(places[i][row]), int(places[j][column]), value});
    }
  }
  const std::vector<IS> handles(lists.begin(), lists.end());
  ok(MatCreateNest(PETSC_COMM_WORLD, size, handles.data(), size, handles.data(), table.data(),
                   result.matrix.address()));
  return result;
}

/// S and T are 2 x 2, by columns, or empty.
Sparse kronecker_entries(const Sparse& a, const Values& s, const Values& t) {
  Sparse result{2 * a.rows, 2 * a.rows};
  const auto add = [&](const Sparse& left, const Values& right) {
    for (const auto& [row, column, value] : left.entries) {
      for (int k = 0; k < std::ssize(right); ++k) {
        if (right[k] != 0) result.entries.push_back({2 * row + k % 2, 2 * column + k / 2, value * right[k]});
      }
    }
  };
  add(identity(a.rows), s);
  add(a, t);
  return result;
}

Known kronecker(const Known& a, const Values& s, const Values& t) {
  Known result{{}, kronecker_entries(a.entries, s, t)};
  ok(MatCreateKAIJ(a.matrix, 2, 2, s.empty() ? nullptr : s.data(), t.empty() ? nullptr : t.data(),
                   result.matrix.address()));
  return result;
}

const std::string method = "-ksp_type sheafgmres" + without_fallback;

/// With each preconditioner, the same members and iterations as for the AIJ matrix of the same entries.
void expect_as_aij(const Known& a) {
  Layout layout;
  ok(MatGetLocalSize(a.matrix, &layout.local_rows, &layout.local_columns));
  ok(MatGetBlockSize(a.matrix, &layout.block_size));
  const Held<Mat> plain = make_matrix(MATAIJ, a.entries, layout);
  const Values b = random_values(a.entries.rows, 1);
  const std::pair<const char*, const char*> preconditioners[] = {{"", "-pc_type none"},
                                                                 {"-pc_type ilu", "-pc_type bjacobi"},
                                                                 {"-pc_type bjacobi", "-pc_type bjacobi"},
                                                                 {"-pc_type sor", "-pc_type sor"},
                                                                 {"-pc_type pbjacobi", "-pc_type pbjacobi"}};
  for (const auto& [own, same] : preconditioners) {
    const Held<KSP> solver = make_solver(a.matrix, method + own);
    const Solved solved = solve(solver, b);
    EXPECT_TRUE(solves(solved, a.entries, b)) << own;
    EXPECT_TRUE(is_in_kernel(solver)) << own;
    EXPECT_NEAR(solved.iterations, solve(make_solver(plain, method + same), b).iterations, 1) << own;
  }
  const Held<KSP> transposing = make_solver(a.matrix, method + "-pc_type ilu");
  EXPECT_TRUE(solves(solve(transposing, b, {.transposed = true}), a.entries.transposed(), b));
  EXPECT_TRUE(close(solve(make_solver(a.matrix, direct), b).x, direct_solution(a.entries, b), 1e-10));
}

/// A change must show in the next solve of either kind; without one, nothing is read again.
class Watcher {
 public:
  explicit Watcher(const Known& a)
      : iterative_(make_solver(a.matrix, method + "-pc_type ilu")), direct_(make_solver(a.matrix, direct)) {
    expect(a.entries);
  }

  void expect(const Sparse& entries, bool shows_to_direct = true) const {
    const Values b = random_values(entries.rows, 1);
    for (const bool again : {false, true}) {
      const int before = count_of("SheafKSPSetUp") + count_of("SheafPCSetUp");
      EXPECT_TRUE(solves(solve(iterative_, b), entries, b));
      EXPECT_TRUE(solves(solve(iterative_, b, {.transposed = true}), entries.transposed(), b));
      const double residual = relative_residual(entries, solve(direct_, b).x, b);
      EXPECT_TRUE(residual < 1e-12 || !shows_to_direct) << residual;
      EXPECT_EQ(count_of("SheafKSPSetUp") + count_of("SheafPCSetUp") == before, again);
    }
  }

 private:
  Held<KSP> iterative_;
  Held<KSP> direct_;
};

TEST(CompositeKrylov, NestOfEveryKindOfBlock) {
  const Known aij = known(MATAIJSHEAF, batch({5, 7}, false));
  const Known baij = known(MATBAIJ, blocked(grid(2, 2, 1), 2), {.block_size = 2});
  const Known sbaij = known(MATSBAIJ, grid(3, 3));
  const Known stages = kronecker(known(MATAIJ, grid(2, 2, 1)), {1, 0, 0, 2}, {1, 0, 0, 1});
  const Known inner = nest(2, {{0, 0, &sbaij}, {1, 1, &stages}});
  Described declared = filled_batch(1);
  const Known members{std::move(declared.matrix), declared.entries};
  Known full{{}, dense({{4, 1, 2}, {-1, 5, 1}, {2, 1, 6}})};
  ok(MatConvert(make_matrix(MATAIJ, full.entries), MATDENSE, MAT_INITIAL_MATRIX, full.matrix.address()));
  expect_as_aij(nest(5, {{0, 0, &aij}, {1, 1, &baij}, {2, 2, &inner}, {3, 3, &members}, {4, 4, &full}}));
}

TEST(CompositeKrylov, NestWithInterleavedIndexSets) {
  const Known first = known(MATAIJ, grid(4, 3, 1));
  const Known second = known(MATAIJ, batch({6, 5}, false));
  const Known inner = nest(2, {{0, 0, &first}, {1, 1, &second}}, 7);
  expect_as_aij(inner);
  expect_as_aij(nest(2, {{0, 0, &second}, {1, 1, &inner}}, 5));
}

TEST(CompositeKrylov, NestKeepsItsCouplings) {
  const Known first = known(MATAIJ, batch({6, 5}, false));
  const Known second = known(MATAIJ, batch({4, 3}, false));
  const Known coupling = known(MATAIJ, {11, 7, {{1, 6, 0.5}}});
  const Known a = nest(2, {{0, 0, &first}, {1, 1, &second}, {0, 1, &coupling}});
  expect_as_aij(a);
  const Values b = random_values(18, 1);
  EXPECT_TRUE(solves(solve(make_solver(a.matrix, method + "-pc_type fieldsplit"), b), a.entries, b));
}

TEST(CompositeKrylov, NestedVectors) {
  const Known first = known(MATAIJSHEAF, grid(4, 3, 1));
  const Known second = known(MATAIJ, batch({6, 5}, false));
  const Known a = nest(2, {{0, 0, &first}, {1, 1, &second}});
  ok(MatNestSetVecType(a.matrix, VECNEST));
  const Values b = random_values(23, 1);
  for (const char* preconditioner : {"-pc_type ilu", "-pc_type fieldsplit", "-pc_type sheaflu"}) {
    const Held<KSP> solver = make_solver(a.matrix, method + preconditioner);
    EXPECT_TRUE(solves(solve(solver, b), a.entries, b)) << preconditioner;
    EXPECT_TRUE(solves(solve(solver, b, {.guess = b}), a.entries, b)) << preconditioner;
  }
}

TEST(CompositeKrylov, NestWithAShellIsOneOperator) {
  const Known first = known(MATAIJ, grid(4, 3, 1));
  Known hidden{{}, first.entries.transposed()};
  ok(MatCreateTranspose(first.matrix, hidden.matrix.address()));
  const Known a = nest(2, {{0, 0, &first}, {1, 1, &hidden}});
  const Values b = random_values(24, 1);
  const Solved solved = solve(make_solver(a.matrix, method), b);
  EXPECT_EQ(solved.members.size(), 1);
  EXPECT_LE(relative_residual(a.entries, solved.x, b), 1e-10);
}

TEST(CompositeKrylov, ChangesInTheBlocksOfANestAreNoticed) {
  Known first = known(MATAIJ, batch({6, 5}, false));
  Known second = known(MATBAIJ, blocked(grid(2, 2, 1), 2), {.block_size = 2});
  const auto whole = [&] { return nest(2, {{0, 0, &first}, {1, 1, &second}}); };
  const Known a = whole();
  const Watcher watcher(a);
  ok(MatScale(second.matrix, 3));
  second.entries = Sparse{}.append(second.entries, 3);
  watcher.expect(whole().entries);
  add_entries(first.matrix, {11, 11, {{0, 10, 0.5}}});
  first.entries.entries.push_back({0, 10, 0.5});
  watcher.expect(whole().entries);
  first = known(MATAIJ, batch({3, 4, 4}, false));
  ok(MatNestSetSubMat(a.matrix, 0, 0, first.matrix));
  watcher.expect(whole().entries);
}

TEST(CompositeKrylov, WritesToTheArrayOfABlockMatrixAreNoticed) {
  const Known a = known(MATBAIJ, blocked(identity(6), 2), {.block_size = 2});
  const Watcher watcher(a);
  Mat own = nullptr;
  PetscScalar* values = nullptr;
  ok(MatGetDiagonalBlock(a.matrix, &own));
  ok(MatSeqBAIJGetArray(own, &values));
  if (rank() == 0) values[0] += 1;
  ok(MatSeqBAIJRestoreArray(own, &values));
  Sparse changed = a.entries;
  changed.entries.push_back({0, 0, 1});
  watcher.expect(changed, false);
}

TEST(CompositeKrylov, UnassembledBlockIsAnError) {
  const Known part = known(MATAIJ, grid(3, 3));
  const Known a = nest(1, {{0, 0, &part}});
  const Held<KSP> solver = make_solver(a.matrix, method);
  if (rank() == 0) ok(MatSetValue(part.matrix, 0, 0, 1, ADD_VALUES));
  Held<Vec> x;
  Held<Vec> b;
  ok(MatCreateVecs(a.matrix, x.address(), b.address()));
  EXPECT_TRUE(contains(error_of([&] { return KSPSolve(solver, b, x); }).message, "not assembled"));
}

TEST(CompositeKrylov, KroneckerSums) {
  const Known a = known(MATAIJ, Sparse{}.append(grid(3, 3, 1)).append(dominant(5, 1, false)));
  const Values full{2, 0.5, -0.25, 3};
  const Values diagonal{1, 0, 0, 2};
  const Values unit{1, 0, 0, 1};
  const std::pair<Values, Values> factors[] = {
      {full, diagonal}, {diagonal, diagonal}, {diagonal, unit},           {full, {}},
      {{}, full},       {{}, unit},           {diagonal, {1, 0.25, 0, 1}}};
  for (const auto& [s, t] : factors) expect_as_aij(kronecker(a, s, t));
  // Here only the values tell an identity from an absent T.
  for (const Values& t : {unit, Values{}}) expect_as_aij(kronecker(known(MATAIJ, identity(5)), full, t));
}

TEST(CompositeKrylov, ChangesInAKroneckerSumAreNoticed) {
  Known part = known(MATAIJ, grid(3, 3, 1));
  Values s{1, 0, 0, 2};
  Values t{1, 0, 0, 1};
  const Known a = kronecker(part, s, t);
  const Watcher watcher(a);
  s[1] = 0.5;
  ok(MatKAIJSetS(a.matrix, 2, 2, s.data()));
  watcher.expect(kronecker_entries(part.entries, s, t));
  ok(MatKAIJSetT(a.matrix, 2, 2, nullptr));
  watcher.expect(kronecker_entries(part.entries, s, {}));
  t[3] = 3;
  ok(MatKAIJSetT(a.matrix, 2, 2, t.data()));
  watcher.expect(kronecker_entries(part.entries, s, t));
  ok(MatScale(part.matrix, 2));
  watcher.expect(kronecker_entries(Sparse{}.append(part.entries, 2), s, t));
}

}  // namespace
}  // namespace sheaf::test
