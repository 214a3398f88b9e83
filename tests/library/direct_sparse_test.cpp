// DirectSolver's sparse members: fixed pivot orders, permutations and scalings.
#include <numeric>

#include "tests/library/direct_support.hpp"

namespace sheaf::test {
namespace {

const std::vector<Index> none;
constexpr Index rows = 12;

bool holds_the_rows() { return world().rank() == world().size() - 1; }

Csr sparse_batch(Index count, bool symmetric = false) {
  std::vector<Csr> members;
  for (Index member = 0; member < count; ++member) members.push_back(dominant_matrix(rows, 4, symmetric, 1, member));
  return joined(members);
}

void set_diagonal(Csr& matrix, Index member, Scalar value) {
  for (Index row = member * rows; row < (member + 1) * rows; ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      if (matrix.column_indices[k] == row && row % 3 == 0) matrix.values[k] = value;
    }
  }
}

/// The same order within each member.
std::vector<Index> orders(Index count, std::uint32_t seed) {
  std::vector<Index> order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937(seed));
  std::vector<Index> all;
  for (Index row = 0; row < count * rows && holds_the_rows(); ++row)
    all.push_back(row / rows * rows + order[row % rows]);
  return all;
}

TEST(DirectSparse, OnlyMembersWithAnUnstableOrderAreRedone) {
  const Csr stable = sparse_batch(11, true);
  Csr unstable = stable;
  set_diagonal(unstable, 3, 1e-14);
  set_diagonal(unstable, 10, 0);
  for (const Ordering ordering : {Ordering::minimum_degree, Ordering::natural}) {
    Direct direct({.storage = Storage::sparse, .ordering = ordering}, on_last_rank);
    for (const bool is_stable : {true, false, true}) {
      EXPECT_EQ(direct.check(is_stable ? stable : unstable), none);
      std::vector<Offset> redone;
      for (const DirectReport& report : direct.reports()) {
        if (report.redone) redone.push_back(report.first_row / rows);
        EXPECT_EQ(report.storage == Storage::sparse, !report.redone);
      }
      EXPECT_EQ(redone, is_stable ? std::vector<Offset>{} : std::vector<Offset>({3, 10}));
    }
    EXPECT_EQ(direct.solver.analyses(), 1);
  }
}

TEST(DirectSparse, GrowthFromModeratePivotsIsCaught) {
  // No multiplier exceeds 10, but the last column grows elevenfold at each step.
  constexpr Index size = 14;
  std::vector<Values> entries(size, Values(size));
  for (Index row = 0; row < size; ++row) {
    for (Index column = 0; column < row; ++column) entries[row][column] = -1 + 0.01 * problems::uniform(row + column);
    entries[row][row] = 0.1;
    entries[row][size - 1] = 1 - 0.1 * problems::uniform(row);
  }
  Direct direct({.storage = Storage::sparse, .ordering = Ordering::natural}, on_last_rank);
  EXPECT_EQ(direct.check(from_dense(entries)), none);
}

TEST(DirectSparse, DiagonalsThatAreNotStored) {
  const Csr saddle = from_dense({{0, 0, 1, 2, 0}, {0, 0, 0, 1, 3}, {1, 0, 4, 1, 0}, {2, 1, 1, 5, 1}, {0, 3, 0, 1, 6}});
  const Csr cycle = from_dense({{0, 2, 0, 0}, {0, 0, 3, 0}, {0, 0, 0, 4}, {5, 0, 0, 0}});
  for (const Storage storage : all_storages) {
    EXPECT_EQ(Direct({storage}).check(joined({saddle, cycle, saddle, cycle})), none);
  }
}

TEST(DirectSparse, BadlyScaledRowsAndColumnsAreEquilibrated) {
  Csr matrix = sparse_batch(5);
  const auto unit = [](Index k) { return std::pow(10.0, k * 7 % 11 - 5); };
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) matrix.values[k] *= unit(row);
  }
  Direct direct({Storage::sparse}, on_last_rank);
  EXPECT_EQ(direct.check(matrix), none);
  EXPECT_EQ(direct.solver.summary().redone, 0);
  const Scalings scalings = direct.solver.scalings();
  for (Index row = 0; row < std::ssize(scalings.rows); ++row) {
    Scalar largest = 0;
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      const Scalar entry = scalings.rows[row] * matrix.values[k] * scalings.columns[matrix.column_indices[k]];
      largest = std::max(largest, std::fabs(entry));
    }
    EXPECT_TRUE(largest > 0.2 && largest < 5) << "row " << row << " has " << largest;
  }

  Direct plain({.storage = Storage::sparse, .equilibrate = false}, on_last_rank);
  EXPECT_EQ(plain.check(matrix), none);
  EXPECT_EQ(plain.solver.scalings().rows, Values(holds_the_rows() ? matrix.rows() : 0, 1));
}

TEST(DirectSparse, SuppliedPermutationsAreUsedAndReadBack) {
  const Csr matrix = sparse_batch(3, true);
  for (const Factorization factorization : {Factorization::lu, Factorization::cholesky}) {
    Direct direct({Storage::sparse, factorization}, on_last_rank);
    direct.factor(matrix);
    const Permutations own = direct.solver.permutations();
    EXPECT_TRUE(std::ranges::is_permutation(own.rows, orders(3, 1)));

    direct.solver.set_permutations({orders(3, 1), {}});
    EXPECT_EQ(direct.check(matrix), none);
    EXPECT_EQ(direct.solver.summary().redone, 0);
    EXPECT_EQ(direct.solver.permutations().rows, orders(3, 1));
    EXPECT_EQ(direct.solver.permutations().columns, orders(3, 1));

    direct.solver.set_permutations({});
    EXPECT_EQ(direct.check(matrix), none);
    EXPECT_EQ(direct.solver.permutations().rows, own.rows);
  }
}

TEST(DirectSparse, SuppliedRowOrderRestoresAHiddenDiagonal) {
  // Row k of a dominant member moves to row order[k].
  const Csr member = dominant_matrix(rows, 4, true, 1, 1);
  const std::vector<Index> order{3, 4, 5, 6, 7, 8, 9, 10, 11, 0, 1, 2};
  const Csr matrix = [&] {
    Csr moved;
    moved.columns = rows;
    for (Index row = 0; row < rows; ++row) {
      const Index from = (row + 9) % rows;
      for (Index k = member.row_starts[from]; k < member.row_starts[from + 1]; ++k) {
        moved.add(member.column_indices[k], member.values[k]);
      }
      moved.end_row();
    }
    return moved;
  }();
  std::vector<Index> natural(rows);
  std::iota(natural.begin(), natural.end(), 0);
  Direct direct({.storage = Storage::sparse, .pivot = false}, on_last_rank);
  const Permutations given = holds_the_rows() ? Permutations{order, natural} : Permutations{};
  direct.solver.set_permutations(given);
  EXPECT_EQ(direct.check(matrix), none);
  EXPECT_EQ(direct.solver.permutations().rows, given.rows);
  EXPECT_EQ(direct.solver.permutations().columns, given.columns);
}

TEST(DirectSparse, MembersOfOnePatternMayHaveDifferentPermutations) {
  std::vector<Index> mixed = orders(2, 1);
  if (holds_the_rows()) std::reverse(mixed.begin() + rows, mixed.end());
  Direct direct({Storage::sparse}, on_last_rank);
  direct.solver.set_permutations({{}, mixed});
  EXPECT_EQ(direct.check(sparse_batch(2)), none);
  EXPECT_EQ(direct.solver.permutations().rows, mixed);
}

TEST(DirectSparse, SuppliedScalingsAreUsedAndReadBack) {
  const Csr matrix = sparse_batch(3);
  Values factors = random_vector(holds_the_rows() ? matrix.rows() : 0, 1);
  for (Scalar& factor : factors) factor += 3;
  const Values ones(factors.size(), 1);
  const Values reversed(factors.rbegin(), factors.rend());
  Direct direct({Storage::sparse}, on_last_rank);
  for (const Scalings& given : {Scalings{factors, reversed}, Scalings{factors, {}}, Scalings{{}, factors}}) {
    direct.solver.set_scalings(given);
    EXPECT_EQ(direct.check(matrix), none);
    EXPECT_EQ(direct.solver.scalings().rows, given.rows.empty() ? ones : given.rows);
    EXPECT_EQ(direct.solver.scalings().columns, given.columns.empty() ? ones : given.columns);
  }
}

TEST(DirectSparse, BadPermutationsAndScalingsAreRefusedOnAllRanks) {
  const Csr matrix = sparse_batch(2);
  Direct direct({Storage::sparse}, on_last_rank);
  const auto is_refused = [&] { return !error_of([&] { direct.factor(matrix); }).empty(); };
  using Spoil = void (*)(std::vector<Index>&);
  for (const Spoil spoil : std::initializer_list<Spoil>{
           [](auto& list) { list.pop_back(); }, [](auto& list) { list[0] = list[1]; }, [](auto& list) { list[0] = -1; },
           [](auto& list) { list[0] = 1 << 30; }, [](auto& list) { std::swap(list[0], list[rows]); }}) {
    std::vector<Index> list = orders(2, 1);
    if (holds_the_rows()) spoil(list);
    direct.solver.set_permutations({list, orders(2, 1)});
    EXPECT_TRUE(is_refused());
    direct.solver.set_permutations({orders(2, 1), list});
    EXPECT_TRUE(is_refused());
  }
  direct.solver.set_permutations({});
  for (const Scalar bad : {0.0, Scalar(NAN), Scalar(INFINITY), 1.0}) {
    Values factors(holds_the_rows() ? 2 * rows - (bad == 1 ? 1 : 0) : 0, 2);
    if (holds_the_rows()) factors[5] = bad;
    direct.solver.set_scalings({{}, factors});
    EXPECT_TRUE(is_refused()) << bad;
  }
  direct.solver.set_scalings({});
  EXPECT_EQ(direct.check(matrix), none);
}

}  // namespace
}  // namespace sheaf::test
