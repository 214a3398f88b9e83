// A batch as the few systems that it repeats, so that a large one is quick to make and to check.
#pragma once

#include <functional>

#include "benchmarks/problems.hpp"
#include "kernels/sparse/batch_group.hpp"

namespace sheaf::bench {

struct RepeatedBatch {
  std::vector<Csr> kinds;
  /// A right-hand side for each kind.
  std::vector<std::vector<Scalar>> sides;
  /// The kind of each of this rank's members.
  std::vector<Index> order;
  Index first_row = 0;
  bool symmetric = true;

  Offset rows() const;
  Offset entries() const;
  /// Column 0 is `sides`; the others are seeded variations of it.
  std::vector<Scalar> right_hand_side(int column = 0) const;
  /// Calls add(count, one of them) for each run of members with one pattern.
  void for_each_run(const std::function<void(Index, const Csr&)>& add) const;
  /// A CSR group for each such run.
  std::vector<BatchGroup> groups() const;
};

struct Tolerance {
  double relative = 0;
  double absolute = 0;

  /// At most 1 if the tolerance is met. The arguments are squared norms.
  double ratio(double residual, double b) const;
};

/// The worst of this rank's members: its true residual over its tolerance.
double error_ratio(const RepeatedBatch& members, const Scalar* b, const Scalar* x, Tolerance tolerance);

}  // namespace sheaf::bench
