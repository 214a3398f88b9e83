#include "tests/library/support.hpp"

#include <algorithm>
#include <map>

namespace sheaf::test {

std::vector<Offset> gather_words(std::span<const Offset> own) {
  const Offset first = world().sum_before(std::ssize(own));
  Offset total = std::ssize(own);
  world().sum({&total, 1});
  std::vector<Offset> all(total);
  std::ranges::copy(own, all.begin() + first);
  world().sum(all);
  return all;
}

Csr from_dense(const std::vector<Values>& rows) {
  Csr matrix;
  matrix.columns = static_cast<Index>(rows.front().size());
  for (const Values& row : rows) {
    for (Index column = 0; column < matrix.columns; ++column) {
      if (row[column] != 0) matrix.add(column, row[column]);
    }
    matrix.end_row();
  }
  return matrix;
}

Csr random_matrix(Index rows, Index columns, const std::function<Index(Index)>& length, std::mt19937& random) {
  Csr matrix;
  matrix.columns = columns;
  for (Index row = 0; row < rows; ++row) {
    for (Index k = length(row); k > 0; --k) {
      const auto column = static_cast<Index>(random() % columns);
      matrix.add(column, problems::uniform(random()) - 0.5);
    }
    matrix.end_row();
  }
  return matrix;
}

Csr dominant_matrix(Index rows, Index per_row, bool symmetric, std::uint32_t pattern_seed, std::uint32_t value_seed) {
  std::mt19937 pattern(pattern_seed);
  std::mt19937 values(value_seed);
  std::vector<std::map<Index, Scalar>> entries(rows);
  const auto couple = [&](Index a, Index b) {
    entries[a][b] = problems::uniform(values()) - 0.6;
    if (symmetric) entries[b][a] = entries[a][b];
  };
  for (Index row = 0; row < rows; ++row) {
    if (row > 0) couple(row, row - 1);
    for (Index k = 2; k < per_row; k += symmetric ? 2 : 1) couple(row, static_cast<Index>(pattern() % rows));
  }
  Csr matrix;
  matrix.columns = rows;
  for (Index row = 0; row < rows; ++row) {
    Scalar sum = entries[row][row] = 0;
    for (const auto& [column, value] : entries[row]) sum += std::fabs(value);
    entries[row][row] = 1.2 * sum + 0.1 + problems::uniform(values());
    for (const auto& [column, value] : entries[row]) matrix.add(column, value);
    matrix.end_row();
  }
  return matrix;
}

Csr permuted(const Csr& matrix, const std::vector<Index>& order) {
  std::vector<Index> source(order.size());
  for (Index row = 0; row < matrix.rows(); ++row) source[order[row]] = row;
  Csr result;
  result.columns = matrix.columns;
  for (const Index row : source) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      result.add(order[matrix.column_indices[k]], matrix.values[k]);
    }
    result.end_row();
  }
  return result;
}

Values reference_product(const CsrView& matrix, const Values& x, bool transposed) {
  std::vector<long double> sums(transposed ? matrix.columns : matrix.rows);
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      const Index column = matrix.column_indices[k];
      sums[transposed ? column : row] += static_cast<long double>(matrix.values[k]) * x[transposed ? row : column];
    }
  }
  return {sums.begin(), sums.end()};
}

testing::AssertionResult are_close(const Values& actual, const Values& expected, Scalar tolerance) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  Scalar scale = 1;
  for (const Scalar value : expected) scale = std::max(scale, std::fabs(value));
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (!(std::fabs(actual[i] - expected[i]) <= tolerance * scale)) {
      return testing::AssertionFailure() << "entry " << i << " is " << actual[i] << ", not " << expected[i];
    }
  }
  return testing::AssertionSuccess();
}

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

std::pair<Index, Index> own_range(Index rows, std::uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Index> cuts{0, rows};
  for (int rank = 1; rank < world().size(); ++rank) {
    cuts.push_back(random() % 5 == 0 ? cuts.back() : static_cast<Index>(random() % (rows + 1)));
  }
  std::ranges::sort(cuts);
  return {cuts[world().rank()], cuts[world().rank() + 1]};
}

std::vector<std::vector<Index>> search_members(const CsrView& matrix) {
  const Csr transposed = transpose(matrix);
  std::vector<std::vector<Index>> members;
  std::vector<bool> seen(matrix.rows);
  for (Index start = 0; start < matrix.rows; ++start) {
    if (seen[start]) continue;
    seen[start] = true;
    std::vector<Index>& rows = members.emplace_back(1, start);
    for (std::size_t next = 0; next < rows.size(); ++next) {
      for (const CsrView& side : {matrix, CsrView(transposed)}) {
        for (const Index column : side.columns_of(rows[next])) {
          if (!seen[column]) rows.push_back(column);
          seen[column] = true;
        }
      }
    }
  }
  return members;
}

}  // namespace sheaf::test
