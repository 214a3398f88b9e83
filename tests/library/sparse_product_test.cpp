// SparseProduct against a naive product, on patterns that reach each way in which an engine may treat a row.
#include "tests/library/sparse_product_support.hpp"

namespace sheaf::test {
namespace {

Index draw(std::mt19937& random, Index least, Index most) {
  return least + static_cast<Index>(random() % (most - least + 1));
}

Length always(Index length) {
  return [=](Index) { return length; };
}

/// 0, and then lengths at and just above each power of two.
std::vector<Index> ladder(Index longest) {
  std::vector<Index> lengths{0, 1};
  for (Index length = 2; length <= longest; length *= 2) lengths.insert(lengths.end(), {length, length + 1});
  return lengths;
}

Csr ladder_matrix(Index longest, Index columns, std::mt19937& random, Spread spread = {}) {
  const std::vector<Index> lengths = ladder(longest);
  return sorted_matrix(
      static_cast<Index>(lengths.size()), columns, [&](Index row) { return lengths[row]; }, random, spread);
}

Csr power_law_matrix(Index rows, std::mt19937& random) {
  return sorted_matrix(
      rows, rows, [&](Index) { return rows / draw(random, 1, rows) - 1 + draw(random, 0, 2); }, random);
}

/// Every other entry of the product, and in each row a column that may be outside it.
Csr mask_for(const ProductCase& given, std::mt19937& random) {
  const Csr product = given.expected();
  Csr mask;
  mask.columns = product.columns;
  for (Index row = 0; row < product.rows(); ++row) {
    const std::span<const Index> reached = CsrView(product).columns_of(row);
    std::vector<Index> columns;
    std::ranges::copy_if(reached, std::back_inserter(columns), [&](Index) { return random() % 2 == 0; });
    const Index extra = draw(random, 0, mask.columns - 1);
    const auto place = std::ranges::lower_bound(columns, extra);
    if (row % 5 != 1 && (place == columns.end() || *place != extra)) columns.insert(place, extra);
    for (const Index column : columns) mask.add(column, 1);
    mask.end_row();
  }
  return mask;
}

testing::AssertionResult multiplies_with_and_without_mask(ProductCase given, std::mt19937& random) {
  testing::AssertionResult verdict = multiplies_rightly(given);
  if (!verdict) return verdict;
  given.mask = mask_for(given, random);
  return multiplies_rightly(given) << ", with a mask";
}

/// Factors whose blocks are sizes[i] by sizes[i + 1], and say so.
ProductCase block_case(const std::vector<int>& sizes, std::mt19937& random) {
  ProductCase given;
  Index rows = draw(random, 2, 6);
  for (std::size_t i = 0; i + 1 < sizes.size(); ++i) {
    const Index columns = draw(random, 2, 7);
    const Csr pattern = sorted_matrix(rows, columns, 4, random);
    given.factors.push_back({with_blocks(pattern, sizes[i], sizes[i + 1], random), false, sizes[i], sizes[i + 1]});
    rows = columns;
  }
  return given;
}

void transpose_some(ProductCase& given, unsigned chosen) {
  for (std::size_t i = 0; i < given.factors.size(); ++i) {
    if ((chosen >> i & 1) != 0) given.factors[i] = stored_transposed(given.factors[i]);
  }
}

TEST(SparseProduct, TwoAndThreeFactorsInEveryTransposition) {
  std::mt19937 random(1);
  for (int round = 0; round < (is_slow() ? 1 : 6); ++round) {
    for (const int count : {2, 3}) {
      for (unsigned chosen = 0; chosen < 1U << count; ++chosen) {
        ProductCase given;
        for (Index rows = draw(random, 1, 70); std::ssize(given.factors) < count;) {
          const Index columns = draw(random, 1, 70);
          given.factors.push_back({sorted_matrix(rows, columns, draw(random, 1, 12), random)});
          rows = columns;
        }
        transpose_some(given, chosen);
        EXPECT_TRUE(multiplies_with_and_without_mask(given, random)) << count << " factors, transposed " << chosen;
      }
    }
  }
}

TEST(SparseProduct, GridsAndTheirGalerkinProducts) {
  std::mt19937 random(2);
  for (const int points : {7, 27}) {
    const Csr grid = problems::grid(is_slow() ? 5 : 11, points);
    EXPECT_TRUE(multiplies_rightly({{{grid}, {grid}}})) << points;
    Csr aggregates;
    aggregates.columns = divide_up(grid.rows(), 9);
    for (Index row = 0; row < grid.rows(); ++row) {
      if (row % 17 != 0) aggregates.add(row / 9, 1 + problems::uniform(row));
      aggregates.end_row();
    }
    for (const Csr& prolongator : {aggregates, naive_product(grid, aggregates)})
      EXPECT_TRUE(multiplies_rightly({{{prolongator, true}, {grid}, {prolongator}}})) << points;
  }
}

// A GPU chooses its first method from a sample, if there are many rows. A few here do not suit that method.
TEST(SparseProduct, ManyRowsOfOneKindWithSomeOfOthers) {
  std::mt19937 random(11);
  const Index rows = is_slow() ? 600 : 20'000;
  const Length right_length = [](Index row) { return row % 211 == 0 ? 400 : row % 53 == 0 ? 45 : row % 4; };
  const Csr right = sorted_matrix(rows, 30'000, right_length, random);
  for (const Index usual : {1, 8, 14}) {
    const Length left_length = [=](Index row) { return row % 97 == 0 ? 70 : row % (usual + 1); };
    EXPECT_TRUE(multiplies_rightly({{{sorted_matrix(rows, rows, left_length, random)}, {right}}})) << usual;
  }
}

TEST(SparseProduct, EveryBlockShapeOfTwoFactors) {
  std::mt19937 random(3);
  for (int shape = 0; shape < 216; shape += is_slow() ? 7 : 1) {
    const std::vector<int> sizes{shape / 36 + 1, shape / 6 % 6 + 1, shape % 6 + 1};
    ProductCase given = block_case(sizes, random);
    transpose_some(given, random());
    EXPECT_TRUE(multiplies_rightly(given)) << testing::PrintToString(sizes);
  }
}

TEST(SparseProduct, BlockShapesOfThreeFactors) {
  std::mt19937 random(4);
  for (int shape = 0; shape < 36; shape += is_slow() ? 5 : 1) {
    const int coarse = shape / 6 + 1;
    const int fine = shape % 6 + 1;
    for (const std::vector<int>& sizes :
         {std::vector{coarse, fine, fine, coarse}, {draw(random, 1, 6), coarse, fine, draw(random, 1, 6)}}) {
      ProductCase given = block_case(sizes, random);
      transpose_some(given, random());
      EXPECT_TRUE(multiplies_rightly(given)) << testing::PrintToString(sizes);
    }
  }
}

TEST(SparseProduct, BlocksUnderMasksWithAndWithoutBlocks) {
  std::mt19937 random(5);
  for (const std::vector<int>& sizes : {std::vector{3, 3, 3}, {2, 5, 4}, {6, 3, 3, 6}, {1, 2, 3, 1}}) {
    ProductCase given = block_case(sizes, random);
    const Index rows = given.factors.front().matrix.rows() / sizes.front();
    const Index columns = given.factors.back().matrix.columns / sizes.back();
    EXPECT_TRUE(multiplies_with_and_without_mask(given, random)) << testing::PrintToString(sizes);
    given.mask = with_blocks(sorted_matrix(rows, columns, 4, random), sizes.front(), sizes.back(), random);
    EXPECT_TRUE(multiplies_rightly(given)) << testing::PrintToString(sizes);
  }
}

TEST(SparseProduct, HintsThatAreFalseOrTooLargeChangeNothing) {
  std::mt19937 random(6);
  for (int round = 0; round < (is_slow() ? 8 : 150); ++round) {
    std::vector<int> sizes(3 + round % 2);
    for (int& size : sizes) size = std::array{1, 2, 3, 4, 6, 7, 8, 12}[random() % 8];
    ProductCase given = block_case(sizes, random);
    for (HostFactor& factor : given.factors) {
      if (random() % 3 == 0) factor.block_height = draw(random, 1, 12);
      if (random() % 3 == 0) factor.block_width = draw(random, 1, 12);
    }
    transpose_some(given, random());
    EXPECT_TRUE(multiplies_rightly(given)) << "round " << round;
  }
}

TEST(SparseProduct, AnyOneEntryMissingFromABlockIsNoticed) {
  std::mt19937 random(7);
  const Csr whole = with_blocks(from_dense({{1, 1, 0}, {0, 0, 0}, {0, 1, 1}}), 2, 2, random);
  for (Index missing = 0; missing < std::ssize(whole.values); missing += is_slow() ? 3 : 1) {
    Csr holed = whole;
    holed.column_indices.erase(holed.column_indices.begin() + missing);
    holed.values.pop_back();
    for (Index& start : holed.row_starts) start -= start > missing ? 1 : 0;
    EXPECT_TRUE(multiplies_rightly({{{holed, false, 2, 2}, {whole, true, 2, 2}}})) << missing;
    EXPECT_TRUE(multiplies_rightly({{{whole, false, 2, 2}, {holed, false, 2, 2}}})) << missing;
  }
}

TEST(SparseProduct, OneMatrixMayBeSeveralFactorsWithDifferentHints) {
  std::mt19937 random(14);
  const Csr matrix = with_blocks(sorted_matrix(6, 4, 3, random), 2, 3, random);
  const DeviceCsr held = copy_to_device(matrix);
  const Csr expected = ProductCase{{{matrix, true}, {matrix}, {matrix}}}.expected();
  for (const auto& [height, width] : {std::pair{2, 3}, {6, 6}, {4, 3}}) {
    const Factor factor{held, false, height, width};
    for (const Factor& middle : {factor, Factor{held, false, 2, 6}}) {
      const DeviceCsr product = multiply(device(), {transposed(factor), middle, factor});
      EXPECT_TRUE(are_same_matrix(to_host(device(), product), expected)) << height << " by " << width;
    }
  }
}

struct ColumnRange {
  const char* name;
  Index columns;
  Spread spread = {};
};

class SparseProductRows : public testing::TestWithParam<ColumnRange> {
 protected:
  void SetUp() override {
    if (is_slow() && GetParam().columns == INT32_MAX) GTEST_SKIP() << "too much work to emulate";
  }

  Csr last_factor(Index rows, const Length& length) {
    return sorted_matrix(rows, GetParam().columns, length, random, GetParam().spread);
  }

  /// Of the result's rows.
  const Index longest = is_slow() ? 4096 : 16384;
  std::mt19937 random{8};
};

TEST_P(SparseProductRows, ManyShortRowsAreMerged) {
  const Index middle = longest / 4;
  const Csr right = last_factor(middle + 9, [](Index row) { return row % 9; });
  EXPECT_TRUE(multiplies_with_and_without_mask({{{ladder_matrix(middle, right.rows(), random)}, {right}}}, random));
}

TEST_P(SparseProductRows, FewLongRowsAreMerged) {
  const Csr right = ladder_matrix(longest / 2, GetParam().columns, random, GetParam().spread);
  Csr left;
  left.columns = right.rows();
  for (Index row = 0; row < right.rows(); ++row) {
    for (Index column = std::max(row - row % 3, 0); column <= row; ++column) left.add(column, 1);
    left.end_row();
  }
  renew_values(left, random);
  EXPECT_TRUE(multiplies_with_and_without_mask({{{left}, {right}}}, random));
}

TEST_P(SparseProductRows, ThreeFactorsGrowAtEachStep) {
  const Csr last = last_factor(longest / 2, [](Index row) { return row % 7; });
  const Csr middle = sorted_matrix(longest / 8, last.rows(), 8, random);
  EXPECT_TRUE(multiplies_with_and_without_mask(
      {{{ladder_matrix(longest / 16, middle.rows(), random)}, {middle}, {last}}}, random));
}

TEST_P(SparseProductRows, LongRowsOfBlocks) {
  const Index columns = GetParam().columns / 6;
  const Csr right = sorted_matrix(longest / 32 + 1, columns, always(3), random, GetParam().spread);
  const Csr left = ladder_matrix(longest / 32, right.rows(), random);
  EXPECT_TRUE(multiplies_rightly(
      {{{with_blocks(left, 3, 2, random), false, 3, 2}, {with_blocks(right, 2, 6, random), false, 2, 6}}}));
}

INSTANTIATE_TEST_SUITE_P(Columns, SparseProductRows,
                         testing::Values(ColumnRange{"Few", 90}, ColumnRange{"Crowded", 6000},
                                         ColumnRange{"Scattered", 3'000'000},
                                         ColumnRange{"InRuns", 50'000'000, {.step = 100, .run = 40}},
                                         ColumnRange{"AllThatIndexCounts", INT32_MAX},
                                         ColumnRange{"EqualInLowBits", INT32_MAX, {.step = 1 << 16}}),
                         [](const auto& info) { return info.param.name; });

TEST(SparseProduct, TheFirstAndLastColumnsThatIndexCounts) {
  Csr right;
  right.columns = INT32_MAX;
  for (const Index column : {0, INT32_MAX - 33, INT32_MAX - 1}) right.add(column, 2 + column % 7);
  right.end_row();
  for (const Index column : {31, INT32_MAX - 2, INT32_MAX - 1}) right.add(column, 3 + column % 5);
  right.end_row();
  std::mt19937 random(9);
  EXPECT_TRUE(multiplies_with_and_without_mask({{{from_dense({{1, 2}, {0, 3}})}, {right}}}, random));
}

TEST(SparseProduct, LongInnerRowsWithAShortResult) {
  std::mt19937 random(10);
  const Index inner = is_slow() ? 3000 : 10'000;
  const Csr middle = ladder_matrix(inner, inner, random);
  const Csr first = sorted_matrix(9, middle.rows(), 4, random);
  const Csr last = sorted_matrix(inner, 5, 2, random);
  EXPECT_TRUE(multiplies_with_and_without_mask({{{first}, {middle}, {last}}}, random));
  EXPECT_TRUE(multiplies_rightly({{{with_blocks(first, 6, 1, random), false, 6, 1},
                                   {with_blocks(middle, 1, 2, random), false, 1, 2},
                                   {with_blocks(last, 2, 6, random), false, 2, 6}}}));
}

TEST(SparseProduct, PowerLawRowsAndColumns) {
  std::mt19937 random(11);
  const Csr graph = problems::power_law(is_slow() ? 6 : 8);
  EXPECT_TRUE(multiplies_rightly({{{graph}, {graph}}}));
  EXPECT_TRUE(multiplies_rightly({{{graph}, {graph, true}}, graph}));
  const Csr hubs = power_law_matrix(is_slow() ? 200 : 600, random);
  EXPECT_TRUE(multiplies_with_and_without_mask({{{hubs}, {hubs}}}, random));
  EXPECT_TRUE(multiplies_with_and_without_mask({{{hubs}, {hubs, true}, {hubs}}}, random));
}

TEST(SparseProduct, Arrows) {
  std::mt19937 random(12);
  const Csr small = arrow_matrix(is_slow() ? 70 : 300, random);
  EXPECT_TRUE(multiplies_rightly({{{small}, {small}}}));
  const Csr arrow = arrow_matrix(is_slow() ? 1500 : 100'000, random);
  const Csr thin = sorted_matrix(arrow.rows(), arrow.rows() / 2, always(1), random);
  EXPECT_TRUE(multiplies_rightly({{{arrow}, {thin}}}));
  EXPECT_TRUE(multiplies_rightly({{{thin, true}, {arrow}, {thin}}}));
}

// A GPU fits its crews and tables to a sample of the rows, if they are enough to fill it.
TEST(SparseProduct, ManyAlikeRowsOfEachShape) {
  std::mt19937 random(19);
  constexpr Index inner = 700;
  const Index rows = 128 * device().properties().processors + 400;
  for (const auto [entries, length, columns] :
       {std::array{300, 1, 9}, {140, 1, 200}, {70, 2, 40}, {33, 3, 2000}, {9, 12, 64}, {3, 20, 30'000}}) {
    const Csr left = sorted_matrix(rows, inner, always(entries), random);
    const Csr right = sorted_matrix(inner, columns, always(length), random);
    EXPECT_TRUE(multiplies_rightly({{{left}, {right}}})) << entries << " entries that lead to " << length;
  }
}

// A GPU shares such rows among teams, and lists the entries that reach each stretch of the result.
TEST(SparseProduct, RowsThatAreLongOnBothSides) {
  std::mt19937 random(15);
  constexpr Index inner = 33'000;
  const Csr left = sorted_matrix(
      4, inner,
      [](Index row) {
        return std::array{2500, 3, inner, 0}[row];
      },
      random);
  // A few rows are long, and many have the same few columns.
  const Csr wide = sorted_matrix(
      inner, 140'000, [](Index row) { return row % 9000 == 1 ? 3000
                                             : row % 3 == 2  ? 0
                                                             : 2; }, random);
  Csr right;
  right.columns = wide.columns;
  for (Index row = 0; row < inner; ++row) {
    for (const Index column : CsrView(wide).columns_of(row)) right.add(column, 1);
    if (row % 12 == 2) right.add(70'000 + row % 5, 1);
    right.end_row();
  }
  renew_values(right, random);
  const ProductCase given{{{left}, {right}}};
  EXPECT_TRUE(multiplies_with_and_without_mask(given, random));

  // In this workspace the lists come in sections, and some are made again at each use.
  const DeviceCase held(given);
  SparseProduct product(device(), {.workspace_bytes = device().is_gpu() ? 400'000U : 0});
  const Csr first = to_host(device(), product.multiply(held.factors));
  EXPECT_TRUE(are_same_matrix(first, given.expected()));
  EXPECT_TRUE(to_host(device(), product.values(held.factors)).values == first.values);
}

TEST(SparseProduct, ShortAndLongRowsThatLeadToVeryLongOnes) {
  std::mt19937 random(18);
  constexpr Index inner = 33'000;
  const auto is_long = [](Index row) { return row == 7 || row == inner - 1; };
  const Csr right = sorted_matrix(
      inner, 70'000, [&](Index row) { return is_long(row) ? 34'000 : row % 2; }, random);
  Csr left = sorted_matrix(
      2, inner, [](Index row) { return row == 0 ? inner : 4; }, random);
  for (const Index column : {5, 7, 9}) left.add(column, 1);
  left.end_row();
  renew_values(left, random);
  EXPECT_TRUE(multiplies_rightly({{{left}, {right}}}));
}

TEST(SparseProduct, ACoarseRowThatGathersAllTheFineOnes) {
  std::mt19937 random(16);
  constexpr Index fine = 2400;
  const Csr r = sorted_matrix(
      3, fine, [](Index row) { return row == 1 ? fine : 5; }, random);
  const Csr a = sorted_matrix(fine, 20'000, always(6), random);
  const Csr p = sorted_matrix(a.columns, 90'000, always(1), random);
  EXPECT_TRUE(multiplies_rightly({{{r}, {a}, {p}}}));
  EXPECT_TRUE(multiplies_rightly({{{with_blocks(r, 2, 1, random), false, 2, 1},
                                   {with_blocks(a, 1, 2, random), false, 1, 2},
                                   {with_blocks(p, 2, 3, random), false, 2, 3}}}));
}

// A GPU then takes the rows in another order than their own.
TEST(SparseProduct, ALargeRightFactorThatIsReadAllOver) {
  if (is_slow() || !device().is_gpu()) GTEST_SKIP() << "only a real GPU has the cache that this outgrows";
  std::mt19937 random(17);
  const Csr right = problems::grid(55, 27);
  const Length length = [](Index row) { return row % 1000 == 0 ? 90 : row % 4 == 0 ? row % 3 : 6; };
  EXPECT_TRUE(multiplies_rightly({{{sorted_matrix(12'000, right.rows(), length, random)}, {right}}}));
}

TEST(SparseProduct, NanReachesOnlyTheEntriesThatUseIt) {
  std::mt19937 random(13);
  for (const int block : {1, 3}) {
    for (const int count : {2, 3}) {
      ProductCase given;
      while (std::ssize(given.factors) < count) {
        Csr matrix = with_blocks(sorted_matrix(30, 30, 4, random), block, block, random);
        matrix.values.front() = matrix.values[random() % matrix.values.size()] = std::nan("");
        given.factors.push_back({matrix, false, block, block});
      }
      EXPECT_TRUE(multiplies_with_and_without_mask(given, random)) << count << " factors, blocks of " << block;
    }
  }
}

}  // namespace
}  // namespace sheaf::test
