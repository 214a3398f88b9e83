// The kernels that serve one kind of job, at some sizes, faster than the general one.
#pragma once

#include "kernels/dense/teams/job_list.hpp"

namespace sheaf::dense {

/// Gives nothing where the general kernel must serve.
template <class Work>
std::optional<TeamPlan<Work>> plan_special(const Device& /*device*/, const Work& /*job*/,
                                           const std::optional<Launch>& /*wish*/) {
  return {};
}

template <class T>
std::optional<TeamPlan<Job<LuKernel, T>>> plan_special(const Device& device, const Job<LuKernel, T>& job,
                                                       const std::optional<Launch>& wish);

template <class T>
std::optional<TeamPlan<Job<SubstitutionKernel<T>, T>>> plan_special(const Device& device,
                                                                    const Job<SubstitutionKernel<T>, T>& job,
                                                                    const std::optional<Launch>& wish);

std::optional<TeamPlan<Job<ProductKernel<double>, double>>> plan_special(const Device& device,
                                                                         const Job<ProductKernel<double>, double>& job,
                                                                         const std::optional<Launch>& wish);

std::optional<TeamPlan<Job<BandKernel, double>>> plan_special(const Device& device, const Job<BandKernel, double>& job,
                                                              const std::optional<Launch>& wish);

}  // namespace sheaf::dense
