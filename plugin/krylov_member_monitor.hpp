// -ksp_sheaf_monitor_members: how many members took each iteration, and the worst of them.
#pragma once

#include <unordered_map>

#include "plugin/errors.hpp"
#include "solvers/krylov/hooks.hpp"

namespace sheaf::plugin {

/// A logger cannot communicate, so the lines of one solve are printed together at its end.
class MemberMonitor {
 public:
  void log(const Member& member, const MemberProgress& progress);
  /// Collective, and once only.
  void print(KSP ksp);

 private:
  struct Reading {
    int iteration;
    /// Relative to the right-hand side, unless that is zero.
    Scalar residual;
  };
  struct Line {
    Offset members = 0;
    /// The worst residual as its bits, which order as it does, with NaN above all.
    Offset worst = -1;
    Offset first_row = 0;

    void add(const Line& other);
  };
  void count(Offset first_row, const Reading& reading);

  /// By first row. A verified residual may yet replace the estimate of the same iteration.
  std::unordered_map<Offset, Reading> latest_;
  std::vector<Line> lines_;
};

}  // namespace sheaf::plugin
