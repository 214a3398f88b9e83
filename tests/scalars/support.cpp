#include "tests/scalars/support.hpp"

#include <algorithm>
#include <random>

namespace sheaf::test {

PetscScalar number(double real, double imaginary) {
  const double parts[] = {real, imaginary};
  PetscScalar result;
  std::copy_n(parts, scalar_parts, reinterpret_cast<double*>(&result));
  return result;
}

std::vector<PetscScalar> random_numbers(int count, unsigned seed) {
  std::vector<PetscScalar> numbers(count);
  std::ranges::copy(random_values(count * scalar_parts, seed), reinterpret_cast<double*>(numbers.data()));
  return numbers;
}

Values parts_of(const std::vector<PetscScalar>& numbers) {
  const auto* parts = reinterpret_cast<const double*>(numbers.data());
  return {parts, parts + numbers.size() * scalar_parts};
}

Held<Vec> random_vector(VecType type, int size, unsigned seed, PetscInt local_size) {
  return make_vector(type, random_values(size * scalar_parts, seed), local_size);
}

Pattern grid_pattern(int width, int height) {
  Pattern pattern(std::size_t(width) * height);
  for (int row = 0; row < width * height; ++row) {
    if (row >= width) pattern[row].push_back(row - width);
    if (row % width > 0) pattern[row].push_back(row - 1);
    pattern[row].push_back(row);
    if (row % width < width - 1) pattern[row].push_back(row + 1);
    if (row < width * (height - 1)) pattern[row].push_back(row + width);
  }
  return pattern;
}

Pattern random_pattern(int rows, int columns, int per_row, unsigned seed) {
  std::mt19937 generator(seed);
  Pattern pattern(rows);
  for (int row = 0; row < rows; ++row) {
    if (rows == columns) pattern[row].push_back(row);
    for (auto left = generator() % (per_row + 1); left > 0; --left) pattern[row].push_back(generator() % columns);
  }
  return pattern;
}

Held<Mat> random_matrix(MatType type, const Pattern& pattern, PetscInt columns, unsigned seed, PetscScalar shift) {
  Held<Mat> matrix;
  ok(MatCreate(PETSC_COMM_WORLD, matrix.address()));
  ok(MatSetSizes(matrix, PETSC_DECIDE, PETSC_DECIDE, PetscInt(pattern.size()), columns));
  ok(MatSetType(matrix, MATAIJ));
  ok(MatSetUp(matrix));
  PetscInt first = 0;
  PetscInt end = 0;
  ok(MatGetOwnershipRange(matrix, &first, &end));
  std::vector<PetscInt> rows;
  std::vector<PetscInt> places;
  std::size_t before = 0;
  for (PetscInt row = 0; row < end; ++row) {
    if (row < first) before += pattern[row].size();
    if (row < first) continue;
    rows.insert(rows.end(), pattern[row].size(), row);
    places.insert(places.end(), pattern[row].begin(), pattern[row].end());
  }
  const std::vector<PetscScalar> values = random_numbers(int(before + rows.size()), seed);
  ok(MatSetPreallocationCOO(matrix, PetscCount(rows.size()), rows.data(), places.data()));
  ok(MatSetValuesCOO(matrix, values.data() + before, INSERT_VALUES));
  ok(MatSetOption(matrix, MAT_NEW_NONZERO_LOCATION_ERR, PETSC_FALSE));
  ok(MatSetOption(matrix, MAT_NEW_NONZERO_LOCATIONS, PETSC_TRUE));
  if (shift != 0.0) ok(MatShift(matrix, shift));
  ok(MatConvert(matrix, type, MAT_INPLACE_MATRIX, matrix.address()));
  return matrix;
}

testing::AssertionResult acts_as(Mat matrix, Mat expected) {
  struct Form {
    const char* name;
    PetscErrorCode (*multiply)(Mat, Vec, Vec);
    PetscErrorCode (*add)(Mat, Vec, Vec, Vec);
  };
  const Form forms[] = {{"plain", MatMult, MatMultAdd},
                        {"transposed", MatMultTranspose, MatMultTransposeAdd},
                        {"Hermitian", MatMultHermitianTranspose, MatMultHermitianTransposeAdd}};
  PetscInt all[2];
  PetscInt own[2];
  ok(MatGetSize(expected, &all[0], &all[1]));
  ok(MatGetLocalSize(expected, &own[0], &own[1]));
  const auto results = [&](Mat of, VecType type, const Form& form) {
    const int out = form.multiply == MatMult ? 0 : 1;
    const Held<Vec> x = random_vector(type, int(all[1 - out]), 1, own[1 - out]);
    const Held<Vec> y = random_vector(type, int(all[out]), 2, own[out]);
    const Held<Vec> addend = random_vector(type, int(all[out]), 3, own[out]);
    Values found;
    const auto note = [&](PetscErrorCode code) {
      ok(code);
      const Values values = values_of(y);
      found.insert(found.end(), values.begin(), values.end());
    };
    note(form.multiply(of, x, y));
    note(form.add(of, x, y, y));
    note(form.add(of, x, addend, y));
    if (out == 0) note(MatResidual(of, addend, x, y));
    if (out == 0 && all[0] == all[1]) note(MatGetDiagonal(of, y));
    return found;
  };
  testing::AssertionResult verdict = testing::AssertionSuccess();
  for (const Form& form : forms) {
    const Values wanted = results(expected, VECSTANDARD, form);
    for (VecType type : {VECSHEAF, VECSTANDARD}) {
      testing::AssertionResult same = close(results(matrix, type, form), wanted);
      if (verdict && !same) verdict = same << " in the " << form.name << " products with " << type << " vectors";
    }
  }
  return verdict;
}

}  // namespace sheaf::test
