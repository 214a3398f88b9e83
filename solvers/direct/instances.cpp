#include "kernels/dense/run.hpp"
#include "solvers/direct/jobs.hpp"

#ifndef SHEAF_FOR_GPU
#include "solvers/direct/expanded_lu.hpp"

namespace sheaf::dense {

SHEAF_SHARED_CPU_CODE(extern);

template <class V>
void run_strip(const ExpandedLuKernel& kernel, Strip<V>& strip) {
  const auto swap_operands = [&] {
    std::swap(strip.matrices[0], strip.matrices[1]);
    std::swap(strip.strides[0], strip.strides[1]);
  };
  run_strip(kernel.expansion, strip);
  swap_operands();
  run_strip(LuKernel{}, strip);
  swap_operands();
}

void run_jobs(Device& device, std::span<const Job<ExpandedLuKernel, Scalar>> jobs) { run_on(Cpu{}, device, jobs); }

}  // namespace sheaf::dense
#endif

SHEAF_INSTANTIATE_JOBS(sheaf::dense::DirectJobs);
