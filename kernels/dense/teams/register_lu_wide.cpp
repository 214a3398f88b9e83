#include "kernels/dense/teams/register_lu.hpp"

namespace sheaf::dense {

template <int Size, int Threads>
using Wide = WideLu<double, Size, Threads>;

std::optional<TeamPlan<DoubleLu>> plan_wide_lu(const DoubleLu& job, const std::optional<Launch>& wish) {
  return plan_first_of<Wide<40, 64>, Wide<48, 64>, Wide<56, 128>, Wide<64, 128>, Wide<80, 128>, Wide<96, 256>,
                       Wide<102, 192>, Wide<112, 256>, Wide<128, 256>, Wide<144, 256>, Wide<160, 256>>(job, wish);
}

}  // namespace sheaf::dense
