#include "kernels/dense/teams/register_lu.hpp"

namespace sheaf::dense {

template <int Size, int Threads>
using Lu = WideLu<double, Size, Threads>;

std::optional<TeamPlan<DoubleLu>> plan_wide_lu(const DoubleLu& job, const std::optional<Launch>& wish) {
  return plan_first_of<Lu<40, 64>, Lu<48, 64>, Lu<56, 128>, Lu<64, 128>, Lu<80, 128>, Lu<96, 256>, Lu<102, 192>,
                       Lu<112, 256>, Lu<128, 256>, Lu<144, 256>, Lu<160, 256>>(job, wish);
}

}  // namespace sheaf::dense
