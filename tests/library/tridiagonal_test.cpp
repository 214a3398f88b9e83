// TridiagonalSolver and the checking of lines, on any number of ranks.
#include <numeric>

#include "tests/library/line_support.hpp"

namespace sheaf::test::line_systems {
namespace {

constexpr std::array numberings{Numbering::by_line, Numbering::shuffled};
constexpr TridiagonalSettings unsplit{-1};

bool is_last_rank() { return world().rank() == world().size() - 1; }

Lines lines_of(const std::vector<std::vector<Offset>>& lists) {
  Lines lines;
  for (const std::vector<Offset>& rows : lists) lines.add(rows);
  return lines;
}

void make_laplacian(System& system, Offset line) {
  const std::span<const Offset> rows = system.lines[line];
  const auto n = std::ssize(rows);
  const auto weight = [&](Offset k) {
    return system.lines.periodic[line] || k % n != 0 ? 1 + problems::uniform(k % n) : 0;
  };
  for (Offset k = 0; k < n; ++k) {
    system.set_block(Band::lower, rows[k], -weight(k));
    system.set_block(Band::diagonal, rows[k], weight(k) + weight(k + 1));
    system.set_block(Band::upper, rows[k], -weight(k + 1));
  }
}

void clear_first_row(System& system, Offset block_row) {
  for (const Band band : {Band::lower, Band::diagonal, Band::upper}) {
    for (int j = 0; j < system.size; ++j) system.block(band, block_row)(0, j) = 0;
  }
}

/// Only the first diagonal block can be inverted as it is given.
void make_saddle(System& system, Offset line) {
  const std::span<const Offset> rows = system.lines[line];
  for (const Offset row : rows) {
    system.set_block(Band::lower, row, 1);
    system.set_block(Band::diagonal, row, row == rows[0] ? 1 : 0);
    system.set_block(Band::upper, row, -1);
  }
}

void expect_failure(const LineSummary& summary, Offset line, Offset block_row, BlockFault fault) {
  EXPECT_EQ(summary.failed_line, line);
  EXPECT_EQ(summary.failed_block_row, block_row);
  EXPECT_EQ(summary.fault, fault);
}

TEST(DistributedLines, ConsecutiveOnesRunAcrossRanks) {
  for (const Offset length : {Offset{1}, Offset{7}, Offset{30}, std::numeric_limits<Offset>::max()}) {
    const auto [first, end] = own_range(30, 3);
    const Lines lines = consecutive_lines(world(), end - first, length, true);
    std::vector<Offset> expected(30);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(gather_all(lines.rows), expected);
    for (Offset line = 0; line < lines.count(); ++line) {
      EXPECT_EQ(lines[line][0] % length, 0);
      EXPECT_EQ(std::ssize(lines[line]), std::min(length, 30 - lines[line][0]));
      EXPECT_TRUE(lines.periodic[line]);
    }
  }
  EXPECT_EQ(consecutive_lines(world(), 0, 4).count(), 0);
  EXPECT_TRUE(error_of([] { consecutive_lines(world(), 3, 0); }).ends_with("must be at least 1, but is 0"));
}

TEST(DistributedLines, EachRowLearnsItsLineAndNeighbours) {
  Lines lines = is_last_rank() ? lines_of({{5, 0, 3}, {}, {4, 1}}) : Lines();
  if (is_last_rank()) lines.periodic[2] = true;
  const auto [first, end] = own_range(6, 2);
  const PlacedLines placed = place_lines(world(), end - first, lines);
  const std::vector<PlacedLines::Link> links = gather_all(placed.links);
  std::vector<Offset> first_rows;
  for (Offset line = 0; line < placed.listed.count(); ++line)
    first_rows.push_back(placed.listed[line].empty() ? -1 : placed.listed[line][0]);
  first_rows = gather_all(first_rows);
  std::vector<std::array<Offset, 3>> found;
  for (const PlacedLines::Link& link : links) found.push_back({first_rows.at(link.line), link.previous, link.next});
  const std::vector<std::array<Offset, 3>> expected{{5, 5, 3},  {4, 4, 4}, {2, -1, -1},
                                                    {5, 0, -1}, {4, 1, 1}, {5, -1, 0}};
  EXPECT_EQ(found, expected);
}

TEST(DistributedTridiagonal, MixedLengthsMatchDenseLu) {
  for (const int size : {1, 5, 27, 33}) {
    SCOPED_TRACE(size);
    if (is_slow() && size == 27) continue;
    const Index longest = size > 5 ? (is_slow() ? 3 : 40) : is_slow() ? 100 : 1000;
    const System system(size, {{2}, {longest}, {0}, {1}, {is_slow() ? 2 : 9, true}}, Numbering::by_line, 1);
    const LineSummary summary = Solver(system, {}, size).check(system);
    EXPECT_EQ(summary.lines, 6);
    EXPECT_EQ(summary.longest, longest);
    EXPECT_EQ(summary.periodic, 1);
  }
}

TEST(DistributedTridiagonal, AnyCutOfOpenAndPeriodicLinesIsExact) {
  const bool mpi_reads_device = !device().is_gpu() || is_slow() || mpi_is_gpu_aware();
  std::vector<Shape> shapes;
  for (const Index length : {1, 2, 3, 4, 5, 16, 67}) shapes.insert(shapes.end(), {{length}, {length, true}});
  std::uint32_t trial = 0;
  for (const Index part_length : {-1, 1, 2, 7}) {
    for (int repeat = 0; repeat < (is_slow() ? 2 : 8); ++repeat, ++trial) {
      SCOPED_TRACE("trial " + std::to_string(trial));
      const System system(1 + trial % 3, shapes, numberings[trial % 2], 2);
      const TridiagonalSettings settings{part_length, trial % 4 >= 2 && mpi_reads_device};
      const LineSummary summary = Solver(system, settings, trial % 7).check(system);
      EXPECT_GE(summary.split, std::max(summary.periodic + (part_length > 0), summary.crossing));
      EXPECT_LE(summary.split, part_length > 0 ? summary.lines : summary.periodic + summary.crossing);
    }
  }
}

TEST(DistributedTridiagonal, LongLinesOfLargeBlocksAreExact) {
  if (is_slow()) GTEST_SKIP() << "too much work to emulate";
  for (const int size : {27, 33}) {
    const System system(size, {{2}, {1000}, {1}}, Numbering::shuffled);
    EXPECT_EQ(Solver(system, {}, size).check(system).longest, 1000);
  }
}

TEST(DistributedTridiagonal, LongShuffledLinesAreExact) {
  const Index length = is_slow() ? 300 : 20000;
  const System system(2, {{length}, {length, true}}, Numbering::shuffled);
  Solver solver(system, {}, 4);
  const LineSummary summary = solver.check(system);
  EXPECT_EQ(summary.crossing > 0, world().any(solver.own.first > 0 && solver.own.first < system.block_rows));
  std::vector<Index> order = solver.solver->visiting_order();
  std::vector<Index> every_row(solver.own.second - solver.own.first);
  std::iota(every_row.begin(), every_row.end(), 0);
  std::ranges::sort(order);
  EXPECT_EQ(order, every_row);
}

TEST(DistributedTridiagonal, RanksMayHaveOneRowOrNone) {
  for (std::uint32_t seed = 0; seed < 12; ++seed) {
    const System system(2, {{3, seed % 2 == 1}});
    Solver(system, {}, seed).check(system);
  }
  const System nothing(3, {});
  EXPECT_EQ(Solver(nothing).check(nothing).lines, 0);
}

TEST(DistributedTridiagonal, PivotsInsideBlocksAtAnyScale) {
  for (const Values& pivoted : {Values{0, 1, 1, 0}, Values{1e-13, 1, 1, 1}}) {
    System system(2, {{7}, {1}, {4, true}});
    for (Index row = 0; row < system.block_rows; ++row) {
      std::ranges::copy(pivoted, system.block(Band::diagonal, row).data);
      system.set_block(Band::lower, row, 0.125);
      system.set_block(Band::upper, row, -0.25);
    }
    Solver solver(system, {2});
    EXPECT_EQ(solver.check(system).reordered, 0);
    for (Values& band : system.bands) {
      for (Scalar& value : band) value *= 1e-20;
    }
    EXPECT_EQ(solver.check(system).reordered, 0);
  }
}

TEST(DistributedTridiagonal, NewValuesReplaceTheOldAndResultsRepeat) {
  System system(3, {{12}, {9, true}, {2}});
  Solver solver(system, {3});
  const Values b = random_vector(system.unknowns(), 2);
  solver.factor(system);
  const Values first = solver.solve(b);
  const std::size_t held = device().allocated_bytes();
  system.draw_values(2);
  solver.check(system);
  system.draw_values(1);
  solver.factor(system);
  EXPECT_EQ(solver.solve(b, false, true), first);
  EXPECT_EQ(device().allocated_bytes(), held);
}

TEST(DistributedTridiagonal, AColourIsRelaxedAloneWithItsResidual) {
  constexpr Index colours = 3;
  System system(2, {{9}, {2}, {8, true}, {1, true}, {11}, {3}, {7}}, Numbering::by_line, 3);
  const Values b = random_vector(system.unknowns(), 1);
  const Values old = random_vector(system.unknowns(), 2);
  const Values weights = random_vector(system.unknowns(), 3);
  for (std::uint32_t trial = 0; trial < 8; ++trial) {
    Solver solver(system, {2}, 1 + trial, colours);
    if (trial == 4) make_saddle(system, 4);
    ASSERT_EQ(solver.factor(system).reordered, trial / 4);
    ASSERT_EQ(solver.solver->colours(), colours);
    // R couples each unknown to the other one of its block row.
    std::vector<OffLineView::Range> ranges;
    std::vector<Index> columns;
    for (Index k = 0; k < 2 * (solver.own.second - solver.own.first); ++k) {
      ranges.push_back({k, k + 1});
      columns.push_back(k ^ 1);
    }
    const Array<OffLineView::Range> own_ranges(device(), "test", ranges);
    const Array<Index> own_columns(device(), "test", columns);
    const Array<Scalar> own_weights = solver.own_part(weights, 2);
    const Array<Scalar> own_b = solver.own_part(b, 2);

    const bool has_old = trial % 4 != 1;
    const bool transposed = trial % 3 == 1;
    const Scalar omega = trial % 4 == 2 ? 1 : 0.75;
    Values residual = b;
    for (Index k = 0; has_old && k < system.unknowns(); ++k) residual[k] -= weights[k] * old[k ^ 1];
    const Values solved = system.dense_solution(residual, transposed);
    const Array<Scalar> x = solver.own_part(old, 2);
    const OffLineView off_line{1, own_ranges.data(), own_columns.data(), own_weights.data()};
    Values expected = old;
    for (Index colour = 0; colour < colours; ++colour) {
      solver.solver->update(colour,
                            {own_b.data(), x.data(), has_old ? x.data() : nullptr, omega, off_line, transposed});
      for (Offset line = 0; line < system.all_lines.count(); ++line) {
        if (system.all_lines[line][0] % colours != colour) continue;
        for (const Index k : system.unknowns_of(system.all_lines[line]))
          expected[k] = (has_old ? (1 - omega) * old[k] : 0) + omega * solved[k];
      }
      EXPECT_TRUE(are_close(gather_all(x.to_host()), expected)) << "trial " << trial << ", colour " << colour;
    }
  }
}

TEST(DistributedTridiagonal, AFailedLineIsNamedAndHarmsNoOther) {
  for (std::uint32_t trial = 0; trial < 18; ++trial) {
    SCOPED_TRACE(trial);
    System system(2, {{5}, {9, trial % 4 >= 2}, {4, true}, {6}}, numberings[trial % 2], 2);
    Solver solver(system, {2}, trial, 1 + trial % 3);
    const Offset row = system.lines[1][trial % 9];
    const Offset single = system.all_lines[5][0];
    clear_first_row(system, row);
    clear_first_row(system, single);
    system.block(Band::diagonal, system.lines[3][2])(1, 0) = NAN;
    const LineSummary summary = solver.check(system, {1, 3, 5});
    expect_failure(summary, 1, row, BlockFault::singular);
    EXPECT_EQ(describe_failure(summary, 2), "line 1 has a singular or non-finite block at block row " +
                                                std::to_string(row) + " (rows " + std::to_string(2 * row) + " to " +
                                                std::to_string(2 * row + 1) + "); 3 lines failed in all");

    system.draw_values(2);
    clear_first_row(system, single);
    expect_failure(solver.check(system, {5}), -1, single, BlockFault::singular);
    system.draw_values(3);
    const LineSummary mended = solver.check(system);
    EXPECT_EQ(mended.reordered, 0);
    EXPECT_EQ(describe_failure(mended, 2), "");
  }
}

TEST(DistributedTridiagonal, ALineThatIsSingularOnlyAsAWholeFails) {
  std::uint32_t trial = 0;
  for (const Index length : {1, 2, 3, 12, 200}) {
    for (const bool periodic : {false, true}) {
      SCOPED_TRACE(std::to_string(length) + (periodic ? " periodic" : ""));
      System system(2, {{3}, {length, periodic}});
      make_laplacian(system, 1);
      expect_failure(Solver(system, {1 + length / 4}, ++trial).check(system, {1}), 1, system.lines[1].back(),
                     BlockFault::singular);
    }
  }
}

TEST(DistributedTridiagonal, GrowthIsReportedAsUnstable) {
  System system(1, {{6}, {40, true}});
  system.set_block(Band::diagonal, system.lines[0][0], 1e-13);
  // Well conditioned, but its last column doubles at each step.
  for (const Offset row : system.lines[1]) {
    system.set_block(Band::lower, row, 2);
    system.set_block(Band::diagonal, row, 1);
    system.set_block(Band::upper, row, 0);
  }
  Solver solver(system, {7}, on_one_rank);
  expect_failure(solver.check(system, {0, 1}), 0, system.lines[0][1], BlockFault::unstable);
  system.set_block(Band::diagonal, system.lines[0][0], 13);
  expect_failure(solver.check(system, {1}), 1, system.lines[1].back(), BlockFault::unstable);
}

TEST(DistributedTridiagonal, WhatTheListedOrderCanEliminateIsSolvedOnAnySplit) {
  for (std::uint32_t trial = 0; trial < 12; ++trial) {
    SCOPED_TRACE(trial);
    System system(2, {{2}, {14}, {9, true}, {8}}, numberings[trial % 2]);
    for (const Offset line : {0, 1, 2}) make_saddle(system, line);
    Solver(system, {static_cast<Index>(trial % 3)}, trial).check(system);
  }
}

TEST(DistributedTridiagonal, ASmallDiagonalCostsNoDigitsWhereverLinesAreCut) {
  constexpr Index length = 9;
  for (Index at = 1; at < length; ++at) {
    SCOPED_TRACE(at);
    System system(1, {{length}});
    system.set_block(Band::diagonal, system.lines[0][at], 3e-7);
    for (const Index part_length : {-1, 2}) Solver(system, {part_length}, at).check(system);
  }
}

TEST(DistributedTridiagonal, ModerateGrowthIsNoFailureInTheListedOrder) {
  System system(1, {{7}});
  system.set_block(Band::diagonal, system.lines[0][0], 1e-5);
  Solver solver(system, {3}, on_one_rank);
  for (int turn = 0; turn < 3; ++turn) {
    const LineSummary summary = solver.factor(system);
    EXPECT_EQ(summary.failed, 0);
    EXPECT_EQ(summary.reordered, 1);
  }
}

TEST(DistributedTridiagonal, LinesThatFailOrAreReorderedLeaveTheOthersTheirBits) {
  for (std::uint32_t trial = 0; trial < 4; ++trial) {
    SCOPED_TRACE(trial);
    System system(2, {{12}, {14}, {9, true}, {8}, {13}, {9, true}}, numberings[trial % 2]);
    Solver solver(system, {3}, trial, 1 + trial / 2);
    const Values b = random_vector(system.unknowns(), 2);
    solver.factor(system);
    const Values sound = solver.solve(b);
    const std::size_t held = device().allocated_bytes();
    // The second factors come to hold sound lines too.
    for (const std::vector<Offset>& saddles : {std::vector<Offset>{}, {1}, {2, 3}, {1}, {3}}) {
      system.draw_values(1);
      for (const Offset line : saddles) make_saddle(system, line);
      clear_first_row(system, system.lines[4][5]);
      EXPECT_EQ(solver.check(system, {4}).reordered, std::ssize(saddles));
      const Values x = solver.solve(b, false, true);
      for (const Offset line : {0, 1, 2, 3, 5}) {
        if (std::ranges::count(saddles, line) > 0) continue;
        for (const Index k : system.unknowns_of(system.lines[line])) EXPECT_EQ(x[k], sound[k]) << "line " << line;
      }
    }
    system.draw_values(1);
    EXPECT_EQ(solver.factor(system).reordered, 0);
    EXPECT_EQ(solver.solve(b), sound);
    EXPECT_EQ(device().allocated_bytes(), held);
  }
}

TEST(DistributedTridiagonal, FactorsTakeTheThreeBandsAndFourBlocksForEachSeparator) {
  const Index length = is_slow() ? 7 : 127;
  const System system(2, std::vector<Shape>(32, {length}));
  const std::size_t block = sizeof(Scalar) * 2 * 2;
  for (const Index separators : {0, 1}) {
    const std::size_t before = device().allocated_bytes();
    Solver solver(system, separators == 0 ? unsplit : TridiagonalSettings{length / 2}, on_one_rank);
    EXPECT_EQ(solver.factor(system).split, 32 * separators);
    EXPECT_LE(solver.solver->factor_bytes(), is_last_rank() ? 32 * (3 * length + 4 * separators) * block : 0);
    EXPECT_EQ(solver.solver->factor_bytes() > 0, is_last_rank());
    EXPECT_GT(solver.solver->device_bytes() + 64, device().allocated_bytes() - before);
  }
}

TEST(DistributedTridiagonal, BadInputOnOneRankIsRefusedOnAll) {
  const auto expect_error = [](const std::string& message, const std::string& part) {
    EXPECT_NE(message.find(part), std::string::npos) << '"' << message << "\" lacks \"" << part << '"';
  };
  const auto error_for = [](int size, Index block_rows, const Lines& lines) {
    return error_of([&] { TridiagonalSolver(device(), world(), size, block_rows, is_last_rank() ? lines : Lines()); });
  };
  const Offset rows = 4 * world().size();
  expect_error(error_for(2, 4, lines_of({{0, 1}, {3}, {2, 1}})), "lines 0 and 2 overlap in block row 1");
  expect_error(error_for(2, 4, lines_of({{3}, {0, 1, 0}})), "line 1 has block row 0 twice");
  expect_error(error_for(2, 4, lines_of({{0, rows}})),
               "line 0 has block row " + std::to_string(rows) + ", which is out of range");
  expect_error(error_for(2, 4, lines_of({{-1}})), "block row -1, which is out of range");
  expect_error(error_for(2, 4, {{0, 1}, {0, 3}, {false}}), "starts must rise");
  expect_error(error_for(2, 4, {{0, 1}, {}, {}}), "starts must rise");
  expect_error(error_for(2, 4, {{0, 1}, {0, 2}, {}}), "0 flags");
  expect_error(error_for(0, 4, {}), "block size must be at least 1");
  expect_error(error_for(2, is_last_rank() ? -1 : 4, {}), "cannot own -1 block rows");
  expect_error(error_for(50000, 1, {}), "32-bit");
  expect_error(error_for(5, is_last_rank() ? 1 << 30 : 1, {}), "32-bit");
  if (world().size() > 1) expect_error(error_for(is_last_rank() ? 3 : 2, 4, {}), "on another rank");

  const PlacedLines placed = place_lines(world(), 2, {});
  const auto error_with = [&](const std::vector<Index>& colours) {
    return error_of(
        [&] { TridiagonalSolver(device(), world(), 1, placed, is_last_rank() ? colours : std::vector<Index>()); });
  };
  expect_error(error_with({0}), "2 lines, but 1 colours");
  expect_error(error_with({0, -1}), "negative");

  TridiagonalSolver solver(device(), world(), 1, 2, {});
  const Array<Scalar> ones = on_device({1, 1});
  expect_error(error_of([&] { solver.solve(ones.data(), ones.data()); }), "must be factored before");
  expect_error(error_of([&] {
                 solver.factor(LineBlocks{ones.data(), is_last_rank() ? nullptr : ones.data(), ones.data()});
               }),
               "null");
  solver.factor(LineBlocks{ones.data(), ones.data(), ones.data()});
  expect_error(error_of([&] { solver.update(1, {ones.data(), ones.data()}); }), "colour 1 is out of range");
}

}  // namespace
}  // namespace sheaf::test::line_systems
