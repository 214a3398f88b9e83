// A matrix that Sheaf has made, against the one that aij makes.
#pragma once

#include "tests/plugin/systems.hpp"

namespace sheaf::test {

/// Compares the patterns, the values on the host and on the device, the splits and the block sizes.
inline void expect_same_matrix(Mat actual, Mat expected) {
  const auto shape_of = [](Mat matrix) {
    std::vector<PetscInt> shape(4);
    ok(MatGetLocalSize(matrix, &shape[0], &shape[1]));
    ok(MatGetBlockSizes(matrix, &shape[2], &shape[3]));
    return shape;
  };
  const auto split = [](const Sparse& matrix) {
    std::pair<std::vector<std::pair<int, int>>, Values> parts;
    for (const auto& [row, column, value] : matrix.entries) {
      parts.first.emplace_back(row, column);
      parts.second.push_back(value);
    }
    return parts;
  };
  const Sparse entries = entries_of(expected);
  const auto [pattern, values] = split(entries_of(actual));
  const auto [expected_pattern, expected_values] = split(entries);
  EXPECT_EQ(shape_of(actual), shape_of(expected));
  EXPECT_EQ(pattern, expected_pattern);
  EXPECT_TRUE(close(values, expected_values));
  EXPECT_TRUE(acts_as(actual, entries));
}

inline bool is_poisoned() {
  PetscBool poison = PETSC_FALSE;
  ok(PetscOptionsGetBool(nullptr, nullptr, "-sheaf_poison", &poison, nullptr));
  return poison;
}

inline PetscObjectState pattern_state(Mat matrix) {
  PetscObjectState state = 0;
  ok(MatGetNonzeroState(matrix, &state));
  return state;
}

}  // namespace sheaf::test
