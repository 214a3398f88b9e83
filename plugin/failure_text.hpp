// The words in which every solver names a member that failed. Rows are PETSc's.
#pragma once

#include <string>
#include <string_view>

#include "mpi/members.hpp"
#include "plugin/scalars.hpp"

namespace sheaf::plugin {

inline std::string name_member(Offset index, const Member& member) {
  using std::to_string;
  return "member " + to_string(index) + " (" + to_string(petsc_row(member.rows)) + " rows from row " +
         to_string(petsc_row(member.first_row)) + ")";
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

inline Offset petsc_entries(Offset real_entries) { return real_entries / (Offset{scalar_width} * scalar_width); }

/// A message of the library's about a matrix, with the real form's rows and columns turned into PETSc's.
inline std::string in_petsc_rows(std::string text) {
  if (!is_complex) return text;
  for (const std::string_view before : {"row ", "column ", "entry ", "permutation is ", " has ", "limit of "}) {
    for (std::size_t at = text.find(before); at != text.npos; at = text.find(before, at)) {
      at += before.size();
      const std::string digits = text.substr(at, text.find_first_not_of("0123456789", at) - at);
      if (!digits.empty()) text.replace(at, digits.size(), std::to_string(std::stoll(digits) / scalar_width));
    }
  }
  return text;
}

/// Calls a solver whose refusals may name rows.
template <class Call>
void naming_petsc_rows(const Call& call) {
  try {
    call();
  } catch (Error& error) {
    // In place, since together() would share a new error again and name a second rank.
    if (error.cause() == Error::Cause::bad_input || error.cause() == Error::Cause::unsupported) {
      error = Error(error.cause(), in_petsc_rows(error.what()));
    }
    throw;
  }
}

}  // namespace sheaf::plugin
