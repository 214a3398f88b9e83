"""Steps many chains of masses and springs by backward Euler, each with its own stiffness, and reads their results."""

import sys

import numpy as np
import petsc4py

petsc4py.init(sys.argv)
import sheaf  # noqa: E402
from petsc4py import PETSc  # noqa: E402

CHAINS, MASSES, STEPS = 1000, 12, 3

comm = PETSc.COMM_WORLD
stiffness = np.linspace(1, 100, CHAINS)[comm.rank :: comm.size]  # this rank's chains
springs = stiffness[:, None, None] * (2 * np.eye(MASSES) - np.eye(MASSES, k=1) - np.eye(MASSES, k=-1))
position = np.ones((len(stiffness), MASSES))
velocity = np.zeros_like(position)

with sheaf.Batch.from_dense(springs) as batch, sheaf.Solver(batch, "cg", rtol=1e-10, prefix="") as solver:
    for step in range(1, STEPS + 1):
        dt = 0.1 * step
        batch.set_values(np.eye(MASSES) + dt**2 * springs)
        result = solver.solve(position + dt * velocity, guess=position)
        if not result.success:
            sys.exit(f"step {step} failed for {np.count_nonzero(~result.converged)} chains of rank {comm.rank}")
        position, velocity = result.x.real, (result.x.real - position) / dt

last = result[-1]
PETSc.Sys.syncPrint(
    f"stiffness {stiffness[-1]:.3f}: {last.iterations} iterations, residual {last.residual:.1e}, "
    f"middle mass at {position[-1, MASSES // 2]:.6f}",
    flush=True,
)
