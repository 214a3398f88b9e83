// A batch saved as a folder: A_NAME.mtx is a member's matrix and b_NAME.mtx its right-hand side.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tools/matrix.hpp"

namespace sheaf::io {

template <class Value>
struct MemberOf {
  std::string name;        // of the matrix's file, without the folder
  MatrixOf<Value> matrix;  // square, with at least one row
  std::vector<Value> right_hand_side;
};
using Member = MemberOf<double>;

// Returns at least one member, in natural order (A_2 before A_10). Other files are ignored. If the folder has no
// b_*.mtx at all, every right-hand side is empty; a folder where only some are missing throws InputError.
template <class Value = double>
std::vector<MemberOf<Value>> read_batch_folder(const std::filesystem::path& folder);

// The members' matrices along the diagonal of one matrix.
template <class Value>
MatrixOf<Value> block_diagonal(const std::vector<MemberOf<Value>>& members);

}  // namespace sheaf::io
