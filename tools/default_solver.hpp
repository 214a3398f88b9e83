// Chooses sheaf-solve's default method and preconditioner from the matrix.
#pragma once

#include <cstdint>

#include "tools/problem.hpp"

namespace sheaf::tool {

enum class Preconditioner : std::uint8_t { jacobi, incomplete_lu, pivoted_lu };

// Trivially copyable, so that it can be broadcast.
struct DefaultSolver {
  bool conjugate_gradients = false;
  Preconditioner preconditioner = Preconditioner::jacobi;
  // BiCGStab in complex arithmetic, which can converge on an indefinite system where that on the real form does not.
  bool petscs_method = false;
};

DefaultSolver choose_default_solver(const Problem& problem);

}  // namespace sheaf::tool
