// IluSolver, against dense factors in long double.
#include <map>
#include <numeric>

#include "solvers/ilu_solver.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

constexpr int exact = std::numeric_limits<int>::max();
constexpr IluOrder orders[] = {IluOrder::natural, IluOrder::multicolour};

/// A square matrix, by rows.
struct Dense {
  int size;
  std::vector<long double> entries = std::vector<long double>(std::size_t(size) * size);

  long double& operator()(int i, int j) { return entries[i * size + j]; }
  long double operator()(int i, int j) const { return entries[i * size + j]; }

  void add_product(const Dense& left, const Dense& right, int sign) {
    for (int i = 0; i < size; ++i) {
      for (int j = 0; j < size; ++j) {
        for (int k = 0; k < size; ++k) (*this)(i, j) += sign * left(i, k) * right(k, j);
      }
    }
  }
};

Dense inverse(Dense a) {
  Dense result{a.size};
  for (int i = 0; i < a.size; ++i) result(i, i) = 1;
  for (int k = 0; k < a.size; ++k) {
    int best = k;
    for (int i = k; i < a.size; ++i) best = std::fabs(a(i, k)) > std::fabs(a(best, k)) ? i : best;
    for (Dense* part : {&result, &a}) {
      for (int j = 0; j < a.size; ++j) std::swap((*part)(k, j), (*part)(best, j));
    }
    for (int i = 0; i < a.size; ++i) {
      const long double multiplier = i == k ? 1 - 1 / a(k, k) : a(i, k) / a(k, k);
      for (Dense* part : {&result, &a}) {
        for (int j = 0; j < a.size; ++j) (*part)(i, j) -= multiplier * (*part)(k, j);
      }
    }
  }
  return result;
}

/// The product of the factors, as the textbook's right-looking elimination makes them, and how many entries they have.
std::pair<Csr, Offset> reference(const Csr& matrix, int size, const IluSettings& settings,
                                 const std::vector<Index>& colours) {
  const int count = matrix.rows() / size;
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (!colours.empty()) std::ranges::stable_sort(order, {}, [&](int row) { return colours[row]; });
  std::vector<int> place(count);
  for (int i = 0; i < count; ++i) place[order[i]] = i;

  std::vector blocks(count, std::vector(count, Dense{size}));
  std::vector levels(count, std::vector(count, Offset{exact} + 1));
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      const Index column = matrix.column_indices[k];
      blocks[place[row / size]][place[column / size]](row % size, column % size) += matrix.values[k];
      levels[place[row / size]][place[column / size]] = 0;
    }
  }
  const auto is_kept = [&](int i, int j) { return levels[i][j] <= settings.levels; };
  const auto for_each_update = [&](int k, const auto& update) {
    for (int i = k + 1; i < count; ++i) {
      for (int j = k + 1; is_kept(i, k) && j < count; ++j) {
        if (is_kept(k, j)) update(i, j);
      }
    }
  };
  for (int k = 0; k < count; ++k)
    for_each_update(k, [&](int i, int j) { levels[i][j] = std::min(levels[i][j], levels[i][k] + levels[k][j] + 1); });

  auto product = blocks;
  for (int k = 0; k < count; ++k) {
    const Dense weight = inverse(blocks[k][k]);
    // What is subtracted from the factors comes back in their product. What is dropped is added to it.
    for_each_update(k, [&](int i, int j) {
      Dense multiplier{size};
      multiplier.add_product(blocks[i][k], weight, 1);
      const bool is_applied = settings.diagonal_only ? i == j : is_kept(i, j);
      (is_applied ? blocks : product)[i][j].add_product(multiplier, blocks[k][j], is_applied ? -1 : 1);
    });
  }
  std::pair<Csr, Offset> result;
  result.first.columns = matrix.columns;
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (Index column = 0; column < matrix.columns; ++column) {
      const int i = place[row / size];
      const int j = place[column / size];
      result.first.add(column, Scalar(product[i][j](row % size, column % size)));
      result.second += is_kept(i, j) ? 1 : 0;
    }
    result.first.end_row();
  }
  return result;
}

Values solve(IluSolver& solver, const Values& b, bool transposed = false) {
  const Array<Scalar> x = on_device(Values(b.size(), NAN));
  solver.apply(on_device(b).data(), x.data(), transposed);
  return x.to_host();
}

void expect_inverse_of(const Csr& matrix, IluSolver& solver, bool transposed = false) {
  const Values x = random_vector(matrix.rows(), 1);
  EXPECT_TRUE(are_close(solve(solver, reference_product(matrix, x, transposed), transposed), x, 1e-12));
}

void expect_factors_of(const Csr& matrix, int size, IluSolver& solver, bool also_transposed = false) {
  ASSERT_EQ(describe_failure(solver.summary()), "");
  const auto [product, entries] = reference(matrix, size, solver.settings(), solver.row_colours());
  EXPECT_EQ(solver.summary().factor_entries, entries);
  expect_inverse_of(product, solver);
  if (also_transposed) expect_inverse_of(product, solver, true);
}

/// Unsymmetric in pattern, with incomplete blocks, of which those on the diagonal need pivoting.
Csr blocked_matrix(Index block_rows, int size, Index per_row, std::uint32_t pattern_seed, std::uint32_t seed) {
  const Csr blocks = dominant_matrix(block_rows, per_row, false, pattern_seed, seed);
  if (size == 1) return Csr(blocks);
  std::mt19937 random(seed);
  Csr matrix;
  matrix.columns = block_rows * size;
  for (Index row = 0; row < matrix.columns; ++row) {
    for (Index k = blocks.row_starts[row / size]; k < blocks.row_starts[row / size + 1]; ++k) {
      for (int j = 0; j < size; ++j) {
        const Index column = blocks.column_indices[k] * size + j;
        const bool is_large = column / size == row / size && j == (row + 1) % size;
        if (!is_large && (column == row || (row + 2 * column) % 5 == 0)) continue;
        matrix.add(column, blocks.values[k] * (is_large ? 2 : (problems::uniform(random()) - 0.5) / size));
      }
    }
    matrix.end_row();
  }
  return matrix;
}

/// With each row's tiles in descending order, if they are not to be sorted.
Csr as_tiles(const Csr& matrix, int size, bool is_sorted) {
  Csr tiles;
  tiles.columns = matrix.columns / size;
  for (Index first = 0; first < matrix.rows(); first += size) {
    std::map<Index, Values> found;
    for (Index row = first; row < first + size; ++row) {
      for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
        const Index column = matrix.column_indices[k];
        Values& tile = found.try_emplace(column / size * (is_sorted ? 1 : -1), size * size).first->second;
        tile[row - first + column % size * size] = matrix.values[k];
      }
    }
    for (const auto& [column, tile] : found) {
      tiles.column_indices.push_back(std::abs(column));
      tiles.values.insert(tiles.values.end(), tile.begin(), tile.end());
    }
    tiles.end_row();
  }
  return tiles;
}

Scalar& entry(Csr& matrix, Index row, Index column) {
  const auto columns = CsrView(matrix).columns_of(row);
  return matrix.values[matrix.row_starts[row] + (std::ranges::find(columns, column) - columns.begin())];
}

Offset failed_row(const Csr& matrix, IluSettings settings = {}, int block_size = 1) {
  return IluSolver(device(), {}, settings).set_matrix({{matrix}, block_size}).failed_row;
}

TEST(Ilu, EachLevelOrderAndBlockSizeGivesTheReferenceFactors) {
  for (const int size : {1, 2, 3, 4, 5, 7}) {
    const Index rows = size == 1 ? (is_slow() ? 24 : 90) : is_slow() ? 7 : 20;
    const Csr matrix = blocked_matrix(rows, size, 5, size, 1);
    for (const IluOrder order : orders) {
      for (const int levels : {-1, 0, 1, 2, exact}) {
        SCOPED_TRACE(testing::Message() << size << " " << int(order) << " " << levels);
        IluSolver solver(device(), {}, {std::max(levels, 0), order, levels < 0});
        solver.set_matrix({{matrix}, size});
        expect_factors_of(matrix, size, solver, !is_slow() || levels == 1);
        if (levels == exact) expect_inverse_of(matrix, solver);
        EXPECT_EQ(solver.colours() > 1, order == IluOrder::multicolour);
      }
    }
  }
}

TEST(Ilu, GridsWithManyRowsInALevelGiveTheReferenceFactorsAndRepeatToTheBit) {
  for (const auto& [points, size] : {std::pair{7, 1}, {27, 1}, {27, 3}}) {
    const Csr matrix = problems::grid((is_slow() ? 5 : 6) - size / 2 * 2, points, size);
    for (const IluOrder order : orders) {
      IluSolver solver(device(), {}, {points == 7 ? 1 : 0, order});
      solver.set_matrix({{matrix}, size});
      expect_factors_of(matrix, size, solver);
      const Values b = random_vector(matrix.rows(), 2);
      const Values first = solve(solver, b);
      solver.set_matrix({{matrix}, size});
      EXPECT_EQ(solve(solver, b), first);
    }
  }
}

TEST(Ilu, WideLevelsOfUnlikeRowsAreFactoredExactlyWhereNothingIsDropped) {
  // Wide levels give a GPU's rows few lanes each, so that a group of lanes has rows of several lengths and levels.
  const Csr kinds[] = {problems::band(4, 1, 1), problems::band(6, 5, 2), problems::band(2, 1, 3)};
  const Csr matrix = problems::block_diagonal(kinds, is_slow() ? 101 : 15'001);
  for (const int size : {1, 2}) {
    IluSolver solver(device(), {});
    solver.set_matrix({{matrix}, size});
    expect_inverse_of(matrix, solver);
  }
}

TEST(Ilu, TheDiagonalVariantKeepsTheMatrixOwnTriangles) {
  // The pivots are 2, 3 - 1 * 2 / 2 and 6 - 4 * 1 / 2 - 2 * 1 / 2.
  const Csr matrix = from_dense({{2, 2, 1}, {1, 3, 1}, {4, 2, 6}});
  IluSolver solver(device(), {}, {.diagonal_only = true});
  solver.set_matrix({{matrix}});
  expect_inverse_of(from_dense({{2, 2, 1}, {1, 3, 1.5}, {4, 6, 6}}), solver);
}

TEST(Ilu, TilesUnsortedRowsAndDeviceMatricesGiveTheSameFactors) {
  const int size = 3;
  const Csr matrix = blocked_matrix(6, size, 4, 1, 1);
  Csr untidy;
  untidy.columns = matrix.columns;
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (int repeat = 0; repeat < 2; ++repeat) {
      for (Index k = matrix.row_starts[row + 1] - 1; k >= matrix.row_starts[row]; --k)
        untidy.add(matrix.column_indices[k], matrix.values[k] / 2);
    }
    untidy.end_row();
  }
  for (const IluOrder order : orders) {
    IluSolver solver(device(), {}, {1, order});
    for (const bool is_sorted : {true, false}) {
      solver.set_matrix({{as_tiles(matrix, size, is_sorted)}, size, size});
      expect_factors_of(matrix, size, solver);
    }
    solver.set_matrix({{untidy}, size});
    expect_factors_of(matrix, size, solver);
    solver.set_matrix(DeviceCsr(device(), matrix), size);
    const Csr changed = blocked_matrix(6, size, 4, 1, 2);
    solver.set_values(DeviceCsr(device(), changed));
    expect_factors_of(changed, size, solver);
    EXPECT_EQ(solver.analyses(), 4);
  }
}

TEST(Ilu, ColumnsAreSolvedAsSinglyAndInPlace) {
  for (const int size : {1, 2}) {
    const Csr matrix = blocked_matrix(6, size, 4, 1, 1);
    const Index rows = matrix.rows();
    const int columns = 5;
    IluSolver solver(device(), {}, {.order = IluOrder::multicolour});
    solver.set_matrix({{matrix}, size});
    for (const bool transposed : {false, true}) {
      const Values b = random_vector(columns * (rows + 1), 3);
      Values spaced(columns * (rows + 2), 7);
      Values in_place = b;
      const Array<Scalar> x = on_device(spaced);
      const Array<Scalar> both = on_device(b);
      for (int j = 0; j < columns; ++j) {
        const Values column = solve(solver, Values(&b[j * (rows + 1)], &b[j * (rows + 1) + rows]), transposed);
        std::ranges::copy(column, &spaced[j * (rows + 2)]);
        std::ranges::copy(column, &in_place[j * (rows + 1)]);
      }
      solver.apply({both.data(), x.data(), columns, rows + 1, rows + 2}, transposed);
      solver.apply({both.data(), both.data(), columns, rows + 1, rows + 1}, transposed);
      EXPECT_TRUE(are_close(x.to_host(), spaced));
      EXPECT_TRUE(are_close(both.to_host(), in_place));
    }
  }
}

TEST(Ilu, NewValuesKeepTheInspectionAndANewPatternDoesNot) {
  for (const IluSettings settings : {IluSettings{}, {0, IluOrder::multicolour}, {1}}) {
    IluSolver solver(device(), {}, settings);
    for (const std::uint32_t seed : {1, 2}) {
      const Csr matrix = blocked_matrix(10, 1, 4, 1, seed);
      solver.set_matrix({{matrix}});
      expect_factors_of(matrix, 1, solver, true);
      EXPECT_EQ(solver.analyses(), 1);
    }
    const Csr moved = permuted(blocked_matrix(10, 1, 4, 1, 1), {3, 1, 4, 0, 5, 9, 2, 6, 8, 7});
    solver.set_matrix({{moved}});
    expect_factors_of(moved, 1, solver, true);
    EXPECT_EQ(solver.analyses(), 2);
  }
}

TEST(Ilu, ARecordedApplyNeitherAllocatesNorChanges) {
  const Csr matrix = blocked_matrix(6, 2, 4, 1, 1);
  IluSolver solver(device(), {});
  solver.set_matrix({{matrix}, 2});
  const Values b = random_vector(matrix.rows(), 1);
  Array<Scalar> x = on_device(b);
  const std::size_t bytes = device().allocated_bytes();
  Recording recording;
  for (int repeat = 0; repeat < 3; ++repeat) {
    x.upload(b.data());
    device().replay(recording, [&] { solver.apply(x.data(), x.data()); });
    EXPECT_EQ(x.to_host(), solve(solver, b));
  }
  EXPECT_EQ(device().allocated_bytes(), bytes);
}

TEST(Ilu, KeepsLittleMoreThanOneCopyOfTheMatrix) {
  if (is_slow()) GTEST_SKIP() << "small grids have too few entries in a row";
  const Csr matrix = problems::grid(12, 27);
  for (const IluOrder order : orders) {
    const std::size_t before = device().allocated_bytes();
    IluSolver solver(device(), {}, {.order = order});
    solver.set_matrix({{matrix}});
    EXPECT_EQ(solver.device_bytes(), device().allocated_bytes() - before);
    EXPECT_LT(solver.device_bytes(), 1.3 * CsrView(matrix).bytes());
  }
}

/// Full in row and column `hub`, and otherwise diagonal.
Csr arrow(Index rows, Index hub) {
  Csr matrix;
  matrix.columns = rows;
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; row == hub && column < rows; ++column)
      matrix.add(column, column == hub ? 3 : problems::uniform(column) / rows);
    if (row != hub) {
      matrix.add(hub, problems::uniform(rows + row));
      matrix.add(row, 2 + problems::uniform(2 * rows + row));
    }
    matrix.end_row();
  }
  return matrix;
}

TEST(Ilu, LongRowsGiveTheReferenceFactors) {
  for (const int size : {1, 2}) {
    for (const Index hub : {0, 35}) {
      const Csr matrix = arrow(104, hub);
      IluSolver solver(device(), {});
      solver.set_matrix({{matrix}, size});
      expect_factors_of(matrix, size, solver);
    }
  }
  if (is_slow()) return;
  for (const auto& [matrix, size] : {std::pair{problems::band(300, 130, 1), 1}, {blocked_matrix(4, 33, 4, 1, 1), 33}}) {
    IluSolver solver(device(), {}, {.order = IluOrder::multicolour});
    solver.set_matrix({{matrix}, size});
    expect_factors_of(matrix, size, solver);
  }
}

TEST(Ilu, AHugeArrowTakesLinearTimeAndItsFillIsRefused) {
  if (is_slow()) GTEST_SKIP() << "too many rows for the emulator";
  const Index rows = 100'000;
  const Csr last = arrow(rows, rows - 1);
  IluSolver without_fill(device(), {}, {.levels = 2});
  EXPECT_EQ(without_fill.set_matrix({{last}}).factor_entries, last.row_starts.back());
  expect_inverse_of(last, without_fill);

  // With the hub first, all that is dropped is l u^T / 3, off the diagonal.
  Csr first = arrow(rows, 0);
  const Values x = random_vector(rows, 1);
  Values b = reference_product(first, x);
  const Scalar spread = b[0] - 3 * x[0];
  for (Index row = 1; row < rows; ++row) b[row] += entry(first, row, 0) * (spread - first.values[row] * x[row]) / 3;
  IluSolver solver(device(), {});
  solver.set_matrix({{first}});
  EXPECT_TRUE(are_close(solve(solver, b), x, 1e-12));

  IluSolver coloured(device(), {}, {.order = IluOrder::multicolour});
  EXPECT_EQ(coloured.set_matrix({{first}}).failed_row, -1);
  EXPECT_EQ(coloured.colours(), 2);
  EXPECT_NE(error_of([&] { without_fill.set_matrix({{first}}); }).find("32-bit"), std::string::npos);
}

TEST(Ilu, ABadPivotNamesItsRowAtAnyScale) {
  for (const Scalar scale : {1.0, 0.3e-20, 0.7e20}) {
    const auto scaled = [&](const std::vector<Values>& rows) {
      Csr matrix = from_dense(rows);
      for (Scalar& value : matrix.values) value *= scale;
      return matrix;
    };
    EXPECT_EQ(failed_row(scaled({{3, 1, 0}, {9, 3, 1}, {0, 1, 2}})), 1);
    EXPECT_EQ(failed_row(scaled({{1, 0, 0}, {0, 7, 3}, {0, 7, 3}})), 2);
    EXPECT_EQ(failed_row(scaled({{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}), {}, 3), 0);
    EXPECT_EQ(failed_row(scaled({{0, 1, 1, 0}, {1, 0, 0, 1}, {0, 1, 2, 1}, {1, 0, 1, 2}}), {}, 2), 2);
    // The second diagonal block is singular until it is updated.
    const Csr saddle = scaled({{0, 1, 1, 0}, {1, 0, 0, 1}, {0, 1, 2, 0}, {1, 0, 0, 0}});
    IluSolver solver(device(), {});
    solver.set_matrix({{saddle}, 2});
    expect_inverse_of(saddle, solver);
  }
  EXPECT_EQ(failed_row(from_dense({{1e-100, 1e-100}, {1e100, 2e100}})), -1);
  EXPECT_EQ(failed_row(from_dense({{1e-100, 1e-100}, {1e100, 2e100}}), {}, 2), -1);
}

TEST(Ilu, MissingAndNonFiniteEntriesNameTheirRowAndNotItsConsequences) {
  EXPECT_EQ(failed_row(from_dense({{0, 1}, {1, 0}})), 0);
  EXPECT_EQ(failed_row(from_dense({{1, 0, 0}, {0, 0, 0}, {0, 1, 1}}), {1, IluOrder::multicolour}), 1);
  EXPECT_EQ(failed_row(from_dense({{1, 0}, {0, 0}})), 1);
  EXPECT_EQ(failed_row(from_dense({{1, 0, 0, 0}, {0, 1, 0, 0}, {1, 0, 0, 0}, {0, 1, 0, 0}}), {}, 2), 2);
  for (const int size : {1, 2}) EXPECT_EQ(failed_row(from_dense({{0, 0}, {0, 0}}), {}, size), 0);
  EXPECT_EQ(failed_row(from_dense({{1, 0, 0}, {0, 1, INFINITY}, {0, 0, 1}})), 1);
  EXPECT_EQ(failed_row(from_dense({{1, 0, 0}, {NAN, 1, 0}, {0, 0, 1}})), 1);
  for (const IluOrder order : orders) {
    for (const Index row : {4, 5}) {
      Csr matrix = problems::band(8, 1, 1);
      IluSolver solver(device(), {}, {.order = order});
      const Scalar good = std::exchange(entry(matrix, row, row), row == 4 ? NAN : INFINITY);
      EXPECT_EQ(solver.set_matrix({{matrix}}).failed_row, row);
      EXPECT_NE(error_of([&] { solve(solver, Values(8)); }).find("row " + std::to_string(row)), std::string::npos);
      entry(matrix, row, row) = good;
      solver.set_matrix({{matrix}});
      expect_factors_of(matrix, 1, solver);
    }
  }
}

TEST(Ilu, AnUncheckedZeroPivotCountsAsOne) {
  IluSolver solver(device(), {}, {.checks_pivots = false});
  EXPECT_EQ(solver.set_matrix({{from_dense({{2, 4, 0}, {1, 2, 1}, {0, 1, 3}})}}).failed_row, -1);
  expect_inverse_of(from_dense({{2, 4, 0}, {1, 3, 1}, {0, 1, 3}}), solver);
}

TEST(Ilu, AConfinedFailureSpoilsOnlyItsOwnMember) {
  // The first member has no diagonal entries.
  const Csr matrix = from_dense({{0, 1, 0, 0}, {1, 0, 0, 0}, {0, 0, 2, 1}, {0, 0, 1, 2}});
  for (const IluOrder order : orders) {
    IluSolver solver(device(), {}, {.order = order, .confines_failures = true});
    EXPECT_EQ(solver.set_matrix({{matrix}}).failed_row, 0);
    for (const bool transposed : {false, true}) {
      const Values x = solve(solver, {1, 1, 4, 5}, transposed);
      EXPECT_FALSE(std::isfinite(x[0]));
      EXPECT_TRUE(are_close({x[2], x[3]}, {1, 2}));
    }
  }
}

TEST(Ilu, MisuseIsRefused) {
  const auto says = [](const std::string& words, const std::function<void()>& work) {
    return error_of(work).find(words) != std::string::npos;
  };
  EXPECT_TRUE(says("-1 levels", [] { IluSolver(device(), {}, {.levels = -1}); }));
  EXPECT_TRUE(says("must be 0", [] { IluSolver(device(), {}, {.levels = 1, .diagonal_only = true}); }));
  IluSolver solver(device(), {});
  const Csr matrix = problems::band(3, 1, 1);
  EXPECT_TRUE(says("not been given", [&] { solver.apply(nullptr, nullptr); }));
  EXPECT_TRUE(says("square", [&] { solver.set_matrix({{from_dense({{1, 2}})}}); }));
  EXPECT_TRUE(says("does not divide", [&] { solver.set_matrix(DeviceCsr(device(), matrix), 2); }));
  EXPECT_TRUE(says("need the pattern", [&] { solver.set_values(DeviceCsr(device(), matrix)); }));
  solver.set_matrix({{matrix}});
  EXPECT_TRUE(says("apart", [&] { solver.apply({nullptr, nullptr, 2, 2, 3}); }));
}

TEST(DistributedIlu, EachRankFactorsItsOwnPartAndAllLearnOfAFailure) {
  for (const Index rows : {3, 20}) {
    for (const IluOrder order : orders) {
      Csr whole = dominant_matrix(rows, 4, false, 1, 1);
      const auto [first, end] = own_range(rows, rows + int(order));
      const auto own_rows = [&, first = first, end = end] {
        return split_rows(problems::rows_of(whole, first, end), first, end - first);
      };
      IluSolver solver(device(), world(), {1, order});
      const RowBlock block = own_rows();
      const IluSummary summary = solver.set_matrix({block});
      auto [product, entries] = reference(block.owned, 1, solver.settings(), solver.row_colours());
      expect_inverse_of(product, solver);
      world().sum({&entries, 1});
      EXPECT_EQ(summary.factor_entries, entries);

      entry(whole, rows - 1, rows - 1) = NAN;
      EXPECT_EQ(solver.set_matrix({own_rows()}).failed_row, rows - 1);
      EXPECT_NE(error_of([&] { solver.apply(nullptr, nullptr); }), "");
      const int size = world().rank() == world().size() - 1 ? 0 : 1;
      EXPECT_NE(error_of([&] { solver.set_matrix({block, size}); }).find("block size"), std::string::npos);
    }
  }
}

}  // namespace
}  // namespace sheaf::test
