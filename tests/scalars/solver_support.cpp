#include "tests/scalars/solver_support.hpp"

#include <cmath>
#include <random>

namespace sheaf::test {
namespace {

/// From -1 to 1.
double draw(std::mt19937& generator) { return std::ldexp(double(generator()), -31) - 1; }

PetscScalar draw_number(std::mt19937& generator) {
  const double size = draw(generator);
  return size * phase(3 * draw(generator));
}

void finish(Mat matrix) {
  ok(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  ok(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
}

}  // namespace

PetscScalar quarter_turn() { return has_complex_scalars ? number(0, 1) : number(-1, 0); }

PetscScalar phase(double angle) {
  return has_complex_scalars ? number(std::cos(angle), std::sin(angle)) : number(1, 0);
}

System System::times(PetscScalar factor) const {
  System result = *this;
  for (auto& [place, value] : result.entries) value *= factor;
  return result;
}

System System::with_turned_rows() const {
  System result = *this;
  for (auto& [place, value] : result.entries) value *= phase(2.4 * double(place.first));
  return result;
}

void System::append(const System& other) {
  for (const auto& [place, value] : other.entries) entries[{rows + place.first, rows + place.second}] = value;
  rows += other.rows;
}

System grid_system(PetscInt side, double twist, PetscScalar shift) {
  std::mt19937 generator(7);
  System system{side * side};
  for (PetscInt row = 0; row < system.rows; ++row) {
    system.entries[{row, row}] = PetscScalar(4) + shift;
    for (const PetscInt stride : {PetscInt{1}, side}) {
      if (row / stride % side == 0) continue;
      const PetscScalar link = -phase(twist * draw(generator));
      system.entries[{row, row - stride}] = link;
      system.entries[{row - stride, row}] = PetscConj(link);
    }
  }
  return system;
}

System dense_system(PetscInt rows, unsigned seed) {
  std::mt19937 generator(seed);
  System system{rows};
  for (PetscInt i = 0; i < rows; ++i) {
    for (PetscInt j = 0; j < rows; ++j) {
      system.entries[{i, j}] = i == j ? double(rows) * phase(3 * draw(generator)) : draw_number(generator);
    }
  }
  return system;
}

Held<Mat> assemble_system(const System& system, MatType type, PetscInt block_size) {
  Held<Mat> matrix;
  ok(MatCreate(PETSC_COMM_WORLD, matrix.address()));
  ok(MatSetSizes(matrix, PETSC_DECIDE, PETSC_DECIDE, system.rows, system.rows));
  ok(MatSetBlockSize(matrix, block_size));
  ok(MatSetType(matrix, type));
  ok(MatSetUp(matrix));
  PetscInt first = 0;
  PetscInt end = 0;
  ok(MatGetOwnershipRange(matrix, &first, &end));
  for (const auto& [place, value] : system.entries) {
    const auto [row, column] = place;
    const bool is_stored = std::string(type) != MATSBAIJ || column >= row;
    if (row >= first && row < end && is_stored) ok(MatSetValue(matrix, row, column, value, INSERT_VALUES));
  }
  finish(matrix);
  return matrix;
}

Held<Mat> mixed_batch() {
  const PetscInt starts[] = {0, 2, 5, 7};
  const PetscInt columns[] = {2, 0, 0, 2, 1, 1, 2};
  Held<Mat> batch;
  ok(MatCreateSheafBatch(PETSC_COMM_WORLD, batch.address()));
  ok(MatSheafBatchAddDense(batch, 9, 5));
  ok(MatSheafBatchAddBand(batch, 3, 12, 1, 2));
  ok(MatSheafBatchAddCSR(batch, 4, 3, starts, columns));
  ok(MatSetUp(batch));
  PetscInt64 count = 0;
  PetscScalar* values = nullptr;
  std::mt19937 generator(11 + rank());
  ok(MatSheafBatchGetSizes(batch, nullptr, &count));
  ok(MatSheafBatchGetHostValues(batch, &values));
  for (PetscInt64 k = 0; k < count; ++k) values[k] = draw_number(generator);
  ok(MatSheafBatchRestoreHostValues(batch, &values));
  PetscInt first = 0;
  PetscInt end = 0;
  ok(MatGetOwnershipRange(batch, &first, &end));
  for (PetscInt row = first; row < end; ++row) {
    const PetscScalar unit = row % 2 == 0 ? quarter_turn() : phase(double(row));
    ok(MatSetValue(batch, row, row, 5.0 * unit, INSERT_VALUES));
  }
  finish(batch);
  return batch;
}

Held<Vec> noise_for(Mat matrix, unsigned seed) {
  VecType type = nullptr;
  PetscInt rows = 0;
  PetscInt own = 0;
  ok(MatGetVecType(matrix, &type));
  ok(MatGetSize(matrix, &rows, nullptr));
  ok(MatGetLocalSize(matrix, &own, nullptr));
  return random_vector(type, int(rows), seed, own);
}

double gap(Vec one, Vec other) {
  Held<Vec> difference;
  PetscReal distance = 0;
  PetscReal size = 0;
  ok(VecDuplicate(other, difference.address()));
  ok(VecWAXPY(difference, -1, other, one));
  ok(VecNorm(difference, NORM_2, &distance));
  ok(VecNorm(other, NORM_2, &size));
  return distance / size;
}

Solver::Solver(Mat matrix, const std::string& options)
    : options_("-ksp_rtol 1e-10 -ksp_max_it 2000 -ksp_sheaf_fallback 0 " + options), matrix_(matrix) {
  const Options scope(options_);
  ok(KSPCreate(PETSC_COMM_WORLD, ksp_.address()));
  ok(KSPSetOperators(ksp_, matrix, matrix));
  ok(KSPSetFromOptions(ksp_));
  ok(MatCreateVecs(matrix, x_.address(), nullptr));
}

PC Solver::pc() const {
  PC pc = nullptr;
  ok(KSPGetPC(ksp_, &pc));
  return pc;
}

double Solver::solve(Vec b, bool transposed) {
  const Options scope(options_);
  Held<Vec> image;
  ok(VecDuplicate(b, image.address()));
  ok((transposed ? KSPSolveTranspose : KSPSolve)(ksp_, b, x_));
  ok((transposed ? MatMultTranspose : MatMult)(matrix_, x_, image));
  return gap(image, b);
}

testing::AssertionResult Solver::solves(bool transposed) {
  const double residual = solve(noise_for(matrix_, 1), transposed);
  if (reason() > 0 && residual < 2e-10) return testing::AssertionSuccess();
  return testing::AssertionFailure() << options_ << (transposed ? ", transposed: " : ": ")
                                     << KSPConvergedReasons[reason()] << " after " << iterations()
                                     << " iterations, with a residual of " << residual;
}

Held<Vec> Solver::apply(Vec b, bool transposed) const {
  const Options scope(options_);
  Held<Vec> result;
  ok(VecDuplicate(b, result.address()));
  ok((transposed ? PCApplyTranspose : PCApply)(pc(), b, result));
  return result;
}

PetscInt Solver::iterations() const {
  PetscInt count = 0;
  ok(KSPGetIterationNumber(ksp_, &count));
  return count;
}

KSPConvergedReason Solver::reason() const {
  KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
  ok(KSPGetConvergedReason(ksp_, &reason));
  return reason;
}

std::vector<KSPSheafMember> Solver::members() const {
  PetscInt count = 0;
  const KSPSheafMember* own = nullptr;
  ok(KSPSheafGetMembers(ksp_, &count, &own));
  return from_all_ranks(own, int(count));
}

}  // namespace sheaf::test
