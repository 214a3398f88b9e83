#include "kernels/sparse/csr.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "kernels/backend/host_threads.hpp"

namespace sheaf {
namespace {

std::uint64_t hash_of(const auto* data, std::size_t count) { return XXH3_64bits(data, count * sizeof *data); }

std::uint64_t hash_in_parallel(const Index* data, Offset count) {
  constexpr Offset grain = 1 << 16;
  std::vector<std::uint64_t> parts(divide_up(count, grain));
  for_each_range("sheaf::csr::fingerprint", count, grain,
                 [&](Offset begin, Offset end) { parts[begin / grain] = hash_of(data + begin, end - begin); });
  return hash_of(parts.data(), parts.size());
}

/// Whether test(k) holds for any k below `count`. It reads them all, in SIMD lanes and on all threads.
template <class Test>
bool holds_anywhere(const char* label, Offset count, const Test& test) {
  std::atomic<bool> found = false;
  for_each_range(label, count, Offset{1} << 16, [&](Offset begin, Offset end) {
    int here = 0;
    for (Offset k = begin; k < end; ++k) here |= int(test(k));
    if (here != 0) found = true;
  });
  return found;
}

}  // namespace

void Csr::end_row() { row_starts.push_back(narrow(column_indices.size(), "matrix entries")); }

void check_row_starts(const CsrView& matrix) {
  if (matrix.rows < 0 || matrix.columns < 0) reject("a matrix has a negative size");
  if (matrix.rows == 0) return;
  if (matrix.row_starts[0] != 0) reject("row 0 does not start at entry 0");
  const Index* starts = matrix.row_starts;
  const auto falls = [starts](Offset row) { return starts[row + 1] < starts[row]; };
  if (!holds_anywhere("sheaf::csr::check_row_starts", matrix.rows, falls)) return;
  reject("row " + std::to_string(std::is_sorted_until(starts, starts + matrix.rows + 1) - starts - 1) +
         " ends before it starts");
}

void check_columns(const CsrView& matrix) {
  const auto is_bad = [columns = matrix.column_indices, limit = unsigned(matrix.columns)](Offset k) {
    return unsigned(columns[k]) >= limit;
  };
  if (!holds_anywhere("sheaf::csr::check_columns", matrix.entries(), is_bad)) return;
  const Index* bad = matrix.column_indices;
  while (!is_bad(bad - matrix.column_indices)) ++bad;
  const Index* next = std::upper_bound(matrix.row_starts, matrix.row_starts + matrix.rows, bad - matrix.column_indices);
  reject("row " + std::to_string(next - matrix.row_starts - 1) + " names column " + std::to_string(*bad) +
         " of a matrix with " + std::to_string(matrix.columns) + " columns");
}

std::uint64_t pattern_fingerprint(const CsrView& matrix) {
  check_row_starts(matrix);
  const std::uint64_t parts[] = {std::uint64_t(matrix.rows), std::uint64_t(matrix.columns),
                                 hash_in_parallel(matrix.row_starts, matrix.rows == 0 ? 0 : Offset{matrix.rows} + 1),
                                 hash_in_parallel(matrix.column_indices, matrix.entries())};
  return hash_of(parts, std::size(parts));
}

std::uint64_t hash_of_indices(std::span<const Index> indices) {
  return hash_in_parallel(indices.data(), std::ssize(indices));
}

Csr transpose(const CsrView& matrix) {
  Csr result{matrix.rows, std::vector<Index>(std::size_t(matrix.columns) + 1), std::vector<Index>(matrix.entries()),
             std::vector<Scalar>(matrix.entries())};
  for (Index k = 0; k < matrix.entries(); ++k) ++result.row_starts[matrix.column_indices[k] + 1];
  std::partial_sum(result.row_starts.begin(), result.row_starts.end(), result.row_starts.begin());
  std::vector<Index> next = result.row_starts;
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      const Index place = next[matrix.column_indices[k]]++;
      result.column_indices[place] = row;
      result.values[place] = matrix.values[k];
    }
  }
  return result;
}

std::vector<Scalar> diagonal(const CsrView& matrix) {
  std::vector<Scalar> result(matrix.rows);
  for_each_range("sheaf::csr::diagonal", matrix.rows, 4096, [&](Offset begin, Offset end) {
    for (Offset row = begin; row < end; ++row) {
      for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
        if (matrix.column_indices[k] == row) result[row] += matrix.values[k];
      }
    }
  });
  return result;
}

}  // namespace sheaf
