// PCApplyRichardson() for PCs whose sweeps need no residual.
#pragma once

#include "plugin/errors.hpp"

namespace sheaf::plugin {

/// A second base of a RowsBinding whose application is a number of sweeps from zero. All calls need factors.
class Smoother {
 public:
  virtual ~Smoother() = default;

  virtual int sweeps_per_application() const = 0;
  /// Comes before smooth(), and only if the solver has the PC's operator. Collective.
  virtual void prepare_to_smooth(PC) {}
  /// Sweeps on A x = b, for device arrays. If x is said to be zero, it is not read. Collective.
  virtual void smooth(const Scalar* b, Scalar* x, int sweeps, bool x_is_zero) = 0;
};

/// For a new PC that has adopted a RowsBinding. Unless that is a Smoother, each step takes a residual.
void offer_richardson(PC pc);

}  // namespace sheaf::plugin
