#include "kernels/dense/teams/register_lu.hpp"

namespace sheaf::dense {

template <int Size, int Lanes>
using Narrow = RegisterLu<double, Size, Lanes>;

std::optional<TeamPlan<DoubleLu>> plan_narrow_lu(const DoubleLu& job, const std::optional<Launch>& wish) {
  return plan_first_of<Narrow<3, 1>, Narrow<4, 1>, Narrow<5, 1>, Narrow<6, 2>, Narrow<8, 4>, Narrow<10, 4>,
                       Narrow<12, 4>, Narrow<16, 8>, Narrow<16, 16>, Narrow<18, 8>, Narrow<20, 8>, Narrow<22, 8>,
                       Narrow<24, 32>, Narrow<24, 8>, Narrow<28, 32>, Narrow<32, 32>>(job, wish);
}

}  // namespace sheaf::dense
