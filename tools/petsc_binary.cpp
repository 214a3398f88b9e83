#include "tools/petsc_binary.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <utility>

#include "tools/text_file.hpp"

namespace sheaf::io {
namespace {

using std::to_string;

constexpr std::int64_t matrix_class = 1211216;
constexpr std::int64_t vector_class = 1211214;
constexpr std::int64_t dense_format = -1;

// PETSc numbers all its file classes from 1211211 upwards.
bool is_class(std::int64_t identifier) { return identifier > 1211210 && identifier < 1211230; }

// Big-endian numbers. A PETSc with 64-bit indices widens the class identifier too, so its files start with zeros.
template <class Value>
class BinaryFile {
 public:
  explicit BinaryFile(const std::filesystem::path& path)
      : path_(path), stream_(open_for_reading(path)), size_(static_cast<std::int64_t>(file_size(path))) {
    if (peek_integer() == 0) integer_bytes_ = 8;
  }

  std::int64_t remaining() const { return size_ - position_; }

  std::int64_t integer() {
    const std::uint64_t bits = read_bits(integer_bytes_);
    return integer_bytes_ == 8 ? static_cast<std::int64_t>(bits) : static_cast<std::int32_t>(bits);
  }

  Value number() {
    Value value = std::bit_cast<double>(read_bits(8));
    if constexpr (is_complex<Value>) value.imag(std::bit_cast<double>(read_bits(8)));
    return value;
  }

  // Gives -1 at the end of the file.
  std::int64_t peek_integer() {
    if (remaining() < integer_bytes_) return -1;
    const std::int64_t value = integer();
    position_ -= integer_bytes_;
    stream_.seekg(position_);
    return value;
  }

  int count(const std::string& role) {
    const std::int64_t value = integer();
    if (value < 0 || value > largest_count) {
      fail("the " + role + " " + to_string(value) + " is outside 0 to " + to_string(largest_count));
    }
    return static_cast<int>(value);
  }

  void expect_room(std::int64_t integers, std::int64_t numbers) const {
    const std::int64_t needed = integers * integer_bytes_ + numbers * std::int64_t{sizeof(Value)};
    if (needed <= remaining()) return;
    fail("the header announces " + to_string(needed) + " more bytes, but " + to_string(remaining()) +
         " remain: the file is truncated, or not " + (is_complex<Value> ? "complex and " : "") + "in double precision");
  }

  // The header does not give the scalar type. Wider scalars show as bytes left over where an object should end.
  void expect_end_of_object() {
    if (remaining() == 0 || is_class(peek_integer())) return;
    if (is_complex<Value>)
      fail("the bytes after the values are no PETSc object: the file is damaged, or not of complex doubles");
    fail(
        "the bytes after the values are no PETSc object: the values are complex or in quadruple precision, or the "
        "file is damaged; only real doubles can be read");
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw InputError(path_.string() + ": byte " + to_string(position_) + ": " + cause);
  }

 private:
  std::uint64_t read_bits(int count) {
    std::array<char, 8> bytes{};
    if (stream_.rdbuf()->sgetn(bytes.data(), count) != count) fail("the file is truncated");
    position_ += count;
    std::uint64_t bits = 0;
    for (int index = 0; index < count; ++index) bits = bits << 8 | static_cast<unsigned char>(bytes[index]);
    return bits;
  }

  std::filesystem::path path_;
  std::ifstream stream_;
  std::int64_t size_;
  std::int64_t position_ = 0;
  int integer_bytes_ = 4;
};

template <class Value>
std::vector<EntryOf<Value>> read_dense_pattern(BinaryFile<Value>& file, int rows, int columns) {
  const std::int64_t positions = std::int64_t{rows} * columns;
  if (positions == 0 || positions > largest_count) {
    file.fail("a dense matrix must have 1 to " + to_string(largest_count) + " entries, not " + to_string(positions));
  }
  file.expect_room(0, positions);
  std::vector<EntryOf<Value>> entries;
  entries.reserve(positions);
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) entries.push_back({row, column, 0});
  }
  return entries;
}

template <class Value>
std::vector<EntryOf<Value>> read_sparse_pattern(BinaryFile<Value>& file, int rows, int columns) {
  const int total = file.count("entry count");
  file.expect_room(std::int64_t{rows} + total, total);
  std::vector<EntryOf<Value>> entries;
  entries.reserve(total);
  for (int row = 0; row < rows; ++row) {
    const std::int64_t length = file.integer();
    if (length < 0 || length > total - std::ssize(entries)) {
      file.fail("the length " + to_string(length) + " of row " + to_string(row) + " does not fit the header's " +
                to_string(total) + " entries");
    }
    entries.resize(entries.size() + length, {row, 0, 0});
  }
  if (std::ssize(entries) != total) {
    file.fail("the rows hold " + to_string(entries.size()) + " entries, but the header announces " + to_string(total));
  }
  for (auto& entry : entries) {
    const std::int64_t column = file.integer();
    if (column < 0 || column >= columns) {
      file.fail("the column index " + to_string(column) + " is outside 0 to " + to_string(columns - 1));
    }
    entry.column = static_cast<int>(column);
  }
  return entries;
}

template <class Value>
MatrixOf<Value> read_square_matrix(BinaryFile<Value>& file) {
  if (file.integer() != matrix_class) file.fail("the first PETSc object in the file is not a matrix");
  const int rows = file.count("row count");
  const int columns = file.count("column count");
  if (rows != columns) {
    file.fail("the matrix is " + to_string(rows) + " x " + to_string(columns) + "; a solve needs a square matrix");
  }
  const bool is_dense = file.remaining() >= 8 && file.peek_integer() == dense_format;
  if (is_dense) file.integer();
  auto entries = is_dense ? read_dense_pattern(file, rows, columns) : read_sparse_pattern(file, rows, columns);
  for (auto& entry : entries) entry.value = file.number();
  file.expect_end_of_object();
  return compress(rows, columns, std::move(entries));
}

template <class Value>
std::vector<Value> read_vector(BinaryFile<Value>& file, int expected_length) {
  if (file.integer() != vector_class) file.fail("the first PETSc object in the file is not a vector");
  const int length = file.count("vector length");
  if (length != expected_length) {
    file.fail("the vector has length " + to_string(length) + ", but the matrix has " + to_string(expected_length) +
              " rows");
  }
  file.expect_room(0, length);
  std::vector<Value> values(length);
  for (Value& value : values) value = file.number();
  file.expect_end_of_object();
  return values;
}

}  // namespace

bool is_petsc_binary(const std::filesystem::path& path) {
  std::error_code ignored;
  return is_regular_file(path, ignored) && is_class(BinaryFile<double>(path).peek_integer());
}

template <class Value>
PetscBinarySystem<Value> read_petsc_system(const std::filesystem::path& path) {
  BinaryFile<Value> file(path);
  PetscBinarySystem<Value> system{read_square_matrix(file), {}};
  if (file.peek_integer() == vector_class) system.right_hand_side = read_vector(file, system.matrix.rows);
  return system;
}

template <class Value>
std::vector<Value> read_petsc_vector(const std::filesystem::path& path, int expected_length) {
  BinaryFile<Value> file(path);
  return read_vector(file, expected_length);
}

template PetscBinarySystem<double> read_petsc_system(const std::filesystem::path&);
template PetscBinarySystem<Complex> read_petsc_system(const std::filesystem::path&);
template std::vector<double> read_petsc_vector(const std::filesystem::path&, int);
template std::vector<Complex> read_petsc_vector(const std::filesystem::path&, int);

}  // namespace sheaf::io
