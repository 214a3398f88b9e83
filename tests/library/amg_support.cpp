#include "tests/library/amg_support.hpp"

#include <numeric>

namespace sheaf::test {

Multigrid::Multigrid(Index rows, AmgCase given)
    : given_(given), ranks_(given.is_alone ? Communicator() : world()), solver(device(), ranks_, given.settings) {
  const Index nodes = rows / given.block_size;
  std::pair range{nodes * ranks_.rank() / ranks_.size(), nodes * (ranks_.rank() + 1) / ranks_.size()};
  if (given.split_seed != 0 && !given.is_alone) range = own_range(nodes, given.split_seed);
  first_ = range.first * given.block_size;
  end_ = range.second * given.block_size;
}

const AmgSummary& Multigrid::set_matrix(const Csr& matrix, bool same_pattern) {
  matrix_ = matrix;
  rows_.emplace(matrix, given_.block_size, given_.tile,
                std::pair{first_ / given_.block_size, end_ / given_.block_size});
  return same_pattern ? solver.set_values(*rows_) : solver.set_matrix(*rows_);
}

Values Multigrid::whole_of(const Array<Scalar>& own) const {
  return given_.is_alone ? own.to_host() : gather_all(own.to_host());
}

Values Multigrid::apply(const Values& b, bool transposed) {
  const Array<Scalar> x = on_device(Values(end_ - first_, NAN));
  solver.apply(on_device(own_part(b)).data(), x.data(), transposed);
  return whole_of(x);
}

int Multigrid::iterations(Method method, Scalar tolerance) {
  const Values b = reference_product(matrix_, random_vector(matrix_.rows(), 3));
  KrylovSolver krylov(device(), ranks_, method);
  krylov.set_options({.fallback_rows = 0});
  krylov.set_device_matrix(solver.matrix());
  const Array<Scalar> x = on_device(Values(end_ - first_, NAN));
  const SolveSummary summary = krylov.solve({.relative_tolerance = tolerance, .max_iterations = 200},
                                            on_device(own_part(b)).data(), x.data(), solver.as_preconditioner());
  EXPECT_TRUE(is_converged(summary.outcome)) << "outcome " << int(summary.outcome);
  Values residual = reference_product(matrix_, whole_of(x));
  std::ranges::transform(b, residual, residual.begin(), std::minus{});
  EXPECT_LE(std::sqrt(dot(residual, residual)), 1.01 * tolerance * std::sqrt(dot(b, b)));
  return summary.most_iterations;
}

Csr changed(Csr matrix, const std::function<Scalar(Index, Index, Scalar)>& change) {
  for (Index row = 0; row < matrix.rows(); ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      matrix.values[k] = change(row, matrix.column_indices[k], matrix.values[k]);
    }
  }
  return matrix;
}

Csr with_zero_row_sums(const Csr& matrix) {
  const Values sums = reference_product(matrix, Values(matrix.rows(), 1));
  return changed(matrix, [&](Index i, Index j, Scalar value) { return i == j ? value - sums[i] : value; });
}

Csr with_convection(const Csr& matrix, Scalar wind) {
  return changed(matrix, [&](Index i, Index j, Scalar value) {
    return value + (j == i ? wind : j == i - 1 ? -wind : 0);
  });
}

Scalar dot(const Values& x, const Values& y) { return std::inner_product(x.begin(), x.end(), y.begin(), 0.0); }

}  // namespace sheaf::test
