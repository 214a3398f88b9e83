"""Times the Python package on stacks of dense matrices, beside NumPy and KSPSolve() alone. Prints a table in ms."""

import sys
import timeit
from collections.abc import Callable

import numpy as np
import sheaf


def milliseconds(work: Callable[[], object]) -> float:
    return 1e3 * min(timeit.repeat(work, number=1, repeat=12))


def measure(members: int, rows: int) -> dict[str, float]:
    random = np.random.default_rng(0)
    a, b = random.random((members, rows, rows)) + rows * np.eye(rows), random.random((members, rows))
    expected = np.linalg.solve(a, b[..., None])[..., 0]
    batch = sheaf.Batch.from_dense(a)
    times = {
        "`numpy.linalg.solve`": milliseconds(lambda: np.linalg.solve(a, b[..., None])),
        "`sheaf.solve`, with all set-up": milliseconds(lambda: sheaf.solve(a, b)),
    }

    def add(name: str, solver: sheaf.Solver) -> None:
        def renew() -> sheaf.Result:
            batch.set_values(a)
            return solver.solve(b)

        def in_place() -> None:
            batch.mat.stateIncrease()
            solver.ksp.solve(right, x)
            x.getArray(readonly=True)  # Waits for the device.

        np.testing.assert_allclose(renew().x, expected, atol=1e-7)
        x, right = batch.mat.createVecs()
        right.setArray(b.ravel())
        times[f"{name}: new values and solve"] = milliseconds(renew)
        times[f"{name}: a later solve"] = milliseconds(lambda: solver.solve(b))
        times[f"{name}: `KSPSolve()` alone, for new values"] = milliseconds(in_place)

    add("LU", sheaf.Solver(batch))
    add("LU, `check=False`", sheaf.Solver(batch, check=False))
    add("BiCGStab", sheaf.Solver(batch, "bcgs"))
    return times


def main() -> None:
    shapes = sys.argv[1:] or ["10x8", "50000x4", "10000x8", "2000x22", "256x64"]
    columns = [measure(*map(int, shape.split("x"))) for shape in shapes]
    print(f"{sheaf.device()}\n\n| Members x rows | {' | '.join(shapes)} |\n|---{'|---' * len(shapes)}|")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{column[name]:.2g}' for column in columns)} |")


if __name__ == "__main__":
    main()
