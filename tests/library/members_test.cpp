// Finding members and their patterns, against a plain search, where patterns repeat and almost repeat.
#include <set>

#include "solvers/member_patterns.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

/// Runs of equal blocks, which may be empty, interleaved or triangular; and a few entries moved to any column.
Csr nearly_repeating(std::uint32_t seed, Index longest_run) {
  std::mt19937 random(seed);
  std::vector<Csr> blocks;
  for (int run = 0; run < 6; ++run) {
    const Index rows = 1 + Index(random() % 7);
    const Index longest_row = Index(random() % 5);
    const auto length = [&](Index) { return Index(random() % (longest_row + 1)); };
    const Csr block = random_matrix(rows, rows, length, random);
    blocks.insert(blocks.end(), 1 + random() % longest_run, block);
  }
  Csr matrix = problems::block_diagonal(blocks, Index(blocks.size()));
  for (std::uint32_t moved = 0; moved < seed % 4 && !matrix.values.empty(); ++moved) {
    Index& column = matrix.column_indices[random() % matrix.values.size()];
    column = Index(moved == 0 ? (column + 1) % matrix.rows() : random() % matrix.rows());
  }
  return matrix;
}

void expect_members(const Csr& matrix, std::uint32_t seed) {
  const auto [first, end] = own_range(matrix.rows(), seed);
  const RowBlock block = split_rows(problems::rows_of(matrix, first, end), first, end - first);
  const Members members = find_members(world(), block);

  std::vector<std::tuple<Offset, Offset, std::vector<Index>>> spanning;
  auto own = spanning;
  const std::vector<Offset> rank_of = gather_all(std::vector<Offset>(end - first, world().rank()));
  for (std::vector<Index>& rows : search_members(matrix)) {
    std::ranges::sort(rows);
    std::vector<Index> here;
    for (const Index row : rows) {
      if (row >= first && row < end) here.push_back(row - first);
    }
    const bool spans = rank_of[rows.front()] != rank_of[rows.back()];
    if (spans || !here.empty()) (spans ? spanning : own).emplace_back(rows.front(), std::ssize(rows), here);
  }
  ASSERT_EQ(members.all_spanning(), std::ssize(spanning));
  if (spanning.size() > 1) std::erase_if(spanning, [](const auto& member) { return std::get<2>(member).empty(); });
  Values sizes;
  for (Index m = 0; m < members.spanning; ++m) sizes.push_back(Scalar(members.rows_of(m).size()));
  members.sum_spanning(world(), sizes);
  for (Index m = 0; m < members.spanning; ++m) EXPECT_EQ(sizes[m], Scalar(members.list[m].rows));
  ASSERT_EQ(members.spanning, std::ssize(spanning));
  ASSERT_EQ(members.count(), std::ssize(spanning) + std::ssize(own));
  for (Index m = 0; m < members.count(); ++m) {
    const std::vector<Index> rows(members.rows_of(m).begin(), members.rows_of(m).end());
    ASSERT_EQ(std::tuple(members.list[m].first_row, members.list[m].rows, rows),
              m < members.spanning ? spanning[m] : own[m - members.spanning]);
  }

  constexpr Index max_rows = 6;
  for (const Index block_size : {1, 2}) {
    std::set<Index> grouped;
    const std::vector<PatternGroup> groups = group_by_pattern(members, block.owned, max_rows, block_size);
    for (const PatternGroup& group : groups) {
      EXPECT_EQ(std::ranges::count(groups, group.pattern, &PatternGroup::pattern), 1);
      for (const Index member : group.members) {
        const auto rows = members.rows_of(member);
        MemberPattern expected{{0}, {}, {}};
        for (Index i = 0; i < std::ssize(rows); ++i) {
          if (block_size > 1 && (i == 0 || rows[i] / 2 != rows[i - 1] / 2)) expected.block_starts.push_back(i);
          for (const Index column : CsrView(block.owned).columns_of(rows[i])) {
            expected.columns.push_back(Index(std::ranges::find(rows, column) - rows.begin()));
          }
          expected.row_starts.push_back(Index(expected.columns.size()));
        }
        ASSERT_TRUE(group.pattern == expected) << "member " << member;
        grouped.insert(member);
      }
    }
    EXPECT_EQ(std::ssize(grouped),
              std::ranges::count_if(own, [](const auto& member) { return std::get<1>(member) <= max_rows; }));
  }
}

TEST(DistributedMembers, OfHalvesThatOnlyAnInnerEntryJoins) {
  constexpr Index rows = 10000;
  for (const Index bridged : {-1, 4, rows - 3}) {
    Csr matrix{.columns = rows, .column_indices = {}, .values = {}};
    for (Index row = 0; row < rows; ++row) {
      matrix.add(row, 1);
      if (row == bridged) matrix.add(row - 1, 1);
      matrix.add((row + 2) % rows, 1);
      matrix.end_row();
    }
    ASSERT_EQ(search_members(matrix).size(), bridged < 0 ? 2U : 1U);
    expect_members(matrix, 1);
  }
}

TEST(DistributedMembers, OfAGridThatIsWholeOrLacksOneRowsCouplings) {
  const Csr grid = problems::grid(22, 7);
  expect_members(grid, 2);
  for (const Index lone : {1, 4096, 4097, grid.rows() - 1}) {
    Csr matrix{.columns = grid.columns, .column_indices = {}, .values = {}};
    for (Index row = 0; row < grid.rows(); ++row) {
      for (const Index column : CsrView(grid).columns_of(row)) {
        if ((row == lone) == (column == lone)) matrix.add(column, 1);
      }
      matrix.end_row();
    }
    expect_members(matrix, 2);
  }
}

TEST(DistributedMembers, OfShortRunsOfPatterns) {
  for (std::uint32_t seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    expect_members(nearly_repeating(seed, 40), seed);
  }
}

TEST(DistributedMembers, OfALongRunWithOneEntryMoved) {
  const std::vector<Csr> kinds{problems::band(6, 5, 1)};
  const Csr batch = problems::block_diagonal(kinds, 12000);
  for (const Index entry : {300001, 431999}) {
    Csr matrix = batch;
    matrix.column_indices[entry] -= 6;
    expect_members(matrix, 1);
  }
}

}  // namespace
}  // namespace sheaf::test
