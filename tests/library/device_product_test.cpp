// Matrices that are assigned from device memory, with scales and in either precision, and weighted products.
#include "mpi/distributed_matrix.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

/// What is stored of a matrix whose columns ascend.
Csr scaled(Csr matrix, const Values& rows, const Values& columns, Precision precision) {
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      matrix.values[k] *= rows[row] * columns[matrix.column_indices[k]];
      if (precision == Precision::single) matrix.values[k] = static_cast<float>(matrix.values[k]);
    }
  }
  return matrix;
}

Csr tidied(const Csr& matrix) { return to_host(device(), DeviceCsr(device(), matrix)); }

Array<Scalar> part_on_device(const Values& whole, std::pair<Index, Index> range) {
  return on_device({whole.begin() + range.first, whole.begin() + range.second});
}

/// Checks the `output` rows of y = scale (alpha A x + a addend + b y).
void expect_weighted(const Csr& whole, bool transposed, std::pair<Index, Index> input, std::pair<Index, Index> output,
                     const std::function<void(const Product&)>& multiply) {
  const Values x = random_vector(transposed ? whole.rows() : whole.columns, 1);
  Values expected = reference_product(whole, x, transposed);
  const auto size = static_cast<Index>(expected.size());
  const std::array vectors{random_vector(size, 2), random_vector(size, 3), random_vector(size, 4)};
  for (Index k = 0; k < size; ++k)
    expected[k] = vectors[2][k] * (-2 * expected[k] + 3 * vectors[0][k] + 0.5 * vectors[1][k]);
  const Array<Scalar> own_x = part_on_device(x, input);
  const Array<Scalar> addend = part_on_device(vectors[0], output);
  const Array<Scalar> y = part_on_device(vectors[1], output);
  const Array<Scalar> scale = part_on_device(vectors[2], output);
  multiply({.x = own_x.data(),
            .y = y.data(),
            .addend = addend.data(),
            .alpha = -2,
            .addend_weight = 3,
            .second = y.data(),
            .second_weight = 0.5,
            .scale = scale.data()});
  EXPECT_TRUE(are_close(y.to_host(), {expected.begin() + output.first, expected.begin() + output.second}));
}

/// Returns the last layout, whose arrays are gone.
SliceView expect_assignments(Csr rows) {
  SliceView layout;
  for (const Precision precision : {Precision::full, Precision::single}) {
    SparseMatrix matrix(device(), SparseMatrix::Use::any_product, precision);
    matrix.assign(DeviceCsr(device(), rows).view());
    rows.values = random_vector(Index(rows.values.size()), 5 + int(precision));
    const Values row_scales = random_vector(rows.rows(), 7);
    const Values column_scales = random_vector(rows.columns, 8);
    matrix.assign(DeviceCsr(device(), rows).view(), true,
                  {on_device(row_scales).data(), on_device(column_scales).data()});
    EXPECT_EQ(matrix.inspections(), 1);
    expect_weighted(scaled(rows, row_scales, column_scales, precision), false, {0, rows.columns}, {0, rows.rows()},
                    [&](const Product& product) { matrix.multiply(product); });
    layout = matrix.layout().view;
  }
  return layout;
}

TEST(DeviceProduct, GridsBlocksAndGraphs) {
  expect_assignments(problems::grid(11, 7));
  expect_assignments(problems::power_law(10));
  const auto side = static_cast<int>(std::cbrt(slice_concurrency(device()) / 3)) + 3;
  EXPECT_EQ(expect_assignments(problems::grid(side, 7, 3)).block_size, 3);
}

TEST(DeviceProduct, FewLongRowsAreSpreadOverAGpusLanes) {
  std::mt19937 random(3);
  for (const Index length : {20, 50, 90}) {
    const auto lengths = [&](Index row) { return Index(row == 17 ? 3000 : length / 2 + random() % length); };
    const SliceView layout = expect_assignments(tidied(random_matrix(117, length * 2000, lengths, random)));
    EXPECT_EQ(layout.spread_bits > 0, device().is_gpu());
    EXPECT_EQ(layout.split_rows, 1);
  }
}

TEST(DeviceProduct, ScatteredColumnsAreRenumberedUnlessThatMeansLeavingAGpu) {
  if (is_slow()) GTEST_SKIP() << "the host's matrices take the same kernels";
  const Csr rows = problems::power_law(17);
  SparseMatrix matrix(device());
  matrix.assign(DeviceCsr(device(), rows).view());
  EXPECT_EQ(matrix.renumbers_columns(), !device().is_gpu());
  expect_weighted(rows, false, {0, rows.columns}, {0, rows.rows()},
                  [&](const Product& product) { matrix.multiply(product); });
}

TEST(DeviceProduct, ABrokenPromiseOrAPatternIsRejected) {
  const Csr rows = problems::grid(3, 7);
  SparseMatrix matrix(device(), rows);
  const Csr other = problems::grid(3, 27);
  const DeviceCsr on_the_device(device(), other);
  DeviceCsrView view = on_the_device;
  EXPECT_EQ(error_of([&] { matrix.assign(view, true); }), "a matrix that was to keep its pattern has other sizes");
  view.values = nullptr;
  EXPECT_EQ(error_of([&] { matrix.assign(view); }), "a matrix for products needs values");
  expect_weighted(rows, false, {0, 27}, {0, 27}, [&](const Product& product) { matrix.multiply(product); });
}

TEST(DistributedDeviceProduct, MatchesTheWholeMatrixUnderAnySplit) {
  std::mt19937 random(4);
  for (std::uint32_t trial = 0; trial < 12; ++trial) {
    const DistributedOptions options{trial % 2 == 1, false, Precision(trial / 2 % 2)};
    const auto rows = static_cast<Index>(trial < 2 ? 3 : 1 + random() % 200);
    const auto columns = static_cast<Index>(trial < 2 ? 3 : 1 + random() % 200);
    Csr whole = tidied(random_matrix(
        rows, columns, [&](Index) { return Index(random() % (2 + trial)); }, random));
    const auto own_rows = own_range(rows, trial);
    const auto own_columns = own_range(columns, trial + 100);
    const auto split = [&] {
      return split_rows(problems::rows_of(whole, own_rows.first, own_rows.second), own_columns.first,
                        own_columns.second - own_columns.first);
    };
    DistributedMatrix matrix(device(), world(), options);
    world().rank() == 1 ? matrix.assign(split()) : matrix.assign(to_device(device(), split()).view());

    whole.values = random_vector(Index(whole.values.size()), trial);
    const RowBlock block = split();
    const Values row_scales = random_vector(rows, 7);
    const Values column_scales = random_vector(columns, 8);
    Values ghost_scales;
    for (const Offset ghost : block.ghosts) ghost_scales.push_back(column_scales[ghost]);
    matrix.assign(to_device(device(), block).view(), true,
                  {part_on_device(row_scales, own_rows).data(), part_on_device(column_scales, own_columns).data(),
                   on_device(ghost_scales).data()});
    expect_weighted(scaled(whole, row_scales, column_scales, options.precision), options.transposed,
                    options.transposed ? own_rows : own_columns, options.transposed ? own_columns : own_rows,
                    [&](const Product& product) { matrix.multiply(product); });
  }
}

}  // namespace
}  // namespace sheaf::test
