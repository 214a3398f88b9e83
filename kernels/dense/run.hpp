// Defines run_jobs() for the sources that instantiate it, which the build compiles once for each back end.
#pragma once

#include "kernels/dense/batched.hpp"

#ifdef SHEAF_FOR_GPU
#include "kernels/dense/run_teams.hpp"
#else
#include "kernels/backend/dispatch.hpp"
#include "kernels/dense/run_simd.hpp"
#endif

namespace sheaf::dense {

template <class AnyJobs>
void run_on_gpu(Device& device, const AnyJobs& jobs);

#ifdef SHEAF_FOR_GPU

template <class AnyJobs>
void run_on_gpu(Device& device, const AnyJobs& jobs) {
  std::visit([&](auto list) { run_on(Gpu{}, device, list); }, jobs);
}
#define SHEAF_INSTANTIATE_JOBS(...) template void sheaf::dense::run_on_gpu(sheaf::Device&, const __VA_ARGS__&)

#else

template <class AnyJobs>
void run_jobs(Device& device, const AnyJobs& jobs) {
  on_backend(device, [&]<class Tag>(Tag tag) {
    if constexpr (std::is_same_v<Tag, Gpu>) {
      run_on_gpu(device, jobs);
    } else {
      std::visit([&](auto list) { run_on(tag, device, list); }, jobs);
    }
  });
}
#define SHEAF_INSTANTIATE_JOBS(...) template void sheaf::dense::run_jobs(sheaf::Device&, const __VA_ARGS__&)

#endif

}  // namespace sheaf::dense
