#include "tools/matrix_market.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <string>
#include <utility>

#include "tools/text_file.hpp"

namespace sheaf::io {
namespace {

using std::to_string;

// Empty rows cost memory and no bytes of file, so a mistyped size could otherwise claim gigabytes.
constexpr std::int64_t most_empty_rows = 1 << 20;

enum class Symmetry { general, symmetric, skew, hermitian };

struct Header {
  bool is_vector = false;
  bool is_dense = false;
  bool is_pattern = false;
  bool is_complex = false;
  Symmetry symmetry = Symmetry::general;
  int rows = 0;
  int columns = 0;
  std::int64_t stored_entries = 0;

  std::string shape() const { return to_string(rows) + " x " + to_string(columns); }
};

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lowered;
}

std::string banner_word(const TextFile& file, std::size_t position, const std::string& role,
                        std::initializer_list<std::string_view> choices) {
  const bool present = position < file.fields().size();
  std::string word = present ? lower_case(file.fields()[position]) : "";
  if (std::find(choices.begin(), choices.end(), word) != choices.end()) return word;
  std::string listed;
  for (const std::string_view choice : choices) listed.append(listed.empty() ? "" : ", ").append(choice);
  file.fail("the banner's " + role + " is " + (present ? excerpt(file.fields()[position]) : "missing") +
            "; expected one of: " + listed);
}

Header read_banner(TextFile& file, bool may_be_complex) {
  if (!file.next_line()) file.fail("the file is empty");
  const std::string tag = lower_case(file.fields()[0]);
  if (tag != "%%matrixmarket" && tag != "%matrixmarket") {
    file.fail("expected a banner such as '%%MatrixMarket matrix coordinate real general', found " +
              excerpt(file.fields()[0]));
  }
  Header header;
  header.is_vector = banner_word(file, 1, "object", {"matrix", "vector"}) == "vector";
  header.is_dense = banner_word(file, 2, "format", {"coordinate", "array"}) == "array";
  const auto field =
      banner_word(file, 3, "field", {"real", "double", "integer", "unsigned-integer", "pattern", "complex"});
  header.is_complex = field == "complex";
  if (header.is_complex && !may_be_complex)
    file.fail("the values are complex, which needs a build with a complex PETSc");
  header.is_pattern = field == "pattern";
  if (header.is_pattern && header.is_dense) file.fail("an array file cannot have the field 'pattern'");
  const auto symmetry = banner_word(file, 4, "symmetry", {"general", "symmetric", "skew-symmetric", "hermitian"});
  if (symmetry == "symmetric") header.symmetry = Symmetry::symmetric;
  if (symmetry == "skew-symmetric") header.symmetry = Symmetry::skew;
  if (symmetry == "hermitian") header.symmetry = Symmetry::hermitian;
  return header;
}

// `layout` names the fields that the line must have, separated by single blanks.
void expect_fields(const TextFile& file, std::string_view layout) {
  const auto expected = static_cast<std::size_t>(std::count(layout.begin(), layout.end(), ' ') + 1);
  const std::size_t found = file.fields().size();
  if (found == expected) return;
  file.fail("expected '" + std::string(layout) + "' separated by blanks, found " + to_string(found) +
            (found == 1 ? " field: " : " fields, starting with ") + excerpt(file.fields()[0]));
}

int read_count(const TextFile& file, std::string_view field, const char* role) {
  const std::int64_t count = file.whole_number(field, role);
  if (count > largest_count) {
    file.fail(std::string("the ") + role + " " + to_string(count) + " is over the limit of " +
              to_string(largest_count));
  }
  return static_cast<int>(count);
}

// Leaves the file at the size line, so that the caller's checks of the size name that line.
Header read_header(TextFile& file, bool may_be_complex) {
  Header header = read_banner(file, may_be_complex);
  if (!file.next_data_line()) file.fail("the file ends before its size line");
  expect_fields(file, std::string(header.is_vector ? "rows" : "rows columns") + (header.is_dense ? "" : " entries"));
  header.rows = read_count(file, file.fields()[0], "row count");
  header.columns = header.is_vector ? 1 : read_count(file, file.fields()[1], "column count");
  if (header.symmetry != Symmetry::general && header.rows != header.columns) {
    file.fail("a " + header.shape() + " matrix is not square, so it cannot have the banner's symmetry");
  }

  const std::int64_t positions = std::int64_t{header.rows} * header.columns;
  if (!header.is_dense) {
    header.stored_entries = read_count(file, file.fields().back(), "entry count");
  } else if (positions > largest_count) {
    file.fail("a dense " + header.shape() + " matrix is over the limit of " + to_string(largest_count) + " entries");
  } else if (header.symmetry == Symmetry::general) {
    header.stored_entries = positions;
  } else {
    header.stored_entries = (positions + (header.symmetry == Symmetry::skew ? -header.rows : header.rows)) / 2;
  }
  return header;
}

void reject_mostly_empty(const TextFile& file, const Header& header) {
  if (std::max(header.rows, header.columns) <= 2 * header.stored_entries + most_empty_rows) return;
  file.fail("a " + header.shape() + " matrix with " + to_string(header.stored_entries) + " entries has over " +
            to_string(most_empty_rows) + " empty rows or columns; check the size line");
}

int read_index(const TextFile& file, std::string_view field, const char* role, int extent) {
  const std::int64_t index = file.whole_number(field, role);
  if (index < 1 || index > extent) {
    file.fail(std::string("the ") + role + " " + to_string(index) + " is outside 1 to " + to_string(extent) +
              (index == 0 ? "; Matrix Market counts from 1" : ""));
  }
  return static_cast<int>(index - 1);
}

// From the end of the line.
template <class Value>
Value read_value(const TextFile& file, const Header& header) {
  if (header.is_pattern) return 1;
  const auto end = file.fields().end();
  if constexpr (is_complex<Value>) {
    if (header.is_complex) return {file.number(end[-2]), file.number(end[-1])};
  }
  return file.number(end[-1]);
}

template <class Value>
EntryOf<Value> read_coordinate_entry(const TextFile& file, const Header& header) {
  if (header.is_vector) {
    expect_fields(file, header.is_pattern ? "row" : header.is_complex ? "row real imaginary" : "row value");
  } else {
    expect_fields(file, header.is_pattern   ? "row column"
                        : header.is_complex ? "row column real imaginary"
                                            : "row column value");
  }
  const auto& fields = file.fields();
  return {read_index(file, fields[0], "row index", header.rows),
          header.is_vector ? 0 : read_index(file, fields[1], "column index", header.columns),
          read_value<Value>(file, header)};
}

// An array file lists whole columns, or with symmetry the part of each on or below the diagonal.
int first_stored_row(const Header& header, int column) {
  if (header.symmetry == Symmetry::general) return 0;
  return header.symmetry == Symmetry::skew ? column + 1 : column;
}

template <class Value>
std::vector<EntryOf<Value>> read_entries(TextFile& file, const Header& header) {
  std::vector<EntryOf<Value>> entries;
  int row = first_stored_row(header, 0);
  int column = 0;
  while (std::ssize(entries) < header.stored_entries) {
    if (!file.next_data_line()) {
      file.fail("the file ends after " + to_string(entries.size()) + " of its " + to_string(header.stored_entries) +
                " entries");
    }
    if (header.is_dense) {
      expect_fields(file, header.is_complex ? "real imaginary" : "value");
      entries.push_back({row, column, read_value<Value>(file, header)});
      if (++row == header.rows) row = first_stored_row(header, ++column);
    } else {
      entries.push_back(read_coordinate_entry<Value>(file, header));
    }
  }
  if (file.next_data_line()) {
    file.fail("found " + excerpt(file.fields()[0]) + " after the " + to_string(header.stored_entries) +
              " entries that the size line announces");
  }
  return entries;
}

// Mirroring a file that already lists both triangles would silently double everything off the diagonal.
template <class Entry>
void reject_mirrored_pairs(const TextFile& file, const Header& header, const std::vector<Entry>& entries) {
  const auto is_upper = [](const Entry& entry) { return entry.row < entry.column; };
  if (std::none_of(entries.begin(), entries.end(), is_upper)) return;
  const auto stored = compress(header.rows, header.columns, entries);
  const auto columns = stored.column_indices.begin();
  for (const Entry& entry : entries) {
    if (is_upper(entry) && std::binary_search(columns + stored.row_starts[entry.column],
                                              columns + stored.row_starts[entry.column + 1], entry.row)) {
      file.fail("row " + to_string(entry.row + 1) + ", column " + to_string(entry.column + 1) +
                " is listed in both triangles; list one triangle, or change the banner's symmetry to 'general'");
    }
  }
}

template <class Entry>
void append_mirror_images(const TextFile& file, const Header& header, std::vector<Entry>& entries) {
  const double sign = header.symmetry == Symmetry::skew ? -1 : 1;
  const std::size_t stored = entries.size();
  entries.reserve(2 * stored);
  for (std::size_t index = 0; index < stored; ++index) {
    const Entry entry = entries[index];
    const auto image = header.symmetry == Symmetry::hermitian ? conjugate(entry.value) : sign * entry.value;
    if (entry.row != entry.column) entries.push_back({entry.column, entry.row, image});
  }
  if (std::ssize(entries) > largest_count) {
    file.fail("with both triangles the matrix is over the limit of " + to_string(largest_count) + " entries");
  }
}

// Each number is `parts` of the values.
void write_column(const std::filesystem::path& path, std::span<const double> values, std::size_t parts) {
  std::ofstream stream(path, std::ios::binary);
  stream << "%%MatrixMarket matrix array " << (parts == 2 ? "complex" : "real") << " general\n"
         << values.size() / parts << " 1\n";
  std::array<char, 32> digits{};
  for (std::size_t count = 0; const double value : values) {
    const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr;
    stream.write(digits.data(), end - digits.data()).put(++count % parts == 0 ? '\n' : ' ');
  }
  stream.close();
  if (!stream) throw InputError(path.string() + ": cannot write: " + std::strerror(errno));
}

}  // namespace

template <class Value>
MatrixOf<Value> read_matrix(const std::filesystem::path& path) {
  TextFile file(path);
  const Header header = read_header(file, is_complex<Value>);
  reject_mostly_empty(file, header);
  auto entries = read_entries<Value>(file, header);
  if (header.symmetry != Symmetry::general) {
    reject_mirrored_pairs(file, header, entries);
    append_mirror_images(file, header, entries);
  }
  return compress(header.rows, header.columns, std::move(entries));
}

template <class Value>
std::vector<Value> read_vector(const std::filesystem::path& path, std::optional<int> expected_length) {
  TextFile file(path);
  const Header header = read_header(file, is_complex<Value>);
  if (header.rows != 1 && header.columns != 1) file.fail("expected one column or one row, found " + header.shape());
  const int length = header.rows * header.columns;
  if (!expected_length) {
    reject_mostly_empty(file, header);
  } else if (length != *expected_length) {
    file.fail("the vector has length " + to_string(length) + ", but the matrix has " + to_string(*expected_length) +
              " rows");
  }
  const auto entries = read_entries<Value>(file, header);
  std::vector<Value> values(length);
  for (const auto& entry : entries) values[entry.row + entry.column] += entry.value;
  return values;
}

void write_vector(const std::filesystem::path& path, std::span<const double> values) { write_column(path, values, 1); }

void write_vector(const std::filesystem::path& path, std::span<const Complex> values) {
  write_column(path, {reinterpret_cast<const double*>(values.data()), 2 * values.size()}, 2);
}

template MatrixOf<double> read_matrix(const std::filesystem::path&);
template MatrixOf<Complex> read_matrix(const std::filesystem::path&);
template std::vector<double> read_vector(const std::filesystem::path&, std::optional<int>);
template std::vector<Complex> read_vector(const std::filesystem::path&, std::optional<int>);

}  // namespace sheaf::io
