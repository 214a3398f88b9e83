// find_lines() on matrices whose lines are known. Each rank makes the whole matrix, and gives the finder its share.
#include "solvers/lines/find_lines.hpp"

#include <numeric>

#include "solvers/line_solver.hpp"
#include "tests/library/stretched_grids.hpp"

namespace sheaf::test {
namespace {

struct Line {
  std::vector<Offset> rows;
  bool is_periodic = false;
  auto operator<=>(const Line&) const = default;
};
using AllLines = std::vector<Line>;

void PrintTo(const Line& line, std::ostream* out) {
  *out << (line.is_periodic ? "ring " : "") << testing::PrintToString(line.rows);
}

AllLines as_list(const Lines& lines) {
  AllLines list;
  for (Offset k = 0; k < lines.count(); ++k) list.push_back({{lines[k].begin(), lines[k].end()}, lines.periodic[k]});
  return list;
}

/// In the documented direction, and sorted.
AllLines canonical(AllLines lines) {
  std::erase_if(lines, [](const Line& line) { return line.rows.size() < 2; });
  for (auto& [rows, is_periodic] : lines) {
    if (is_periodic) std::rotate(rows.begin(), std::ranges::min_element(rows), rows.end());
    const auto first = rows.begin() + (is_periodic ? 1 : 0);
    if (*first > rows.back()) std::reverse(first, rows.end());
  }
  std::ranges::sort(lines);
  return lines;
}

/// All ranks' lines, sorted. They must be the same for either storage, and the same as one rank finds alone.
AllLines found_in(const Csr& matrix, int block_size = 1, std::uint32_t seed = 1) {
  const Index block_rows = matrix.rows() / block_size;
  AllLines alone = as_list(find_lines({}, OwnRows(matrix, block_size, 1, {0, block_rows})));
  std::ranges::sort(alone);
  for (const int tile : {1, block_size}) {
    const Lines own = find_lines(world(), OwnRows(matrix, block_size, tile, own_range(block_rows, seed++)));
    std::vector<Offset> words;
    for (const Line& line : as_list(own)) {
      words.insert(words.end(), line.rows.begin(), line.rows.end());
      words.push_back(line.is_periodic ? -2 : -1);
    }
    Lines all;
    for (const Offset word : gather_words(words)) word < 0 ? all.end_line(word == -2) : all.rows.push_back(word);
    AllLines together = as_list(all);
    std::ranges::sort(together);
    EXPECT_EQ(together, alone);
  }
  return alone;
}

void expect_true_lines(const LinedMatrix& problem, std::uint32_t seed = 1) {
  EXPECT_EQ(found_in(problem.matrix, problem.block_size, seed), canonical(as_list(problem.lines)));
}

/// Paths and rings of many lengths, with values from `draw`.
LinedMatrix tridiagonal(int block_size, const std::function<Scalar()>& draw) {
  LinedMatrix problem{{}, block_size, {}};
  Index first = 0;
  for (const Index signed_length : {1, 2, 3, -3, 4, -4, 1, -5, 130, -67, 2}) {
    const Index length = std::abs(signed_length);
    for (Index row = 0; row < length * block_size; ++row) {
      for (const Index step : {-1, 0, 1}) {
        const Index to = row / block_size + step;
        if (signed_length > 0 && (to < 0 || to == length)) continue;
        for (int k = 0; k < block_size; ++k)
          problem.matrix.add((first + (to + length) % length) * block_size + k, draw());
      }
      problem.matrix.end_row();
    }
    for (Index k = 0; k < length; ++k) problem.lines.rows.push_back(first++);
    problem.lines.end_line(signed_length < 0);
  }
  problem.matrix.columns = problem.matrix.rows();
  return problem;
}

/// A constant stencil on a grid numbered along x first, whose y may be periodic. Its true lines run along y.
LinedMatrix stencil(Index nx, Index ny, const std::vector<Values>& by_y_then_x, bool periodic = false) {
  LinedMatrix problem;
  problem.matrix.columns = nx * ny;
  const auto reach = [](const auto& list) { return static_cast<Index>(list.size() / 2); };
  for (Index row = 0; row < nx * ny; ++row) {
    for (Index dy = -reach(by_y_then_x); dy <= reach(by_y_then_x); ++dy) {
      const Values& values = by_y_then_x[dy + reach(by_y_then_x)];
      for (Index dx = -reach(values); dx < std::ssize(values) - reach(values); ++dx) {
        const Index x = row % nx + dx;
        const Index y = periodic ? (row / nx + dy + ny) % ny : row / nx + dy;
        if (x >= 0 && x < nx && y >= 0 && y < ny) problem.matrix.add(y * nx + x, values[dx + reach(values)]);
      }
    }
    problem.matrix.end_row();
    problem.lines.rows.push_back(row % ny * nx + row / ny);
    if (row % ny == ny - 1) problem.lines.end_line(periodic);
  }
  return problem;
}

const std::vector<Values> strong_in_y{{-1}, {-1e-3, 2.1, -1e-3}, {-1}};

TEST(DistributedFindLines, ATridiagonalMatrixGivesItsLinesWhateverItsValues) {
  std::mt19937 random(1);
  const Values odd{0, 0, 1, -1e-300, 1e308, NAN, INFINITY, -3};
  for (const int block_size : {1, 2, 7}) {
    for (const bool is_odd : {false, true}) {
      const LinedMatrix problem = tridiagonal(
          block_size, [&] { return is_odd ? odd[random() % odd.size()] : std::exp(40 * problems::uniform(random())); });
      expect_true_lines(problem, random());
      expect_true_lines(shuffled(problem, random()), random());
    }
  }
}

TEST(DistributedFindLines, StoredZerosAreNoRivalsToWeakCouplings) {
  LinedMatrix problem = stencil(5, 9, {{-1}, {0, 2, 0}, {-1}});
  std::mt19937 random(2);
  for (Scalar& value : problem.matrix.values) value *= std::exp(40 * problems::uniform(random()));
  expect_true_lines(shuffled(problem, 3));
}

TEST(DistributedFindLines, LinesFollowTheStrongDirectionAndStopAtWalls) {
  const std::vector<std::vector<Values>> stencils{
      strong_in_y,
      {{-1}, {-0.7, 3.4, -0.7}, {-1}},                // barely stretched
      {{-1}, {-1e-3, 0, -1e-3}, {1}},                 // central convection
      {{-1, -4, -1}, {2, 8, 2}, {-1, -4, -1}},        // bilinear elements
      {{-0.3, -1, 0}, {0.3, 2, 0.3}, {0, -1, -0.3}},  // skewed triangles
  };
  for (const std::vector<Values>& values : stencils) {
    SCOPED_TRACE(testing::PrintToString(values));
    for (const bool periodic : {false, true}) {
      expect_true_lines(stencil(7, 12, values, periodic));
      expect_true_lines(shuffled(stencil(7, 12, values, periodic), 4), 5);
    }
  }
}

TEST(DistributedFindLines, OneWayCouplingsCount) {
  expect_true_lines(shuffled(stencil(7, 12, {{-1}, {-0.2, 1.5, -0.2}, {}}, true), 4));
  expect_true_lines(shuffled(stencil(7, 12, {{}, {-0.5, 1.6, 0}, {-1}}, true), 5));
}

TEST(DistributedFindLines, NearTiesGiveStraightLines) {
  LinedMatrix problem = stencil(9, 8, {{-1}, {-1, 4, -1}, {-1}});
  std::mt19937 random(6);
  for (Scalar& value : problem.matrix.values) value *= 1 + 0.1 * problems::uniform(random());
  AllLines along_x(8);
  for (Offset row = 0; row < 72; ++row) along_x[row / 9].rows.push_back(row);
  EXPECT_EQ(found_in(problem.matrix), along_x);
}

TEST(DistributedFindLines, TheUnitsOfEquationsAndComponentsDoNotMatter) {
  // Two components are strongly coupled along y, and the third along x.
  const LinedMatrix along_y = stencil(6, 7, strong_in_y);
  const Csr along_x = stencil(6, 7, {{-1e-3}, {-1, 2.1, -1}, {-1e-3}}).matrix;
  const Values unit{1e-6, 1, 1e9};
  LinedMatrix problem{{}, 3, along_y.lines};
  problem.matrix.columns = 3 * along_x.rows();
  for (Index row = 0; row < problem.matrix.columns; ++row) {
    const int component = row % 3;
    const CsrView scalar = component == 2 ? along_x : along_y.matrix;
    const Scalar scale = std::exp(60 * problems::uniform(row));
    for (Index k = scalar.row_starts[row / 3]; k < scalar.row_starts[row / 3 + 1]; ++k)
      problem.matrix.add(3 * scalar.column_indices[k] + component, scale * scalar.values[k] * unit[component]);
    for (const int other : {1, 2})
      problem.matrix.add(row / 3 * 3 + (component + other) % 3, 0.1 * scale * unit[(component + other) % 3]);
    problem.matrix.end_row();
  }
  expect_true_lines(shuffled(problem, 7));
}

TEST(DistributedFindLines, AFullRowAndColumnDisturbAtMostTwoLines) {
  const LinedMatrix problem = stencil(world().size() == 1 && !is_slow() ? 1000 : 20, 100, strong_in_y);
  const CsrView grid = problem.matrix;
  Csr bordered;
  bordered.columns = grid.rows + 1;
  for (Index row = 0; row < grid.rows; ++row) {
    for (Index k = grid.row_starts[row]; k < grid.row_starts[row + 1]; ++k)
      bordered.add(grid.column_indices[k], grid.values[k]);
    bordered.add(grid.rows, 1e-3);
    bordered.end_row();
  }
  for (Index column = 0; column < grid.rows; ++column) bordered.add(column, 1);
  bordered.end_row();
  AllLines found = found_in(bordered);
  for (Line& line : found) std::erase(line.rows, grid.rows);
  const AllLines expected = canonical(as_list(problem.lines));
  AllLines disturbed;
  std::ranges::set_difference(expected, canonical(found), std::back_inserter(disturbed));
  EXPECT_LE(disturbed.size(), 2U);
}

/// Whether elimination meets only positive pivots in the part of a symmetric matrix that lies along an open line.
bool is_definite_along(const CsrView& matrix, const Line& line) {
  const auto entry = [&](Offset row, Offset column) {
    Scalar sum = 0;
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k)
      sum += matrix.column_indices[k] == column ? matrix.values[k] : 0;
    return sum;
  };
  Scalar pivot = entry(line.rows[0], line.rows[0]);
  for (std::size_t k = 1; k < line.rows.size() && pivot > 0; ++k)
    pivot = entry(line.rows[k], line.rows[k]) - std::pow(entry(line.rows[k], line.rows[k - 1]), 2) / pivot;
  return pivot > 0;
}

TEST(DistributedFindLines, LinesOfWideStencilsStayPositiveDefinite) {
  for (const auto& [far, near, centre] : {std::array<Scalar, 3>{1, -16, 30.1}, {1, -4, 6.1}}) {
    for (const bool periodic : {false, true}) {
      const LinedMatrix problem = stencil(4, 40, {{far}, {near}, {-1e-3, centre, -1e-3}, {near}, {far}}, periodic);
      ASSERT_FALSE(is_definite_along(problem.matrix, as_list(problem.lines)[0]));
      const AllLines found = found_in(problem.matrix);
      EXPECT_GE(found.size(), 4U);
      for (const Line& line : found) EXPECT_TRUE(!line.is_periodic && is_definite_along(problem.matrix, line));
    }
  }
}

TEST(DistributedFindLines, SymmetricSweepsOfWideStencilsStayPositiveDefinite) {
  for (const auto& [far, omega] : {std::pair{0.3, 1.0}, {0.04, 1.5}}) {
    const LinedMatrix problem = stencil(3, 40, {{far}, {-1}, {-1e-3, 2.1, -1e-3}, {-1}, {far}});
    const auto own = own_range(problem.matrix.rows(), 1);
    for (const bool is_found : {false, true}) {
      LineSolver solver(device(), world(), {Relaxation::symmetric, 1, omega});
      if (!is_found) solver.set_lines(world().rank() == 0 ? problem.lines : Lines{});
      solver.factor(OwnRows(problem.matrix, 1, 1, own));
      const Values ones(own.second - own.first, 1);
      Array<Scalar> x = on_device(ones);
      solver.apply(on_device(ones).data(), x.data());
      const Values whole = gather_all(x.to_host());
      EXPECT_EQ(std::reduce(whole.begin(), whole.end()) > 0, is_found) << "omega " << omega;
    }
  }
}

TEST(DistributedFindLines, DominantLinesOfWideStencilsStayWhole) {
  for (const bool periodic : {false, true})
    expect_true_lines(shuffled(stencil(4, 40, {{-0.1}, {-1}, {-1e-3, 2.3, -1e-3}, {-1}, {-0.1}}, periodic), 8));
}

TEST(DistributedFindLines, IrregularGraphsGiveDisjointLinesOfCoupledRows) {
  std::mt19937 random(9);
  for (const Csr& matrix : {problems::power_law(9), problems::nearest_neighbours(500, true), Csr{},
                            random_matrix(
                                300, 300, [](Index row) { return row % 4; }, random)}) {
    const CsrView view = matrix;
    const auto stores = [&](Offset row, Offset column) {
      return std::ranges::count(view.columns_of(static_cast<Index>(row)), column) > 0;
    };
    std::vector<int> uses(view.rows);
    for (const auto& [rows, is_periodic] : found_in(matrix, 1, random())) {
      for (std::size_t k = 0; k < rows.size(); ++k) {
        EXPECT_EQ(++uses[rows[k]], 1);
        const Offset next = rows[(k + 1) % rows.size()];
        EXPECT_TRUE(stores(rows[k], next) || stores(next, rows[k]) || (k + 1 == rows.size() && !is_periodic));
      }
    }
    EXPECT_GE(std::reduce(uses.begin(), uses.end()), view.rows / 4);
  }
}

TEST(DistributedFindLines, RanksListEqualSharesInTheOrderOfTheGrid) {
  const LinedMatrix problem = stencil(24, 12, strong_in_y);
  const auto cut = [](int rank) { return 24 * 12 * rank / world().size(); };
  const Lines own = find_lines(world(), OwnRows(problem.matrix, 1, 1, {cut(world().rank()), cut(world().rank() + 1)}));
  EXPECT_EQ(gather_words(own.rows), problem.lines.rows);
  EXPECT_NEAR(static_cast<double>(own.count()), 24.0 / world().size(), 1);
}

/// Of GCR, which has the iterates of GMRES, with one sweep of line Jacobi, until the residual has fallen by 1e-8.
int iterations(const LinedMatrix& problem, bool with_true_lines) {
  const Index size = problem.block_size;
  const auto [first, end] = own_range(problem.matrix.rows() / size, 3);
  LineSolver solver(device(), world());
  if (with_true_lines) solver.set_lines(world().rank() == 0 ? problem.lines : Lines{});
  const OwnRows own(problem.matrix, size, 1, {first, end});
  solver.factor(own);
  const Csr rows = problems::rows_of(problem.matrix, first * size, end * size);
  const auto dot = [](const Values& a, const Values& b) {
    Scalar sum = std::inner_product(a.begin(), a.end(), b.begin(), Scalar{0});
    world().sum({&sum, 1});
    return sum;
  };
  const auto remove_part = [&](Values& from, const Values& unit) {
    const Scalar part = dot(from, unit);
    for (std::size_t k = 0; k < from.size(); ++k) from[k] -= part * unit[k];
  };
  Values residual = random_vector(rows.rows(), 1, Offset{first} * size);
  const Scalar goal = 1e-16 * dot(residual, residual);
  std::vector<Values> images;
  Array<Scalar> direction = on_device(residual);
  while (!(dot(residual, residual) <= goal) && images.size() < 300) {
    solver.apply(on_device(residual).data(), direction.data());
    Values image = reference_product(rows, gather_all(direction.to_host()));
    for (const Values& earlier : images) remove_part(image, earlier);
    const Scalar norm = std::sqrt(dot(image, image));
    for (Scalar& value : image) value /= norm;
    remove_part(residual, images.emplace_back(std::move(image)));
  }
  return static_cast<int>(images.size());
}

TEST(DistributedFindLines, OnShuffledGridsFoundLinesAreAsGoodAsTheTrueOnes) {
  if (is_slow()) GTEST_SKIP() << "thousands of sweeps";
  for (const Mesh mesh : {Mesh::plate, Mesh::plate_3d, Mesh::far_field, Mesh::corner, Mesh::hybrid}) {
    for (const auto& [components, wind] : {std::pair{1, 0.0}, {5, 2.0}}) {
      const Index side = (mesh == Mesh::plate_3d ? 8 : 20) / (components == 1 ? 1 : 2);
      const LinedMatrix problem = shuffled(stretched_problem(mesh, side, components, wind), 10);
      const int expected = iterations(problem, true);
      EXPECT_LT(expected, 200);
      EXPECT_LE(iterations(problem, false), 1.2 * expected)
          << "mesh " << static_cast<int>(mesh) << ", " << components << " components";
    }
  }
}

constexpr Index chain_length = 8;

/// Two chains with -1 beside the diagonal. The first has this diagonal, and the second is dominant. The rows in `alone`
/// are coupled to nothing. `chord` is an entry off the second chain.
Csr two_chains(const Values& diagonal, bool is_ring, Scalar chord, const std::vector<Index>& alone = {}) {
  std::vector a(2 * chain_length, Values(std::size_t{2} * chain_length));
  for (Index row = 0; row < 2 * chain_length; ++row) {
    a[row][row] = row < chain_length ? diagonal[row] : 3;
    const Index next = row / chain_length * chain_length + (row + 1) % chain_length;
    if ((next > row || is_ring) && std::ranges::count(alone, row) + std::ranges::count(alone, next) == 0)
      a[row][next] = a[next][row] = -1;
  }
  a[chain_length + 1][chain_length + 5] = chord;
  return from_dense(a);
}

TEST(DistributedFindLines, FoundLinesThatFailAreCutForThoseValuesOnly) {
  struct Case {
    Values diagonal;
    bool is_ring;
    std::vector<Index> alone;
  };
  // Singular as a whole, twice; unstable; and singular again after the first cut.
  const std::vector<Case> cases{{{1, 2, 2, 2, 2, 2, 2, 1}, false, {7}},
                                {Values(chain_length, 2), true, {7}},
                                {{2, 0.5 + 0x1p-40, 3, 3, 3, 3, 3, 3}, false, {1, 2}},
                                {Values(chain_length, 1), false, {0, 1, 2, 3, 4, 5, 6, 7}}};
  const Values b = random_vector(2 * chain_length, 1);
  std::uint32_t seed = 0;
  for (const auto& [diagonal, is_ring, alone] : cases) {
    SCOPED_TRACE(++seed);
    const auto own = own_range(2 * chain_length, seed);
    LineSolver solver(device(), world());
    const auto expect_solves = [&](const Csr& matrix, const Csr& along_lines, Offset cut) {
      EXPECT_EQ(solver.factor(OwnRows(matrix, 1, 1, own)).failed, 0);
      EXPECT_EQ(solver.cut_lines(), cut);
      const Array<Scalar> x = on_device(Values(own.second - own.first));
      solver.apply(on_device({b.begin() + own.first, b.begin() + own.second}).data(), x.data());
      EXPECT_TRUE(are_close(reference_product(along_lines, gather_all(x.to_host())), b));
    };
    constexpr Scalar chord = 1e-3;
    const Csr failing = two_chains(diagonal, is_ring, chord);
    const Values dominant(chain_length, 4);
    // Split lines, eliminated from both ends, may never meet the small pivot. The solve must then be exact.
    if (alone.size() == 2 && world().size() > 1 && solver.factor(OwnRows(failing, 1, 1, own)).failed == 0 &&
        solver.cut_lines() == 0) {
      expect_solves(failing, two_chains(diagonal, is_ring, 0), 0);
      continue;
    }
    expect_solves(failing, two_chains(diagonal, is_ring, 0, alone), 1);
    expect_solves(two_chains(dominant, is_ring, chord), two_chains(dominant, is_ring, 0), 0);

    EXPECT_EQ(solver.factor(OwnRows(two_chains(diagonal, is_ring, 0), 1, 1, own)).failed, 1) << "the whole matrix";
    EXPECT_EQ(solver.cut_lines(), 0);

    Values incurable = diagonal;
    incurable[0] = NAN;
    EXPECT_EQ(solver.factor(OwnRows(two_chains(incurable, is_ring, chord), 1, 1, own)).failed_block_row, 0);
    EXPECT_GE(solver.summary().failed_line, 0);
    EXPECT_EQ(solver.cut_lines(), 0);

    solver.set_lines(consecutive_lines(world(), own.second - own.first, chain_length, is_ring));
    EXPECT_EQ(solver.factor(OwnRows(failing, 1, 1, own)).failed_line, 0);
  }
}

}  // namespace
}  // namespace sheaf::test
