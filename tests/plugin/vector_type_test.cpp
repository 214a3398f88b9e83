// Becoming a sheaf vector, and ceasing to be one: duplicates, changes of type, and ghosts.
#include <cmath>

#include "tests/plugin/support.hpp"

namespace sheaf::test {
namespace {

constexpr int own = 6;

/// Whether the norms, which PETSc caches, are those of the values.
void expect_consistent_norm(Vec x) {
  double norm = 0;
  double expected = 0;
  ok(VecNorm(x, NORM_2, &norm));
  for (const double value : values_of(x)) expected = std::hypot(expected, value);
  EXPECT_NEAR(norm, expected, 1e-13 * expected);
}

TEST(VectorType, DuplicatesAreIndependentZeros) {
  const Held<Vec> x = make_vector(VECSHEAF, random_values(own * ranks(), 1));
  EXPECT_EQ(type_of(x), ranks() == 1 ? VECSEQSHEAF : VECMPISHEAF);
  ok(VecSetBlockSize(x, 3));
  Vec* copies = nullptr;
  ok(VecDuplicateVecs(x, 3, &copies));
  ok(VecAXPY(copies[1], 1, x));
  for (int k = 0; k < 3; ++k) {
    PetscInt block_size = 0;
    ok(VecGetBlockSize(copies[k], &block_size));
    EXPECT_EQ(block_size, 3);
    EXPECT_EQ(type_of(copies[k]), type_of(x));
    EXPECT_TRUE(close(values_of(copies[k]), k == 1 ? values_of(x) : Values(own * ranks())));
  }
  ok(VecSetValuesBlocked(copies[0], 1, std::vector<PetscInt>{0}.data(), Values{1, 2, 3}.data(), ADD_VALUES));
  ok(VecAssemblyBegin(copies[0]));
  ok(VecAssemblyEnd(copies[0]));
  EXPECT_EQ(values_of(copies[0])[2], 3 * ranks());
  ok(VecDestroyVecs(3, &copies));
}

TEST(VectorType, TypeMayComeBeforeSizes) {
  const Options options("-vec_type sheaf");
  Held<Vec> x;
  ok(VecCreate(PETSC_COMM_WORLD, x.address()));
  ok(VecSetFromOptions(x));
  ok(VecSetSizes(x, own, PETSC_DETERMINE));
  ok(VecShift(x, 2));
  EXPECT_TRUE(is_sheaf(x));
  EXPECT_TRUE(close(values_of(x), Values(own * ranks(), 2)));
}

TEST(VectorType, SettingTheSameTypeKeepsValues) {
  const Values values = random_values(own * ranks(), 1);
  const Held<Vec> x = make_vector(VECSHEAF, values);
  for (const bool mapped : {false, true}) {
    if (mapped) {
      Held<IS> indices;
      Held<ISLocalToGlobalMapping> mapping;
      ok(ISCreateStride(PETSC_COMM_WORLD, own, own * rank(), 1, indices.address()));
      ok(ISLocalToGlobalMappingCreateIS(indices, mapping.address()));
      ok(VecSetLocalToGlobalMapping(x, mapping));
    }
    move_to_device(x);
    const Options options("-vec_type sheaf");
    ok(VecSetFromOptions(x));
    EXPECT_TRUE(is_sheaf(x));
    EXPECT_TRUE(close(values_of(x), values, 0));
  }
}

TEST(VectorType, ChangingTypeKeepsValuesOrClearsThem) {
  const Held<Vec> x = make_vector(VECSHEAF, random_values(own * ranks(), 1));
  unsigned seed = 2;
  for (const VecType type : {VECSTANDARD, VECSHEAF, VECSTANDARD, VECSHEAF}) {
    const Values values = random_values(own * ranks(), seed++);
    assign(x, values);
    move_to_device(x);
    expect_consistent_norm(x);
    ok(VecSetType(x, type));
    EXPECT_EQ(is_sheaf(x), type == std::string(VECSHEAF));
    expect_consistent_norm(x);
    // Older PETScs clear any vector whose type changes.
    const Values now = values_of(x);
    EXPECT_TRUE(now == values || (PETSC_VERSION_LT(3, 25, 0) && now == Values(values.size())));
  }
}

/// The first block of the next rank.
std::vector<PetscInt> ghost_blocks(int block_size) { return {own / block_size * ((rank() + 1) % ranks())}; }

Held<Vec> make_ghosted(int block_size) {
  Held<Vec> x;
  const auto ghosts = ghost_blocks(block_size);
  ok(block_size == 1
         ? VecCreateGhost(PETSC_COMM_WORLD, own, PETSC_DECIDE, 1, ghosts.data(), x.address())
         : VecCreateGhostBlock(PETSC_COMM_WORLD, block_size, own, PETSC_DECIDE, 1, ghosts.data(), x.address()));
  return x;
}

void expect_working_ghosts(Vec x, int block_size) {
  const Values values = random_values(own * ranks(), 1);
  const Held<Vec> source = make_vector(VECSHEAF, values);
  move_to_device(source);
  ok(VecCopy(source, x));
  ok(VecGhostUpdateBegin(x, INSERT_VALUES, SCATTER_FORWARD));
  ok(VecGhostUpdateEnd(x, INSERT_VALUES, SCATTER_FORWARD));
  Values expected(values.begin() + own * rank(), values.begin() + own * (rank() + 1));
  for (int k = 0; k < block_size; ++k) expected.push_back(values[ghost_blocks(block_size)[0] * block_size + k]);
  Vec local = nullptr;
  PetscInt local_block_size = 0;
  ok(VecGhostGetLocalForm(x, &local));
  EXPECT_TRUE(close(values_of(local), expected, 0));
  ok(VecGetBlockSize(local, &local_block_size));
  EXPECT_EQ(local_block_size, block_size);
  ok(VecScale(local, 2));
  ok(VecGhostRestoreLocalForm(x, &local));
  ok(VecAXPY(source, -0.5, x));
  EXPECT_TRUE(close(values_of(source), Values(values.size())));
}

TEST(VectorGhosts, WorkBesideSheafVectors) { expect_working_ghosts(make_ghosted(1), 1); }

TEST(VectorGhosts, SurviveARequestForSheafOnceTheyHaveAMapping) {
  for (const int block_size : {1, 2}) {
    const Held<Vec> x = make_ghosted(block_size);
    ISLocalToGlobalMapping mapping = nullptr;
    ok(VecGetLocalToGlobalMapping(x, &mapping));
    ok(VecSetType(x, VECSHEAF));
    expect_working_ghosts(x, block_size);
    Held<Vec> copy;
    ok(VecDuplicate(x, copy.address()));
    expect_working_ghosts(copy, block_size);
  }
}

TEST(VectorGhosts, AreNeverLostSilently) {
  for (const bool ghosts_first : {true, false}) {
    const Held<Vec> x = ghosts_first ? make_ghosted(1) : make_vector(VECMPISHEAF, Values(own * ranks()));
    ok(ghosts_first ? VecSetType(x, VECSHEAF) : VecMPISetGhost(x, 1, ghost_blocks(1).data()));
    const Raised raised = error_of([&] { return VecGhostUpdateBegin(x, INSERT_VALUES, SCATTER_FORWARD); });
    if (raised.code != 0) {
      EXPECT_TRUE(contains(raised.message, "not ghosted"));
      continue;
    }
    ok(VecGhostUpdateEnd(x, INSERT_VALUES, SCATTER_FORWARD));
    expect_working_ghosts(x, 1);
  }
}

}  // namespace
}  // namespace sheaf::test
