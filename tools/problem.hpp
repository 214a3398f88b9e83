// The whole system that sheaf-solve was given, as the first rank holds it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tools/numbers.hpp"

namespace sheaf::tool {

struct Problem {
  Matrix matrix;  // square, with at least one row
  Vector right_hand_side;
  std::string right_hand_side_origin;
  bool solution_is_ones = false;
  bool is_petsc_binary = false;

  // A folder's members are its files. A single matrix's are its connected components, in order of first row.
  std::vector<int> member_of_row;
  std::vector<int> member_first_rows;
  std::vector<std::string> member_files;  // empty unless the input is a folder

  bool is_folder() const { return !member_files.empty(); }
  int members() const { return static_cast<int>(member_first_rows.size()); }
};

// An empty `right_hand_side` takes the one stored with the matrix, or else A times ones. Throws io::InputError.
Problem load_problem(const std::filesystem::path& path, const std::filesystem::path& right_hand_side);

// Each rank's first row, then the row count. Ranks get similar numbers of entries, in whole blocks, and whole members
// of a folder. Throws io::InputError if the block size does not fit.
std::vector<int> partition_rows(const Problem& problem, int ranks, int block_size);

}  // namespace sheaf::tool
