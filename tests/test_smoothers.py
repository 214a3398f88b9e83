"""PCs sheafsor and sheafilu on published matrices, against SciPy and PETSc's own types."""

import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from test_examples import read_matrix
from test_lines import read_binary_vector
from test_solve_tool import assert_solves, line, read_vector


@pytest.fixture
def solve(build, run, tmp_path):
    def solve_with(files, options, ranks, env=None):
        arguments = *files, *options.split(), "-solution", tmp_path / "x.mtx"
        result = run(build / "bin/sheaf-solve", *arguments, ranks=ranks, env=env)
        return read_vector(tmp_path / "x.mtx"), int(re.search(r"after (\d+)", line(result, "stopped")).group(1))

    return solve_with


@pytest.mark.parametrize(
    ("name", "options", "ranks", "most_iterations"),
    [
        ("bcsstk14", "-ksp_type cg -pc_type sheafsor -mat_block_size 6", 4, 190),
        ("1138_bus", "-ksp_type sheafcg -pc_type sheafsor", 1, 520),
        ("DK01R", "-ksp_type gmres -pc_type sheafilu -pc_sheafilu_diagonal -mat_block_size 7", 1, 12),
    ],
)
def test_solves(solve, unpacked, name, options, ranks, most_iterations):
    path = unpacked(name)
    solution, iterations = solve([path], options, ranks)
    assert iterations <= most_iterations
    matrix = scipy.io.mmread(path)
    assert_solves(matrix, solution, matrix @ np.ones(matrix.shape[0]))


def test_block_ilu_takes_as_many_iterations_as_petscs(solve, shared_data):
    files = shared_data / "matrices/2dcyl1.petsc", shared_data / "matrices/2dcyl1_b.petsc"
    common = "-matload_block_size 4 -ksp_type gmres -mat_type baij "
    _, expected = solve(files, common + "-pc_type bjacobi -sub_pc_factor_levels 1", 2)
    solution, iterations = solve(files, common + "-pc_type sheafilu -pc_sheafilu_levels 1", 2)
    assert iterations == expected
    assert_solves(read_matrix(files[0]), solution, read_binary_vector(files[1]))


def test_sweeps_repeat_to_the_bit_with_any_number_of_threads(solve, tmp_path):
    rows = 20000
    couplings = scipy.sparse.diags([-1.0] * 4, [-150, -3, -1, 2], shape=(rows, rows))
    scipy.io.mmwrite(tmp_path / "A.mtx", couplings + 5 * scipy.sparse.eye(rows))
    options = "-sheaf_device cpu -ksp_type sheafgmres -pc_type sheafsor -ksp_rtol 1e-3"
    one, three = (solve([tmp_path / "A.mtx"], options, 1, {"OMP_NUM_THREADS": count})[0] for count in "13")
    np.testing.assert_array_equal(one, three)


def test_the_first_zero_diagonal_of_a_saddle_point_is_named(build, run, unpacked):
    path = unpacked("hangGlider_2")
    result = run(build / "bin/sheaf-solve", path, "-ksp_type", "gmres", "-pc_type", "sheafsor", ranks=2, check=False)
    first = np.flatnonzero(scipy.io.mmread(path).diagonal() == 0)[0]
    assert result.returncode != 0
    assert "DIVERGED_PC_FAILED" in result.stdout
    assert f"the diagonal of row {first} " in result.stderr
