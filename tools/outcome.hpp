// What a solve produced, as the first rank holds it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/numbers.hpp"

namespace sheaf::tool {

// The solver's own account of how it stopped.
struct Stop {
  std::int64_t iterations = 0;
  bool converged = false;
  const char* reason = "";
  const char* before_lu = nullptr;  // how the method had failed, if LU then solved it
};

struct ComponentStop {
  int first_row = 0;
  Stop stop;
};

// Components, by the storage of their factors and by what befell them.
struct FactorCounts {
  int dense = 0;
  int band = 0;
  int sparse = 0;
  int redone = 0;
  int failed = 0;
};

struct LineCounts {
  std::int64_t lines = 0;
  std::int64_t periodic = 0;
  std::int64_t longest = 0;
  int block_size = 1;
};

struct Outcome {
  Vector solution;
  int ranks = 1;
  std::string device;
  std::string solver;
  double relative_tolerance = 0;
  double absolute_tolerance = 0;
  double setup_seconds = 0;
  double solve_seconds = 0;
  Stop stop;
  std::vector<ComponentStop> components;  // from Sheaf's KSPs, and from sheaflu under preonly
  std::string failure;                    // from Sheaf's KSPs and PCs
  std::optional<FactorCounts> factors;    // from sheaflu
  std::optional<LineCounts> lines;        // from sheafline
};

}  // namespace sheaf::tool
