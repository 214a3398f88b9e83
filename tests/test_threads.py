"""With a Kokkos that has threads: their number changes no bit, and ranks do not each take every core."""

import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

SOLVERS = [
    ("grid", "-ksp_type sheafcg -pc_type jacobi"),
    ("grid", "-ksp_type sheafcg -pc_type sheafsor"),
    ("grid", "-ksp_type sheafgmres -pc_type sheafilu"),
    ("grid", "-ksp_type sheafbcgs -pc_type sheafilu -pc_sheafilu_ordering multicolour"),
    ("grid", "-ksp_type sheafidr -pc_type sheafline"),
    ("grid", "-ksp_type sheafcg -pc_type sheafamg"),
    ("grid", "-ksp_type cg -pc_type gamg"),
    ("small members", "-ksp_type sheafbcgs -pc_type ilu"),
    ("small members", "-ksp_type preonly -pc_type sheaflu"),
    ("large members", "-ksp_type sheafcg -pc_type jacobi"),
    ("middling members", "-ksp_type preonly -pc_type sheaflu"),
]


def laplacian(side, random):
    steps = sp.diags([1.0, -1.0], [0, -1], shape=(side + 1, side))
    same = sp.identity(side)
    axes = [(steps, same, same), (same, steps, same), (same, same, steps)]
    edges = sp.vstack([sp.kron(sp.kron(a, b), c) for a, b, c in axes])
    return edges.T @ sp.diags(random.uniform(0.5, 1.5, edges.shape[0])) @ edges


@pytest.fixture(scope="module")
def solve(build, run, tmp_path_factory):
    """Gives the threads of rank 0, and the solution's text."""
    folder = tmp_path_factory.mktemp("threads")
    random = np.random.default_rng(1)
    makers = {
        "tiny": lambda: laplacian(2, random),
        "grid": lambda: laplacian(36, random),
        "small members": lambda: sp.block_diag([laplacian(3 + k % 2, random) for k in range(8)] * 100),
        "middling members": lambda: sp.block_diag([laplacian(9, random) for _ in range(20)]),
        "large members": lambda: sp.block_diag([laplacian(side, random) for side in (17, 25, 18, 19)]),
    }

    def solve_with(matrix, options="", ranks=1, **variables):
        path, solution = folder / f"{matrix}.mtx", folder / "x.mtx"
        if not path.exists():
            scipy.io.mmwrite(path, makers[matrix](), symmetry="general")
        arguments = [path, "-sheaf_device", "cpu", "-solution", solution, *options.split()]
        report = run(build / "bin/sheaf-solve", *arguments, ranks=ranks, env=variables).stdout
        return int(re.search(r"CPU \((\d+) thread", report)[1]), solution.read_text()

    with pytest.MonkeyPatch.context() as environment:
        for name in ("OMP_NUM_THREADS", "KOKKOS_NUM_THREADS"):
            environment.delenv(name, raising=False)
        if solve_with("tiny", OMP_NUM_THREADS="2")[0] == 1:
            pytest.skip("this build's Kokkos has no threads")
        yield solve_with


@pytest.mark.parametrize(("matrix", "options"), SOLVERS)
def test_the_thread_count_changes_no_bit(solve, matrix, options):
    solutions = {solve(matrix, options, OMP_NUM_THREADS=count, OMP_WAIT_POLICY="passive")[1] for count in "137"}
    assert len(solutions) == 1


def test_ranks_that_share_a_node_take_one_thread_unless_told(solve):
    assert solve("tiny", ranks=2)[0] == 1
    assert solve("tiny", ranks=2, OMP_NUM_THREADS="3")[0] == 3
    assert solve("tiny", ranks=2, KOKKOS_NUM_THREADS="3")[0] == 3
