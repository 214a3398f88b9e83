// How many iterations the host may queue before it looks again, if those after convergence are not free.
#pragma once

#include <algorithm>
#include <cmath>

#include "kernels/backend/types.hpp"

namespace sheaf::krylov {

class Pace {
 public:
  /// The logarithm of the factor by which a squared residual must yet fall. It is a whole number, so that all ranks
  /// come to the same decisions.
  static Offset distance_of(Scalar factor) {
    return factor > 1 ? static_cast<Offset>(units_per_halving * std::log2(std::min(factor, 0x1p1000))) : 0;
  }

  /// `allowed` is what is left of the iteration limit. It gives half of what the latest rate predicts, and at most half
  /// as many again as have been taken, since convergence often quickens. So looks number about a logarithm of the
  /// iterations, and idle ones are few.
  int next(Offset distance, int allowed) {
    const Offset gain = distance_ - distance;
    Offset count = std::min(taken_ / 2, longest);
    if (gain > 0) count = std::min(count, distance * last_ / gain / 2);
    // A residual that has not fallen gives no rate, but may well do so at once.
    if (gain <= 0) count = std::min(count, 1 + distance / units_per_halving);
    last_ = std::max<Offset>(std::min<Offset>(count, allowed), 1);
    taken_ += last_;
    distance_ = distance;
    return static_cast<int>(last_);
  }

 private:
  static constexpr Offset units_per_halving = 1024;
  static constexpr Offset longest = 32;

  Offset taken_ = 0;
  Offset last_ = 0;
  Offset distance_ = 0;
};

}  // namespace sheaf::krylov
