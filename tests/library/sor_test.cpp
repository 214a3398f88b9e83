#include <map>
#include <numeric>

#include "solvers/sor_solver.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

constexpr Scalar nan = std::numeric_limits<Scalar>::quiet_NaN();
constexpr SweepOrder orders[] = {SweepOrder::forward, SweepOrder::backward, SweepOrder::symmetric};

using Entries = std::vector<std::map<Index, Scalar>>;

Csr from_entries(const Entries& rows) {
  Csr matrix;
  matrix.columns = static_cast<Index>(rows.size());
  for (const auto& row : rows) {
    for (const auto& [column, value] : row) matrix.add(column, value);
    matrix.end_row();
  }
  return matrix;
}

/// Unsymmetric values in blocks on a pattern, of whose entries `fill` are kept. Diagonal blocks need pivoting.
Csr with_blocks(const Csr& pattern, int size, double fill = 1, std::uint64_t seed = 1) {
  const CsrView view = pattern;
  Entries rows(std::size_t(view.rows) * size);
  std::uint64_t key = 0;
  for (Index row = 0; row < std::ssize(rows); ++row) {
    Scalar sum = 1;
    for (const Index block : view.columns_of(row / size)) {
      for (int j = 0; j < size; ++j) {
        if (problems::uniform(++key) >= fill) continue;
        sum += std::fabs(rows[row][block * size + j] = problems::uniform(key + (seed << 32)) - 0.7);
      }
    }
    rows[row][row - row % size + (row + 1) % size] = row % 7 == 3 ? -sum : sum;
  }
  return from_entries(rows);
}

Csr pattern_of(Index rows, const std::function<void(Index, std::map<Index, Scalar>&)>& add) {
  Entries entries(rows);
  for (Index row = 0; row < rows; ++row) add(row, entries[row]);
  return from_entries(entries);
}

Csr arrow(Index rows) {
  return pattern_of(rows, [&](Index row, auto& entries) {
    entries[rows / 2] = 1;
    for (Index column = 0; row == rows / 2 && column < rows; ++column) entries[column] = 1;
  });
}

/// By elimination with pivoting. The last column is the right-hand side, and becomes the solution.
void solve_in_place(std::vector<Values>& a) {
  for (std::size_t k = 0; k < a.size(); ++k) {
    std::swap(a[k], *std::ranges::max_element(a.begin() + std::ptrdiff_t(k), a.end(), {},
                                              [&](const Values& row) { return std::fabs(row[k]); }));
    for (std::size_t i = 0; i < a.size(); ++i) {
      const Scalar factor = i == k ? 0 : a[i][k] / a[k][k];
      for (std::size_t j = 0; j <= a.size(); ++j) a[i][j] -= factor * a[k][j];
    }
  }
  for (std::size_t k = 0; k < a.size(); ++k) a[k].back() /= a[k][k];
}

enum class Stored { sorted, shuffled, tiles };

RowBlock store(const Csr& whole, int size, std::pair<Index, Index> own, Stored stored) {
  const Csr rows = problems::rows_of(whole, own.first, own.second);
  const CsrView view = rows;
  if (stored == Stored::sorted) return split_rows(rows, own.first, view.rows);
  const int tile = stored == Stored::tiles ? size : 1;
  // Backwards, and each entry in two halves. The values first number the tiles.
  Csr numbered;
  Values tiles;
  numbered.columns = whole.columns / tile;
  for (Index first = 0; first < view.rows; first += tile) {
    std::map<Index, Values, std::greater<>> found;
    for (int i = 0; i < tile; ++i) {
      for (Index k = view.row_starts[first + i]; k < view.row_starts[first + i + 1]; ++k) {
        Values& values = found.try_emplace(view.column_indices[k] / tile, tile * tile).first->second;
        values[view.column_indices[k] % tile * tile + i] = view.values[k] / 2;
      }
    }
    for (const auto& [column, values] : found) {
      for (int half = 0; half < 2; ++half) numbered.add(column, Scalar(tiles.size()));
      tiles.insert(tiles.end(), values.begin(), values.end());
    }
    numbered.end_row();
  }
  RowBlock block = split_rows(numbered, own.first / tile, view.rows / tile);
  for (Csr* part : {&block.owned, &block.remote}) {
    Values values;
    for (const Scalar at : part->values) std::copy_n(&tiles[std::size_t(at)], tile * tile, std::back_inserter(values));
    part->values = values;
  }
  return block;
}

struct Call {
  /// With a guess this is smooth(), and else apply().
  int sweeps_from_guess = 0;
  SweepExtra extra = SweepExtra::none;
  bool transposed = false;
  int columns = 1;
};

/// A solver whose matrix and vectors every rank knows whole.
struct Case {
  Csr matrix;
  int size;
  std::pair<Index, Index> own;
  SorSolver solver;

  Case(const Csr& whole, SorSettings settings, int block_size = 1, Stored stored = Stored::sorted, int split = 1)
      : size(block_size), solver(device(), world(), settings) {
    const Index blocks = whole.rows() / size;
    const auto even = [&](int rank) { return static_cast<Index>(Offset{blocks} * rank / world().size()); };
    own = split > 0 ? own_range(blocks, split) : std::pair(even(world().rank()), even(world().rank() + 1));
    own = {own.first * size, own.second * size};
    set(whole, stored);
  }

  Offset set(const Csr& whole, Stored stored = Stored::sorted) {
    matrix = whole;
    return solver.set_matrix({store(whole, size, own, stored), size, stored == Stored::tiles ? size : 1}).failed_row;
  }

  Index rows() const { return own.second - own.first; }

  /// Columns with a NaN between them.
  Array<Scalar> own_part(const std::vector<Values>& columns) const {
    Values part;
    for (const Values& column : columns) {
      part.insert(part.end(), column.begin() + own.first, column.begin() + own.second);
      part.push_back(nan);
    }
    return on_device(part);
  }

  Values whole_of(const Array<Scalar>& columns, int column = 0) const {
    const Values all = columns.to_host();
    const auto first = all.begin() + Offset{column} * (rows() + 1);
    EXPECT_TRUE(std::isnan(first[rows()]));
    return gather_all(Values(first, first + rows()));
  }

  Values apply(const Values& b) {
    const Array<Scalar> x = own_part({Values(b.size(), nan)});
    solver.apply(own_part({b}).data(), x.data());
    return whole_of(x);
  }

  /// One block row after another, in colour order.
  Values serial_sweeps(const Values& b, Values x, int sweeps, bool transposed, bool corrected = true) const {
    const std::vector<Index> own_colours = solver.row_colours();
    const std::vector<Offset> colours = gather_all(std::vector<Offset>(own_colours.begin(), own_colours.end()));
    const std::vector<Offset> owners = gather_all(std::vector<Offset>(rows(), world().rank()));
    const Values diagonals = diagonal(matrix);
    Values shifts(b.size());
    for (Index row = 0; row < matrix.rows(); ++row) {
      for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
        const Index column = matrix.column_indices[k];
        if (owners[column] != owners[row]) {
          shifts[row] += corrected ? std::copysign(matrix.values[k], diagonals[row]) : 0;
        } else if (column / size != row / size && colours[column / size] == colours[row / size]) {
          ADD_FAILURE() << "rows " << row << " and " << column << " share a colour";
        }
      }
    }
    const Csr a = transposed ? transpose(matrix) : matrix;
    Values old;
    const auto relax = [&](Index block) {
      std::vector<Values> system(size, Values(size + 1));
      for (int i = 0; i < size; ++i) {
        const Index row = block * size + i;
        system[i][i] = shifts[row];
        system[i][size] = b[row] - shifts[row] * (x[row] - old[row]);
        for (Index k = a.row_starts[row]; k < a.row_starts[row + 1]; ++k) {
          const Index column = a.column_indices[k];
          system[i][size] -= a.values[k] * (owners[column] == owners[row] ? x : old)[column];
          if (column / size == block) system[i][column % size] += a.values[k];
        }
      }
      solve_in_place(system);
      for (int i = 0; i < size; ++i) x[block * size + i] += solver.settings().omega * system[i][size];
    };
    std::vector<Index> order(colours.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](Index block) { return colours[block]; });
    const SweepOrder way = solver.settings().order;
    for (int sweep = 0; sweep < sweeps; ++sweep) {
      old = x;
      if (way != (transposed ? SweepOrder::forward : SweepOrder::backward)) std::ranges::for_each(order, relax);
      if (way == (transposed ? SweepOrder::backward : SweepOrder::forward)) continue;
      std::for_each(order.rbegin(), order.rend(), relax);
    }
    return x;
  }

  void check(const Call& call) {
    SCOPED_TRACE(testing::Message() << "order " << int(solver.settings().order) << ", from a guess "
                                    << call.sweeps_from_guess << ", extra " << int(call.extra) << ", transposed "
                                    << call.transposed << ", " << call.columns << " columns");
    const bool has_guess = call.sweeps_from_guess > 0;
    const Values unset(matrix.rows(), nan);
    std::vector<Values> sides;
    std::vector<Values> guesses;
    for (int column = 0; column < call.columns; ++column) {
      sides.push_back(random_vector(matrix.rows(), column));
      guesses.push_back(has_guess ? random_vector(matrix.rows(), 100 + column) : unset);
    }
    const Array<Scalar> b = own_part(sides);
    const Array<Scalar> x = own_part(guesses);
    const Array<Scalar> y = own_part(std::vector(call.columns, unset));
    const SorOperands operands{b.data(),     x.data(),   call.extra, y.data(),
                               call.columns, rows() + 1, rows() + 1, rows() + 1};
    has_guess ? solver.smooth(operands, call.sweeps_from_guess) : solver.apply(operands, call.transposed);
    for (int column = 0; column < call.columns; ++column) {
      const Values found = whole_of(x, column);
      const Values expected =
          serial_sweeps(sides[column], has_guess ? guesses[column] : Values(unset.size()),
                        has_guess ? call.sweeps_from_guess : solver.settings().sweeps, call.transposed);
      EXPECT_TRUE(are_close(found, expected, 1e-12));
      if (call.extra == SweepExtra::none) continue;
      Values extra = reference_product(matrix, found, call.transposed);
      if (call.extra == SweepExtra::residual) std::ranges::transform(sides[column], extra, extra.begin(), std::minus());
      EXPECT_TRUE(are_close(whole_of(y, column), extra, 1e-11));
    }
  }

  void check_some() {
    check({.extra = SweepExtra::product});
    check({.sweeps_from_guess = 2, .extra = SweepExtra::residual, .columns = 2});
    check({.transposed = true});
  }
};

TEST(DistributedSor, EveryFormEqualsASerialSweepInColourOrder) {
  const Csr one_colour = pattern_of(9, [](Index /*row*/, auto& /*entries*/) {});
  for (const Csr& pattern : {problems::grid(5, 7), problems::grid(is_slow() ? 4 : 6, 27), one_colour}) {
    for (const SweepOrder order : orders) {
      for (const auto& [sweeps, omega] : {std::pair(1, 1.0), {1, 1.5}, {3, 0.7}}) {
        Case test(with_blocks(pattern, 1), {order, sweeps, omega});
        for (const SweepExtra extra : {SweepExtra::none, SweepExtra::product, SweepExtra::residual}) {
          test.check({.extra = extra});
          test.check({.sweeps_from_guess = sweeps, .extra = extra});
          if (!is_slow() || extra == SweepExtra::product) test.check({.extra = extra, .transposed = true});
        }
      }
    }
  }
}

TEST(DistributedSor, TakesBlocksOfAnySizeHoweverStored) {
  for (const int size : {1, 2, 3, 4, 5, 7, 33}) {
    for (const auto& [stored, fill] : {std::pair(Stored::tiles, 1.0), {Stored::shuffled, 0.8}, {Stored::sorted, 0.3}}) {
      if (is_slow() && size > 7) continue;
      SCOPED_TRACE(testing::Message() << "blocks of " << size << ", " << fill << " full");
      const Index nodes = size > 7 ? 8 : is_slow() ? 60 : 200;
      const Csr pattern = size % 2 == 0 ? problems::grid(is_slow() ? 4 : 5, 7) : dominant_matrix(nodes, 5, false, 1, 1);
      Case(with_blocks(pattern, size, fill), {orders[(size + 2) % 3], 1, 1.2}, size, stored, size).check_some();
    }
  }
}

TEST(DistributedSor, SweepsManyColumns) {
  for (const int size : {1, 2, 6}) {
    Case test(with_blocks(problems::grid(is_slow() ? 3 : 5, 7), size), {}, size);
    test.check({.extra = SweepExtra::product, .columns = 3});
    test.check({.sweeps_from_guess = 1, .extra = SweepExtra::residual, .columns = 11});
    test.check({});
  }
}

TEST(DistributedSor, TakesHardPatterns) {
  const Csr upwind = pattern_of(100, [](Index row, auto& entries) {
    for (const Index back : {1, 2, 10}) entries[std::max(0, row - back)] = 1;
  });
  const Csr three_rows = problems::band(3, 1, 1);
  const Csr many_colours = is_slow() ? problems::band(40, 9, 1) : problems::band(400, 125, 1);
  for (const Csr& pattern : {upwind, three_rows, many_colours, problems::power_law(is_slow() ? 6 : 11)}) {
    Case(with_blocks(pattern, 1), {.omega = 0.9}).check_some();
  }
  Case(with_blocks(arrow(is_slow() || world().size() > 1 ? 4500 : 100000), 1), {}, 1, Stored::sorted, 0)
      .check({.extra = SweepExtra::product});
  for (const double fill : {1.0, 0.4})
    Case(with_blocks(arrow(is_slow() ? 600 : 2500), 2, fill), {}, 2, Stored::sorted, 0).check({});
}

// A CPU interleaves the passes over these.
TEST(Sor, SweepsLargeMatrices) {
  if (is_slow() || world().size() > 1) GTEST_SKIP() << "slow, and no different across ranks";
  const Csr upwind = pattern_of(40000, [](Index row, auto& entries) {
    for (const Index back : {1, 3, 3000}) entries[std::max(0, row - back)] = -1;
    entries[row] = 4;
  });
  for (const Csr& pattern :
       {problems::grid(33, 7), problems::grid(27, 27), problems::nearest_neighbours(20000, false), upwind}) {
    Case test(pattern, {.omega = 1.3}, 1, Stored::sorted, 0);
    test.check({.extra = SweepExtra::product});
    test.check({.sweeps_from_guess = 2, .extra = SweepExtra::residual});
  }
}

TEST(DistributedSor, ASymmetricSweepIsSymmetricAndRepeats) {
  for (const int size : {1, 3}) {
    const Csr matrix = problems::grid(3, 27, size);
    Case test(matrix, {.sweeps = 2, .omega = 1.5}, size);
    const Values u = random_vector(matrix.rows(), 1);
    const Values v = random_vector(matrix.rows(), 2);
    const Values of_u = test.apply(u);
    EXPECT_NEAR(std::inner_product(v.begin(), v.end(), of_u.begin(), 0.0),
                std::inner_product(u.begin(), u.end(), test.apply(v).begin(), 0.0), 1e-13);
    test.apply(Values(matrix.rows(), nan));
    EXPECT_EQ(test.apply(u), of_u);
    EXPECT_EQ(Case(matrix, test.solver.settings(), size).apply(u), of_u);
  }
}

TEST(DistributedSor, ConvergesOnDefiniteMatricesWhereThePlainHybridDiverges) {
  const Index rows = 8;
  const Values solution = random_vector(rows, 1);
  struct Trial {
    SorSettings settings;
    int block_size;
    /// Of the diagonal, the entries half the matrix away from it, and the rest.
    std::array<Scalar, 3> values;
    int ranks_to_diverge;
  };
  for (const Trial& trial :
       {Trial{{SweepOrder::forward, 1, 1.6}, 1, {1, 0.8, 0.01}, 2}, {{}, 2, {-1, -0.8, -0.8}, 3}}) {
    const Csr matrix = pattern_of(rows, [&](Index row, auto& entries) {
      for (Index k = 0; k < rows; ++k) entries[(row + k) % rows] = trial.values[k == 0 ? 0 : k == rows / 2 ? 1 : 2];
    });
    Case test(matrix, trial.settings, trial.block_size, Stored::sorted, 0);
    const Values b = reference_product(test.matrix, solution);
    const auto energy = [&](Values error) {
      std::ranges::transform(error, solution, error.begin(), std::minus());
      return std::fabs(
          std::inner_product(error.begin(), error.end(), reference_product(test.matrix, error).begin(), 0.0));
    };
    const Array<Scalar> x = test.own_part({Values(rows, nan)});
    test.solver.smooth(test.own_part({b}).data(), x.data(), 100, true);
    EXPECT_LT(energy(test.whole_of(x)), 0.01 * energy(Values(rows)));
    if (world().size() >= trial.ranks_to_diverge) {
      EXPECT_GT(energy(test.serial_sweeps(b, Values(rows), 100, false, false)), 100 * energy(Values(rows)));
    }
  }
}

TEST(DistributedSor, FollowsNewValuesAndPatterns) {
  const Csr pattern = dominant_matrix(40, 4, false, 1, 1);
  Case test(with_blocks(pattern, 1), {.sweeps = 2});
  test.check({.transposed = true});
  test.set(with_blocks(pattern, 1, 1, 2));
  test.check_some();
  EXPECT_EQ(test.solver.analyses(), 1);
  std::vector<Index> order(40);
  std::iota(order.rbegin(), order.rend(), 0);
  test.set(with_blocks(permuted(pattern, order), 1));
  test.check_some();
  EXPECT_EQ(test.solver.analyses(), 2);
}

TEST(DistributedSor, NamesTheFirstBadRowOnEveryRank) {
  const Csr good = problems::band(12, 1, 1);
  const auto changed = [&](const std::function<void(Entries&)>& change) {
    Entries entries(good.rows());
    for (Index row = 0; row < good.rows(); ++row) {
      for (Index k = good.row_starts[row]; k < good.row_starts[row + 1]; ++k) {
        entries[row][good.column_indices[k]] = good.values[k];
      }
    }
    change(entries);
    return from_entries(entries);
  };
  Case test(good, {}, 1, Stored::sorted, 0);
  EXPECT_EQ(test.set(changed([](Entries& a) { a[6][6] = a[11][11] = 0; })), 6);
  EXPECT_EQ(error_of([&] { test.apply(Values(12)); }), "SOR cannot divide by the diagonal of row 6");
  EXPECT_EQ(test.set(changed([](Entries& a) { a[9][9] = nan; })), 9);
  EXPECT_EQ(test.set(changed([](Entries& a) { a[5].erase(5); })), 5);
  EXPECT_EQ(test.set(changed([](Entries& a) { a[11].clear(); })), 11);
  EXPECT_EQ(test.set(from_entries(Entries(12))), 0);
  EXPECT_EQ(test.set(good), -1);
  test.check({});

  Case blocks(good, {}, 2, Stored::sorted, 0);
  EXPECT_EQ(blocks.set(changed([](Entries& a) { a[6][6] = a[6][7] = a[7][6] = a[7][7] = 2; })), 6);
  EXPECT_EQ(error_of([&] { blocks.apply(Values(12)); }), "SOR cannot invert the diagonal block that starts at row 6");
}

TEST(DistributedSor, AConfinedFailureLeavesOtherMembersTheirBits) {
  constexpr Index nodes = 30;
  const Csr three_members = pattern_of(nodes, [](Index row, auto& entries) {
    for (Index column = std::max(row / 10 * 10, row - 2); column < std::min(row / 10 * 10 + 10, row + 3); ++column)
      entries[column] = 1;
  });
  for (const int size : {1, 2, 6}) {
    const Csr good = with_blocks(three_members, size);
    const Index bad = 14 * size;
    Case test(good, {.sweeps = 2, .confines_failures = true}, size, Stored::sorted, size);
    const auto sweep = [&](bool transposed) {
      const Array<Scalar> x = test.own_part({Values(good.rows(), nan)});
      test.solver.apply(test.own_part({random_vector(good.rows(), 1)}).data(), x.data(), transposed);
      return test.whole_of(x);
    };
    const std::array sound{sweep(false), sweep(true)};
    for (const Scalar fault : {0.0, nan, std::numeric_limits<Scalar>::infinity()}) {
      Csr spoilt = good;
      for (Index k = good.row_starts[bad]; k < good.row_starts[bad + 1]; ++k) spoilt.values[k] *= fault;
      EXPECT_EQ(test.set(spoilt), bad);
      for (const bool transposed : {false, true}) {
        Values x = sweep(transposed);
        EXPECT_TRUE(std::isnan(x[bad])) << size << ", " << fault;
        std::copy_n(sound[transposed].begin() + Offset{10} * size, 10 * size, x.begin() + Offset{10} * size);
        EXPECT_TRUE(transposed ? are_close(x, sound[1], 1e-15) : testing::AssertionResult(x == sound[0])) << size;
      }
    }
  }
}

TEST(DistributedSor, RefusesMisuse) {
  for (const Scalar omega : {0.0, 2.0, -1.0, nan}) {
    EXPECT_NE(error_of([&] { SorSolver(device(), world(), {.omega = omega}); }).find("omega"), std::string::npos);
  }
  EXPECT_NE(error_of([] { SorSolver(device(), world(), {.sweeps = 0}); }), "");
  SorSolver solver(device(), world());
  EXPECT_EQ(error_of([&] { solver.apply(nullptr, nullptr); }), "the SOR solver has no matrix");
  const Csr matrix = problems::band(world().rank() == 0 ? 5 : 4, 1, 1);
  EXPECT_NE(error_of([&] { solver.set_matrix(BlockRows{{matrix}, 2}); }).find("does not divide"), std::string::npos);
  EXPECT_NE(error_of([&] { solver.set_values(DeviceCsr(device(), matrix)); }), "");
}

TEST(Sor, TakesMatricesOnTheDeviceAndMayBeRecorded) {
  const Csr pattern = problems::grid(4, 7);
  SorSolver solver(device(), {});
  solver.set_matrix(DeviceCsr(device(), with_blocks(pattern, 2)), 2);
  EXPECT_TRUE(solver.is_recordable(SweepExtra::product));
  EXPECT_EQ(solver.colours(), 2);
  const Array<Scalar> b = on_device(random_vector(128, 1));
  const Array<Scalar> x = on_device(Values(128, nan));
  const Array<Scalar> expected = on_device(Values(128, nan));
  Recording recording;
  for (const int seed : {2, 3, 4}) {
    const Csr matrix = with_blocks(pattern, 2, 1, seed);
    solver.set_values(DeviceCsr(device(), matrix));
    device().replay(recording, [&] { solver.apply(b.data(), x.data()); });
    SorSolver fresh(device(), {});
    fresh.set_matrix(BlockRows{{matrix}, 2});
    fresh.apply(b.data(), expected.data());
    EXPECT_EQ(x.to_host(), expected.to_host());
  }
  EXPECT_EQ(solver.analyses(), 1);
}

TEST(Sor, KeepsLittleMoreThanTheMatrix) {
  if (is_slow() || world().size() > 1) GTEST_SKIP() << "slow, and no different across ranks";
  // A GPU's slices are taller, and so need larger colours to fill them.
  const int more = device().is_gpu() ? 3 : 0;
  const std::pair<Csr, int> matrices[] = {{problems::grid(24, 7), 1},
                                          {problems::grid(17, 27), 1},
                                          {problems::grid(10, 27, 3), 3},
                                          {with_blocks(problems::grid(10 + 2 * more, 27), 4, 0.5), 4},
                                          {problems::nearest_neighbours(30000, false), 1},
                                          {with_blocks(problems::power_law(13 + more), 1), 1},
                                          {problems::band(1000, 125, 1), 1}};
  for (const auto& [matrix, size] : matrices) {
    SorSolver solver(device(), {});
    const std::size_t before = device().allocated_bytes();
    solver.set_matrix(BlockRows{{matrix}, size});
    EXPECT_LE(device().allocated_bytes() - before, solver.device_bytes());
    EXPECT_LE(Scalar(solver.device_bytes()) / Scalar(CsrView(matrix).bytes()), 1.3) << matrix.rows() << " rows";
  }
}

}  // namespace
}  // namespace sheaf::test
