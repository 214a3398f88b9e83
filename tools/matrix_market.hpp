// Matrix Market files with real, integer or pattern values, or complex ones if Value is. Every fault throws InputError
// with the file and line. Memory grows with the entries actually read, never with what a header claims.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "tools/matrix.hpp"

namespace sheaf::io {

// Gives the matrix that scipy.io.mmread gives: symmetric storage is expanded and pattern entries are 1.
// A `vector` object becomes one column.
template <class Value = double>
MatrixOf<Value> read_matrix(const std::filesystem::path& path);

// Reads a single column or row, dense or sparse. With `expected_length`, any other length is an error.
template <class Value = double>
std::vector<Value> read_vector(const std::filesystem::path& path, std::optional<int> expected_length = {});

// Writes one dense column, with the digits that read back to the same bits.
void write_vector(const std::filesystem::path& path, std::span<const double> values);
void write_vector(const std::filesystem::path& path, std::span<const Complex> values);

}  // namespace sheaf::io
