#include "tests/library/line_support.hpp"

#include <numeric>

namespace sheaf::test::line_systems {
namespace {

constexpr Index most_dense_unknowns = 300;

/// Calls visit(band, row, column) for each block of a line.
template <class Visit>
void each_block(const Lines& lines, Offset line, const Visit& visit) {
  const std::span<const Offset> rows = lines[line];
  const std::size_t n = rows.size();
  for (std::size_t k = 0; k < n; ++k) {
    if (k > 0 || lines.periodic[line]) visit(Band::lower, rows[k], rows[(k + n - 1) % n]);
    visit(Band::diagonal, rows[k], rows[k]);
    if (k + 1 < n || lines.periodic[line]) visit(Band::upper, rows[k], rows[(k + 1) % n]);
  }
}

/// Writes x for unknowns that are coupled to no others.
void solve_densely(const CsrView& matrix, const std::vector<Index>& unknowns, const Values& b, Values& x) {
  const auto n = static_cast<Index>(unknowns.size());
  std::vector rows(n, std::vector<long double>(n + 1));
  for (Index i = 0; i < n; ++i) {
    for (Index k = matrix.row_starts[unknowns[i]]; k < matrix.row_starts[unknowns[i] + 1]; ++k)
      rows[i][std::ranges::find(unknowns, matrix.column_indices[k]) - unknowns.begin()] += matrix.values[k];
    rows[i][n] = b[unknowns[i]];
  }
  for (Index k = 0; k < n; ++k) {
    const auto size_in_column = [k](const auto& row) { return std::abs(row[k]); };
    std::swap(rows[k], *std::ranges::max_element(rows.begin() + k, rows.end(), {}, size_in_column));
    for (Index i = k + 1; i < n; ++i) {
      const long double multiplier = rows[i][k] / rows[k][k];
      for (Index j = k; multiplier != 0 && j <= n; ++j) rows[i][j] -= multiplier * rows[k][j];
    }
  }
  for (Index k = n - 1; k >= 0; --k) {
    x[unknowns[k]] = static_cast<Scalar>(rows[k][n] /= rows[k][k]);
    for (Index i = 0; i < k; ++i) rows[i][n] -= rows[i][k] * rows[k][n];
  }
}

Values pick(const Values& whole, const std::vector<Index>& unknowns) {
  Values picked;
  for (const Index unknown : unknowns) picked.push_back(whole[unknown]);
  return picked;
}

}  // namespace

System::System(int block_size, const std::vector<Shape>& shapes, Numbering numbering, Index on_no_line)
    : size(block_size) {
  std::mt19937 random(block_size + shapes.size());
  std::vector<Shape> all = shapes;
  all.resize(shapes.size() + on_no_line, {1});
  std::vector<Index> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  std::vector<Index> firsts(all.size());
  for (const Index line : order) firsts[line] = std::exchange(block_rows, block_rows + all[line].length);
  std::vector<Offset> numbers(block_rows);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (numbering == Numbering::shuffled) std::ranges::shuffle(numbers, random);
  for (std::size_t line = 0; line < all.size(); ++line) {
    const std::span rows = std::span(numbers).subspan(firsts[line], all[line].length);
    if (line % 3 == 1) std::ranges::reverse(rows);
    all_lines.rows.insert(all_lines.rows.end(), rows.begin(), rows.end());
    all_lines.end_line(all[line].periodic);
    if (line + 1 == shapes.size()) lines = all_lines;
  }
  draw_values(1);
}

dense::MatrixView<Scalar> System::block(Band band, Offset row) {
  return {bands[static_cast<int>(band)].data() + row * size * size, size, size};
}

void System::set_block(Band band, Offset row, Scalar value) {
  for (int k = 0; k < size * size; ++k) block(band, row).data[k] = k % (size + 1) == 0 ? value : 0;
}

void System::draw_values(std::uint32_t seed) {
  bands.fill(Values(std::size_t(unknowns()) * size, NAN));
  for (Offset line = 0; line < all_lines.count(); ++line) {
    each_block(all_lines, line, [&](Band band, Offset row, Offset /*column*/) {
      const dense::MatrixView<Scalar> values = block(band, row);
      const Values drawn = random_vector(size * size, 3 * seed + static_cast<int>(band), row * size * size);
      std::ranges::transform(drawn, values.data, [&](Scalar value) { return value / size; });
      for (int i = 0; i < size; ++i) {
        // Couplings this strong keep a separator's effect above rounding at the next one.
        Scalar& entry = values((i + 1) % size, i);
        entry += band == Band::diagonal ? 13 : -5;
      }
    });
  }
}

Csr System::matrix() const {
  std::vector<std::vector<std::pair<Band, Offset>>> blocks(block_rows);
  for (Offset line = 0; line < all_lines.count(); ++line)
    each_block(all_lines, line, [&](Band band, Offset row, Offset column) { blocks[row].emplace_back(band, column); });
  Csr matrix;
  matrix.columns = unknowns();
  for (Index i = 0; i < unknowns(); ++i) {
    for (const auto& [band, column] : blocks[i / size]) {
      for (int j = 0; j < size; ++j)
        matrix.add(static_cast<Index>(column * size + j),
                   bands[static_cast<int>(band)][(i / size * size + j) * size + i % size]);
    }
    matrix.end_row();
  }
  return matrix;
}

std::vector<Index> System::unknowns_of(std::span<const Offset> rows) const {
  std::vector<Index> unknowns;
  for (const Offset row : rows) {
    for (int i = 0; i < size; ++i) unknowns.push_back(static_cast<Index>(row * size + i));
  }
  return unknowns;
}

Values System::dense_solution(const Values& b, bool transposed) const {
  const Csr whole = transposed ? transpose(matrix()) : matrix();
  Values x(b.size());
  for (Offset line = 0; line < all_lines.count(); ++line) solve_densely(whole, unknowns_of(all_lines[line]), b, x);
  return x;
}

Solver::Solver(const System& system, TridiagonalSettings settings, std::uint32_t split_seed, Index colours)
    : size(system.size), own(own_range(system.block_rows, split_seed)) {
  if (split_seed == on_one_rank) own = {0, world().rank() == world().size() - 1 ? system.block_rows : 0};
  const auto [first, end] = own_range(static_cast<Index>(system.lines.count()), split_seed + 50);
  Lines listed;
  for (Index line = first; line < end; ++line) {
    listed.rows.insert(listed.rows.end(), system.lines[line].begin(), system.lines[line].end());
    listed.end_line(system.lines.periodic[line]);
  }
  const Index block_rows = own.second - own.first;
  if (colours == 1) {
    solver = std::make_unique<TridiagonalSolver>(device(), world(), size, block_rows, listed, settings);
    return;
  }
  const PlacedLines placed = place_lines(world(), block_rows, listed);
  std::vector<Index> of_lines;
  for (Offset line = 0; line < placed.listed.count(); ++line)
    of_lines.push_back(static_cast<Index>(placed.listed[line][0] % colours));
  solver = std::make_unique<TridiagonalSolver>(device(), world(), size, placed, of_lines, settings);
}

Array<Scalar> Solver::own_part(const Values& whole, int width) const {
  return on_device({whole.begin() + own.first * width, whole.begin() + own.second * width});
}

LineSummary Solver::factor(const System& system) {
  std::array<Array<Scalar>, 3> bands;
  for (int band = 0; band < 3; ++band) bands[band] = own_part(system.bands[band], size * size);
  const LineSummary summary = solver->factor(LineBlocks{bands[0].data(), bands[1].data(), bands[2].data()});
  // The blocks are not needed any longer.
  for (Array<Scalar>& band : bands) band.upload(Values(band.size(), NAN).data());
  return summary;
}

Values Solver::solve(const Values& b, bool transposed, bool in_place) {
  const Array<Scalar> own_b = own_part(b, size);
  const Array<Scalar> x = on_device(Values(own_b.size(), NAN));
  solver->solve(own_b.data(), (in_place ? own_b : x).data(), transposed);
  return gather_all((in_place ? own_b : x).to_host());
}

LineSummary Solver::check(const System& system, const std::vector<Offset>& failed) {
  const LineSummary summary = factor(system);
  EXPECT_EQ(summary.failed, std::ssize(failed)) << describe_failure(summary, size);
  const Values b = random_vector(system.unknowns(), 5);
  for (const bool transposed : {false, true}) {
    const Csr matrix = transposed ? transpose(system.matrix()) : system.matrix();
    const Values x = solve(b, transposed, transposed == (system.block_rows % 2 == 0));
    const Values product = reference_product(matrix, x);
    Values expected(b.size());
    // The ranks share the checking.
    for (Offset line = world().rank(); line < system.all_lines.count(); line += world().size()) {
      SCOPED_TRACE("line " + std::to_string(line) + (transposed ? ", transposed" : ""));
      const std::vector<Index> unknowns = system.unknowns_of(system.all_lines[line]);
      if (std::ranges::count(failed, line) > 0) {
        EXPECT_TRUE(std::ranges::all_of(unknowns, [&](Index k) { return std::isnan(x[k]); }));
      } else if (std::ssize(unknowns) > most_dense_unknowns) {
        EXPECT_TRUE(are_close(pick(product, unknowns), pick(b, unknowns)));
      } else {
        solve_densely(matrix, unknowns, b, expected);
        EXPECT_TRUE(are_close(pick(x, unknowns), pick(expected, unknowns)));
      }
    }
  }
  return summary;
}

}  // namespace sheaf::test::line_systems
