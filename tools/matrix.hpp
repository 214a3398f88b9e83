// The plain matrix that the file readers return, and the error that they throw.
#pragma once

#include <complex>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <vector>

namespace sheaf::io {

// A Value is this or double.
using Complex = std::complex<double>;
template <class Value>
inline constexpr bool is_complex = std::is_same_v<Value, Complex>;

template <class Value>
Value conjugate(Value value) {
  if constexpr (is_complex<Value>) value = std::conj(value);
  return value;
}

// Of rows, columns or entries.
inline constexpr std::int64_t largest_count = std::numeric_limits<int>::max();

// Compressed sparse rows, counted from zero. Each row's columns ascend and none repeats. Stored zeros are kept.
template <class Value>
struct MatrixOf {
  int rows = 0;
  int columns = 0;
  std::vector<int> row_starts;
  std::vector<int> column_indices;
  std::vector<Value> values;
};
using Matrix = MatrixOf<double>;

// A fault in what the user supplied. The message names the file and the cause, and is fit to show as it is.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Value>
struct EntryOf {
  int row;
  int column;
  Value value;
};
using Entry = EntryOf<double>;

// Sorts entries and sums duplicates in the order given, in time linear in the entries and the dimensions.
// The indices must be in range and the number of entries must fit an int.
template <class Value = double>
MatrixOf<Value> compress(int rows, int columns, std::vector<EntryOf<Value>> entries);

}  // namespace sheaf::io
