// The shapes of register_lu.hpp that are compiled. Doubles, which the plugin uses, have more, in files of their own.
#include "kernels/dense/teams/register_lu.hpp"

#include "kernels/dense/teams/special.hpp"

namespace sheaf::dense {

template <class T>
PlanOf<LuKernel, T> plan_special(const Job<LuKernel, T>& job, const std::optional<Launch>& wish) {
  PlanOf<LuKernel, T> plan;
  if constexpr (std::is_same_v<T, double>) {
    plan = plan_narrow_lu(job, wish);
    if (!plan) plan = plan_wide_lu(job, wish);
  } else if constexpr (sizeof(T) <= 8) {
    plan = plan_first_of<RegisterLu<T, 4, 1>, RegisterLu<T, 8, 4>, RegisterLu<T, 16, 16>, WideLu<T, 32, 64>,
                         WideLu<T, 64, 256>, WideLu<T, 128, 256>>(job, wish);
  } else if (job.effort().size > 8) {
    plan = plan_first_of<RegisterLu<T, 16, 16>, WideLu<T, 32, 64>, WideLu<T, 64, 256>, WideLu<T, 96, 256>>(job, wish);
  }
  return plan;
}

template <class T>
using LuOf = LuKernel;
SHEAF_INSTANTIATE_PLANS(LuOf);

}  // namespace sheaf::dense
