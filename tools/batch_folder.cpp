#include "tools/batch_folder.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "tools/matrix_market.hpp"

namespace sheaf::io {
namespace {

namespace fs = std::filesystem;

// Pads each run of digits with zeros, so that comparing the results as text compares the numbers by value.
std::string natural_key(const std::string& name) {
  constexpr std::size_t width = 20;
  constexpr const char* digits = "0123456789";
  std::string key;
  for (std::size_t position = 0; position < name.size();) {
    const std::size_t run = std::min(name.find_first_not_of(digits, position), name.size()) - position;
    if (run > 0) key.append(width - std::min(run, width), '0');
    const std::size_t taken = std::max<std::size_t>(run, 1);
    key.append(name, position, taken);
    position += taken;
  }
  return key;
}

struct MemberFiles {
  fs::path matrix;
  fs::path right_hand_side;
};

// Keyed by the natural order of NAME, then by NAME itself, which keeps A_1 and A_01 apart.
using Listing = std::map<std::pair<std::string, std::string>, MemberFiles>;

Listing list_members(const fs::path& folder) {
  std::error_code error;
  const fs::directory_iterator files(folder, error);
  if (error) throw InputError(folder.string() + ": " + error.message());
  Listing listing;
  for (const fs::path& file : files) {
    std::string lowered = file.filename().string();
    for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const bool is_matrix = lowered.starts_with("a_");
    if (!is_matrix && !lowered.starts_with("b_")) continue;
    if (!lowered.ends_with(".mtx")) {
      const bool compressed = lowered.ends_with(".mtx.xz") || lowered.ends_with(".mtx.gz") ||
                              lowered.ends_with(".mtx.bz2") || lowered.ends_with(".mtx.zst");
      if (compressed && !fs::exists(folder / file.stem())) {
        throw InputError(file.string() + ": the file is compressed; decompress it first");
      }
      continue;
    }
    const std::string name = file.stem().string().substr(2);
    MemberFiles& member = listing[{natural_key(name), name}];
    fs::path& slot = is_matrix ? member.matrix : member.right_hand_side;
    if (!slot.empty()) throw InputError(file.string() + ": differs only in letter case from " + slot.string());
    slot = file;
  }
  return listing;
}

template <class Value>
MemberOf<Value> read_member(const MemberFiles& files) {
  MemberOf<Value> member{files.matrix.filename().string(), read_matrix<Value>(files.matrix), {}};
  const auto& matrix = member.matrix;
  if (matrix.rows != matrix.columns || matrix.rows == 0) {
    throw InputError(files.matrix.string() + ": the matrix is " + std::to_string(matrix.rows) + " x " +
                     std::to_string(matrix.columns) + "; a member must be square and have at least one row");
  }
  if (!files.right_hand_side.empty()) member.right_hand_side = read_vector<Value>(files.right_hand_side, matrix.rows);
  return member;
}

}  // namespace

template <class Value>
std::vector<MemberOf<Value>> read_batch_folder(const fs::path& folder) {
  const Listing listing = list_members(folder);
  if (listing.empty()) throw InputError(folder.string() + ": the folder has no A_*.mtx files");
  const bool has_right_hand_sides = std::any_of(listing.begin(), listing.end(),
                                                [](const auto& item) { return !item.second.right_hand_side.empty(); });
  for (const auto& [key, files] : listing) {
    if (files.matrix.empty()) {
      throw InputError(files.right_hand_side.string() + ": its matrix A_" + key.second + ".mtx is missing");
    }
    if (has_right_hand_sides && files.right_hand_side.empty()) {
      throw InputError(files.matrix.string() + ": its right-hand side b_" + key.second + ".mtx is missing");
    }
  }
  std::vector<MemberOf<Value>> members;
  members.reserve(listing.size());
  for (const auto& [key, files] : listing) members.push_back(read_member<Value>(files));
  return members;
}

template <class Value>
MatrixOf<Value> block_diagonal(const std::vector<MemberOf<Value>>& members) {
  std::size_t rows = 0;
  std::size_t entries = 0;
  for (const auto& member : members) {
    rows += member.matrix.rows;
    entries += member.matrix.values.size();
  }
  if (std::max(rows, entries) > std::size_t{largest_count}) {
    throw InputError("the batch is over the limit of " + std::to_string(largest_count) + " rows or entries");
  }
  MatrixOf<Value> whole;
  whole.row_starts.reserve(rows + 1);
  whole.column_indices.reserve(entries);
  whole.values.reserve(entries);
  whole.row_starts.push_back(0);
  for (const auto& member : members) {
    const auto& block = member.matrix;
    const int first_entry = whole.row_starts.back();
    for (int row = 1; row <= block.rows; ++row) whole.row_starts.push_back(first_entry + block.row_starts[row]);
    for (const int column : block.column_indices) whole.column_indices.push_back(whole.columns + column);
    whole.values.insert(whole.values.end(), block.values.begin(), block.values.end());
    whole.rows += block.rows;
    whole.columns += block.columns;
  }
  return whole;
}

template std::vector<MemberOf<double>> read_batch_folder(const fs::path&);
template std::vector<MemberOf<Complex>> read_batch_folder(const fs::path&);
template MatrixOf<double> block_diagonal(const std::vector<MemberOf<double>>&);
template MatrixOf<Complex> block_diagonal(const std::vector<MemberOf<Complex>>&);

}  // namespace sheaf::io
