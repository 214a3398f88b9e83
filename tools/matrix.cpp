#include "tools/matrix.hpp"

#include <cstddef>
#include <numeric>

namespace sheaf::io {
namespace {

// A stable counting sort on one of the two indices.
template <class Entry>
std::vector<Entry> sorted_by(int Entry::*index, int extent, const std::vector<Entry>& entries) {
  std::vector<int> next(static_cast<std::size_t>(extent) + 1);
  for (const Entry& entry : entries) ++next[entry.*index + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<Entry> sorted(entries.size());
  for (const Entry& entry : entries) sorted[next[entry.*index]++] = entry;
  return sorted;
}

}  // namespace

template <class Value>
MatrixOf<Value> compress(int rows, int columns, std::vector<EntryOf<Value>> entries) {
  using Entry = EntryOf<Value>;
  entries = sorted_by(&Entry::column, columns, entries);
  entries = sorted_by(&Entry::row, rows, entries);

  MatrixOf<Value> matrix{rows, columns, std::vector<int>(static_cast<std::size_t>(rows) + 1), {}, {}};
  matrix.column_indices.reserve(entries.size());
  matrix.values.reserve(entries.size());
  for (const Entry& entry : entries) {
    int& row_length = matrix.row_starts[entry.row + 1];
    if (row_length > 0 && matrix.column_indices.back() == entry.column) {
      matrix.values.back() += entry.value;
    } else {
      matrix.column_indices.push_back(entry.column);
      matrix.values.push_back(entry.value);
      ++row_length;
    }
  }
  std::partial_sum(matrix.row_starts.begin(), matrix.row_starts.end(), matrix.row_starts.begin());
  return matrix;
}

template MatrixOf<double> compress(int, int, std::vector<EntryOf<double>>);
template MatrixOf<Complex> compress(int, int, std::vector<EntryOf<Complex>>);

}  // namespace sheaf::io
