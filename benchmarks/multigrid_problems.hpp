// Generated problems for multigrid and its products. The matrices are symmetric and positive definite.
#pragma once

#include "kernels/sparse/csr.hpp"

namespace sheaf::problems {

/// Diffusion on a cube of side^3 cells with a Dirichlet boundary. The cube is cut into 8^3 boxes, of which a random
/// third have a coefficient `contrast` times the others'.
Csr coefficient_jumps(int side, Scalar contrast = 1e6);

/// The same with one coefficient, but cells whose widths grow by `aspect` in all along each axis. So the strong
/// direction changes from place to place.
Csr stretched_cube(int side, Scalar aspect = 2e4);

/// Linear elasticity as in PETSc's ksp tutorial ex56: trilinear elements on a unit cube of side^3 nodes, x fastest,
/// with Poisson's ratio 0.25, clamped at z = 0, and a central ball `softness` times as stiff. Its 3 by 3 blocks are
/// full. `side` is at least 2.
Csr elasticity(int side, Scalar softness = 1e-3);
/// x, y and z of each of its nodes.
std::vector<Scalar> cube_coordinates(int side);

/// A prolongator with one full block for each node, in the columns of its aggregate. Scalar ones hold 1. The aggregates
/// are 3^3 boxes of a cube with side^3 nodes, or runs of 27 nodes if `side` is 0.
Csr aggregates(Index nodes, int height = 1, int width = 1, int side = 0);

}  // namespace sheaf::problems
