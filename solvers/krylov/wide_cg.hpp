// CG in the whole-device space, where a preconditioner may give A z together with z = M^-1 r. The product with the
// direction then follows by the direction's own recurrence, A p = A z + beta A p, and the operator is left to the
// checks of the true residual.
//
// Vectors that an iteration moves, beside the matrix and what the preconditioner itself moves:
//
//                           Direction   Product   Residual   r . z
//   a diagonal                      5         2          5       0
//   any other                       5         2          3       2
//   one with the product            8         0          3       2
#pragma once

#include "solvers/krylov/cg.hpp"

namespace sheaf::krylov {

struct WideCg : Cg {
  static constexpr int image_of_z = Cg::vectors;
  static constexpr int image_of_p = image_of_z + 1;
  static constexpr int vectors = image_of_p + 1;

  /// Set for each solve.
  bool takes_products = false;

  struct FirstWithProduct : First {
    static constexpr int image = image_of_z;
    SHEAF_INLINE static void update(auto& row, const auto& state) {
      First::update(row, state);
      row.set(image_of_p, 0);
    }
  };

  struct DirectionWithProduct : Step {
    static constexpr int sums = 1;
    SHEAF_INLINE static void update(auto& row, const auto& state) {
      Direction::update(row, state);
      row.set(image_of_p, row[image_of_z] + state.beta * row[image_of_p]);
    }
    SHEAF_INLINE static auto measure(const auto& row) { return std::array{row[p] * row[image_of_p]}; }
    SHEAF_INLINE static void finish(auto& state, const auto& sums, const auto& table) {
      StepLength::finish(state, sums, table);
    }
  };

  struct ResidualWithProduct : Residual {
    static constexpr int image = image_of_z;
    SHEAF_INLINE static void update(auto& row, const auto& state) {
      row.set(r, row[r] - state.alpha * row[image_of_p]);
    }
  };

  int unused_vectors() const { return takes_products ? 0 : vectors - Cg::vectors; }
  void start(auto& space) const { takes_products ? space.run(FirstWithProduct{}) : Cg::start(space); }
  void iterate(auto& space, int stage) const {
    takes_products ? run_steps(space, DirectionWithProduct{}, ResidualWithProduct{}) : Cg::iterate(space, stage);
  }
};

/// Whether a step's preconditioner also leaves the product with its result, in the vector `image`.
template <class S>
concept TakesProduct = requires {
  S::image;
};

}  // namespace sheaf::krylov
