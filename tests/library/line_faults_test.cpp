// What LineFactors takes for a fault, and what a fault leaves alone.
#include "tests/library/segment_system.hpp"

namespace sheaf::test::segment_systems {
namespace {

TEST(LineFactors, FindsNoFaultInScaledRowsOrColumns) {
  for (const int size : is_slow() ? std::vector{1, 5} : std::vector{1, 2, 5, 9, 19}) {
    for (const bool by_rows : {false, true}) {
      SCOPED_TRACE(testing::Message() << size << (by_rows ? ", rows" : ", columns"));
      System system(size, {{5, 2, 6}});
      const Values solution = system.random_solution();
      Values b = system.times(solution);
      // Pivoting sees the scales of a block's rows, so those are alike.
      const auto scale = [&](Index i) { return (by_rows ? i / size : i) % 3 == 0 ? 1e-20 : 1; };
      system.each_entry([&](Index i, Index j, Scalar& value) { value *= scale(by_rows ? i : j); });
      for (Index i = 0; by_rows && i < system.unknowns(); ++i) b[i] *= scale(i);
      Values x = system.solve(*system.factored(), b);
      for (Index i = 0; !by_rows && i < system.unknowns(); ++i) x[i] *= scale(i);
      EXPECT_TRUE(are_close(x, solution, 1e-12));
    }
    System system(size, {{5, 2, 6}});
    system.each_entry([&](Index i, Index /*j*/, Scalar& value) { value *= i % size == size - 1 ? 1e-20 : 1; });
    EXPECT_EQ(system.factor(*system.make()).size(), 0U) << size;
  }
}

/// A way to make a diagonal block singular.
struct Damage {
  const char* name;
  int least_size;
  void (*spoil)(const Block& diagonal);
};

void clear(const Block& block) {
  for (int k = 0; k < block.rows * block.columns; ++k) block(k % block.rows, k / block.rows) = 0;
}

void set_diagonal(const Block& block, Scalar value) {
  clear(block);
  for (int i = 0; i < block.rows; ++i) block(i, i) = value;
}

void repeat_row(const Block& block) {
  for (int j = 0; j < block.columns; ++j) block(block.rows - 1, j) = block(0, j);
}

const std::array<Damage, 7> damages{{
    {"zero block", 1, clear},
    {"repeated row", 2, repeat_row},
    {"repeated column", 2, [](const Block& block) { repeat_row(block.transposed()); }},
    {"zero first column", 2, [](const Block& block) { clear(block.column_range(0, 1)); }},
    {"zero last column", 2, [](const Block& block) { clear(block.column_range(block.columns - 1, block.columns)); }},
    {"NaN", 1, [](const Block& block) { block(block.rows - 1, 0) = not_a_number; }},
    {"infinity", 1, [](const Block& block) { block(0, block.columns - 1) = std::numeric_limits<Scalar>::infinity(); }},
}};

/// Factors `sound` and then `spoilt`, whose faults must be these, and whose other segments must keep their bits.
void expect_faults(System& sound, const System& spoilt, LineOrder order, const std::vector<SegmentFault>& expected) {
  const auto factors = spoilt.make(order);
  const std::vector<SegmentFault> faults = spoilt.factor(*factors);
  ASSERT_EQ(faults.size(), expected.size());
  const Values b = sound.times(sound.random_solution());
  Values x = spoilt.solve(*factors, b);
  EXPECT_EQ(sound.factor(*factors).size(), 0U);
  const Values wanted = sound.solve(*factors, b);
  for (std::size_t k = 0; k < faults.size(); ++k) {
    EXPECT_EQ(faults[k].segment, expected[k].segment);
    EXPECT_EQ(faults[k].block_row, expected[k].block_row);
    EXPECT_EQ(faults[k].fault, expected[k].fault);
    for (const Index i : sound.unknowns_of(expected[k].segment, expected[k].segment + 1)) x[i] = wanted[i];
  }
  EXPECT_EQ(x, wanted);
}

std::vector<int> fault_sizes() { return is_slow() ? std::vector{3} : std::vector{1, 2, 3, 5, 9, 15, 19, 33}; }

TEST(LineFactors, ReportsSingularBlocksAndSparesOtherSegments) {
  for (const int size : fault_sizes()) {
    System sound(size, {{3, 5, 2, 4, 1}, {3}});
    for (const Damage& damage : damages) {
      if (size < damage.least_size) continue;
      SCOPED_TRACE(testing::Message() << size << ", " << damage.name);
      System spoilt = sound;
      std::vector<SegmentFault> expected;
      for (const auto& [segment, k] : {std::pair{1, 2}, {2, 0}, {5, 2}}) {
        const Index row = sound.row(segment, k);
        clear(spoilt.block(Band::lower, row));
        clear(spoilt.block(Band::upper, row));
        damage.spoil(spoilt.block(Band::diagonal, row));
        expected.push_back({segment, row, BlockFault::singular});
      }
      for (const LineOrder order : orders) expect_faults(sound, spoilt, order, expected);
    }
  }
}

TEST(LineFactors, ReportsTheFirstFaultThatEliminationMakes) {
  for (const int size : fault_sizes()) {
    SCOPED_TRACE(size);
    System sound(size, {{4, 5, 3, 4, 4}});
    System spoilt = sound;
    const auto set = [&](Band band, Index segment, Index k, Scalar diagonal) {
      set_diagonal(spoilt.block(band, sound.row(segment, k)), diagonal);
    };
    // A sound block cancels; a tiny one makes the next grow; and NaN comes in from the side, before a second fault.
    for (const Index segment : {0, 1}) {
      set(Band::diagonal, segment, 0, segment == 0 ? 1 : 1e-12);
      set(Band::upper, segment, 0, 1);
      set(Band::lower, segment, 1, 1);
      set(Band::diagonal, segment, 1, 1);
    }
    spoilt.block(Band::lower, sound.row(3, 1))(0, 0) = not_a_number;
    set(Band::diagonal, 3, 3, not_a_number);
    expect_faults(sound, spoilt, LineOrder::listed,
                  {{0, sound.row(0, 1), BlockFault::singular},
                   {1, sound.row(1, 1), BlockFault::unstable},
                   {3, sound.row(3, 1), BlockFault::singular}});
  }
}

TEST(LineFactors, NamesTheRowThatGrowsAnywhereInALine) {
  constexpr Index middle = 11;
  for (const int size : {1, 3}) {
    System sound(size, {{2 * middle + 1, 3}});
    for (Index k = 1; k < 2 * middle; ++k) {
      SCOPED_TRACE(testing::Message() << size << ", row " << k);
      // A GPU eliminates the second half from the last row up.
      const bool is_upwards = device().is_gpu() && k > middle;
      const Band back = is_upwards ? Band::upper : Band::lower;
      const Band ahead = is_upwards ? Band::lower : Band::upper;
      const Index before = sound.row(0, is_upwards ? k + 1 : k - 1);
      System spoilt = sound;
      clear(spoilt.block(back, before));
      set_diagonal(spoilt.block(Band::diagonal, before), 1e-6);
      set_diagonal(spoilt.block(ahead, before), 1);
      set_diagonal(spoilt.block(back, sound.row(0, k)), 1);
      expect_faults(sound, spoilt, LineOrder::fastest, {{0, sound.row(0, k), BlockFault::unstable}});
    }
  }
}

/// One segment of two rows. Their first and last components have this matrix, and the others the identity.
System two_rows(int size, const std::array<std::array<Scalar, 4>, 4>& matrix) {
  System system(size, {{2}}, false);
  system.each_entry([](Index i, Index j, Scalar& value) { value = i == j ? 1 : 0; });
  system.each_block(0, [&](Band band, Index k, Index other) {
    for (const int i : {0, 1}) {
      for (const int j : {0, 1})
        system.block(band, k)(i * (size - 1), j * (size - 1)) = matrix[2 * k + i][2 * other + j];
    }
  });
  return system;
}

TEST(LineFactors, ReportsGrowthOffTheDiagonal) {
  for (const int size : {2, 5, 11, 19}) {
    const System system = two_rows(size, {{{1e-13, 0, 1, 0}, {0, 1, 0, 1}, {0, 1, 2, 0.7}, {1, 0, 0.3, 3}}});
    const std::vector<SegmentFault> faults = system.factor(*system.make(LineOrder::listed));
    ASSERT_EQ(faults.size(), 1U) << size;
    EXPECT_EQ(faults[0].block_row, 1) << size;
    EXPECT_EQ(faults[0].fault, BlockFault::unstable) << size;
  }
}

TEST(LineFactors, ReportsGrowthInAnEquationWithTinyUnits) {
  constexpr Scalar unit = 1e-20;
  for (const int size : {2, 5, 11, 19}) {
    const System system = two_rows(size, {{{1e-13, 0, 1, 0}, {0, 1, 0, 1}, {unit, 0, 2 * unit, unit}, {0, 1, 1, 3}}});
    const std::vector<SegmentFault> faults = system.factor(*system.make(LineOrder::listed));
    ASSERT_EQ(faults.size(), 1U) << size;
    EXPECT_EQ(faults[0].fault, BlockFault::unstable) << size;
  }
}

TEST(LineFactors, TakesNoFillInSparseBlocksForGrowth) {
  for (const int size : {2, 5, 11, 19}) {
    // The last equation has other units, and gains an entry. Then a column has no entry but those that it gains.
    const Scalar unit = 1e13;
    for (System system : {two_rows(size, {{{4, 0, 1, 0}, {1, 4, 0, 1}, {1, 0, 4, 1}, {0, unit, 0, 4 * unit}}}),
                          two_rows(size, {{{4, 0, 1, 0}, {0, 4, 0, 1}, {1, 0, 4, 0}, {0, 1, 1, 0}}})}) {
      for (const LineOrder order : orders) {
        const Values solution = system.random_solution();
        EXPECT_TRUE(are_close(system.solve(*system.factored(order), system.times(solution)), solution, 1e-12)) << size;
      }
    }
  }
}

TEST(LineFactors, KeepsNaNInARightHandSideToItsSegment) {
  for (const int size : fault_sizes()) {
    System system(size, {{3, 5, 2, 4, 1}});
    const auto factors = system.factored();
    for (const bool transposed : {false, true}) {
      Values b = system.random_solution();
      const Values wanted = system.solve(*factors, b, transposed);
      const std::vector<Index> spoilt = system.unknowns_of(1, 2);
      b[spoilt.back()] = not_a_number;
      Values x = system.solve(*factors, b, transposed);
      EXPECT_TRUE(std::isnan(x[spoilt.front()]));
      for (const Index i : spoilt) x[i] = wanted[i];
      EXPECT_EQ(x, wanted) << size;
    }
  }
}

}  // namespace
}  // namespace sheaf::test::segment_systems
