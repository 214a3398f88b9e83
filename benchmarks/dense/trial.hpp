// Calls that do a problem's work, and how they are timed.
#pragma once

#include "benchmarks/dense/problem.hpp"

namespace sheaf::bench {

/// Queues its work on the problems' device.
struct Call {
  /// Empty if the implementation cannot do the work.
  std::function<void()> run = {};
  /// Makes the factors that `run` uses, if the work takes some.
  std::function<void()> prepare = {};
  /// Whether `run` overwrites its input, which must then be restored.
  bool in_place = true;
  /// What pivots count from.
  int first_pivot = 1;
};

/// Several problems must have one work and type, and run as groups. They must outlive the call.
Call sheaf_call(std::span<const Problem> problems, bool in_place);

/// Has reset the problems and made their factors once it is constructed.
class Trial {
 public:
  Trial(std::span<const Problem> problems, Call call);

  /// The median of the samples that fit in about `budget` seconds, after a warm-up. Work in place is timed one call at
  /// a time, between fences. It stops early at a call that takes over `hopeless` seconds.
  double seconds(double budget, double hopeless = INFINITY) const;
  /// Of the latest run; at most 1 if it is right.
  double error_ratio() const;
  /// Wipes the results, and makes the factors again.
  void reset() const;
  /// The mean seconds of some calls in a row.
  double sample(int calls = 1) const;

 private:
  std::span<const Problem> problems_;
  Call call_;
  bool restores_;
};

}  // namespace sheaf::bench
