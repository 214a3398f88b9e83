// On a CPU, spreads members' values over dense storage and factors them, in one job. Each pack is then factored while
// it is in the nearest cache, and the next one's values arrive meanwhile.
#pragma once

#include "solvers/direct/jobs.hpp"

namespace sheaf::dense {

/// Its operands are ExpandKernel's.
struct ExpandedLuKernel {
  static constexpr const char* name = LuKernel::name;
  static constexpr int operands = 2;
  ExpandKernel expansion;

  Effort effort(const auto& m) const { return LuKernel{}.effort(std::array{m[1]}); }
};

void run_jobs(Device& device, std::span<const Job<ExpandedLuKernel, Scalar>> jobs);

}  // namespace sheaf::dense
