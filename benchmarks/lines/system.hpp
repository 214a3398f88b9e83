// Seeded block-tridiagonal systems, which take little time to make and to check whatever their size.
#pragma once

#include <array>

#include "benchmarks/petsc_problem.hpp"
#include "benchmarks/report.hpp"
#include "kernels/backend/array.hpp"
#include "kernels/lines/line_blocks.hpp"
#include "solvers/lines/lines.hpp"

namespace sheaf::bench {

struct LineShape {
  int block_size = 1;
  Index length = 1;
  /// On all ranks together.
  Index count = 1;
  /// Diagonal blocks need row exchanges, which differ from block to block.
  bool pivot = false;
  /// Neighbouring lines are adjacent in the vectors.
  bool strided = false;
  /// Lengths are spread from 1 to `length`.
  bool mixed = false;
  bool periodic = false;
  /// Each rank has a piece of every line.
  bool crossing = false;

  /// From B:LENGTH:COUNT and any of the flags' names, all joined by colons.
  static LineShape called(const std::string& name);
};

/// Block rows take their values from a pool in turn, and its size is a prime, so no two neighbouring lines are alike.
class LineSystem {
 public:
  explicit LineSystem(const std::string& name);

  const LineShape& shape() const { return shape_; }
  /// Those that this rank owns.
  Index block_rows() const { return block_rows_; }
  /// This rank's share of the list.
  Lines lines() const;

  /// A case with no measurements yet.
  Case empty_case(const char* work) const;
  /// The three block diagonals of all ranks.
  double matrix_bytes() const;
  /// A factorisation reads three blocks a row, and writes three. A solve reads three and b, and writes x.
  double factor_traffic() const { return 2 * matrix_bytes(); }
  double solve_traffic() const;

  /// This rank's parts, as LineBlocks has them.
  Array<Scalar> blocks(Device& device, Band band) const;
  Array<Scalar> right_hand_side(Device& device) const;
  /// The same on the host.
  Rows assemble() const;
  std::vector<Scalar> right_hand_side() const { return first_of_b(Offset{block_rows_} * shape_.block_size); }

  /// The worst backward error on a sample of lines that includes the first and the last, over what rounding explains.
  /// It is infinite if any entry of this rank's `x` is not finite. Collective.
  double error_ratio(std::span<const Scalar> x, bool transposed = false) const;

 private:
  void number_rows();
  void fill_pool();
  std::vector<Scalar> first_of_b(Offset entries) const;
  const Scalar* block(Band band, Offset block_row) const;
  /// The place on a line that a band of place `k` couples it to, or -1.
  Offset coupled(Band band, Offset k, Offset length) const;

  std::string name_;
  LineShape shape_;
  Lines all_;
  Offset first_block_row_ = 0;
  Index block_rows_ = 0;
  Offset pool_rows_ = 0;
  std::array<std::vector<Scalar>, 3> pool_;
};

}  // namespace sheaf::bench
