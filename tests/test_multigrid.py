"""PC sheafamg by options alone, on the example and on published matrices, against SciPy."""

import re

import numpy as np
import pytest
import scipy.io
from test_examples import CONFIGS, read_matrix
from test_lines import read_binary_vector
from test_solve_tool import assert_solves, line, read_vector
from test_tutorials import most_iterations


@pytest.mark.parametrize(
    ("problem", "side", "ranks", "most"),
    [
        ("poisson", 20, 3, 16),
        pytest.param("elasticity", 6, 2, 16, marks=pytest.mark.device),
        ("stretched", 20, 4, 24),
    ],
)
def test_the_example_with_its_option_files(build, run, tmp_path, problem, side, ranks, most):
    options = ["-dll_append", build / "lib/libsheaf.so", "-options_file", CONFIGS / f"amg-{problem}.opts"]
    for name in ("mat", "rhs", "solution"):
        options += [f"-ksp_view_{name}", f"binary:{tmp_path / name}"]
    options += ["-problem", problem, "-side", side, "-ksp_converged_reason", "-ksp_view"]
    output = run(build / "bin/sheaf-multigrid-example", *options, ranks=ranks).stdout
    assert most_iterations(output) <= most
    assert ("MatSetNearNullSpace()" in output) == (problem == "elasticity")
    assert re.search(r"^ +1 +\d+ +\d+ +[16] +\d +\d +[\d.]+$", output, re.MULTILINE)
    assert 1 < float(re.search(r"operator complexity ([\d.]+),", output).group(1)) < 2
    x, b = (read_binary_vector(tmp_path / name) for name in ("solution", "rhs"))
    assert_solves(read_matrix(tmp_path / "mat"), x, b)


@pytest.mark.parametrize(
    ("name", "options", "ranks", "most"),
    [
        ("1138_bus", "", 1, 12),
        ("ani4", "", 2, 42),
        ("Dubcova1", "", 1, 45),
        ("tucker21935", "", 3, 45),
        ("bcsstk14", "", 1, 90),
        ("bcsstk16", "-mat_block_size 3", 1, 40),
        ("beam_tet_2475", "-mat_block_size 3", 1, 65),
    ],
)
def test_positive_definite_matrices(build, run, unpacked, tmp_path, name, options, ranks, most):
    path = unpacked(name)
    solver = "-ksp_type sheafcg -ksp_sheaf_fallback 0 -pc_type sheafamg " + options
    result = run(build / "bin/sheaf-solve", path, *solver.split(), "-solution", tmp_path / "x.mtx", ranks=ranks)
    assert int(re.search(r"after (\d+)", line(result, "stopped")).group(1)) <= most
    matrix = scipy.io.mmread(path)
    assert_solves(matrix, read_vector(tmp_path / "x.mtx"), matrix @ np.ones(matrix.shape[0]))
