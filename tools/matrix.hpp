// The plain matrix that the file readers return, and the error that they throw.
#pragma once

#include <stdexcept>
#include <vector>

namespace sheaf::io {

// Compressed sparse rows, counted from zero. Each row's columns ascend and none repeats. Stored zeros are kept.
struct Matrix {
  int rows = 0;
  int columns = 0;
  std::vector<int> row_starts;
  std::vector<int> column_indices;
  std::vector<double> values;
};

// A fault in what the user supplied. The message names the file and the cause, and is fit to show as it is.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Entry {
  int row;
  int column;
  double value;
};

// Sorts entries and sums duplicates in the order given, in time linear in the entries and the dimensions.
// The indices must be in range and the number of entries must fit an int.
Matrix compress(int rows, int columns, std::vector<Entry> entries);

}  // namespace sheaf::io
