// Every vector operation gives what PETSc's own vectors give, whatever the operands' types and wherever their values
// are.
#include <array>
#include <cmath>
#include <random>

#include "tests/plugin/support.hpp"

namespace sheaf::test {
namespace {

/// Changes some of three vectors, or returns numbers computed from them.
struct Operation {
  const char* name;
  void (*apply)(Vec x, Vec y, Vec z, Values& out);
};

void norm(Vec x, NormType type, Values& out) {
  out.assign(2, 0);
  ok(VecNorm(x, type, out.data()));
}

void extreme(decltype(VecMax) find, Vec x, Values& out) {
  PetscInt index = 0;
  out.resize(3);
  ok(find(x, &index, out.data()));
  ok(find(x, nullptr, &out[1]));
  out[2] = index;
}

void many_terms(Vec x, Vec y, Vec z, int count) {
  std::vector<Vec> vectors(count, y);
  for (int k = 0; k < count; k += 3) vectors[k] = z;
  ok(VecMAXPY(x, count, random_values(count, 9).data(), vectors.data()));
}

void many_dots(decltype(VecMDot) dots, Vec x, Vec y, Vec z, int count, Values& out) {
  std::vector<Vec> vectors(count);
  for (int k = 0; k < count; ++k) vectors[k] = std::array{y, z, x}[k % 3];
  out.resize(count);
  ok(dots(x, count, vectors.data(), out.data()));
}

void split_reductions(Vec x, Vec y, Vec z, Values& out) {
  const std::array others{y, z};
  out.resize(6);
  ok(VecDotBegin(x, y, out.data()));
  ok(VecNormBegin(y, NORM_2, &out[1]));
  ok(VecNormBegin(z, NORM_INFINITY, &out[2]));
  ok(VecNormBegin(z, NORM_1, &out[3]));
  ok(VecMDotBegin(x, 2, others.data(), &out[4]));
  ok(VecDotEnd(x, y, out.data()));
  ok(VecNormEnd(y, NORM_2, &out[1]));
  ok(VecNormEnd(z, NORM_INFINITY, &out[2]));
  ok(VecNormEnd(z, NORM_1, &out[3]));
  ok(VecMDotEnd(x, 2, others.data(), &out[4]));
}

void write_on_host(decltype(VecGetArray) get, decltype(VecRestoreArray) restore, Vec x) {
  PetscScalar* array = nullptr;
  PetscInt size = 0;
  ok(VecGetLocalSize(x, &size));
  ok(get(x, &array));
  for (PetscInt k = 0; k < size; k += 2) array[k] = 0.5 - 0.001 * k;
  ok(restore(x, &array));
}

void add_to_last_entry(Vec x) {
  PetscInt size = 0;
  ok(VecGetSize(x, &size));
  if (size > 0) ok(VecSetValue(x, size - 1, 0.25, ADD_VALUES));
  ok(VecAssemblyBegin(x));
  ok(VecAssemblyEnd(x));
}

#define OPERATION(call)                                                                                 \
  Operation {                                                                                           \
#call, []([[maybe_unused]] Vec x, [[maybe_unused]] Vec y, [[maybe_unused]] Vec z, Values& out) {      \
      out.assign(2, 0);                                                                                   \
      call;                                                                                               \
    } \
  }

/// These keep values of order one near that order, so any sequence of them is well conditioned.
const std::vector<Operation> tame = {
    OPERATION(ok(VecSet(x, 0.75))),
    OPERATION(ok(VecZeroEntries(x))),
    OPERATION(ok(VecShift(x, -0.5))),
    OPERATION(ok(VecScale(x, -0.5))),
    OPERATION(ok(VecScale(x, 0))),
    OPERATION(ok(VecCopy(y, x))),
    OPERATION(ok(VecSwap(x, y))),
    OPERATION(ok(VecAXPY(x, 0.5, y))),
    OPERATION(ok(VecAXPY(x, 0, y))),
    OPERATION(ok(VecAYPX(x, -0.5, y))),
    OPERATION(ok(VecAYPX(x, 0, y))),
    OPERATION(ok(VecAXPBY(x, 0.5, -0.25, y))),
    OPERATION(ok(VecAXPBY(x, 0.5, 0, y))),
    OPERATION(ok(VecAXPBY(x, 0, 0, y))),
    OPERATION(ok(VecWAXPY(x, -0.5, y, z))),
    OPERATION(ok(VecWAXPY(x, 0.5, y, y))),
    OPERATION(ok(VecAXPBYPCZ(x, 0.5, -0.25, 0.125, y, z))),
    OPERATION(ok(VecAXPBYPCZ(x, 0.5, -0.25, 0, y, z))),
    OPERATION(many_terms(x, y, z, 2)),
    OPERATION(ok(VecPointwiseMax(x, y, z))),
    OPERATION(ok(VecPointwiseMin(x, x, z))),
    OPERATION(ok(VecPointwiseMaxAbs(x, y, x))),
    OPERATION(ok(VecAbs(x))),
    OPERATION(ok(VecConjugate(x))),
    OPERATION(write_on_host(VecGetArray, VecRestoreArray, x)),
    OPERATION(write_on_host(VecGetArrayWrite, VecRestoreArrayWrite, x)),
    OPERATION(add_to_last_entry(x)),
    OPERATION(out = values_of(x)),
    OPERATION(norm(x, NORM_1, out)),
    OPERATION(norm(x, NORM_2, out)),
    OPERATION(norm(x, NORM_INFINITY, out)),
    OPERATION(norm(x, NORM_1_AND_2, out)),
    OPERATION(ok(VecDot(x, x, out.data()))),
};

const std::vector<Operation> others = {
    OPERATION(many_terms(x, y, z, 0)),
    OPERATION(many_terms(x, y, z, 37)),
    OPERATION(ok(VecPointwiseMult(x, y, z))),
    OPERATION(ok(VecPointwiseMult(x, x, x))),
    OPERATION(ok(VecPointwiseDivide(x, y, z))),
    OPERATION(ok(VecPointwiseDivide(x, y, x))),
    OPERATION(ok(VecReciprocal(x))),
    OPERATION(ok(VecSqrtAbs(x))),
    OPERATION(ok(VecExp(x))),
    OPERATION(ok(VecPow(x, 2))),
    OPERATION(ok(VecNormalize(x, out.data()))),
    OPERATION(norm(x, NORM_FROBENIUS, out)),
    OPERATION(ok(VecDot(x, y, out.data()))),
    OPERATION(ok(VecTDot(x, y, out.data()))),
    OPERATION(ok(VecDotNorm2(x, y, out.data(), &out[1]))),
    OPERATION(many_dots(VecMDot, x, y, z, 37, out)),
    OPERATION(many_dots(VecMTDot, x, y, z, 3, out)),
    OPERATION(split_reductions(x, y, z, out)),
    OPERATION(ok(VecSum(x, out.data()))),
    OPERATION(extreme(VecMax, x, out)),
    OPERATION(extreme(VecMin, x, out)),
    OPERATION(ok(VecMaxPointwiseDivide(x, y, out.data()))),
#if PETSC_VERSION_GE(3, 20, 0)
    OPERATION(ok(VecMAXPBY(x, 2, Values{0.5, 2}.data(), -3, std::array{y, z}.data()))),
    OPERATION(ok(VecMAXPBY(x, 2, Values{0.5, 2}.data(), 0, std::array{y, z}.data()))),
#endif
};

using Triple = std::array<Held<Vec>, 3>;

/// Bit k of `sheaf_mask` makes vector k a sheaf vector.
Triple make_triple(unsigned sheaf_mask, const std::array<Values, 3>& values, PetscInt local_size = PETSC_DECIDE) {
  Triple triple;
  for (int k = 0; k < 3; ++k) {
    triple[k] = make_vector((sheaf_mask >> k & 1) != 0 ? VECSHEAF : VECSTANDARD, values[k], local_size);
  }
  return triple;
}

std::array<Values, 3> random_triple(int size) {
  return {random_values(size, 1), random_values(size, 2), random_values(size, 3)};
}

void expect_same(const Operation& operation, const Triple& actual, const Triple& expected, int first = 0) {
  Values got;
  Values wanted;
  operation.apply(actual[first], actual[(first + 1) % 3], actual[(first + 2) % 3], got);
  operation.apply(expected[first], expected[(first + 1) % 3], expected[(first + 2) % 3], wanted);
  EXPECT_TRUE(close(got, wanted, 1e-11)) << operation.name;
}

void expect_every_operation(unsigned sheaf_mask, const std::array<Values, 3>& values, bool on_device,
                            PetscInt local_size = PETSC_DECIDE) {
  const Triple actual = make_triple(sheaf_mask, values, local_size);
  const Triple expected = make_triple(0, values, local_size);
  for (const auto* list : {&tame, &others}) {
    for (const Operation& operation : *list) {
      for (int k = 0; k < 3; ++k) {
        assign(actual[k], values[k]);
        assign(expected[k], values[k]);
        if (on_device) move_to_device(actual[k]);
      }
      expect_same(operation, actual, expected);
      for (int k = 0; k < 3; ++k) EXPECT_TRUE(close(actual[k], expected[k])) << operation.name << ", vector " << k;
    }
  }
}

TEST(VectorArithmetic, MatchesWithValuesOnTheHost) { expect_every_operation(7, random_triple(1031), false); }

TEST(VectorArithmetic, MatchesWithValuesOnTheDevice) { expect_every_operation(7, random_triple(67), true); }

TEST(VectorArithmetic, MatchesWithMixedTypes) {
  for (const unsigned sheaf_mask : {1, 2, 5, 6}) {
    SCOPED_TRACE(sheaf_mask);
    expect_every_operation(sheaf_mask, random_triple(35), true);
  }
}

TEST(VectorArithmetic, MatchesWithEmptyRanks) {
  expect_every_operation(7, random_triple(5), true, rank() == ranks() - 1 ? 5 : 0);
  expect_every_operation(7, random_triple(0), true);
}

TEST(VectorArithmetic, MatchesOnZerosAndTies) {
  expect_every_operation(7, {Values{0, 2, -2, 0, 2, -2, 1}, {0, 0, 3, 1, 0, -1, 1}, {0, 1, 0, 0, 0, 2, -1}}, true);
}

TEST(VectorArithmetic, NormsShowNaNAndInfinity) {
  for (const double bad : {NAN, INFINITY}) {
    Values values = random_values(100, 4);
    values[3] = bad;
    const Held<Vec> x = make_vector(VECSHEAF, values);
    for (const NormType type : {NORM_1, NORM_2, NORM_INFINITY}) {
      Values got;
      norm(x, type, got);
      EXPECT_TRUE(std::isnan(bad) ? std::isnan(got.at(0)) : got.at(0) == bad) << NormTypes[type];
    }
  }
}

TEST(VectorArithmetic, OverwritingIgnoresOldValues) {
  const Held<Vec> y = make_vector(VECSHEAF, random_values(40, 1));
  const Held<Vec> x = make_vector(VECSHEAF, Values(40, NAN));
  ok(VecAXPBY(x, 1, 0, y));
  EXPECT_TRUE(close(x, y, 0));
  assign(x, Values(40, NAN));
  ok(VecScale(x, 0));
  EXPECT_TRUE(close(values_of(x), Values(40, 0)));
}

TEST(VectorArithmetic, RandomSequencesOfHostAndDeviceWork) {
  for (const unsigned sheaf_mask : {7, 3}) {
    std::mt19937 generator(sheaf_mask);
    const Triple actual = make_triple(sheaf_mask, random_triple(45));
    const Triple expected = make_triple(0, random_triple(45));
    for (int step = 0; step < 600; ++step) {
      SCOPED_TRACE(step);
      const Operation& operation = tame[generator() % tame.size()];
      expect_same(operation, actual, expected, int(generator() % 3));
    }
    for (int k = 0; k < 3; ++k) EXPECT_TRUE(close(actual[k], expected[k], 1e-11));
  }
}

}  // namespace
}  // namespace sheaf::test
