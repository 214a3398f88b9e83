"""PC sheafline on published matrices and in the boundary-layer example, against SciPy."""

import lzma
import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.sparse.linalg
from test_examples import CONFIGS, read_matrix
from test_solve_tool import line, read_vector, relative_residual, write

GMRES = ["-ksp_type", "gmres", "-ksp_gmres_restart", 200, "-ksp_gmres_modifiedgramschmidt"]


def read_binary_vector(path):
    return np.fromfile(path, ">f8", offset=8).astype(float)


def assert_agrees_with_direct_solve(matrix, solution, right_hand_side, tolerance):
    expected = scipy.sparse.linalg.spsolve(matrix.tocsc(), right_hand_side)
    assert np.linalg.norm(solution - expected) <= tolerance * np.linalg.norm(expected)


@pytest.fixture
def solve(build, run, tmp_path):
    def solve_by_lines(*arguments, ranks):
        options = ["-pc_type", "sheafline", "-solution", tmp_path / "x.mtx", "-ksp_view"]
        result = run(build / "bin/sheaf-solve", *arguments, *options, ranks=ranks)
        iterations = int(re.search(r"after (\d+)", line(result, "stopped")).group(1))
        return read_vector(tmp_path / "x.mtx"), iterations, result.stdout

    return solve_by_lines


@pytest.fixture
def dk01r(shared_data):
    """One line of 129 blocks of 7, with weak couplings to the blocks after next."""
    with lzma.open(shared_data / "matrices/DK01R.mtx.xz") as file:
        return scipy.io.mmread(file)


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=pytest.mark.device), 3])
def test_dk01r_is_one_line(solve, dk01r, tmp_path, ranks):
    options = ["-mat_block_size", 7, *GMRES, "-ksp_rtol", 1e-12]
    solution, iterations, view = solve(write(tmp_path / "A.mtx", dk01r), *options, ranks=ranks)
    assert re.search(r"lines: 1 \(0 periodic.*longest: 129, block size: 7", view)
    assert iterations <= 25
    assert_agrees_with_direct_solve(dk01r, solution, dk01r @ np.ones(903), 1e-5)


def test_the_shuffled_tridiagonal_part_of_dk01r_is_solved_directly(solve, dk01r, tmp_path):
    near = abs(dk01r.row // 7 - dk01r.col // 7) <= 1
    order = (7 * np.random.default_rng(1).permutation(129)[:, None] + np.arange(7)).ravel()
    matrix = scipy.sparse.coo_matrix((dk01r.data[near], (order[dk01r.row[near]], order[dk01r.col[near]])))
    solution, _, _ = solve(write(tmp_path / "A.mtx", matrix), "-mat_block_size", 7, "-ksp_type", "preonly", ranks=2)
    assert_agrees_with_direct_solve(matrix, solution, matrix @ np.ones(903), 1e-8)


@pytest.mark.parametrize(
    ("ranks", "block_size", "relaxation", "most_iterations"),
    [(1, 4, "jacobi", 120), (4, 4, "gauss_seidel", 75), (2, 1, "jacobi", 150)],
)
def test_2dcyl1(solve, shared_data, ranks, block_size, relaxation, most_iterations):
    files = shared_data / "matrices/2dcyl1.petsc", shared_data / "matrices/2dcyl1_b.petsc"
    options = ["-matload_block_size", block_size, *GMRES, "-pc_sheafline_relaxation", relaxation]
    solution, iterations, view = solve(*files, *options, ranks=ranks)
    assert f"block size: {block_size}" in view
    assert iterations <= most_iterations
    assert relative_residual(read_matrix(files[0]), solution, read_binary_vector(files[1])) <= 1.01e-8


@pytest.mark.parametrize(
    "options",
    ["-pc_type sheafline -pc_sheafline_relaxation symmetric", "-pc_type sheafamg -pc_sheafamg_smoother lines"],
)
def test_symmetric_sweeps_suit_cg_on_tucker21935(build, run, unpacked, options):
    result = run(build / "bin/sheaf-solve", unpacked("tucker21935"), "-ksp_type", "cg", *options.split())
    assert "CONVERGED_RTOL" in line(result, "stopped")


@pytest.fixture
def example(build, run):
    def run_example(options, nodes, ranks=1, check=True):
        sheaf = ["-dll_append", build / "lib/libsheaf.so", "-options_file", CONFIGS / "lines.opts"]
        grid = ["-da_grid_x", nodes, "-da_grid_y", nodes]
        program = build / "bin/sheaf-boundary-layer-example"
        return run(program, *sheaf, *grid, *options.split(), ranks=ranks, check=check)

    return run_example


def iterations_of(result):
    return int(re.search(r"^solved after (\d+) iterations", result.stdout, re.MULTILINE).group(1))


@pytest.mark.parametrize(
    ("ranks", "nodes", "components", "options"),
    [
        pytest.param(1, 7, 5, "", marks=pytest.mark.device),
        pytest.param(2, 7, 2, "-dm_mat_type baij -da_processors_y 2", marks=pytest.mark.device),
        (3, 20, 1, "-peclet 0 -aspect 1e6 -ksp_type cg -ksp_pc_side left -pc_sheafline_relaxation symmetric"),
    ],
)
def test_the_example_solves_its_system(example, tmp_path, ranks, nodes, components, options):
    views = "".join(f" -ksp_view_{name} binary:{tmp_path / name}" for name in ("mat", "rhs", "solution"))
    result = example(f"-components {components} -ksp_view {options} {views}", nodes, ranks)
    assert "lines found in the matrix" in result.stdout
    matrix = read_matrix(tmp_path / "mat")
    assert matrix.shape[0] == nodes * nodes * components
    vectors = [read_binary_vector(tmp_path / name) for name in ("solution", "rhs")]
    assert_agrees_with_direct_solve(matrix, *vectors, 1e-6)


def test_in_the_example_found_lines_match_the_grids_and_beat_points(example):
    found = iterations_of(example("", 33, ranks=4))
    assert found <= 1.2 * iterations_of(example("-pc_sheafline_direction y", 33))
    points = example(f"-pc_type sor -ksp_max_it {3 * found // 2}", 33, check=False)
    assert points.returncode == 1
    assert "NOT solved" in points.stdout


def test_in_the_example_lines_smooth_for_multigrid(example):
    smoother = "-mg_levels_ksp_type richardson -mg_levels_pc_type sheafline"
    options = f"-pc_type mg -pc_mg_levels 3 {smoother} -mg_levels_pc_sheafline_relaxation gauss_seidel"
    assert iterations_of(example(options, 33, ranks=2)) <= 7
