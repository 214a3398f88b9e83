// A batch saved as a folder: A_NAME.mtx is a member's matrix and b_NAME.mtx its right-hand side.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tools/matrix.hpp"

namespace sheaf::io {

struct Member {
  std::string name;  // of the matrix's file, without the folder
  Matrix matrix;     // square, with at least one row
  std::vector<double> right_hand_side;
};

// Returns at least one member, in natural order (A_2 before A_10). Other files are ignored. If the folder has no
// b_*.mtx at all, every right-hand side is empty; a folder where only some are missing throws InputError.
std::vector<Member> read_batch_folder(const std::filesystem::path& folder);

// The members' matrices along the diagonal of one matrix.
Matrix block_diagonal(const std::vector<Member>& members);

}  // namespace sheaf::io
