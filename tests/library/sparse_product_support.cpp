#include "tests/library/sparse_product_support.hpp"

#include <map>
#include <set>

namespace sheaf::test {
namespace {

Scalar draw_value(std::mt19937& random) {
  const Scalar size = 0.5 + problems::uniform(random());
  return random() % 2 == 0 ? size : -size;
}

Csr masked(const Csr& matrix, Csr mask) {
  for (Index row = 0; row < mask.rows(); ++row) {
    for (Index k = mask.row_starts[row]; k < mask.row_starts[row + 1]; ++k)
      mask.values[k] = problems::value_at(matrix, row, mask.column_indices[k]);
  }
  return mask;
}

}  // namespace

Csr sorted_matrix(Index rows, Index columns, const Length& length, std::mt19937& random, Spread spread) {
  const Index places = columns < spread.run ? 0 : (columns - spread.run) / spread.step + 1;
  Csr matrix;
  matrix.columns = columns;
  for (Index row = 0; row < rows; ++row) {
    Index left = length(row);
    // Floyd's sample of distinct places.
    std::set<Index> chosen;
    for (Index last = std::max(places - divide_up(left, spread.run), 0); last < places; ++last) {
      if (!chosen.insert(static_cast<Index>(random() % (last + 1))).second) chosen.insert(last);
    }
    for (const Index place : chosen) {
      for (Index k = 0; k < spread.run && left > 0; ++k, --left)
        matrix.add(place * spread.step + k, draw_value(random));
    }
    matrix.end_row();
  }
  return matrix;
}

Csr sorted_matrix(Index rows, Index columns, Index longest, std::mt19937& random) {
  return sorted_matrix(
      rows, columns, [&](Index) { return static_cast<Index>(random() % (longest + 1)); }, random);
}

Csr arrow_matrix(Index rows, std::mt19937& random) {
  Csr matrix;
  matrix.columns = rows;
  for (Index column = 0; column < rows; ++column) matrix.add(column, draw_value(random));
  matrix.end_row();
  for (Index row = 1; row < rows; ++row) {
    for (const Index column : {0, row}) matrix.add(column, draw_value(random));
    matrix.end_row();
  }
  return matrix;
}

Csr with_blocks(const Csr& pattern, int height, int width, std::mt19937& random) {
  Csr matrix;
  matrix.columns = pattern.columns * width;
  for (Index row = 0; row < pattern.rows() * height; ++row) {
    for (const Index column : CsrView(pattern).columns_of(row / height)) {
      for (int j = 0; j < width; ++j) matrix.add(column * width + j, draw_value(random));
    }
    matrix.end_row();
  }
  return matrix;
}

void renew_values(Csr& matrix, std::mt19937& random) {
  for (Scalar& value : matrix.values) value = draw_value(random);
}

Csr naive_product(const Csr& left, const Csr& right) {
  Csr product;
  product.columns = right.columns;
  for (Index row = 0; row < left.rows(); ++row) {
    std::map<Index, long double> sums;
    for (Index p = left.row_starts[row]; p < left.row_starts[row + 1]; ++p) {
      const Index middle = left.column_indices[p];
      for (Index q = right.row_starts[middle]; q < right.row_starts[middle + 1]; ++q)
        sums[right.column_indices[q]] += static_cast<long double>(left.values[p]) * right.values[q];
    }
    for (const auto& [column, sum] : sums) product.add(column, static_cast<Scalar>(sum));
    product.end_row();
  }
  return product;
}

testing::AssertionResult are_same_matrix(const Csr& actual, const Csr& expected) {
  if (actual.rows() != expected.rows() || actual.columns != expected.columns)
    return testing::AssertionFailure() << "the matrix is " << actual.rows() << " by " << actual.columns;
  Scalar scale = 1;
  for (const Scalar value : expected.values) scale = std::fmax(scale, std::fabs(value));
  const CsrView got = actual;
  const CsrView wanted = expected;
  for (Index row = 0; row < got.rows; ++row) {
    if (got.row_starts[row] != wanted.row_starts[row] || got.length(row) != wanted.length(row)) {
      return testing::AssertionFailure() << "row " << row << " has " << got.length(row) << " entries from "
                                         << got.row_starts[row] << ", not " << wanted.length(row);
    }
    for (Index k = got.row_starts[row]; k < got.row_starts[row + 1]; ++k) {
      const bool is_close = std::isnan(wanted.values[k]) ? std::isnan(got.values[k])
                                                         : std::fabs(got.values[k] - wanted.values[k]) <= 1e-12 * scale;
      if (is_close && got.column_indices[k] == wanted.column_indices[k]) continue;
      return testing::AssertionFailure() << "entry " << k - got.row_starts[row] << " of " << got.length(row)
                                         << " in row " << row << " is " << got.values[k] << " in column "
                                         << got.column_indices[k] << ", not " << wanted.values[k] << " in column "
                                         << wanted.column_indices[k];
    }
  }
  return testing::AssertionSuccess();
}

DeviceCsr copy_to_device(const Csr& matrix) {
  return {matrix.columns, Array<Index>(device(), "test", matrix.row_starts),
          Array<Index>(device(), "test", matrix.column_indices), on_device(matrix.values)};
}

HostFactor stored_transposed(const HostFactor& factor) {
  return {transpose(factor.matrix), !factor.transposed, factor.block_width, factor.block_height};
}

Csr ProductCase::expected() const {
  const auto plain = [](const HostFactor& factor) {
    return factor.transposed ? transpose(factor.matrix) : factor.matrix;
  };
  Csr product = plain(factors.front());
  for (std::size_t i = 1; i < factors.size(); ++i) product = naive_product(product, plain(factors[i]));
  return mask ? masked(product, *mask) : product;
}

DeviceCase::DeviceCase(const ProductCase& given) {
  for (const HostFactor& factor : given.factors) {
    factors.push_back({arrays.emplace_back(copy_to_device(factor.matrix)), factor.transposed, factor.block_height,
                       factor.block_width});
  }
  if (!given.mask) return;
  mask = arrays.emplace_back(copy_to_device(*given.mask)).view();
  mask->values = nullptr;
}

testing::AssertionResult multiplies_rightly(ProductCase given) {
  SparseProduct product(device());
  std::optional<DeviceCase> first(given);
  testing::AssertionResult verdict =
      are_same_matrix(to_host(device(), product.multiply(first->factors, first->mask)), given.expected());
  if (!verdict) return verdict;
  std::mt19937 random(1);
  for (HostFactor& factor : given.factors) renew_values(factor.matrix, random);
  const DeviceCase moved(given);
  first.reset();
  return are_same_matrix(to_host(device(), product.values(moved.factors)), given.expected()) << ", with new values";
}

}  // namespace sheaf::test
