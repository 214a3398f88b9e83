// Every way to a vector's host array sees, and keeps, what the device has computed.
#include <petscdmda.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "tests/plugin/support.hpp"

namespace sheaf::test {
namespace {

constexpr int own = 12;

/// Runs a scenario on a sheaf and on a standard vector, and compares the vectors and whatever it returns.
void expect_same(const std::function<Values(Vec)>& scenario) {
  const Values start = random_values(own * ranks(), 1);
  const Held<Vec> actual = make_vector(VECSHEAF, start);
  const Held<Vec> expected = make_vector(VECSTANDARD, start);
  std::vector<Values> seen;
  for (Vec x : {Vec(actual), Vec(expected)}) {
    ok(VecScale(x, 3));
    seen.push_back(scenario(x));
    ok(VecShift(x, 1));
  }
  EXPECT_TRUE(close(seen[0], seen[1]));
  EXPECT_TRUE(close(actual, expected));
}

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

double norm_of(Vec x) {
  double norm = 0;
  ok(VecNorm(x, NORM_2, &norm));
  return norm;
}

Held<IS> stride(int count, int first, int step) {
  Held<IS> indices;
  ok(ISCreateStride(PETSC_COMM_WORLD, count, first, step, indices.address()));
  return indices;
}

TEST(VectorAccess, PlacedArrayReceivesResultsAndTheOriginalReturns) {
  expect_same([](Vec x) {
    Values array = random_values(own, 2);
    ok(VecPlaceArray(x, array.data()));
    ok(VecScale(x, 2));
    const Values meanwhile = array;
    array[0] = 7;
    ok(VecShift(x, 1));
    ok(VecResetArray(x));
    return joined(meanwhile, array);
  });
}

TEST(VectorAccess, ZeroingReachesAPlacedArray) {
  expect_same([](Vec x) {
    Values array = random_values(own, 2);
    ok(VecZeroEntries(x));
    ok(VecPlaceArray(x, array.data()));
    const double norm = norm_of(x);
    ok(VecZeroEntries(x));
    ok(VecResetArray(x));
    return joined(array, {norm});
  });
}

TEST(VectorAccess, ReplacedArrayBecomesTheValues) {
  expect_same([](Vec x) {
    PetscScalar* array = nullptr;
    ok(PetscMalloc1(own, &array));
    std::ranges::copy(random_values(own, 3), array);
    ok(VecReplaceArray(x, array));
    return Values{norm_of(x)};
  });
}

TEST(VectorAccess, ArithmeticWhileTheArrayIsOut) {
  expect_same([](Vec x) {
    PetscScalar* array = nullptr;
    PetscScalar* again = nullptr;
    ok(VecGetArray(x, &array));
    ok(VecGetArray(x, &again));
    again[2] = 4;
    ok(VecRestoreArray(x, &again));
    ok(VecScale(x, 2));
    array[1] += 5;
    Values seen(array, array + own);
    ok(VecRestoreArray(x, &array));
    return seen;
  });
}

TEST(VectorAccess, Subvectors) {
  for (const int step : {1, 2}) {
    expect_same([&](Vec x) {
      const Held<IS> first = stride(3, own * rank(), step);
      const Held<IS> second = stride(3, own * rank() + 6, step);
      Vec a = nullptr;
      Vec b = nullptr;
      ok(VecGetSubVector(x, first, &a));
      ok(VecGetSubVector(x, second, &b));
      ok(VecAXPY(a, 2, b));
      ok(VecZeroEntries(b));
      ok(VecRestoreSubVector(x, second, &b));
      ok(VecShift(a, 1));
      ok(VecRestoreSubVector(x, first, &a));
      const double norm = norm_of(x);
      ok(VecLockReadPush(x));
      ok(VecGetSubVector(x, first, &a));
      const Values seen = values_of(a);
      ok(VecRestoreSubVector(x, first, &a));
      ok(VecLockReadPop(x));
      return joined(seen, {norm});
    });
  }
}

TEST(VectorAccess, LocalVectors) {
  expect_same([](Vec x) {
    Held<Vec> local;
    ok(VecCreateLocalVector(x, local.address()));
    EXPECT_EQ(is_sheaf(local), is_sheaf(x));
    ok(VecGetLocalVector(x, local));
    ok(VecScale(local, rank() + 2));
    ok(VecRestoreLocalVector(x, local));
    ok(VecShift(x, 1));
    ok(VecGetLocalVectorRead(x, local));
    const double norm = norm_of(local);
    ok(VecRestoreLocalVectorRead(x, local));
    return Values{norm};
  });
}

TEST(VectorAccess, BorrowedArraysLeaveNoLastingTransfers) {
  const Held<Vec> x = make_vector(VECSHEAF, random_values(own * ranks(), 1));
  const Held<IS> indices = stride(3, own * rank(), 1);
  Held<Vec> local;
  Held<VecScatter> scatter;
  Held<Vec> all;
  Vec part = nullptr;
  ok(VecCreateLocalVector(x, local.address()));
  ok(VecGetLocalVector(x, local));
  ok(VecRestoreLocalVector(x, local));
  ok(VecGetLocalVectorRead(x, local));
  ok(VecRestoreLocalVectorRead(x, local));
  ok(VecGetSubVector(x, indices, &part));
  ok(VecRestoreSubVector(x, indices, &part));
  ok(VecScatterCreateToAll(x, scatter.address(), all.address()));
  ok(VecScatterBegin(scatter, x, all, INSERT_VALUES, SCATTER_FORWARD));
  ok(VecScatterEnd(scatter, x, all, INSERT_VALUES, SCATTER_FORWARD));
  for (Vec vector : {Vec(x), Vec(local), Vec(all)}) {
    move_to_device(vector);
    const int before = vector_transfers();
    move_to_device(vector);
    EXPECT_EQ(vector_transfers(), before);
  }
}

TEST(VectorAccess, Scatters) {
  for (const InsertMode mode : {INSERT_VALUES, ADD_VALUES, MAX_VALUES}) {
    expect_same([&](Vec x) {
      Held<Vec> y;
      Held<VecScatter> scatter;
      ok(VecDuplicate(x, y.address()));
      ok(VecSet(y, 0.5));
      const Held<IS> from = stride(own / 2, own * rank(), 2);
      const Held<IS> to = stride(own / 2, own * ((rank() + 1) % ranks()) + 1, 2);
      ok(VecScatterCreate(x, from, y, to, scatter.address()));
      const auto send = [&](Vec source, Vec target, ScatterMode direction) {
        ok(VecScatterBegin(scatter, source, target, mode, direction));
        ok(VecScatterEnd(scatter, source, target, mode, direction));
      };
      send(x, y, SCATTER_FORWARD);
      ok(VecScale(y, 2));
      send(y, x, SCATTER_REVERSE);
      ok(VecScale(x, 2));
      send(x, x, SCATTER_FORWARD);
      return values_of(y);
    });
  }
}

TEST(VectorAccess, StridesAndEntries) {
  expect_same([](Vec x) {
    Values seen(3);
    const PetscInt index = own * rank() + 1;
    ok(VecGetValues(x, 1, &index, seen.data()));
    ok(VecSetBlockSize(x, 3));
    ok(VecShift(x, 1));
    ok(VecStrideScale(x, 1, 4));
    ok(VecShift(x, 1));
    ok(VecStrideNorm(x, 2, NORM_2, &seen[1]));
    ok(VecShift(x, 1));
    std::vector<PetscInt> indices{0, own * ranks() - 1, 0};
    ok(VecSetPreallocationCOO(x, 3, indices.data()));
    ok(VecSetValuesCOO(x, Values{1, 2, 3}.data(), ADD_VALUES));
    return seen;
  });
}

TEST(VectorAccess, NestedVectors) {
  expect_same([](Vec x) {
    Held<Vec> other;
    Held<Vec> nest;
    ok(VecDuplicate(x, other.address()));
    ok(VecSet(other, 2));
    std::vector<Vec> parts{x, other};
    ok(VecCreateNest(PETSC_COMM_WORLD, 2, nullptr, parts.data(), nest.address()));
    ok(VecScale(nest, 2));
    return Values{norm_of(nest)};
  });
}

TEST(VectorAccess, ViewAndLoad) {
  int process = getpid();
  MPI_Bcast(&process, 1, MPI_INT, 0, PETSC_COMM_WORLD);
  const auto path = std::filesystem::temp_directory_path() / ("sheaf-vector-" + std::to_string(process));
  const Options options("-viewer_binary_skip_info");
  expect_same([&](Vec x) {
    for (const PetscFileMode mode : {FILE_MODE_WRITE, FILE_MODE_READ}) {
      Held<PetscViewer> file;
      ok(PetscViewerBinaryOpen(PETSC_COMM_WORLD, path.c_str(), mode, file.address()));
      if (mode == FILE_MODE_WRITE) {
        ok(VecView(x, file));
        ok(VecView(x, file));
        ok(VecSet(x, 9));
        continue;
      }
      Held<Vec> unsized;
      ok(VecCreate(PETSC_COMM_WORLD, unsized.address()));
      ok(VecSetType(unsized, type_of(x).c_str()));
      ok(VecLoad(unsized, file));
      EXPECT_EQ(type_of(unsized), type_of(x));
      ok(VecLoad(x, file));
      ok(VecAXPY(x, 1, unsized));
    }
    return Values{};
  });
  if (rank() == 0) std::filesystem::remove(path);
}

TEST(VectorAccess, GridVectors) {
  std::vector<Values> seen;
  for (const VecType type : {VECSHEAF, VECSTANDARD}) {
    Held<DM> grid;
    Held<Vec> global;
    Held<Vec> local;
    Held<Vec> natural;
    ok(DMDACreate2d(PETSC_COMM_WORLD, DM_BOUNDARY_PERIODIC, DM_BOUNDARY_NONE, DMDA_STENCIL_BOX, 7, 6, PETSC_DECIDE,
                    PETSC_DECIDE, 2, 1, nullptr, nullptr, grid.address()));
    ok(DMSetVecType(grid, type));
    ok(DMSetUp(grid));
    ok(DMCreateGlobalVector(grid, global.address()));
    ok(DMCreateLocalVector(grid, local.address()));
    ok(DMDACreateNaturalVector(grid, natural.address()));
    EXPECT_EQ(is_sheaf(global) && is_sheaf(local), seen.empty());
    assign(global, random_values(7 * 6 * 2, 1));
    ok(VecScale(global, 2));
    ok(DMGlobalToLocal(grid, global, INSERT_VALUES, local));
    ok(VecShift(local, 1));
    PetscScalar*** field = nullptr;
    PetscInt i = 0;
    PetscInt j = 0;
    ok(DMDAGetCorners(grid, &i, &j, nullptr, nullptr, nullptr, nullptr));
    ok(DMDAVecGetArrayDOF(grid, local, &field));
    field[j][i - 1][1] *= 3;
    ok(DMDAVecRestoreArrayDOF(grid, local, &field));
    ok(VecScale(local, 2));
    ok(DMLocalToGlobal(grid, local, ADD_VALUES, global));
    ok(VecScale(global, 2));
    ok(DMDAGlobalToNaturalBegin(grid, global, INSERT_VALUES, natural));
    ok(DMDAGlobalToNaturalEnd(grid, global, INSERT_VALUES, natural));
    seen.push_back(values_of(natural));

    Held<Vec> copy;
    DM owner = nullptr;
    ok(VecDuplicate(global, copy.address()));
    ok(VecGetDM(copy, &owner));
    EXPECT_EQ(owner, DM(grid));
    EXPECT_EQ(type_of(copy), type_of(global));
  }
  EXPECT_TRUE(close(seen[0], seen[1]));
}

}  // namespace
}  // namespace sheaf::test
