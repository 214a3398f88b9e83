// Block-tridiagonal systems that every rank knows whole, and their solution with the rows split over the ranks.
#pragma once

#include "solvers/tridiagonal_solver.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test::line_systems {

struct Shape {
  Index length;
  bool periodic = false;
};

enum class Numbering {
  /// Each line has consecutive rows. The lines come in a random order, and some run backwards.
  by_line,
  shuffled,
};

class System {
 public:
  /// Well conditioned, but its diagonal blocks need pivoting. Blocks beyond the ends of lines are NaN.
  System(int block_size, const std::vector<Shape>& shapes, Numbering numbering = Numbering::by_line,
         Index on_no_line = 0);

  void draw_values(std::uint32_t seed);
  dense::MatrixView<Scalar> block(Band band, Offset row);
  /// To that multiple of the identity.
  void set_block(Band band, Offset row, Scalar value);

  Index unknowns() const { return block_rows * size; }
  Csr matrix() const;
  /// By dense LU with partial pivoting, in long double.
  Values dense_solution(const Values& b, bool transposed) const;
  /// The unknowns of those block rows.
  std::vector<Index> unknowns_of(std::span<const Offset> rows) const;

  int size;
  Index block_rows = 0;
  Lines lines;
  /// Also has one for each row on no line.
  Lines all_lines;
  std::array<Values, 3> bands;
};

/// As a seed of own_range(): the last rank has every row.
inline constexpr std::uint32_t on_one_rank = 0;

/// Vectors are those of all ranks. The ranks list uneven shares of the lines, whoever owns their rows.
class Solver {
 public:
  /// With several colours, a line's is its first row modulo their number.
  explicit Solver(const System& system, TridiagonalSettings settings = {}, std::uint32_t split_seed = 1,
                  Index colours = 1);

  LineSummary factor(const System& system);
  Values solve(const Values& b, bool transposed = false, bool in_place = false);
  Array<Scalar> own_part(const Values& whole, int width) const;

  /// Factors, and solves with the matrix and its transpose. Only the `failed` lines of system.all_lines may fail, and
  /// they must be NaN. The others must agree with dense LU, or if they are too long for it, leave no residual.
  LineSummary check(const System& system, const std::vector<Offset>& failed = {});

  int size;
  std::pair<Index, Index> own;
  std::unique_ptr<TridiagonalSolver> solver;
};

}  // namespace sheaf::test::line_systems
