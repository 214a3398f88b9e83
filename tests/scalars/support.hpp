// Seeded data for tests that hold for any PetscScalar and PetscInt. Values have a complex number's two parts in turn.
#pragma once

#include "tests/plugin/support.hpp"

namespace sheaf::test {

inline constexpr int scalar_parts = sizeof(PetscScalar) / sizeof(double);
inline constexpr bool has_complex_scalars = scalar_parts == 2;
inline constexpr bool has_64_bit_indices = sizeof(PetscInt) == 8;

/// A real PETSc gets the real part.
PetscScalar number(double real, double imaginary);
/// The same on every rank.
std::vector<PetscScalar> random_numbers(int count, unsigned seed);
Values parts_of(const std::vector<PetscScalar>& numbers);

Held<Vec> random_vector(VecType type, int size, unsigned seed, PetscInt local_size = PETSC_DECIDE);

/// The columns of each row.
using Pattern = std::vector<std::vector<PetscInt>>;
Pattern grid_pattern(int width, int height);
/// Rows have up to `per_row` entries, and the diagonal if `columns` is `rows`.
Pattern random_pattern(int rows, int columns, int per_row, unsigned seed);

/// The values depend only on the pattern and the seed. `shift` is added to the diagonal.
Held<Mat> random_matrix(MatType type, const Pattern& pattern, PetscInt columns, unsigned seed, PetscScalar shift = 0);

/// Compares the products with vectors, in all six forms and with either type of vector, and any diagonal.
testing::AssertionResult acts_as(Mat matrix, Mat expected);

}  // namespace sheaf::test
