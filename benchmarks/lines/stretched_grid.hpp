// Convection and diffusion of several coupled components, on a grid that is stretched towards a wall.
#pragma once

#include "benchmarks/petsc_problem.hpp"
#include "solvers/lines/lines.hpp"

namespace sheaf::bench {

/// Finite volumes, whose aspect falls from 10,000 at the wall to 1. Each face has a full, seeded block of diffusion.
struct StretchedGrid {
  /// From B:LENGTH:NX or B:LENGTH:NXxNZ, where LENGTH cells lead away from the wall. They are numbered consecutively,
  /// unless :strided or :shuffled follows.
  explicit StretchedGrid(const std::string& name);

  Rows rows;
  Index length = 0;
  /// This rank's share of the lines that lead away from the wall.
  Lines lines;
};

}  // namespace sheaf::bench
