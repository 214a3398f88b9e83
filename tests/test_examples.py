"""The reaction and plasma examples with their option files, against SciPy."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.integrate
import scipy.sparse
import scipy.sparse.linalg

CONFIGS = Path(__file__).resolve().parent.parent / "configs"
VELOCITIES = 992


def hires(place, time):
    speed, binding = 1 - place / 2, 280 * 100**place

    def rates(_, y):
        linear = [
            -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2],
            1.71 * y[0] - 8.75 * y[1],
            -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
            8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
            -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
            0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6],
            -1.81 * y[6],
            1.81 * y[6],
        ]
        bound = binding * y[5] * y[7]
        return speed * np.array(linear) + [0.0007, 0, 0, 0, 0, -bound, bound, -bound]

    start = [1, 0, 0, 0, 0, 0, 0, 0.0057]
    return scipy.integrate.solve_ivp(rates, (0, time), start, method="LSODA", rtol=1e-9, atol=1e-13).y[:, -1]


def check_reactions(output, cells, time):
    assert f"time {time:.4f} after" in output
    printed = re.findall(r"^cell (\d+):(.*)", output, re.MULTILINE)
    assert [int(cell) for cell, _ in printed] == [0, cells // 2, cells - 1]
    for cell, values in printed:
        expected = hires(int(cell) / (cells - 1), time)
        assert [float(value) for value in values.split()] == pytest.approx(expected, rel=2e-3, abs=1e-7)


@pytest.fixture
def reactions(build, run):
    def reactions(*options, ranks):
        sheaf = ["-dll_append", build / "lib/libsheaf.so", "-options_file", CONFIGS / "reactions.opts"]
        return run(build / "bin/sheaf-reactions-example", *sheaf, *options, ranks=ranks).stdout

    return reactions


@pytest.mark.device
@pytest.mark.parametrize("ranks", [1, 2])
def test_options_alone_move_the_reactions_to_sheaf(reactions, ranks):
    output = reactions("-cells", 5, "-ts_max_time", 0.1, "-ts_view", ranks=ranks)
    check_reactions(output, 5, 0.1)
    assert "type: sheafgmres" in output
    assert "members: 5 (5 batched" in output


@pytest.mark.parametrize(
    ("ranks", "options"),
    [
        (1, ""),
        (3, "-ksp_type sheafidr -pc_type bjacobi"),
        (1, "-ksp_type sheafbcgs -pc_type sor -mat_type aijsheaf -ts_type bdf -ts_rtol 1e-6 -ts_atol 1e-10"),
        (2, "-ksp_type preonly -pc_type sheaflu"),
    ],
)
def test_the_whole_integration(reactions, ranks, options):
    check_reactions(reactions("-cells", 20, *options.split(), ranks=ranks), 20, 321.8122)


def test_the_reactions_need_no_sheaf(build, run):
    check_reactions(run(build / "bin/sheaf-reactions-example", "-cells", 20).stdout, 20, 321.8122)


def read_matrix(path):
    _, rows, _, entries = np.fromfile(path, ">i4", 4)
    lengths, columns = np.split(np.fromfile(path, ">i4", rows + entries, offset=16).astype(int), [rows])
    values = np.fromfile(path, ">f8", offset=4 * (4 + rows + entries)).astype(float)
    return scipy.sparse.csr_matrix((values, columns, np.append(0, np.cumsum(lengths))))


@pytest.mark.parametrize(
    ("ranks", "points", "method"),
    [pytest.param(1, 1, "sheafbcgs", marks=pytest.mark.device), (2, 5, "sheafgmres"), (3, 2, "sheafidr")],
)
def test_the_plasma_relaxes(build, run, tmp_path, ranks, points, method):
    options = ["-options_file", CONFIGS / "plasma.opts", "-ksp_type", method, "-points", points, "-picard", 2]
    for name in ("last_matrix", "before", "after"):
        options += [f"-{name}_view", f"binary:{tmp_path / name}"]
    output = run(build / "bin/sheaf-plasma-example", *options, ranks=ranks).stdout

    matrix = read_matrix(tmp_path / "last_matrix")
    before, after = (np.fromfile(tmp_path / name, ">f8", offset=8).astype(float) for name in ("before", "after"))
    assert matrix.shape[0] == 2 * points * VELOCITIES
    assert matrix.nnz == 2 * points * (3 * 32 - 2) * (3 * 31 - 2)
    assert after == pytest.approx(scipy.sparse.linalg.spsolve(matrix, before), abs=1e-8)
    residuals = np.linalg.norm((before - matrix @ after).reshape(points, 2, VELOCITIES), axis=2).max(axis=0)

    solves = np.array(re.findall(r"at most (\d+) iterations, residual (\S+)", output), float).reshape(2, 2, 2)
    iterations = solves[:, :, 0]  # by Picard iteration and species
    assert solves[1, :, 1] == pytest.approx(residuals, rel=0.06, abs=1e-14)
    assert (2 * iterations[:, 0] < iterations[:, 1]).all()
    assert (iterations[1] < iterations[0]).all()

    moments = np.array(re.findall(r"density (\S+), temperature (\S+) along and (\S+) across", output), float)
    density, gap = moments[:, 0], moments[:, 2] - moments[:, 1]
    assert density == pytest.approx(density[0], rel=1e-7)
    assert gap[0] == gap[1] > gap[2] > gap[3] > 0
