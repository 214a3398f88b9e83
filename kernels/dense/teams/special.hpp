// The kernels that serve one kind of job, at some sizes, faster than the general one.
#pragma once

#include "kernels/dense/teams/job_list.hpp"

namespace sheaf::dense {

/// Nothing where the general kernel must serve.
template <class Kernel, class T>
using PlanOf = std::optional<TeamPlan<Job<Kernel, T>>>;

template <class Kernel, class T>
PlanOf<Kernel, T> plan_special(const Job<Kernel, T>& /*job*/, const std::optional<Launch>& /*wish*/) {
  return {};
}

template <class T>
PlanOf<LuKernel, T> plan_special(const Job<LuKernel, T>& job, const std::optional<Launch>& wish);

template <class T>
PlanOf<SubstitutionKernel<T>, T> plan_special(const Job<SubstitutionKernel<T>, T>& job,
                                              const std::optional<Launch>& wish);

template <class T>
PlanOf<ProductKernel<T>, T> plan_special(const Job<ProductKernel<T>, T>& job, const std::optional<Launch>& wish);

PlanOf<BandKernel, double> plan_special(const Job<BandKernel, double>& job, const std::optional<Launch>& wish);

/// `Kernel` is a template of the type.
#define SHEAF_INSTANTIATE_PLAN(Kernel, T) \
  template PlanOf<Kernel<T>, T> plan_special(const Job<Kernel<T>, T>&, const std::optional<Launch>&)
#define SHEAF_INSTANTIATE_PLANS(Kernel)           \
  SHEAF_INSTANTIATE_PLAN(Kernel, float);          \
  SHEAF_INSTANTIATE_PLAN(Kernel, double);         \
  SHEAF_INSTANTIATE_PLAN(Kernel, Complex<float>); \
  SHEAF_INSTANTIATE_PLAN(Kernel, Complex<double>)

}  // namespace sheaf::dense
