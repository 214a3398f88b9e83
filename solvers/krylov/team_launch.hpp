// One launch of the many-thread batch solver: members that take the same kernel and team size.
#pragma once

#include "kernels/backend/device.hpp"
#include "solvers/krylov/team_layout.hpp"

namespace sheaf {

struct alignas(16) TeamMember {
  Offset first_value;
  Offset first_table_entry;
  /// Its place among the results.
  Index member;
  /// Its first row if its rows are consecutive; otherwise ~(where they start in the row list).
  Index first_row;
  std::uint16_t rows;
  std::uint16_t slots;
  Index steps;
};

struct TeamLaunch {
  int kernel;
  int threads;
  Index count;
  const TeamMember* members;
  const Scalar* values;
  const std::uint32_t* tables;
  const Index* row_list;
  const Scalar* b;
  Scalar* x;
  MemberResult* results;
  KrylovSettings settings;
};

/// Each method's kernels are compiled in a file of their own.
template <class Method>
void launch_team_solves(Device& device, const TeamLaunch& launch);

}  // namespace sheaf
