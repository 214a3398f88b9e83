// Sparse triangular solves against plain substitution.
#include "kernels/sparse/sparse_triangle.hpp"

#include <numeric>

#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

using dense::Diagonal;
using dense::Triangle;
/// How far from the diagonal a row's entries are, on each side. Those too far are left out, and repeats add up.
using Distances = std::function<std::vector<Index>(Index row)>;

Csr banded(Index rows, const Distances& distances, int seed = 0) {
  Csr matrix;
  matrix.columns = rows;
  const auto random = [&] { return problems::uniform(matrix.values.size() + 977 * seed); };
  for (Index row = 0; row < rows; ++row) {
    matrix.add(row, (row % 3 == 0 ? -1 : 1) * (1 + random()));
    for (const int sign : {-1, 1}) {
      const std::vector<Index> own = distances(sign < 0 ? row : rows - 1 - row);
      for (const Index distance : own) {
        const Index column = row + sign * distance;
        if (column >= 0 && column < rows) matrix.add(column, (random() - 0.5) / Scalar(own.size()));
      }
    }
    matrix.end_row();
  }
  return matrix;
}

Values substitute(const CsrView& given, TriangleSettings settings, bool transposed, Values x) {
  const Csr turned = transposed ? transpose(given) : Csr{};
  const CsrView matrix = transposed ? turned : given;
  const bool is_lower = (settings.side == Triangle::lower) != transposed;
  const Values diagonals = diagonal(matrix);
  for (Index step = 0; step < matrix.rows; ++step) {
    const Index row = is_lower ? step : matrix.rows - 1 - step;
    for (Index k = 0; k < matrix.length(row); ++k) {
      const Index column = matrix.columns_of(row)[k];
      if (is_lower ? column < row : column > row) x[row] -= matrix.values_of(row)[k] * x[column];
    }
    if (settings.diagonal == Diagonal::stored) x[row] /= diagonals[row];
  }
  return x;
}

void expect_substitution(Index rows, const Distances& distances) {
  const Csr matrix = banded(rows, distances);
  const DeviceCsr stored(device(), matrix);
  const Values b = random_vector(rows, 1);
  for (const TriangleSettings settings : {TriangleSettings{Triangle::lower}, {Triangle::upper, Diagonal::unit}}) {
    SparseTriangle triangle(device(), stored, settings);
    EXPECT_EQ(triangle.set_values(stored), -1);
    const Array<Scalar> given = on_device(b);
    const Array<Scalar> x = on_device(Values(rows, NAN));
    triangle.solve({given.data(), x.data()});
    EXPECT_TRUE(are_close(x.to_host(), substitute(matrix, settings, false, b)));
    triangle.solve({given.data(), given.data(), true});
    EXPECT_TRUE(are_close(given.to_host(), substitute(matrix, settings, true, b)));
  }
}

std::vector<Index> grid(Index /*row*/) { return {1, 7, 49}; }

TEST(SparseTriangle, NoRowsAndNoEntries) {
  for (const Index rows : {0, 1, 300}) expect_substitution(rows, [](Index) { return std::vector<Index>{}; });
}

TEST(SparseTriangle, OneChainAndMany) {
  expect_substitution(is_slow() ? 150 : 100000, [](Index) { return std::vector<Index>{1}; });
  expect_substitution(is_slow() ? 210 : 700000, [](Index row) { return std::vector<Index>(row % 7 == 0 ? 0 : 1, 1); });
}

TEST(SparseTriangle, RowsOfEveryLengthWithRepeats) {
  for (const Index longest : {3, 7, 15, 30, 60, 250}) {
    expect_substitution(is_slow() ? 30 + longest / 5 : 9000, [&](Index row) {
      std::minstd_rand random(row + 1);
      std::vector<Index> distances(row % 5 == 0 ? row % 4 : longest);
      for (Index& distance : distances) distance = 1 + Index(random() % (row + 1));
      return distances;
    });
  }
}

TEST(SparseTriangle, AnArrow) {
  const Index rows = is_slow() ? 300 : 100001;
  expect_substitution(rows, [&](Index row) {
    std::vector<Index> distances(row == rows - 1 ? row : 0);
    std::iota(distances.begin(), distances.end(), 1);
    return distances;
  });
}

TEST(SparseTriangle, ColumnsOfPermutedVectorsWithNewValues) {
  const Index rows = is_slow() ? 70 : 5000;
  const Index leading = rows + 3;
  constexpr int columns = 6;
  std::vector<Index> order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::minstd_rand(1));
  for (const TriangleSettings settings : {TriangleSettings{Triangle::upper}, {Triangle::lower, Diagonal::unit}}) {
    SparseTriangle triangle(device(), DeviceCsr(device(), banded(rows, grid)), settings,
                            Array<Index>(device(), "order", order).data());
    for (int round = 0; round < 4; ++round) {
      const bool transposed = round != 1;
      const Csr matrix = banded(rows, grid, round);
      triangle.set_values(DeviceCsr(device(), matrix));
      const Values b = random_vector(leading * columns, round);
      const Array<Scalar> x = on_device(Values(std::size_t(rows) * columns, NAN));
      triangle.solve({on_device(b).data(), x.data(), transposed, columns, leading, rows});
      Values expected(x.size());
      for (int j = 0; j < columns; ++j) {
        Values column(rows);
        for (Index row = 0; row < rows; ++row) column[row] = b[j * leading + order[row]];
        column = substitute(matrix, settings, transposed, column);
        for (Index row = 0; row < rows; ++row) expected[j * rows + order[row]] = column[row];
      }
      EXPECT_TRUE(are_close(x.to_host(), expected));
    }
  }
}

TEST(SparseTriangle, NamesTheFirstRowWithoutAUsableDiagonal) {
  const Csr good = banded(60, grid);
  for (const Triangle side : {Triangle::lower, Triangle::upper}) {
    for (const Scalar value : {0.0, Scalar(NAN), Scalar(INFINITY), 1e-320}) {
      Csr matrix = good;
      for (const Index row : {41, 17}) matrix.values[matrix.row_starts[row]] = value;
      const DeviceCsr stored(device(), matrix);
      EXPECT_EQ(SparseTriangle(device(), stored, {side}).set_values(stored), 17);
      EXPECT_EQ(SparseTriangle(device(), stored, {side, Diagonal::unit}).set_values(stored), -1);
    }
    Csr matrix = good;
    matrix.column_indices[matrix.row_starts[59]] = 0;
    const DeviceCsr stored(device(), matrix);
    EXPECT_EQ(SparseTriangle(device(), stored, {side}).set_values(stored), 59);
  }
}

TEST(SparseTriangle, AnyNanReachesOnlyTheRowsThatNeedIt) {
  const Csr matrix = banded(40, [](Index) { return std::vector<Index>{2}; });
  const DeviceCsr stored(device(), matrix);
  SparseTriangle triangle(device(), stored, {Triangle::lower, Diagonal::unit});
  triangle.set_values(stored);
  Values b(40, 1);
  b[1] = std::bit_cast<Scalar>(std::int64_t{-1});
  const Array<Scalar> x = on_device(b);
  triangle.solve({x.data(), x.data()});
  const Values result = x.to_host();
  for (Index row = 0; row < 40; ++row) EXPECT_EQ(std::isnan(result[row]), row % 2 == 1) << row;
}

TEST(SparseTriangle, TheLevelsOfAGridAreItsDiagonals) {
  const Index side = is_slow() ? 5 : 60;
  const Csr matrix = problems::grid(side, 7);
  const KeyGroups levels = group_by_level(device(), DeviceCsr(device(), matrix), Triangle::lower);
  const std::vector<Index> starts = levels.starts.to_host();
  const std::vector<Index> rows = levels.items.to_host();
  ASSERT_EQ(std::ssize(starts), 3 * side - 1);
  for (Index level = 0; level + 1 < std::ssize(starts); ++level) {
    for (Index k = starts[level]; k < starts[level + 1]; ++k)
      ASSERT_EQ(rows[k] % side + rows[k] / side % side + rows[k] / side / side, level);
  }
}

TEST(SparseTriangle, RefusesMisuse) {
  const Csr matrix = banded(9, grid);
  const DeviceCsr stored(device(), matrix);
  EXPECT_THROW(SparseTriangle(device(), stored, {Triangle::both}), Error);
  SparseTriangle triangle(device(), stored, {});
  EXPECT_THROW(triangle.solve({}), Error);
  EXPECT_THROW(triangle.set_values(DeviceCsr(device(), banded(10, grid))), Error);
  triangle.set_values(stored);
  EXPECT_THROW(triangle.solve({.columns = 2}), Error);
  Csr outside = matrix;
  outside.column_indices.back() = 9;
  EXPECT_THROW(DeviceCsr(device(), outside), Error);
}

}  // namespace
}  // namespace sheaf::test
