#include "tests/fuzz/readers.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <set>
#include <sstream>

#include "kernels/backend/error.hpp"
#include "kernels/backend/tuning.hpp"
#include "tools/batch_folder.hpp"
#include "tools/matrix_market.hpp"
#include "tools/petsc_binary.hpp"

namespace sheaf::fuzz {
namespace {

namespace fs = std::filesystem;
using io::Matrix;

void require(bool holds, const std::string& property) {
  if (!holds) throw std::logic_error("this does not hold: " + property);
}

struct Scratch {
  fs::path folder = fs::temp_directory_path() / ("sheaf-fuzz-" + std::to_string(getpid()));
  Scratch() { fs::create_directory(folder); }
  ~Scratch() {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  }
};

fs::path scratch(const fs::path& name) {
  static const Scratch place;
  return place.folder / name;
}

fs::path saved(const std::string& bytes, const fs::path& name = "input") {
  fs::path path = scratch(name);
  fs::remove(path);  // Some file systems flush a file that is truncated.
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

/// A refusal is one short printable line: the file, a line or byte within the input, and a cause.
void check_refusal(const std::string& message, const std::string& start, std::size_t last_place) {
  require(message.starts_with(start), "the file is named: " + message);
  std::size_t digits = 0;
  require(std::stoul(message.substr(start.size()), &digits) <= last_place, "the place is in the file: " + message);
  const std::string cause = message.substr(start.size() + digits);
  require(cause.starts_with(": ") && cause.size() > 12 && cause.size() < 400, "a short cause follows: " + message);
  require(std::ranges::all_of(cause, [](char byte) { return byte >= ' ' && byte <= '~'; }), "it prints: " + message);
}

/// Gives nothing if the reader refuses.
template <class Refusal = io::InputError, class Read>
auto attempt(const std::string& start, std::size_t last_place, Read read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Refusal& refusal) {
    check_refusal(refusal.what(), start, last_place);
    return {};
  }
}

std::size_t most_lines(const std::string& text) {
  return 1 + std::ranges::count_if(text, [](char byte) { return byte == '\n' || byte == '\r'; });
}

std::string with_bare_returns(std::string text) {
  std::ranges::replace(text, '\n', '\r');
  return text;
}

bool same(const std::vector<double>& one, const std::vector<double>& other) {
  return std::ranges::equal(one, other, [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); });
}

bool same(const Matrix& one, const Matrix& other) {
  return one.rows == other.rows && one.columns == other.columns && one.row_starts == other.row_starts &&
         one.column_indices == other.column_indices && same(one.values, other.values);
}

/// Checks the matrix's structure on the way.
std::vector<io::Entry> entries_of(const Matrix& matrix) {
  require(std::ssize(matrix.row_starts) == matrix.rows + 1 && matrix.row_starts.front() == 0 &&
              std::ranges::is_sorted(matrix.row_starts) && matrix.row_starts.back() == std::ssize(matrix.values) &&
              matrix.values.size() == matrix.column_indices.size(),
          "the rows divide the entries");
  std::vector<io::Entry> entries;
  for (int row = 0; row < matrix.rows; ++row) {
    for (int entry = matrix.row_starts[row], last = -1; entry < matrix.row_starts[row + 1]; ++entry) {
      const int column = matrix.column_indices[entry];
      require(column > last && column < matrix.columns, "columns ascend within the matrix");
      entries.push_back({row, last = column, matrix.values[entry]});
    }
  }
  return entries;
}

std::string as_matrix_market(const Matrix& matrix) {
  std::ostringstream text;
  text << "%%MatrixMarket matrix coordinate real general\n" << std::setprecision(17);
  text << matrix.rows << ' ' << matrix.columns << ' ' << matrix.values.size() << '\n';
  for (const auto& [row, column, value] : entries_of(matrix))
    text << row + 1 << ' ' << column + 1 << ' ' << value << '\n';
  return text.str();
}

bool check_matrix_market(const std::string& text) {
  const fs::path path = saved(text);
  const std::string start = path.string() + ":";
  const auto vector = attempt(start, most_lines(text), [&] { return io::read_vector(path); });
  const auto matrix = attempt(start, most_lines(text), [&] { return io::read_matrix(path); });
  require(vector.has_value() == (matrix && (matrix->rows == 1 || matrix->columns == 1)), "a vector is a thin matrix");
  if (!matrix) return false;
  require(same(*matrix, io::read_matrix(saved(with_bare_returns(text)))), "line ends do not matter");
  // Once repeated entries are summed, a larger one could have too many empty rows.
  if (std::max(matrix->rows, matrix->columns) <= 1 << 20) {
    require(same(*matrix, io::read_matrix(saved(as_matrix_market(*matrix)))), "a matrix reads back");
  }
  if (vector) {
    std::vector<double> expected(std::size_t(matrix->rows) * matrix->columns);
    for (const auto& [row, column, value] : entries_of(*matrix)) expected.at(row + column) = value;
    require(same(*vector, expected), "a vector has the matrix's values");
    io::write_vector(path, *vector);
    require(same(*vector, io::read_vector(path)), "a vector reads back");
  }
  return true;
}

std::string big_endian(std::uint64_t bits, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(bits >> 8 * bytes);
  return text;
}

std::string petsc_object(const std::vector<int>& integers, const std::vector<double>& values, int integer_bytes) {
  std::string bytes;
  for (const int integer : integers) bytes += big_endian(integer, integer_bytes);
  for (const double value : values) bytes += big_endian(std::bit_cast<std::uint64_t>(value), 8);
  return bytes;
}

constexpr int petsc_matrix = 1211216;
constexpr int petsc_vector = 1211214;

std::string as_petsc_binary(const Matrix& matrix, int integer_bytes) {
  std::vector<int> integers{petsc_matrix, matrix.rows, matrix.columns, int(entries_of(matrix).size())};
  for (int row = 0; row < matrix.rows; ++row) integers.push_back(matrix.row_starts[row + 1] - matrix.row_starts[row]);
  integers.insert(integers.end(), matrix.column_indices.begin(), matrix.column_indices.end());
  return petsc_object(integers, matrix.values, integer_bytes);
}

bool check_petsc_binary(const std::string& bytes) {
  const fs::path path = saved(bytes);
  const std::string start = path.string() + ": byte ";
  const auto vector = attempt(start, bytes.size(), [&] { return io::read_petsc_vector(path, 2); });
  const auto system = attempt(start, bytes.size(), [&] { return io::read_petsc_system(path); });
  if (!vector && !system) return false;
  require(io::is_petsc_binary(path), "what can be read is recognised");
  if (!system) {
    require(same(*vector, io::read_petsc_vector(saved(petsc_object({petsc_vector, 2}, *vector, 4)), 2)),
            "a vector reads back");
    return true;
  }
  const auto& [matrix, b] = *system;
  require(matrix.rows == matrix.columns && (!b || std::ssize(*b) == matrix.rows), "the sizes fit");
  for (const int width : {4, 8}) {
    require(same(matrix, io::read_petsc_system(saved(as_petsc_binary(matrix, width))).matrix), "a matrix reads back");
  }
  return true;
}

/// Each line is the name of a file, whose one value stands for what follows the name's A_ or b_.
bool check_batch_folder(const std::string& listing) {
  const auto value_for = [](const fs::path& name) {
    return double(std::hash<std::string>()((name.stem().string() + "  ").substr(2)) % 1000003);
  };
  const fs::path folder = scratch("batch");
  fs::remove_all(folder);
  fs::create_directory(folder);
  std::set<std::string> matrices;
  std::istringstream lines(listing);
  for (std::string name; std::getline(lines, name);) {
    const bool is_file_name = name.size() < 200 && name.find_first_not_of('.') != std::string::npos &&
                              std::ranges::none_of(name, [](char byte) { return byte == '/' || byte == '\0'; });
    if (!is_file_name) continue;
    saved("%%MatrixMarket matrix array real general\n1 1\n" + std::to_string(value_for(name)), folder / name);
    if ((name.starts_with("A_") || name.starts_with("a_")) && name.ends_with(".mtx")) matrices.insert(name);
  }
  try {
    const std::vector<io::Member> members = io::read_batch_folder(folder);
    for (const auto& [name, matrix, b] : members) {
      require(matrix.values == std::vector{value_for(name)}, "a member has its own matrix");
      require(b.empty() == members[0].right_hand_side.empty() && (b.empty() || b == matrix.values),
              "each member has its own right-hand side, or none has one");
      matrices.erase(name);
    }
    require(matrices.empty(), "no matrix is left out");
    require(entries_of(io::block_diagonal(members)).size() == members.size(), "the batch holds every member");
    return true;
  } catch (const io::InputError& refusal) {
    require(std::string_view(refusal.what()).starts_with(folder.string()), "the folder or a file in it is named");
    return false;
  }
}

bool check_tuning_table(const std::string& text) {
  const auto table = attempt<Error>("table:", most_lines(text), [&] { return Tuning::parse(text, "table"); });
  if (!table) return false;
  require(Tuning::parse(table->text(), "table").text() == table->text(), "a table reads back");
  require(Tuning::parse(with_bare_returns(text), "table").text() == table->text(), "line ends do not matter");
  for (const int size : {0, 8, 100, 1 << 30}) {
    const auto [lanes, threads, panel] = table->find("lu", "double", size).value_or(Launch{});
    require(std::has_single_bit(unsigned(lanes)) && std::has_single_bit(unsigned(threads)) &&
                std::max(lanes, threads) <= Tuning::most_threads && panel >= 0 && panel <= 1024,
            "a launch is within the kernels' limits");
  }
  return true;
}

}  // namespace

Reader reader_called(std::string_view name) {
  const std::string banner = "%%MatrixMarket ";
  const Matrix small = io::compress(2, 2, {{0, 0, 4}, {0, 1, -1}, {1, 1, 1e-300}});
  const std::vector<Reader> readers{
      {"matrix-market",
       check_matrix_market,
       {banner + "matrix coordinate real general\n% A note\n3 3 4\n1 1 1.5e0\n2 2 -2.5D-3\n3 1 inf\n3 1 0.1-100\n",
        banner + "matrix coordinate pattern symmetric\r\n3 3 3\r\n1 1\r\n3 2\r\n1 2\r\n",
        banner + "matrix array integer skew-symmetric\n3 3\n1\n+2\n-3\n",
        banner + "matrix array real general\n1 3\n1\n-0\nnan\n",
        "\xef\xbb\xbf" + banner + "vector coordinate double general\n4 2\n1 7\n4 .5 # last"}},
      {"petsc-binary",
       check_petsc_binary,
       {as_petsc_binary(small, 4) + petsc_object({petsc_vector, 2}, {1, 2}, 4), as_petsc_binary(small, 8),
        petsc_object({petsc_matrix, 2, 2, -1}, {1, 2, 3, 4}, 4), petsc_object({petsc_vector, 2}, {1, 2}, 8)}},
      {"batch-folder",
       check_batch_folder,
       {"A_2.mtx\nb_2.mtx\nA_10.mtx\nb_10.mtx\nnotes", "A_1.mtx\nA_1.mtx.xz\na_01.MTX"}},
      {"tuning-table",
       check_tuning_table,
       {"format 1\ndevice Some GPU\n# A note\nlu double 8 4 128 0\nlu double 100 default\ngemm float 9 1 32 2\n",
        "\xef\xbb\xbf FORMAT 1\r\nDevice\tx\r\nLU Double 2147483647 512 512 1024#x"}}};
  std::string names;
  for (const Reader& reader : readers) {
    if (reader.name == name) return reader;
    names.append(" ").append(reader.name);
  }
  throw std::invalid_argument("the readers are:" + names);
}

}  // namespace sheaf::fuzz
