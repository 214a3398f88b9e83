// Sparse triangular solves against plain substitution.
#include "kernels/sparse/triangular_solve.hpp"

#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

using Side = TriangularSolve::Side;
/// How far from the diagonal a row's entries are, given how many rows come before it. Those too far are left out.
using Distances = std::function<std::vector<Index>(Index step)>;

/// Returns the most launches that either side takes.
Index expect_substitution(Index rows, const Distances& distances) {
  Index launches = 0;
  for (const Side side : {Side::lower, Side::upper}) {
    const auto at = [&](Index step) { return side == Side::lower ? step : rows - 1 - step; };
    Csr triangle;
    triangle.columns = rows;
    for (Index row = 0; row < rows; ++row) {
      const std::vector<Index> own = distances(at(row));
      for (const Index distance : own) {
        const Scalar value = (problems::uniform(triangle.values.size()) - 0.5) / Scalar(own.size());
        if (distance <= at(row)) triangle.add(at(at(row) - distance), value);
      }
      triangle.end_row();
    }
    const CsrView view = triangle;
    std::vector<Index> places(view.entries());
    const TriangularSolve plan(device(), view, side, places);
    EXPECT_LE(plan.value_count(), 2 * (view.entries() + rows));
    launches = std::max(launches, plan.launches());
    Values placed(plan.value_count(), NAN);
    for (Index k = 0; k < view.entries(); ++k) placed[places[k]] = view.values[k];

    const Values x = random_vector(rows, 1);
    const Values weights = random_vector(rows, 2);
    const auto substitute = [&](bool weighted) {
      Values y(rows);
      for (Index step = 0; step < rows; ++step) {
        const Index row = at(step);
        y[row] = weighted ? weights[row] * x[row] : x[row];
        for (Index k = 0; k < view.length(row); ++k) y[row] -= view.values_of(row)[k] * y[view.columns_of(row)[k]];
      }
      return y;
    };
    const Array<Scalar> values = on_device(placed);
    const Array<Scalar> device_x = on_device(x);
    const Array<Scalar> device_weights = on_device(weights);
    const Array<Scalar> y = on_device(Values(rows, NAN));
    plan.solve({values.data(), device_x.data(), y.data()});
    EXPECT_TRUE(are_close(y.to_host(), substitute(false)));
    plan.solve({values.data(), device_x.data(), device_x.data(), device_weights.data()});
    EXPECT_TRUE(are_close(device_x.to_host(), substitute(true)));
  }
  return launches;
}

TEST(TriangularSolve, NoRowsAndNoEntries) {
  for (const Index rows : {0, 1, 1500}) {
    EXPECT_LE(expect_substitution(rows, [](Index) { return std::vector<Index>{}; }), 1);
  }
}

TEST(TriangularSolve, AChainTakesOneLaunch) {
  EXPECT_LE(expect_substitution(is_slow() ? 2000 : 100000, [](Index) { return std::vector<Index>{1}; }), 1);
}

TEST(TriangularSolve, IndependentChainsShareTheirLevels) {
  constexpr Index length = 7;
  const auto chains = [](Index step) { return std::vector<Index>(step % length == 0 ? 0 : 1, 1); };
  EXPECT_LE(expect_substitution(length * narrow_level, chains), 1);
  EXPECT_LE(expect_substitution(length * (2 * narrow_level + 1), chains), length);
}

TEST(TriangularSolve, WideAndNarrowLevelsWithLongRowsAndRepeats) {
  expect_substitution(9000, [](Index step) {
    std::minstd_rand random(step + 1);
    std::vector<Index> distances(step % 1000 == 999 ? 700 : step % 4);
    for (Index& distance : distances) distance = 1 + Index(random() % (step + 1));
    return distances;
  });
}

}  // namespace
}  // namespace sheaf::test
