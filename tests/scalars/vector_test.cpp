// Vec sheaf against PETSc's own type.
#include <array>
#include <cmath>

#include "tests/scalars/support.hpp"

namespace sheaf::test {
namespace {

constexpr int count = 11;
using Numbers = std::vector<PetscScalar>;
/// Works on `count` vectors, and may return numbers.
using Operation = std::function<Numbers(Vec*)>;

void compare(const Operation& operation, int line = __builtin_LINE()) {
  for (const int size : {2, 333}) {
    const auto outcome = [&](VecType type) {
      std::array<Held<Vec>, count> held;
      std::array<Vec, count> vectors;
      for (int k = 0; k < count; ++k) {
        vectors[k] = held[k] = random_vector(type, size, k);
        if (k % 2 == 1) move_to_device(vectors[k]);
      }
      const Values numbers = parts_of(operation(vectors.data()));
      return std::array{numbers, values_of(vectors[0]), values_of(vectors[1])};
    };
    const auto actual = outcome(VECSHEAF);
    const auto expected = outcome(VECSTANDARD);
    for (int k = 0; k < 3; ++k) EXPECT_TRUE(close(actual[k], expected[k])) << "line " << line << ", size " << size;
  }
}

void compare_update(const std::function<PetscErrorCode(Vec*)>& update, int line = __builtin_LINE()) {
  compare(
      [&](Vec* v) {
        ok(update(v));
        return Numbers();
      },
      line);
}

Numbers norms_of(Vec vector) {
  PetscReal norms[5];
  ok(VecNorm(vector, NORM_1_AND_2, norms));
  ok(VecNorm(vector, NORM_1, norms + 2));
  ok(VecNorm(vector, NORM_2, norms + 3));
  ok(VecNorm(vector, NORM_INFINITY, norms + 4));
  return {norms, norms + 5};
}

TEST(ScalarVector, Combinations) {
  const PetscScalar b = number(-0.25, 2);
  for (const PetscScalar a : {number(1.5, -0.5), number(3, 0), number(0, 1), number(0, 0)}) {
    Numbers many = random_numbers(count - 1, 20);
    many[3] = a;
    compare_update([&](Vec* v) { return VecSet(v[0], a); });
    compare_update([&](Vec* v) { return VecShift(v[0], a); });
    compare_update([&](Vec* v) { return VecScale(v[1], a); });
    compare_update([&](Vec* v) { return VecAXPY(v[0], a, v[1]); });
    compare_update([&](Vec* v) { return VecAYPX(v[1], a, v[0]); });
    compare_update([&](Vec* v) { return VecAXPBY(v[0], a, b, v[1]); });
    compare_update([&](Vec* v) { return VecWAXPY(v[0], a, v[1], v[2]); });
    compare_update([&](Vec* v) { return VecAXPBYPCZ(v[0], b, 2, a, v[1], v[2]); });
    compare_update([&](Vec* v) { return VecMAXPY(v[0], count - 1, many.data(), v + 1); });
  }
  compare_update([](Vec* v) { return VecCopy(v[1], v[0]); });
  compare_update([](Vec* v) { return VecSwap(v[1], v[0]); });
}

TEST(ScalarVector, Pointwise) {
  for (const auto operation :
       {VecPointwiseMult, VecPointwiseDivide, VecPointwiseMax, VecPointwiseMaxAbs, VecPointwiseMin}) {
    compare_update([&](Vec* v) { return operation(v[0], v[1], v[2]); });
    compare_update([&](Vec* v) { return operation(v[0], v[1], v[0]); });
  }
  for (const auto operation :
       {VecReciprocal, VecAbs, VecSqrtAbs, VecConjugate, VecRealPart, VecImaginaryPart, VecExp}) {
    compare_update([&](Vec* v) { return operation(v[1]); });
  }
  compare_update([](Vec* v) {
    ok(VecSet(v[0], 0));
    ok(VecPointwiseDivide(v[1], v[2], v[0]));
    return VecReciprocal(v[0]);
  });
}

TEST(ScalarVector, ModuliAndQuotientsKeepTheirRange) {
  for (const double scale : {1e-250, 1e250}) {
    compare([&](Vec* v) {
      for (int k = 0; k < 3; ++k) ok(VecScale(v[k], scale));
      PetscReal norms[2];
      ok(VecNorm(v[0], NORM_1, norms));
      ok(VecNorm(v[0], NORM_INFINITY, norms + 1));
      ok(VecPointwiseDivide(v[0], v[1], v[2]));
      ok(VecAbs(v[1]));
      return Numbers(norms, norms + 2);
    });
  }
}

TEST(ScalarVector, InnerProducts) {
  compare([](Vec* v) {
    Numbers found(2 * count + 6);
    PetscReal squared = 0;
    ok(VecDot(v[0], v[1], &found[0]));
    ok(VecTDot(v[0], v[1], &found[1]));
    ok(VecDotNorm2(v[0], v[1], &found[2], &squared));
    found[3] = squared;
    ok(VecDotBegin(v[2], v[1], &found[4]));
    ok(VecTDotBegin(v[3], v[1], &found[5]));
    ok(VecDotEnd(v[2], v[1], &found[4]));
    ok(VecTDotEnd(v[3], v[1], &found[5]));
    ok(VecMDot(v[0], count, v, &found[6]));
    ok(VecMTDot(v[1], count, v, &found[6 + count]));
    return found;
  });
}

TEST(ScalarVector, Reductions) {
  compare([](Vec* v) { return norms_of(v[1]); });
  compare([](Vec* v) {
    PetscScalar sum = 0;
    PetscReal found[3];
    PetscInt places[2];
    ok(VecSum(v[1], &sum));
    ok(VecMax(v[0], places, found));
    ok(VecMin(v[1], places + 1, found + 1));
    ok(VecMaxPointwiseDivide(v[0], v[1], found + 2));
    return Numbers{sum, found[0], found[1], found[2], double(places[0]), double(places[1])};
  });
}

TEST(ScalarVector, HostAndDeviceCopiesStayCoherent) {
  compare([](Vec* v) {
    const PetscScalar a = number(0.5, 3);
    Held<IS> own;
    Vec part = nullptr;
    PetscInt first = 0;
    PetscInt end = 0;
    ok(VecSetValue(v[1], 1, a, ADD_VALUES));
    ok(VecAssemblyBegin(v[1]));
    ok(VecAssemblyEnd(v[1]));
    ok(VecAXPY(v[0], a, v[1]));
    ok(VecGetOwnershipRange(v[0], &first, &end));
    ok(ISCreateStride(PETSC_COMM_WORLD, (end - first) / 2, first, 1, own.address()));
    ok(VecGetSubVector(v[0], own, &part));
    ok(VecScale(part, a));
    ok(VecRestoreSubVector(v[0], own, &part));
    Numbers placed = random_numbers(int(end - first), 30);
    ok(VecPlaceArray(v[1], placed.data()));
    ok(VecAXPY(v[1], a, v[0]));
    ok(VecResetArray(v[1]));
    ok(VecAXPY(v[1], a, v[0]));
    return placed;
  });
}

TEST(ScalarVector, DeviceArrayHoldsWholeNumbers) {
  const Held<Vec> vector = random_vector(VECSHEAF, 5 * ranks(), 1, 5);
  const Numbers given = random_numbers(5 * ranks(), 2);
  PetscScalar* array = nullptr;
  ok(VecSheafGetDeviceArray(vector, &array));
  ok(SheafMemcpy(array, &given[std::size_t{5} * rank()], 5 * sizeof(PetscScalar)));
  ok(VecSheafRestoreDeviceArray(vector, &array));
  ok(VecSetType(vector, VECSHEAF));
  EXPECT_EQ(values_of(vector), parts_of(given));
}

TEST(ScalarVector, TooLongOnOneRankIsRefusedOnAll) {
  if (!has_complex_scalars && !has_64_bit_indices) GTEST_SKIP() << "every such vector fits";
  Held<Vec> vector;
  const auto too_many = PetscInt((PetscInt64{1} << 31) / scalar_parts);
  ok(VecCreate(PETSC_COMM_WORLD, vector.address()));
  ok(VecSetSizes(vector, rank() == ranks() - 1 ? too_many : 1, PETSC_DECIDE));
  EXPECT_TRUE(contains(error_of([&] { return VecSetType(vector, VECSHEAF); }).message, "exceed 32-bit indices"));
}

}  // namespace
}  // namespace sheaf::test
