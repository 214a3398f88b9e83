// SparseProduct's stages, memory, dense results and refusals.
#include "kernels/backend/peak_memory.hpp"
#include "tests/library/sparse_product_support.hpp"

namespace sheaf::test {
namespace {

using testing::IsSubstring;

ProductCase square_case(int count, Index rows, Index longest, int block = 1) {
  std::mt19937 random(count + rows);
  ProductCase given;
  while (std::ssize(given.factors) < count) {
    given.factors.push_back(
        {with_blocks(sorted_matrix(rows, rows, longest, random), block, block, random), false, block, block});
  }
  return given;
}

Factors without_values(Factors factors) {
  for (Factor& factor : factors) factor.matrix.values = nullptr;
  return factors;
}

Csr full_matrix(Index rows, Index columns, const std::function<Scalar(Index, Index)>& value) {
  Csr matrix;
  matrix.columns = columns;
  for (Index row = 0; row < rows; ++row) {
    for (Index column = 0; column < columns; ++column) matrix.add(column, value(row, column));
    matrix.end_row();
  }
  return matrix;
}

/// The figure in a refusal for want of workspace, or 0.
std::size_t bytes_needed(const std::string& message) {
  const std::string lead = "needs a workspace of ";
  const std::size_t at = message.find(lead);
  return at == std::string::npos ? 0 : std::stoull(message.substr(at + lead.size()));
}

TEST(SparseProductStages, EachTakesArraysThatMovedAndOnlyTheLastReadsValues) {
  for (const auto& [count, block] : {std::pair{2, 1}, {3, 1}, {2, 2}, {3, 3}}) {
    ProductCase given = square_case(count, 25, 5, block);
    given.factors[0].transposed = count == 3;
    const Csr expected = given.expected();
    SparseProduct product(device());
    std::vector<DeviceCase> copies;
    while (copies.size() < 3) copies.emplace_back(given);
    EXPECT_EQ(product.count(without_values(copies.back().factors)), std::ssize(expected.values));
    copies.pop_back();
    const Csr pattern = to_host(device(), product.structure(without_values(copies.back().factors)));
    EXPECT_EQ(pattern.row_starts, expected.row_starts);
    EXPECT_EQ(pattern.column_indices, expected.column_indices);
    copies.pop_back();

    const Array<Scalar> into = on_device(Values(expected.values.size(), std::nan("")));
    product.values(copies.back().factors, into.data());
    EXPECT_TRUE(are_close(into.to_host(), expected.values));
    EXPECT_EQ(product.result().values, nullptr);

    SparseProduct moved = std::move(product);
    moved.values(copies.back().factors);
    const DeviceCsr result = moved.release();
    EXPECT_EQ(moved.device_bytes(), 0);
    EXPECT_TRUE(are_same_matrix(to_host(device(), result), expected));
  }
}

TEST(SparseProductStages, ValuesRepeatToTheBitAndAllocateOnlyOnce) {
  const Csr graph = problems::power_law(is_slow() ? 6 : 8);
  for (const ProductCase& given : {ProductCase{{{graph}, {graph}}}, ProductCase{{{graph}, {graph}}, graph},
                                   ProductCase{{{graph, true}, {graph}, {graph}}}, square_case(3, 20, 9, 3)}) {
    const DeviceCase held(given);
    const std::size_t before = device().allocated_bytes();
    SparseProduct product(device());
    const Values first = to_host(device(), product.multiply(held.factors, held.mask)).values;
    EXPECT_EQ(product.device_bytes(), device().allocated_bytes() - before);
    {
      const PeakMemory peak(device());
      product.values(held.factors);
      EXPECT_EQ(peak.bytes(), 0);
    }
    EXPECT_TRUE(to_host(device(), product.result()).values == first);
    EXPECT_TRUE(to_host(device(), product.multiply(held.factors, held.mask)).values == first);
  }
}

TEST(SparseProductStages, EntriesThatCancelKeepTheirPlace) {
  const Csr left = from_dense({{1, 1}, {0, 2}});
  SparseProduct product(device());
  const DeviceCase cancelling({{{left}, {from_dense({{3, 1}, {-3, 0}})}}});
  EXPECT_EQ(to_host(device(), product.multiply(cancelling.factors)).values, (Values{0, 1, -6}));
  const DeviceCase changed({{{left}, {from_dense({{3, 1}, {4, 0}})}}});
  EXPECT_EQ(to_host(device(), product.values(changed.factors)).values, (Values{7, 1, 8}));
}

TEST(SparseProductStages, EmptyShapesFactorsAndMasks) {
  std::mt19937 random(1);
  for (const auto& [rows, inner, columns] : {std::array{0, 4, 5}, {3, 0, 5}, {3, 4, 0}, {0, 0, 0}}) {
    const Csr left = sorted_matrix(rows, inner, 3, random);
    const HostFactor right{sorted_matrix(inner, columns, 3, random)};
    EXPECT_TRUE(multiplies_rightly({{{left}, stored_transposed(right)}})) << rows << inner << columns;
  }
  const Csr none = sorted_matrix(4, 4, 0, random);
  const Csr some = sorted_matrix(4, 4, 4, random);
  EXPECT_TRUE(multiplies_rightly({{{some}, {none}, {some}}}));
  EXPECT_TRUE(multiplies_rightly({{{none}, {some}}, some}));
  EXPECT_TRUE(multiplies_rightly({{{some}, {some}}, none}));
  // No two of these factors' entries meet.
  const HostFactor corner{with_blocks(from_dense({{0, 1}, {0, 0}}), 2, 2, random), false, 2, 2};
  EXPECT_TRUE(multiplies_rightly({{corner, corner}}));
  EXPECT_TRUE(multiplies_rightly({{corner, corner}, some}));
  EXPECT_TRUE(multiplies_rightly({{corner, corner, {some}}}));
  EXPECT_TRUE(multiplies_rightly({{{some}, corner, corner}, some}));
}

TEST(SparseProductStages, MisuseIsNamedAndHarmsNothing) {
  std::mt19937 random(2);
  const ProductCase given{{{sorted_matrix(3, 4, 4, random)}, {sorted_matrix(4, 5, 4, random)}}};
  const DeviceCase held(given);
  const Factor a = held.factors[0];
  const Factor b = held.factors[1];
  SparseProduct product(device());
  const auto expect_error = [](const char* words, const std::function<void()>& work) {
    EXPECT_PRED_FORMAT2(IsSubstring, words, error_of(work));
  };
  expect_error("structure() must follow count()", [&] { product.structure({a, b}); });
  expect_error("2 or 3 factors, not 1", [&] { product.count({a}); });
  expect_error("2 or 3 factors, not 4", [&] { product.count({a, b, transposed(b), b}); });
  expect_error("factor 2 of a product is 3 by 4, but the one before it is 4 by 5", [&] { product.count({b, a}); });
  expect_error("factor 3 of a product is 4 by 5", [&] { product.count({a, b, b}); });
  expect_error("3 by 5, but its mask is 3 by 4", [&] { product.count({a, b}, a.matrix); });
  expect_error("blocks of 0 by 1", [&] { product.count({{a.matrix, false, 0}, b}); });
  expect_error("has no pattern", [&] { product.count({{{3, 4, 2}}, b}); });
  product.count({a, b});
  expect_error("values() must follow structure()", [&] { product.values({a, b}); });
  expect_error("release() must follow structure()", [&] { product.release(); });
  expect_error("factor 2 of a product has another pattern", [&] { product.structure({a, transposed(a)}); });
  product.structure({a, b});
  expect_error("another number of factors", [&] { product.values({a, b, transposed(b)}); });
  expect_error("factor 1 of a product has no values", [&] { product.values(without_values({a, b})); });
  expect_error("no array for its values", [&] { product.values({a, b}, nullptr); });
  EXPECT_EQ(product.result().values, nullptr);
  EXPECT_TRUE(are_same_matrix(to_host(device(), product.values({a, b})), given.expected()));
  expect_error("3 by 5 cannot have a leading dimension of 4", [&] { multiply(device(), {a, b}, {nullptr, 4}); });
  expect_error("no array for its values", [&] { multiply(device(), {a, b}, {nullptr, 5}); });
}

TEST(SparseProductStages, NoInputIsFreedOrOverwritten) {
  std::mt19937 random(6);
  const Csr host = arrow_matrix(5, random);
  DeviceCsr a = copy_to_device(naive_product(host, host));
  SparseProduct product(device());
  const DeviceCsrView square = product.multiply({{a}, {a}});
  EXPECT_TRUE(error_of([&] {
                product.multiply({{a}, {a}}, square);
              }).starts_with("a product's mask is the last result"));
  EXPECT_EQ(error_of([&] {
              product.values({{a}, {a}}, a.mutable_values());
            }),
            "the values of factor 1 of a product cannot be overwritten by the product");
}

TEST(SparseProductMemory, ItKeepsToTheWorkspaceOrNamesTheBytes) {
  const Index rows = is_slow() ? 150 : 1000;
  ProductCase masked = square_case(3, rows, 12);
  masked.mask = masked.factors[0].matrix;
  for (const ProductCase& given : {square_case(2, rows, 30), square_case(3, rows, 12), masked}) {
    const DeviceCase held(given);
    const Csr expected = given.expected();
    // Less than the product of any two of the factors takes.
    const std::size_t ample = (16 << 10) + std::size_t{300} * rows;
    for (std::size_t budget = ample; budget > 0; budget /= 5) {
      SCOPED_TRACE(std::to_string(given.factors.size()) + " factors in " + std::to_string(budget) + " bytes");
      SparseProduct product(device(), {.workspace_bytes = budget});
      const PeakMemory peak(device());
      const std::size_t allowed = budget + (rows + 1) * sizeof(Index) + sizeof(Offset);
      const std::string refusal = error_of([&] {
        product.count(held.factors, held.mask);
        EXPECT_LE(peak.bytes(), allowed);
        product.structure(held.factors);
        EXPECT_LE(peak.bytes(), allowed + expected.values.size() * sizeof(Index));
        product.values(held.factors);
        EXPECT_TRUE(are_same_matrix(to_host(device(), product.values(held.factors)), expected));
      });
      EXPECT_LE(peak.bytes(), allowed + expected.values.size() * (sizeof(Index) + sizeof(Scalar)));
      if (refusal.empty()) continue;
      EXPECT_LT(budget, ample) << refusal;
      EXPECT_GT(bytes_needed(refusal), budget) << refusal;
    }
    for (std::size_t i = 0; i < given.factors.size(); ++i)
      EXPECT_TRUE(are_same_matrix(to_host(device(), held.arrays[i]), given.factors[i].matrix));
  }
}

TEST(SparseProductMemory, TheBytesNamedLeadToSuccess) {
  std::mt19937 random(3);
  const Csr arrow = arrow_matrix(is_slow() ? 300 : 20'000, random);
  const Csr thin = sorted_matrix(arrow.rows(), arrow.rows(), 2, random);
  const ProductCase given{{{thin}, {thin}, {thin}}};
  for (const ProductCase& each : {given, ProductCase{{{arrow}, {thin}}}}) {
    const DeviceCase held(each);
    DeviceCsr result;
    std::size_t budget = 1;
    // Each stage may learn of a further need.
    for (int attempt = 0; attempt < 12 && budget > 0; ++attempt)
      budget = bytes_needed(error_of([&] { result = multiply(device(), held.factors, ProductSettings{budget}); }));
    EXPECT_TRUE(are_same_matrix(to_host(device(), result), each.expected()));
  }
}

TEST(SparseProductMemory, AColumnTimesARowIsCountedAndRefused) {
  if (is_slow()) GTEST_SKIP() << "too much work to emulate";
  const Csr row = full_matrix(1, 50'000, [](Index, Index column) { return 1 + column; });
  const DeviceCase held({{{row, true}, {row}}});
  SparseProduct product(device());
  const PeakMemory peak(device());
  EXPECT_EQ(product.count(held.factors), 2'500'000'000);
  EXPECT_PRED_FORMAT2(IsSubstring, "2500000000 entries of a sparse product",
                      error_of([&] { product.structure(held.factors); }));
  EXPECT_LT(peak.bytes(), 300 << 20);
  EXPECT_EQ(product.multiply({held.factors[1], held.factors[0]}).entries, 1);
}

TEST(SparseProductMemory, MoreProductsThanIndexCountsWithASmallResult) {
  if (is_slow() || world().size() > 1) GTEST_SKIP() << "too much work to emulate, or to repeat on each rank";
  constexpr Index side = 1291;
  static_assert(Offset{side} * side * side > INT32_MAX);
  const Values u = random_vector(side, 1);
  const Values v = random_vector(side, 2);
  Scalar inner = 0;
  for (Index k = 0; k < side; ++k) inner += u[k] * v[k];
  const DeviceCsr matrix = copy_to_device(full_matrix(side, side, [&](Index i, Index j) { return u[i] * v[j]; }));
  const Factors factors{{matrix}, {matrix}};
  SparseProduct product(device());
  EXPECT_EQ(product.count(factors), side * side);
  product.structure(factors);
  // A CPU takes seconds for the values, so it makes them in only one of its configurations.
  if (!device().is_gpu() && device().properties().poison) return;
  EXPECT_TRUE(are_same_matrix(to_host(device(), product.values(factors)),
                              full_matrix(side, side, [&](Index i, Index j) { return u[i] * inner * v[j]; })));
}

TEST(SparseProductDense, BothLayoutsWholeAndInPiecesLeaveTheGapsAlone) {
  std::mt19937 random(4);
  const HostFactor tall{with_blocks(sorted_matrix(70, 20, 3, random), 3, 2, random), false, 3, 2};
  const HostFactor square{with_blocks(sorted_matrix(20, 20, 3, random), 2, 2, random), false, 2, 2};
  const HostFactor wide{sorted_matrix(40, 90, 6, random)};
  const HostFactor none{sorted_matrix(40, 90, 0, random)};
  constexpr Scalar gap = 77;
  for (int variant = 0;
       const ProductCase& given :
       {ProductCase{{tall, wide}}, ProductCase{{stored_transposed(tall), square, stored_transposed(wide)}},
        ProductCase{{tall, none}}}) {
    const DeviceCase held(given);
    const Csr sparse = given.expected();
    for (const bool is_row_major : {true, false}) {
      const bool is_in_pieces = is_row_major == (variant % 2 == 0);
      const Offset leading = (is_row_major ? sparse.columns : sparse.rows()) + (is_in_pieces ? 3 : 0);
      Values expected(leading * (is_row_major ? sparse.rows() : sparse.columns), gap);
      const Array<Scalar> result = on_device(expected);
      for (Index i = 0; i < sparse.rows(); ++i) {
        for (Index j = 0; j < sparse.columns; ++j)
          expected[is_row_major ? i * leading + j : j * leading + i] = problems::value_at(sparse, i, j);
      }
      multiply(device(), held.factors, {result.data(), leading, is_row_major}, {is_in_pieces ? 200'000U : 0});
      EXPECT_TRUE(are_close(result.to_host(), expected)) << variant << (is_row_major ? " by rows" : " by columns");
    }
    ++variant;
  }
}

}  // namespace
}  // namespace sheaf::test
