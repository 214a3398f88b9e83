/* A model of Coulomb collisions at one point of a plasma, with matrices like those of the XGC code: the distribution f
   of one species, on 32 parallel by 31 perpendicular velocities, obeys

       df/dt = frequency div(temperature D grad f + w f),   w = v - flow,   D = I + (|w|^2 I - w w^T) / (1 + |w|^2).

   Bilinear elements with lumped mass give a nonsymmetric nine-point operator that conserves the density. */
#ifndef SHEAF_EXAMPLES_COLLISIONS_H
#define SHEAF_EXAMPLES_COLLISIONS_H

#include <math.h>

enum { PARALLEL_NODES = 32, PERPENDICULAR_NODES = 31, VELOCITIES = PARALLEL_NODES * PERPENDICULAR_NODES };

/* The frequency times the time step. Electrons collide more often by the root of the mass ratio. */
static const double ion_collisions = 0.002, electron_collisions = 0.12;

typedef struct {
  double collisions, flow, temperature;
} Species;

/* In thermal speeds. Node (i, j) is row i + j * PARALLEL_NODES. */
static inline double Parallel(double i) { return 10 * i / (PARALLEL_NODES - 1) - 5; }
static inline double Perpendicular(double j) { return 5 * j / (PERPENDICULAR_NODES - 1); }

/* A beam that is hotter across the field than along it, and so is not in equilibrium. */
static inline double Beam(int row, double flow, double temperature) {
  const int i = row % PARALLEL_NODES, j = row / PARALLEL_NODES;
  const double along = Parallel(i) - flow, across = Perpendicular(j);
  return exp(-(along * along + across * across / 3) / temperature);
}

static inline int OnGrid(int i, int j) { return i >= 0 && i < PARALLEL_NODES && j >= 0 && j < PERPENDICULAR_NODES; }

/* A node's share of velocity space, up to a constant. */
static inline double Volume(int row) {
  const int i = row % PARALLEL_NODES, j = row / PARALLEL_NODES;
  double volume = 0;
  for (int dj = -1; dj <= 1; dj += 2) {
    for (int di = -1; di <= 1; di += 2) volume += OnGrid(i + di, j + dj) ? Perpendicular(j + 0.5 * dj) / 4 : 0;
  }
  return volume;
}

/* Adds the element between node (i, j) and node (i + di, j + dj) to the first one's stencil. */
static inline void AddElement(Species species, int i, int j, int di, int dj, double stencil[3][3]) {
  const double hx = Parallel(1) - Parallel(0), hy = Perpendicular(1);
  const double wx = Parallel(i + 0.5 * di) - species.flow, wy = Perpendicular(j + 0.5 * dj);
  const double scattering = 1 / (1 + wx * wx + wy * wy);
  const double dxx = 1 + scattering * wy * wy, dxy = -scattering * wx * wy, dyy = 1 + scattering * wx * wx;
  /* The mean gradient of the node's own basis function. Those of the other corners differ from it in sign. */
  const double gx = -di / (2 * hx), gy = -dj / (2 * hy);
  for (int b = 0; b < 2; ++b) {
    for (int a = 0; a < 2; ++a) {
      const double sx = 1 - 2 * a, sy = 1 - 2 * b;
      const double diffusion =
          dxx * gx * gx * (sx + sx * sy / 3) + dxy * gx * gy * (sx + sy) + dyy * gy * gy * (sy + sx * sy / 3);
      stencil[1 + b * dj][1 + a * di] += wy * (species.temperature * diffusion + (gx * wx + gy * wy) / 4);
    }
  }
}

/* Writes one row of the matrix of a backward Euler step, and returns its length. */
static inline int CollisionRow(Species species, int row, int columns[9], double values[9]) {
  const int i = row % PARALLEL_NODES, j = row / PARALLEL_NODES;
  const double scale = species.collisions / Volume(row);
  double stencil[3][3] = {{0}};
  int length = 0;
  for (int dj = -1; dj <= 1; dj += 2) {
    for (int di = -1; di <= 1; di += 2) {
      if (OnGrid(i + di, j + dj)) AddElement(species, i, j, di, dj, stencil);
    }
  }
  for (int dj = -1; dj <= 1; ++dj) {
    for (int di = -1; di <= 1; ++di) {
      if (!OnGrid(i + di, j + dj)) continue;
      columns[length] = row + di + dj * PARALLEL_NODES;
      values[length++] = (di == 0 && dj == 0) + scale * stencil[1 + dj][1 + di];
    }
  }
  return length;
}

#endif
