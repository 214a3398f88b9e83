// The words in which every solver names a member that failed.
#pragma once

#include <string>

#include "mpi/members.hpp"

namespace sheaf::plugin {

inline std::string name_member(Offset index, const Member& member) {
  using std::to_string;
  return "member " + to_string(index) + " (" + to_string(member.rows) + " rows from row " +
         to_string(member.first_row) + ")";
}

/// `cause` is what the first failed member did, such as "broke down".
inline std::string name_failure(Offset failed, Offset all, Offset first_index, const Member& first,
                                const std::string& cause) {
  return std::to_string(failed) + " of " + std::to_string(all) + " members failed; the first is " +
         name_member(first_index, first) + ", which " + cause;
}

/// A clause to add to that; empty if `row` is negative.
inline std::string name_empty_row(Offset row) {
  return row < 0 ? "" : "; the matrix is singular: row " + std::to_string(row) + " has no nonzero entry";
}

}  // namespace sheaf::plugin
