// Pivoted LU on a whole batch, and on groups of different sizes.
#include <cstdio>

#include "kernels/dense/batched.hpp"

using namespace sheaf;

namespace {

void print(const char* name, const Array<double>& x, const Array<Index>& status) {
  std::printf("%s: status", name);
  for (const Index step : status.to_host()) std::printf(" %d", step);
  std::printf(", x =");
  for (const double value : x.to_host()) std::printf(" %g", value);
  std::printf("\n");
}

/// Two members of 2 x 2, each column by column. The first needs an exchange.
void whole_batch(Device& device) {
  const Array<double> values(device, "a", std::vector<double>{0, 1, 1, 0, /**/ 4, 2, 1, 3});
  const Array<double> sides(device, "x", std::vector<double>{2, 1, /**/ 16, 18});
  const Array<Index> exchanges(device, "pivots", 4);
  const Array<Index> status(device, "status", 2);

  const auto a = dense::strided(values.data(), 2, 2, 2);
  const auto x = dense::strided(sides.data(), 2, 2);
  const auto pivots = dense::strided(exchanges.data(), 2, 2);
  dense::run(device, dense::lu_factor(a, a, pivots, status.data()));
  dense::run(device, dense::lu_solve(a, pivots, x, x));
  print("whole batch", sides, status);
}

/// Two members of 1 x 1 and one of 2 x 2, factored in one call and solved in another.
void groups(Device& device) {
  const Array<double> values(device, "a", std::vector<double>{2, /**/ 5, /**/ 4, 2, 1, 3});
  const Array<double> sides(device, "x", std::vector<double>{2, /**/ 10, /**/ 16, 18});
  const Array<Index> exchanges(device, "pivots", 4);
  const Array<Index> status(device, "status", 3);

  const auto small = dense::strided(values.data(), 2, 1, 1);
  const auto small_x = dense::strided(sides.data(), 2, 1);
  const auto small_pivots = dense::strided(exchanges.data(), 2, 1);
  const auto large = dense::strided(values.data() + 2, 1, 2, 2);
  const auto large_x = dense::strided(sides.data() + 2, 1, 2);
  const auto large_pivots = dense::strided(exchanges.data() + 2, 1, 2);
  dense::run(device, std::vector{dense::lu_factor(small, small, small_pivots, status.data()),
                                 dense::lu_factor(large, large, large_pivots, status.data() + 2)});
  dense::run(device, std::vector{dense::lu_solve(small, small_pivots, small_x, small_x),
                                 dense::lu_solve(large, large_pivots, large_x, large_x)});
  print("groups", sides, status);
}

}  // namespace

int main() {
  {
    const auto device = open_device();
    whole_batch(*device);
    groups(*device);
  }
  stop_kokkos();
}
