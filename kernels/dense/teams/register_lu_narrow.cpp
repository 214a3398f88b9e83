#include "kernels/dense/teams/register_lu.hpp"

namespace sheaf::dense {

template <int Size, int Lanes>
using Lu = RegisterLu<double, Size, Lanes>;

std::optional<TeamPlan<DoubleLu>> plan_narrow_lu(const DoubleLu& job, const std::optional<Launch>& wish) {
  return plan_first_of<Lu<3, 1>, Lu<4, 1>, Lu<5, 1>, Lu<6, 2>, Lu<8, 4>, Lu<10, 4>, Lu<12, 4>, Lu<16, 8>, Lu<16, 16>,
                       Lu<18, 8>, Lu<20, 8>, Lu<22, 8>, Lu<24, 32>, Lu<24, 8>, Lu<28, 32>, Lu<32, 32>>(job, wish);
}

}  // namespace sheaf::dense
