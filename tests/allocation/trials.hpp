// Runs a scenario again and again, each time refusing another of its allocations on one rank.
//
//   -faults N   how many of each scenario's allocations are refused, chosen by -seed; 0 takes them all
#pragma once

#include "tests/plugin/support.hpp"

namespace sheaf::test {

/// One run of a scenario. Allocations fail only within its attempts.
class Trial {
 public:
  enum class Kind {
    /// Every rank must get the same error.
    collective,
    /// Only the rank that lacks memory must.
    local,
    /// Collective, but the call may also succeed with a poorer result.
    degrading,
  };

  /// Makes the call. If it fails for a refused allocation, checks the error and makes the call again.
  void attempt(const std::function<PetscErrorCode()>& call, Kind kind = Kind::collective);
  /// The same for a call of the C++ API.
  void run(const std::function<void()>& call, Kind kind = Kind::collective);
  /// For a call that has been made before with these arguments, and must now allocate nothing.
  void repeat(const std::function<PetscErrorCode()>& call);

  /// Inputs and results, which must have the bits of an undisturbed run.
  void record(const Values& values) { records_.insert(records_.end(), values.begin(), values.end()); }
  void record(Vec vector) { record(values_of(vector)); }
  const Values& records() const { return records_; }

 private:
  Values records_;
};

void fail_each_allocation(const std::function<void(Trial&)>& scenario);

}  // namespace sheaf::test
