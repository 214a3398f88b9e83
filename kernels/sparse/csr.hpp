// Compressed sparse rows in host memory: the form in which matrices reach the library.
#pragma once

#include <span>
#include <vector>

#include "kernels/backend/types.hpp"

namespace sheaf {

/// Columns may be in any order within a row; repeated ones add up.
struct CsrView {
  Index rows = 0;
  Index columns = 0;
  /// rows + 1 of them, from 0; may be null when there are no rows.
  const Index* row_starts = nullptr;
  const Index* column_indices = nullptr;
  const Scalar* values = nullptr;

  Index entries() const { return rows == 0 ? 0 : row_starts[rows]; }
  Index length(Index row) const { return row_starts[row + 1] - row_starts[row]; }
  std::span<const Index> columns_of(Index row) const {
    return {column_indices + row_starts[row], column_indices + row_starts[row + 1]};
  }
  std::span<const Scalar> values_of(Index row) const {
    return {values + row_starts[row], values + row_starts[row + 1]};
  }
  std::size_t bytes() const {
    return std::size_t(entries()) * (sizeof(Index) + sizeof(Scalar)) + (std::size_t(rows) + 1) * sizeof(Index);
  }
};

struct Csr {
  Index columns = 0;
  std::vector<Index> row_starts{0};
  std::vector<Index> column_indices;
  std::vector<Scalar> values;

  Index rows() const { return static_cast<Index>(row_starts.size()) - 1; }
  void add(Index column, Scalar value) {
    column_indices.push_back(column);
    values.push_back(value);
  }
  void end_row();
  // NOLINTNEXTLINE(google-explicit-constructor): converts as a string does to a string_view.
  operator CsrView() const { return {rows(), columns, row_starts.data(), column_indices.data(), values.data()}; }
};

/// Throws Error, naming the row, unless the row starts rise from 0.
void check_row_starts(const CsrView& matrix);
/// Throws Error, naming the row, unless every column is in range.
void check_columns(const CsrView& matrix);

/// A 64-bit hash of the sizes and the pattern, for telling new values from a new pattern. Checks the row starts.
std::uint64_t pattern_fingerprint(const CsrView& matrix);

std::uint64_t hash_of_indices(std::span<const Index> indices);

Csr transpose(const CsrView& matrix);

/// One for each row; 0 where none is stored.
std::vector<Scalar> diagonal(const CsrView& matrix);

}  // namespace sheaf
