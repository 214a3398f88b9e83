// Problems of which each rank makes only its own rows.
#pragma once

#include <petscdmda.h>

#include <string>

#include "benchmarks/petsc_problem.hpp"

namespace sheaf::bench {

/// "strong:SIDE" is a cube that the ranks share. "weak:SIDE" and "slabs:SIDE" give each rank a cube, packed into a box
/// or stacked along z. Throws for any other name.
Owned<DM> make_scaling_grid(const std::string& name);

/// A 7-point Laplacian with random weights and a Dirichlet boundary, as AIJ.
Owned<Mat> make_laplacian(DM grid);

/// A smoothed aggregation of each rank's nodes in cubes of 27.
Owned<Mat> make_prolongator(DM grid, Mat laplacian);

/// Members of 64 rows, about `rows` rows of them on each rank, and one of them cut wherever a rank ends.
Owned<Mat> make_cut_batch(Index rows);

}  // namespace sheaf::bench
