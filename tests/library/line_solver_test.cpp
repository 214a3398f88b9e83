#include "solvers/line_solver.hpp"

#include <map>
#include <numeric>
#include <set>

#include "mpi/colouring.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

using Dense = std::vector<Values>;
using testing::AssertionResult;

enum class Blocks { full, mostly_full, mostly_empty };
enum class Stored { sorted, shuffled, tiles };

/// Steps along the lines and across them.
using Stencil = std::vector<std::pair<int, int>>;
const Stencil five_points{{-1, 0}, {1, 0}, {0, -1}, {0, 1}};
const Stencil upwind{{-1, 0}, {1, 0}, {0, -1}};
/// Also joins rows of one line that are not neighbours.
const Stencil wide{{-1, 0}, {1, 0}, {0, -1}, {0, 1}, {1, 1}, {-1, -1}, {1, -1}, {-1, 1}, {2, 0}, {-2, 0}};

struct Grid {
  int size = 2;
  int length = 5;
  int width = 4;
  Stencil stencil = five_points;
  Blocks blocks = Blocks::full;
  bool periodic = false;
  bool symmetric = false;
  /// Numbers the nodes at random, so that most lines cross ranks.
  bool scattered = false;
  std::uint32_t seed = 1;
};

/// Known on every rank.
struct System {
  int size = 1;
  Dense a;
  Lines lines;

  Index nodes() const { return static_cast<Index>(a.size()) / size; }
};

System system_of(const Grid& grid) {
  const int size = grid.size;
  std::vector<Index> nodes(grid.length * grid.width);
  std::iota(nodes.begin(), nodes.end(), 0);
  if (grid.scattered) std::ranges::shuffle(nodes, std::mt19937(5));
  System system{size, Dense(nodes.size() * size, Values(nodes.size() * size)), {}};
  std::mt19937 random(grid.seed);
  const auto couple = [&](Index from, Index to) {
    for (int i = 0; i < size; ++i) {
      for (int j = 0; j < size; ++j) {
        if (grid.blocks == Blocks::mostly_empty && i != j) continue;
        if (grid.blocks == Blocks::mostly_full && from % 3 != 0 && i != j && (i + j + to) % 4 == 0) continue;
        system.a[from * size + i][to * size + j] = problems::uniform(random()) - 1.1;
        if (grid.symmetric) system.a[to * size + j][from * size + i] = system.a[from * size + i][to * size + j];
      }
    }
  };
  for (int line = 0; line < grid.width; ++line) {
    for (int at = 0; at < grid.length; ++at) {
      const Index node = nodes[line * grid.length + at];
      couple(node, node);
      for (const auto& [along, across] : grid.stencil) {
        const int to = grid.periodic ? (at + along + 2 * grid.length) % grid.length : at + along;
        if (to < 0 || to >= grid.length || line + across < 0 || line + across >= grid.width) continue;
        couple(node, nodes[(line + across) * grid.length + to]);
      }
      system.lines.rows.push_back(node);
    }
    system.lines.end_line(grid.periodic);
  }
  for (std::size_t i = 0; i < system.a.size(); ++i)
    system.a[i][i] = 1 - std::reduce(system.a[i].begin(), system.a[i].end());
  return system;
}

/// By Gauss-Jordan elimination, for a dominant matrix.
Dense inverse_of(Dense a) {
  for (std::size_t k = 0; k < a.size(); ++k) {
    const Scalar pivot = std::exchange(a[k][k], 1);
    for (Scalar& value : a[k]) value /= pivot;
    for (std::size_t i = 0; i < a.size(); ++i) {
      if (i == k || a[i][k] == 0) continue;
      const Scalar factor = std::exchange(a[i][k], 0);
      for (std::size_t j = 0; j < a.size(); ++j) a[i][j] -= factor * a[k][j];
    }
  }
  return a;
}

Scalar dot(const Values& x, const Values& y) { return std::inner_product(x.begin(), x.end(), y.begin(), 0.0); }

/// A solver, with a system's block rows split over the ranks. Vectors are those of all ranks.
class Relaxer {
 public:
  explicit Relaxer(const LineSettings& settings = {}, Stored stored = Stored::sorted, std::uint32_t split = 1)
      : solver(device(), world(), settings), stored_(stored), split_(split) {}

  void set_lines(const Lines& lines) { solver.set_lines(world().rank() == world().size() / 2 ? lines : Lines{}); }

  BlockRows rows_of(const System& system) {
    system_ = system;
    const int size = system.size;
    own_ = split_ == 0 ? std::pair(world().rank() == 0 ? 0 : system.nodes(), system.nodes())
                       : own_range(system.nodes(), split_);
    const int tile = stored_ == Stored::tiles ? size : 1;
    const Index first = own_.first * size / tile;
    const Index end = own_.second * size / tile;
    Csr rows;
    std::mt19937 random(3);
    for (Index row = first; row < end; ++row) {
      std::vector<std::pair<Index, Scalar>> entries;
      for (Index column = 0; column < system.nodes() * size / tile; ++column) {
        if (system.a[row * tile][column * tile] == 0) continue;
        const bool repeats = stored_ != Stored::sorted && column % 3 == 0;
        entries.emplace_back(column, repeats ? 0.25 : 1);
        if (repeats) entries.emplace_back(column, 0.75);
      }
      if (stored_ != Stored::sorted) std::ranges::shuffle(entries, random);
      for (const auto& [column, share] : entries) rows.add(column, share);
      rows.end_row();
    }
    block_ = split_rows(rows, first, end - first);
    // So far each value is the share that its entry has of a tile.
    for (Csr* part : {&block_.owned, &block_.remote}) {
      Values values;
      for (Index row = 0; row < part->rows(); ++row) {
        for (Index k = part->row_starts[row]; k < part->row_starts[row + 1]; ++k) {
          const Offset column =
              part == &block_.owned ? first + part->column_indices[k] : block_.ghosts[part->column_indices[k]];
          for (int e = 0; e < tile * tile; ++e) {
            values.push_back(part->values[k] * system.a[(first + row) * tile + e % tile][column * tile + e / tile]);
          }
        }
      }
      part->values = values;
    }
    return {block_, size, tile};
  }

  /// Spoils the matrix afterwards, since the solver must not need it.
  LineSummary factor(const System& system) {
    const LineSummary summary = solver.factor(rows_of(system));
    for (Csr* part : {&block_.owned, &block_.remote}) std::ranges::fill(part->values, NAN);
    return summary;
  }

  Values run(const Values& b, const Values& x, const std::function<void(const Scalar*, Scalar*)>& work) const {
    const auto own_part = [&](const Values& whole) {
      return on_device({whole.begin() + own_.first * system_.size, whole.begin() + own_.second * system_.size});
    };
    const Array<Scalar> device_b = own_part(b);
    const Array<Scalar> device_x = own_part(x);
    work(device_b.data(), device_x.data());
    return gather_all(device_x.to_host());
  }
  Values apply(const Values& b, bool transposed = false) {
    return run(b, Values(b.size(), NAN), [&](const Scalar* rhs, Scalar* x) { solver.apply(rhs, x, transposed); });
  }

  /// Compares apply() and its transpose, and if asked smooth(), with x += omega T^-1 (b - A x) on each colour in turn.
  AssertionResult matches_the_formula(bool smooths = true) {
    prepare_reference();
    const auto rows = static_cast<Index>(system_.a.size());
    const Values b = random_vector(rows, 1);
    const Values guess = random_vector(rows, 2);
    const Values zeros(rows);
    const int sweeps = solver.settings().sweeps;
    Values transposed(rows);
    for (Index i = 0; i < rows; ++i) {
      Values unit(rows);
      unit[i] = 1;
      transposed[i] = dot(reference(unit, zeros, sweeps), b);
    }
    std::map<std::string, std::pair<Values, Values>> results;
    results["apply"] = {apply(b), reference(b, zeros, sweeps)};
    results["the transpose"] = {apply(b, true), transposed};
    if (smooths) {
      solver.prepare_to_smooth(rows_of(System(system_)));
      const bool is_zero = solver.settings().omega == 1 && sweeps == 2;
      const auto smooth = [&](const Scalar* rhs, Scalar* x) { solver.smooth(rhs, x, sweeps, is_zero); };
      results["smooth"] = {run(b, is_zero ? Values(rows, NAN) : guess, smooth),
                           reference(b, is_zero ? zeros : guess, sweeps)};
    }
    for (const auto& [name, result] : results) {
      if (AssertionResult close = are_close(result.first, result.second); !close) return close << " in " << name;
    }
    for (Index i = 0; i < rows && solver.settings().relaxation != Relaxation::jacobi; ++i) {
      for (Index j = 0; j < rows; ++j) {
        if (system_.a[i][j] == 0 || link_of(i).line == link_of(j).line || colour_of(i) != colour_of(j)) continue;
        return testing::AssertionFailure() << "rows " << i << " and " << j << " have one colour";
      }
    }
    return testing::AssertionSuccess();
  }

  LineSolver solver;

 private:
  const PlacedLines::Link& link_of(Index row) const { return links_[row / system_.size]; }
  Offset colour_of(Index row) const { return colours_.empty() ? 0 : colours_[link_of(row).line]; }

  void prepare_reference() {
    links_ = gather_all(solver.lines().links);
    colours_ = gather_all(std::vector<Offset>(solver.line_colours().begin(), solver.line_colours().end()));
    Dense t = system_.a;
    for (Index i = 0; i < std::ssize(t); ++i) {
      for (Index j = 0; j < std::ssize(t); ++j) {
        const Index node = j / system_.size;
        if (node != i / system_.size && node != link_of(i).previous && node != link_of(i).next) t[i][j] = 0;
      }
    }
    inverse_ = from_dense(inverse_of(t));
    matrix_ = from_dense(system_.a);
  }

  Values reference(const Values& b, Values x, int sweeps) const {
    std::vector<Index> order(solver.colours());
    std::iota(order.begin(), order.end(), 0);
    for (Index colour = solver.colours(); solver.settings().relaxation == Relaxation::symmetric && colour-- > 0;) {
      order.push_back(colour);
    }
    for (int sweep = 0; sweep < sweeps; ++sweep) {
      for (const Index colour : order) {
        Values residual = reference_product(matrix_, x);
        std::ranges::transform(b, residual, residual.begin(), std::minus{});
        const Values step = reference_product(inverse_, residual);
        for (Index i = 0; i < std::ssize(x); ++i)
          x[i] += colour_of(i) == colour ? solver.settings().omega * step[i] : 0;
      }
    }
    return x;
  }

  Stored stored_;
  /// 0 gives the first rank every row.
  std::uint32_t split_;
  System system_;
  std::pair<Index, Index> own_;
  RowBlock block_;
  std::vector<PlacedLines::Link> links_;
  std::vector<Offset> colours_;
  Csr matrix_;
  Csr inverse_;
};

AssertionResult relaxes(const System& system, const LineSettings& settings, Stored stored, std::uint32_t split) {
  Relaxer relaxer(settings, stored, split);
  relaxer.set_lines(system.lines);
  if (relaxer.factor(system).failed > 0) return testing::AssertionFailure() << "a line failed";
  return relaxer.matches_the_formula();
}

constexpr std::array relaxations{Relaxation::jacobi, Relaxation::gauss_seidel, Relaxation::symmetric};

TEST(DistributedLineSolver, EachRelaxationMatchesItsFormula) {
  std::uint32_t trial = 0;
  for (const Relaxation relaxation : relaxations) {
    for (const Stencil& stencil : {five_points, upwind, wide}) {
      for (const auto& [sweeps, omega] : {std::pair(1, 1.0), {2, 1.0}, {1, 0.7}, {3, 1.5}}) {
        ++trial;
        const System system = system_of({.stencil = stencil, .scattered = trial % 5 < 2});
        EXPECT_TRUE(relaxes(system, {relaxation, sweeps, omega}, Stored::sorted, trial)) << trial;
      }
    }
  }
}

TEST(DistributedLineSolver, TakesEveryKindOfStorage) {
  std::uint32_t trial = 0;
  for (const int size : {1, 3, 5, 11}) {
    for (const Blocks blocks : {Blocks::full, Blocks::mostly_full, Blocks::mostly_empty}) {
      for (const Stored stored : {Stored::sorted, Stored::shuffled, Stored::tiles}) {
        ++trial;
        const System system = system_of({size, 3, 3, five_points, blocks, false, false, trial % 2 == 0});
        EXPECT_TRUE(relaxes(system, {relaxations[trial / 2 % 2], 2, 0.9}, stored, trial)) << trial;
      }
    }
  }
}

TEST(DistributedLineSolver, PeriodicSplitAndPartialLines) {
  const bool mpi_reads_device = !device().is_gpu() || is_slow() || mpi_is_gpu_aware();
  std::uint32_t trial = 0;
  for (const int length : {1, 2, 3, 13}) {
    for (const Relaxation relaxation : relaxations) {
      for (const bool periodic : {true, false}) {
        ++trial;
        System system = system_of({2, length, 3, trial % 4 < 2 ? wide : five_points, Blocks::full, periodic});
        // The last line's rows are left on their own, and an empty line takes its place.
        system.lines.rows.resize(system.lines.starts[3] = system.lines.starts[2]);
        const LineSettings settings{
            relaxation, 1 + int(trial % 2), trial % 3 == 0 ? 1.2 : 1, {3, mpi_reads_device && length == 3}};
        EXPECT_TRUE(relaxes(system, settings, Stored::sorted, trial % 7)) << trial;
      }
    }
  }
}

// Large enough to be gathered in several tasks and sent to the device in several parts.
TEST(DistributedLineSolver, SweepsLeaveTheSolutionOfALargeSystem) {
  constexpr int size = 5;
  const int side = is_slow() ? 8 : 22;
  const Csr matrix = problems::grid(side, 7, size);
  const auto [first, end] = own_range(matrix.rows() / size, 2);
  const Index rows = (end - first) * size;
  const Csr own = problems::rows_of(matrix, first * size, end * size);
  const RowBlock block = split_rows(own, first * size, rows);
  const Values solution = random_vector(rows, 1, first * size);
  const Array<Scalar> b = on_device(reference_product(own, random_vector(matrix.rows(), 1)));
  const Array<Scalar> x = on_device(solution);
  LineSolver solver(device(), world(), {Relaxation::gauss_seidel});
  solver.set_lines(consecutive_lines(world(), end - first, side));
  solver.factor({block, size});
  solver.smooth(b.data(), x.data(), 1);
  EXPECT_TRUE(are_close(x.to_host(), solution));
}

TEST(DistributedLineSolver, TheSymmetricFormIsSymmetric) {
  const System system = system_of({.length = 4, .width = 3, .stencil = wide, .symmetric = true});
  const Values x = random_vector(system.nodes() * system.size, 1);
  const Values y = random_vector(system.nodes() * system.size, 2);
  for (const Scalar omega : {1.0, 1.5}) {
    Relaxer relaxer({Relaxation::symmetric, 1, omega});
    relaxer.set_lines(system.lines);
    relaxer.factor(system);
    const Values of_x = relaxer.apply(x);
    EXPECT_NEAR(dot(of_x, y), dot(relaxer.apply(y), x), 1e-14);
    EXPECT_GT(dot(of_x, x), 0);
    EXPECT_EQ(relaxer.apply(x), of_x);
  }
}

TEST(DistributedLineSolver, AnIncompleteBlockKeepsItsCorners) {
  Relaxer relaxer;
  relaxer.factor({3, {{4, 0, 1}, {0, 4, 0}, {1, 0, 4}}, {}});
  EXPECT_TRUE(are_close(relaxer.apply({7, 8, 13}), {1, 2, 3}));
}

TEST(DistributedLineSolver, AnEmptyRowIsNamed) {
  for (const Index row : {0, 17, 39}) {
    System system = system_of({});
    std::ranges::fill(system.a[row], 0);
    Relaxer relaxer;
    relaxer.set_lines(system.lines);
    const LineSummary summary = relaxer.factor(system);
    EXPECT_EQ(summary.failed, 1);
    EXPECT_EQ(summary.failed_line, row / 10);
    EXPECT_EQ(summary.failed_block_row, row / 2);
  }
  Relaxer relaxer({Relaxation::symmetric});
  EXPECT_EQ(relaxer.factor({1, Dense(3, Values(3)), {}}).failed, 3);
}

TEST(DistributedLineSolver, FollowsNewValuesPatternsAndLines) {
  Relaxer relaxer({Relaxation::gauss_seidel});
  const auto check = [&](const Grid& grid, int analyses) {
    relaxer.factor(system_of(grid));
    EXPECT_TRUE(relaxer.matches_the_formula(false)) << analyses;
    EXPECT_EQ(relaxer.solver.analyses(), analyses);
  };
  check({}, 1);
  relaxer.set_lines(system_of({}).lines);
  check({.stencil = upwind}, 2);
  check({.stencil = upwind, .seed = 2}, 2);
  // As many entries as before.
  check({.stencil = {{-1, 0}, {1, 0}, {0, 1}}}, 3);
  relaxer.set_lines(system_of({.length = 4, .width = 5}).lines);
  check({.stencil = {{-1, 0}, {1, 0}, {0, 1}}}, 4);
}

TEST(DistributedLineSolver, KeepsOnlyWhatItNeedsAndNoMoreWithTime) {
  const System system = system_of({.length = 3, .width = 2});
  const Values b = random_vector(system.nodes() * system.size, 1);
  Relaxer relaxer;
  relaxer.set_lines(system.lines);
  relaxer.factor(system);
  const auto smooth = [&] {
    relaxer.run(b, b, [&](const Scalar* rhs, Scalar* x) { relaxer.solver.smooth(rhs, x, 2); });
  };
  EXPECT_TRUE(error_of(smooth).ends_with("call prepare_to_smooth() first"));
  const auto another = [&] { relaxer.solver.prepare_to_smooth(relaxer.rows_of(system_of({3, 3, 2}))); };
  EXPECT_TRUE(error_of(another).ends_with("another pattern"));
  const std::size_t without = relaxer.solver.device_bytes();
  relaxer.solver.prepare_to_smooth(relaxer.rows_of(system));
  EXPECT_TRUE(world().any(relaxer.solver.device_bytes() > without));
  std::set<std::size_t> sizes;
  for (int cycle = 0; cycle < 30; ++cycle) {
    if (cycle % 2 == 1) relaxer.set_lines(system.lines);
    relaxer.factor(system);
    smooth();
    sizes.insert(device().allocated_bytes());
  }
  EXPECT_EQ(sizes.size(), 1);
}

TEST(DistributedLineSolver, RefusesBadSettingsAndShapesOnAllRanks) {
  const bool is_last = world().rank() == world().size() - 1;
  const auto refusal_of = [&](const LineSettings& bad) {
    return error_of([&] { const LineSolver solver(device(), world(), is_last ? bad : LineSettings{}); });
  };
  EXPECT_TRUE(refusal_of({.sweeps = 0}).ends_with("at least 1 sweep, not 0"));
  for (const Scalar omega : {0.0, 2.0, Scalar{NAN}})
    EXPECT_NE(refusal_of({.omega = omega}).find("omega"), std::string::npos);
  EXPECT_EQ(refusal_of({.sweeps = 2}), world().size() == 1 ? "" : "the ranks differ in their line settings");

  LineSolver solver(device(), world());
  const Csr good = from_dense({{4, 1}, {1, 4}});
  const auto error_with = [&](const BlockRows& bad) {
    return error_of([&] { solver.factor(is_last ? bad : BlockRows{{good}}); });
  };
  Csr stray = good;
  stray.column_indices[3] = 2;
  const Csr oblong = from_dense({{1, 2}});
  EXPECT_EQ(error_with({{good}}), "");
  EXPECT_TRUE(error_with({{good}, 3}).ends_with("the block size 3 does not divide the 2 rows of a rank"));
  EXPECT_TRUE(error_with({{good}, 0}).ends_with("at least 1, not 0"));
  EXPECT_TRUE(error_with({{good}, 4, 2}).ends_with("tiles of 2 rows do not suit a block size of 4"));
  EXPECT_TRUE(error_with({{oblong}}).ends_with("1 rows and 2 columns"));
  EXPECT_TRUE(error_with({{stray}}).ends_with("row 1 names column 2 of a matrix with 2 columns"));
  EXPECT_EQ(error_of([&] { solver.apply(nullptr, nullptr); }), "the line solver has not factored a matrix");
  EXPECT_EQ(error_with({{good}, 2}),
            world().size() == 1 ? "" : "rank 0: the ranks differ in their block sizes or tiles");
}

/// How many colours the graph gets, or -1 if neighbours are alike or a colour is left out.
Offset count_colours(Index vertices, const std::vector<Edge>& edges, std::uint32_t split) {
  const auto [first, end] = own_range(vertices, split);
  std::vector<Edge> given;
  for (std::size_t k = world().rank(); k < edges.size(); k += world().size()) given.push_back(edges[k]);
  const std::vector<Index> own = colour_graph(world(), end - first, given);
  const std::vector<Offset> colours = gather_all(std::vector<Offset>(own.begin(), own.end()));
  const auto clashes = [&](const Edge& edge) { return edge.from != edge.to && colours[edge.from] == colours[edge.to]; };
  const std::set<Offset> used(colours.begin(), colours.end());
  return std::ranges::any_of(edges, clashes) || *used.rbegin() >= std::ssize(used) ? -1 : std::ssize(used);
}

TEST(DistributedColouring, GridsArrowsAndCliquesGetFewColours) {
  for (std::uint32_t split = 1; split < 6; ++split) {
    const auto grid = [&](int points, bool shuffled) {
      const Csr matrix = problems::grid(9, points);
      std::vector<Offset> names(matrix.rows());
      std::iota(names.begin(), names.end(), 0);
      if (shuffled) std::ranges::shuffle(names, std::mt19937(split));
      std::vector<Edge> edges;
      for (Index row = 0; row < matrix.rows(); ++row) {
        for (const Index column : CsrView(matrix).columns_of(row)) {
          if (column <= row) edges.push_back({names[row], names[column]});
        }
      }
      return count_colours(matrix.rows(), edges, split);
    };
    const auto is_within = [](Offset count, Offset fewest, Offset most) { return count >= fewest && count <= most; };
    const bool is_alone = world().size() == 1;
    EXPECT_EQ(grid(7, false), 2);
    EXPECT_PRED3(is_within, grid(7, true), 2, is_alone ? 2 : 7);
    EXPECT_PRED3(is_within, grid(27, false), 8, is_alone ? 8 : 18);

    std::vector<Edge> arrow;
    for (Offset vertex = 0; vertex < (split == 1 ? 100000 : 50); ++vertex) arrow.push_back({7, vertex});
    EXPECT_PRED3(is_within, count_colours(Index(arrow.size()), arrow, split), 2, is_alone ? 2 : 3);
    std::vector<Edge> clique;
    for (Offset k = 0; k < 400; ++k) clique.push_back({k / 20, k % 20});
    EXPECT_EQ(count_colours(20, clique, split), 20);
  }
}

TEST(DistributedColouring, LinesOfAFivePointGridFormAZebra) {
  const System system = system_of({.size = 1, .length = 3, .width = 9, .stencil = upwind});
  Relaxer relaxer({Relaxation::gauss_seidel});
  relaxer.solver.set_lines(consecutive_lines(world(), relaxer.rows_of(system).block_rows(), 3));
  relaxer.factor(system);
  EXPECT_EQ(relaxer.solver.colours(), 2);
}

}  // namespace
}  // namespace sheaf::test
