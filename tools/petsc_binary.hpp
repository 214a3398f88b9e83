// PETSc's binary files of doubles, real or complex as Value is, with indices of either width.
// MatLoad() trusts a file's sizes and indices and fails on one rank only; these readers check the sizes against the
// file's length before they allocate, and throw InputError.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "tools/matrix.hpp"

namespace sheaf::io {

// Whether the file starts with the class identifier of a PETSc object. A pipe is left unread and gives false.
bool is_petsc_binary(const std::filesystem::path& path);

template <class Value>
struct PetscBinarySystem {
  MatrixOf<Value> matrix;
  std::optional<std::vector<Value>> right_hand_side;  // the vector stored right after the matrix
};

// The matrix must be square.
template <class Value = double>
PetscBinarySystem<Value> read_petsc_system(const std::filesystem::path& path);

template <class Value = double>
std::vector<Value> read_petsc_vector(const std::filesystem::path& path, int expected_length);

}  // namespace sheaf::io
