#include <algorithm>

#include "mpi/distributed_matrix.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

Values part_of(const Values& whole, std::pair<Index, Index> range) {
  return {whole.begin() + range.first, whole.begin() + range.second};
}

TEST(Distributed, ProductsMatchTheWholeMatrixUnderAnySplit) {
  std::mt19937 random(7);
  const bool mpi_reads_device = !device().is_gpu() || is_slow() || mpi_is_gpu_aware();
  for (const int variant : {0, 1, 2, 3}) {
    const bool transposed = variant % 2 == 1;
    // One object throughout, so each trial also replaces the pattern and the halo.
    DistributedMatrix matrix(device(), world(), {transposed, variant >= 2 && mpi_reads_device});
    for (std::uint32_t trial = 0; trial < 30; ++trial) {
      const auto rows = static_cast<Index>(trial == 0 ? 3 : 1 + random() % 400);
      const auto columns = static_cast<Index>(trial == 0 ? 3 : 1 + random() % 400);
      Csr whole = random_matrix(
          rows, columns, [&](Index) { return Index(random() % (1 + trial % 6)); }, random);
      const auto own_rows = own_range(rows, trial);
      const auto own_columns = own_range(columns, trial + 100);
      const auto block = [&] {
        return split_rows(problems::rows_of(whole, own_rows.first, own_rows.second), own_columns.first,
                          own_columns.second - own_columns.first);
      };
      matrix.assign(block());
      for (Scalar& value : whole.values) value = problems::uniform(random());
      matrix.assign_local(block());

      const Values x = random_vector(transposed ? rows : columns, trial);
      const Values addend = random_vector(transposed ? columns : rows, trial + 1);
      Values expected = reference_product(whole, x, transposed);
      std::ranges::transform(expected, addend, expected.begin(), [](Scalar a, Scalar b) { return 2 * a + b; });
      const auto input = transposed ? own_rows : own_columns;
      const auto output = transposed ? own_columns : own_rows;
      const Array<Scalar> device_x = on_device(part_of(x, input));
      const Array<Scalar> device_addend = on_device(part_of(addend, output));
      const Array<Scalar> y = on_device(Values(device_addend.size(), NAN));
      // The neighbours must see what a kernel has only just been asked to write.
      const std::vector<Term> twice{{2, device_x.data()}};
      make_vector_kernels(device())->combine(Index(device_x.size()), device_x.data(), twice);
      matrix.multiply({.x = device_x.data(), .y = y.data(), .addend = device_addend.data()});
      EXPECT_TRUE(are_close(y.to_host(), part_of(expected, output))) << trial << (transposed ? " transposed" : "");
    }
  }
}

TEST(Distributed, AFaultOnOneRankIsRaisedOnAll) {
  RowBlock block{from_dense({{1, 2}, {3, 4}}), {}, {}};
  if (world().rank() == world().size() - 1) block.owned.column_indices[3] = 9;
  DistributedMatrix matrix(device(), world());
  EXPECT_TRUE(error_of([&] { matrix.assign(block); }).ends_with("row 1 names column 9 of a matrix with 2 columns"));
}

}  // namespace
}  // namespace sheaf::test
