#include "mpi/distributed_dense_product.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

/// Some rows of a dense matrix whose columns are given, with a gap of NaN after each row or column.
struct Dense {
  Offset leading;
  Values values;

  Dense(const std::vector<Values>& columns, std::pair<Index, Index> range, DenseOrder order) {
    const Offset rows = range.second - range.first;
    const bool by_rows = order == DenseOrder::row_major;
    leading = (by_rows ? std::ssize(columns) : rows) + 1;
    values.assign(leading * (by_rows ? rows : std::ssize(columns)) + 1, NAN);
    for (Offset column = 0; column < std::ssize(columns); ++column) {
      for (Offset row = 0; row < rows; ++row) {
        values[by_rows ? row * leading + column : column * leading + row] = columns[column][range.first + row];
      }
    }
  }
};

Values marking_nan(Values values) {
  std::ranges::replace_if(
      values, [](Scalar value) { return std::isnan(value); }, 0.125);
  return values;
}

struct Trial {
  Index columns;
  DenseOrder order;
  Scalar beta;
  bool transposed = false;
};

/// Checks this rank's rows of Y, that the gaps stay as they were, and that the result repeats to the bit.
void expect_product(const Csr& whole, const Trial& trial, std::pair<Index, Index> input, std::pair<Index, Index> output,
                    const std::function<void(const DenseProduct&)>& multiply) {
  constexpr Scalar alpha = -1.5;
  std::vector<Values> x;
  std::vector<Values> before;
  std::vector<Values> after;
  for (Index column = 0; column < trial.columns; ++column) {
    x.push_back(random_vector(trial.transposed ? whole.rows() : whole.columns, column));
    Values y = reference_product(whole, x.back(), trial.transposed);
    before.push_back(trial.beta == 0 ? Values(y.size(), NAN) : random_vector(Index(y.size()), 1000 + column));
    for (std::size_t k = 0; k < y.size(); ++k)
      y[k] = alpha * y[k] + (trial.beta == 0 ? 0 : trial.beta * before.back()[k]);
    after.push_back(y);
  }
  const Dense own_x(x, input, trial.order);
  const Dense own_y(before, output, trial.order);
  const Array<Scalar> device_x = on_device(own_x.values);
  const auto run = [&] {
    const Array<Scalar> y = on_device(own_y.values);
    multiply({device_x.data(), y.data(), trial.columns, trial.order, own_x.leading, own_y.leading, alpha, trial.beta});
    return marking_nan(y.to_host());
  };
  const Values result = run();
  EXPECT_TRUE(are_close(result, marking_nan(Dense(after, output, trial.order).values)))
      << trial.columns << " columns, order " << int(trial.order) << ", beta " << trial.beta;
  if (!is_slow()) {
    EXPECT_EQ(run(), result);
  }
}

void expect_products(const Csr& rows, std::initializer_list<Index> column_counts) {
  const DeviceCsr matrix(device(), rows);
  DenseMultiplier multiplier(device());
  int turn = 0;
  for (const Index columns : column_counts) {
    for (const DenseOrder order : {DenseOrder::row_major, DenseOrder::column_major}) {
      expect_product(rows, {columns, order, std::array{0.0, 1.0, 0.5}[turn++ % 3]}, {0, rows.columns}, {0, rows.rows()},
                     [&](const DenseProduct& product) { multiplier.multiply(matrix, product); });
    }
  }
}

TEST(DenseProduct, AnyNumberOfColumnsInBothOrders) {
  expect_products(problems::grid(4, 7), {0, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 31, 32, 33, 64, 70});
  expect_products(problems::grid(4, 27), {1, 2, 3, 4, 8, 13, 17, 40});
}

TEST(DenseProduct, RowsOfEveryLength) {
  std::mt19937 random(1);
  const std::array lengths{0, 1, 0, 300, 255, 256, 257, 3, 40, 2000, 700, 0, 0, 9, 513, 100};
  expect_products(random_matrix(
                      67, 9000, [&](Index row) { return row % 3 == 1 ? 2 : lengths[row % 16]; }, random),
                  {1, 3, 8, 20});
  expect_products(problems::power_law(is_slow() ? 10 : 13), {1, 6});
}

TEST(DenseProduct, OneHugeRowAndNoEntriesAtAll) {
  Csr row{.columns = 100000, .column_indices = {}, .values = {}};
  for (Index column = 0; column < row.columns; ++column) row.add(column, problems::uniform(column));
  row.end_row();
  expect_products(row, {2});
  for (const Index columns : {0, 5}) expect_products({columns, {0, 0, 0, 0}, {}, {}}, {1, 4, 6});
  expect_products({5, {0}, {}, {}}, {3});
}

TEST(DenseProduct, BadOperandsAreNamed) {
  const Csr rows = from_dense({{1, 2, 0}, {0, 3, 4}});
  const DeviceCsr matrix(device(), rows);
  const Array<Scalar> x = on_device(Values(6, 1));
  const Array<Scalar> y = on_device(Values(4, 7));
  const auto error = [&](const DenseProduct& product) {
    return error_of([&] { DenseMultiplier(device()).multiply(matrix, product); });
  };
  EXPECT_EQ(error({x.data(), y.data(), 2, DenseOrder::column_major, 2, 2}),
            "X has a leading dimension of 2 but needs 3");
  EXPECT_EQ(error({x.data(), y.data(), 2, DenseOrder::row_major, 2, 1}), "Y has a leading dimension of 1 but needs 2");
  EXPECT_EQ(error({x.data(), x.data()}), "a product cannot overwrite its own input");
  EXPECT_EQ(error({nullptr, y.data()}), "X is null");
  EXPECT_EQ(y.to_host(), Values(4, 7));
  EXPECT_EQ(error({x.data(), y.data()}), "");
  EXPECT_EQ(y.to_host(), (Values{3, 7, 7, 7}));
}

TEST(DistributedDenseProduct, MatchesTheWholeMatrixUnderAnySplit) {
  std::mt19937 random(2);
  for (const bool transposed : {false, true}) {
    DistributedDenseProduct product(device(), world(), {transposed});
    for (std::uint32_t trial = 0; trial < 6; ++trial) {
      const auto rows = static_cast<Index>(trial == 0 ? 3 : 1 + random() % 60);
      const auto columns = static_cast<Index>(trial == 0 ? 3 : 1 + random() % 60);
      Csr whole = random_matrix(
          rows, columns, [&](Index) { return Index(random() % (2 + 2 * trial)); }, random);
      const auto own_rows = own_range(rows, trial);
      const auto own_columns = own_range(columns, trial + 100);
      for (const bool again : {false, true}) {
        for (Scalar& value : whole.values) value = problems::uniform(random());
        const RowBlock host = split_rows(problems::rows_of(whole, own_rows.first, own_rows.second), own_columns.first,
                                         own_columns.second - own_columns.first);
        const DeviceRowBlock block = to_device(device(), host);
        product.assign(block, again);
        expect_product(whole, {Index(1 + random() % 9), DenseOrder(random() % 2), again ? 2.0 : 0.0, transposed},
                       transposed ? own_rows : own_columns, transposed ? own_columns : own_rows,
                       [&](const DenseProduct& operands) { product.multiply(operands); });
      }
    }
  }
}

TEST(DistributedDenseProduct, AFaultOnOneRankIsRaisedOnAll) {
  const RowBlock host{from_dense({{1, 2}, {3, 4}}), {}, {}};
  const DeviceRowBlock block = to_device(device(), host);
  DistributedDenseProduct product(device(), world());
  product.assign(block);
  const Array<Scalar> x = on_device(Values(4, 1));
  const Array<Scalar> y = on_device(Values(4, 1));
  const Offset leading = world().rank() == world().size() - 1 ? 1 : 2;
  EXPECT_TRUE(error_of([&] {
                product.multiply({x.data(), y.data(), 2, DenseOrder::column_major, leading, 2});
              }).ends_with("X has a leading dimension of 1 but needs 2"));
}

}  // namespace
}  // namespace sheaf::test
