"""sheaf-solve from the outside. SciPy checks each written solution against the input."""

import functools
import lzma
import re
import tarfile
from itertools import product

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.sparse.csgraph

TOLERANCE = 1e-8


@pytest.fixture
def solve(build, run):
    def solve(*arguments, ranks=1, status=0):
        result = run(build / "bin/sheaf-solve", *map(str, arguments), ranks=ranks, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        assert "PETSC ERROR" not in result.stdout + result.stderr
        return result

    return solve


@pytest.fixture
def output(tmp_path):
    return tmp_path / "x.mtx"


def line(result, label):
    return re.search(rf"^{label}  +(.*)$", result.stdout, re.MULTILINE).group(1)


def read_vector(path):
    return scipy.io.mmread(path).ravel()


def write(path, values):
    scipy.io.mmwrite(path, values.reshape(-1, 1) if values.ndim == 1 else values, precision=17, symmetry="general")
    return path


def relative_residual(matrix, solution, right_hand_side):
    return np.linalg.norm(right_hand_side - matrix @ solution) / np.linalg.norm(right_hand_side)


def assert_solves(matrix, solution, right_hand_side):
    assert relative_residual(matrix, solution, right_hand_side) <= 1.01 * TOLERANCE


def chain(rows, below=-1.0):
    return scipy.sparse.diags([below, 2.5, -1.0], [-1, 0, 1], shape=(rows, rows), format="csr")


def binary_matrix(matrix, integer=">i4", scalar=">f8"):
    integers = [1211216, *matrix.shape, matrix.nnz, *np.diff(matrix.indptr), *matrix.indices]
    return np.array(integers, dtype=integer).tobytes() + matrix.data.astype(scalar).tobytes()


def binary_vector(values, integer=">i4"):
    return np.array([1211214, len(values)], dtype=integer).tobytes() + values.astype(">f8").tobytes()


def write_batch(folder, matrices):
    """Numbers the files without padding, and scales the members' right-hand sides very differently."""
    folder.mkdir()
    random = np.random.default_rng(3)
    for index, matrix in enumerate(matrices):
        write(folder / f"A_{index}.mtx", matrix)
        write(folder / f"b_{index}.mtx", random.normal(size=matrix.shape[0]) * 10.0**-index)
    return folder


def read_members(folder):
    paths = sorted(folder.glob("A_*.mtx"), key=lambda path: int(path.stem[2:]))
    return [(scipy.io.mmread(path), read_vector(path.with_name("b" + path.name[1:]))) for path in paths]


def residuals_of(members, solution):
    residuals = []
    for matrix, right_hand_side in members:
        part, solution = np.split(solution, [len(right_hand_side)])
        residuals.append(relative_residual(matrix, part, right_hand_side))
    assert len(solution) == 0
    return np.array(residuals)


def member_residuals(folder, solution):
    return residuals_of(read_members(folder), solution)


@pytest.mark.device
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(("below", "method"), [(-1.0, "sheafcg"), (-0.5, "sheafbcgs")])
def test_solves_and_reports_the_true_residual(solve, tmp_path, output, ranks, below, method):
    matrix, right_hand_side = chain(60, below), np.cos(np.arange(60))
    files = write(tmp_path / "A.mtx", matrix), write(tmp_path / "b.mtx", right_hand_side)
    result = solve(*files, "-solution", output, ranks=ranks)
    assert_solves(matrix, read_vector(output), right_hand_side)
    assert f"aijsheaf -ksp_type {method} " in line(result, "solver")
    printed = float(line(result, "true residual").split()[-1])
    expected = relative_residual(matrix, read_vector(output), right_hand_side)
    assert printed == pytest.approx(expected, rel=1e-2, abs=1e-15)


@pytest.mark.parametrize("seed", range(6))
def test_random_systems_with_the_default_right_hand_side(solve, tmp_path, output, seed):
    random = np.random.default_rng(seed)
    rows = random.integers(5, 200)
    matrix = scipy.sparse.random(rows, rows, density=min(1, (seed + 0.5) / rows), random_state=seed)
    matrix = matrix + scipy.sparse.diags(1 + matrix @ np.ones(rows))
    result = solve(write(tmp_path / "A.mtx", matrix), "-solution", output, ranks=1 + seed % 3)
    np.testing.assert_allclose(read_vector(output), 1, atol=1e-5)
    components = scipy.sparse.csgraph.connected_components(matrix)[0]
    assert f" {components} member" in line(result, "matrix")


@pytest.mark.parametrize("below", [-1.0, -0.5])
def test_more_ranks_than_rows(solve, tmp_path, output, below):
    solve(write(tmp_path / "A.mtx", chain(2, below)), "-solution", output, ranks=3)
    np.testing.assert_allclose(read_vector(output), [1, 1])


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_zero_diagonal_gets_a_pivoted_factorisation(solve, build, run, tmp_path, output, ranks):
    mumps = ["-ksp_type", "preonly", "-mat_type", "aij", "-pc_type", "lu", "-pc_factor_mat_solver_type", "mumps"]
    if "mumps" in run(build / "bin/sheaf-solve", write(tmp_path / "A.mtx", chain(3)), *mumps, check=False).stderr:
        pytest.skip("this PETSc has no MUMPS")
    result = solve(
        write(tmp_path / "A.mtx", chain(40, -0.5)[np.roll(np.arange(40), 7)]), "-solution", output, ranks=ranks
    )
    np.testing.assert_allclose(read_vector(output), 1)
    assert "-pc_type lu" in line(result, "solver")


@pytest.mark.parametrize("matrix_type", ["aij", "baij", "sell", "dense"])
def test_options_override_the_defaults(solve, tmp_path, matrix_type):
    options = ["-mat_type", matrix_type, "-ksp_type", "gmres", "-pc_type", "jacobi", "-ksp_rtol", "1e-11"]
    result = solve(write(tmp_path / "A.mtx", chain(50, -0.5)), *options, "-ksp_rtoll", "1", ranks=2)
    assert " ".join(options[1:]) in line(result, "solver")
    assert float(line(result, "true residual").split()[-1]) <= 1e-11
    assert re.findall(r"the option (\S+) was not used", result.stderr) == ["-ksp_rtoll"]


@pytest.mark.parametrize(("ranks", "integer"), [(1, ">i4"), (2, ">i4"), (1, ">i8")])
def test_binary_with_its_right_hand_side_and_info(solve, tmp_path, output, ranks, integer):
    matrix, right_hand_side = chain(30, -0.5), np.arange(30.0)
    path = tmp_path / "system.dat"
    path.write_bytes(binary_matrix(matrix, integer) + binary_vector(right_hand_side, integer))
    (tmp_path / "system.dat.info").write_text("-matload_block_size 3\n-pc_type pbjacobi\n-ksp_type cg\n")
    result = solve(path, "-solution", output, "-ksp_type", "bcgs", "-ksp_view", ranks=ranks)
    assert_solves(matrix, read_vector(output), right_hand_side)
    assert "-ksp_type bcgs -pc_type pbjacobi" in line(result, "solver")
    assert "bs=3" in result.stdout


@pytest.mark.parametrize("matrix_type", ["aij", "dense"])
def test_reads_what_petsc_writes(solve, tmp_path, output, matrix_type):
    matrix, right_hand_side = chain(12, -0.5), np.arange(12.0)
    files = write(tmp_path / "A.mtx", matrix), write(tmp_path / "b.mtx", right_hand_side)
    views = ["-ksp_view_mat", f"binary:{tmp_path}/A.bin:native", "-ksp_view_rhs", f"binary:{tmp_path}/b.bin"]
    solve(*files, "-mat_type", matrix_type, "-ksp_type", "gmres", *views)
    solve(tmp_path / "A.bin", "-rhs", tmp_path / "b.bin", "-solution", output)
    assert_solves(matrix, read_vector(output), right_hand_side)


@pytest.mark.device
@pytest.mark.parametrize("ranks", [1, 3])
def test_folder_is_one_batch_in_natural_order(solve, tmp_path, output, ranks):
    folder = write_batch(tmp_path / "batch", [chain(1 + 3 * index, -0.5) for index in range(12)])
    result = solve(folder, "-solution", output, "-members", ranks=ranks)
    assert member_residuals(folder, read_vector(output)).max() <= 1.01 * TOLERANCE
    assert re.findall(r"solved A_(\d+)\.mtx", result.stdout) == [str(index) for index in range(12)]
    assert line(result, "members").startswith("12 of 12 ")


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_failing_member_is_named_and_spares_the_others(solve, tmp_path, output, ranks):
    singular = scipy.sparse.csr_matrix(np.ones((3, 3)))
    folder = write_batch(tmp_path / "batch", [chain(9, -0.5), singular, chain(7, -0.5)])
    result = solve(folder, "-solution", output, ranks=ranks, status=1)
    assert re.findall(r"FAILED (\S+):", result.stdout) == ["A_1.mtx"]
    assert member_residuals(folder, read_vector(output))[[0, 2]].max() <= 1.01 * TOLERANCE


@pytest.mark.parametrize(
    ("ranks", "method", "preconditioner"),
    [(1, "sheafgmres", "ilu"), (2, "sheafidr", "ilu"), (2, "sheafgmres", "sor"), (1, "sheafidr", "pbjacobi")],
)
def test_other_methods_and_preconditioners(solve, tmp_path, output, ranks, method, preconditioner):
    folder = write_batch(tmp_path / "batch", [chain(4 + 6 * index, -0.5) for index in range(5)])
    options = ["-ksp_type", method, "-pc_type", preconditioner]
    result = solve(folder, *options, "-mat_block_size", 2, "-solution", output, ranks=ranks)
    assert member_residuals(folder, read_vector(output)).max() <= 1.01 * TOLERANCE
    assert " ".join(options) in line(result, "solver")
    assert "by LU" not in result.stdout


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_member_that_lu_solved_is_named(solve, tmp_path, output, ranks):
    """GMRES makes no progress on a cyclic shift of a unit vector until its basis spans the whole space."""
    shift = scipy.sparse.csr_matrix(np.roll(np.eye(12), 1, axis=0))
    folder = write_batch(tmp_path / "batch", [chain(9, -0.5), chain(7, -0.5), shift])
    write(folder / "b_2.mtx", np.eye(12)[0])
    options = ["-ksp_type", "sheafgmres", "-ksp_gmres_restart", 10, "-members"]
    result = solve(folder, *options, "-solution", output, ranks=ranks)
    assert member_residuals(folder, read_vector(output)).max() <= 1.01 * TOLERANCE
    assert line(result, "solved by LU").startswith("1 of 3; the first is A_2.mtx, after DIVERGED_")
    assert re.findall(r"solved (\S+): .* by LU after DIVERGED_", result.stdout) == ["A_2.mtx"]
    assert "FAILED A_2.mtx" in solve(folder, *options, "-ksp_sheaf_fallback", 0, "-ksp_max_it", 200, status=1).stdout


def test_members_are_checked_under_petscs_methods_too(solve, tmp_path, output):
    folder = write_batch(tmp_path / "batch", [chain(40 + index, -0.1 * index) for index in range(8)])
    result = solve(folder, "-ksp_type", "gmres", "-solution", output, "-members", status=1)
    missed = np.flatnonzero(member_residuals(folder, read_vector(output)) > TOLERANCE)
    assert re.findall(r"FAILED A_(\d+)\.mtx", result.stdout) == [str(index) for index in missed]
    assert "a true residual is over the tolerance" in result.stderr


@pytest.mark.parametrize("ranks", [1, 2])
def test_running_out_of_iterations_fails(solve, tmp_path, ranks):
    result = solve(write(tmp_path / "A.mtx", chain(100)), "-ksp_max_it", 2, ranks=ranks, status=1)
    assert line(result, "result") == "FAILED"
    assert line(result, "stopped") == "DIVERGED_ITS after 2 iterations"


@pytest.fixture
def bad_inputs(tmp_path):
    good = binary_matrix(chain(4))
    write(tmp_path / "A.mtx", chain(4))
    write(tmp_path / "wide.mtx", chain(4)[:3])
    write(tmp_path / "nan.mtx", scipy.sparse.diags([1, np.nan]))
    write(tmp_path / "short.mtx", np.ones(3))
    (tmp_path / "cut.bin").write_bytes(good[:-9])
    (tmp_path / "huge.bin").write_bytes(np.array([1211216, *[2_000_000_000] * 3], dtype=">i4").tobytes())
    (tmp_path / "column.bin").write_bytes(good[:32] + (9).to_bytes(4, "big") + good[36:])
    (tmp_path / "complex.bin").write_bytes(binary_matrix(chain(4), scalar=">c16"))
    (tmp_path / "vector.bin").write_bytes(binary_vector(np.ones(4)))
    (tmp_path / "empty").mkdir()
    (write_batch(tmp_path / "no_b", [chain(2)] * 2) / "b_1.mtx").unlink()
    (write_batch(tmp_path / "no_a", [chain(2)] * 2) / "A_1.mtx").unlink()
    return tmp_path


USER_ERRORS = [
    ("", "PATH must come first", 1),
    ("@100%s%n.mtx", "100%s%n.mtx: No such file", 2),
    ("@wide.mtx", "the matrix is 3 x 4; a solve needs a square matrix", 1),
    ("@nan.mtx", "row 2, column 2 (counting from 1) is nan", 1),
    ("@A.mtx @short.mtx", "the vector has length 3, but the matrix has 4 rows", 2),
    ("@A.mtx -rhs", "-rhs needs a file name", 1),
    ("@A.mtx -solution @nowhere/x.mtx", "its folder does not exist", 1),
    ("@A.mtx -solution @A.mtx", "it is one of the input files", 1),
    ("@A.mtx -mat_block_size 3", "the block size 3 does not divide the 4 rows", 2),
    ("@A.mtx -ksp_type nonesuch", "nonesuch", 2),
    ("@A.mtx -ksp_rtol tight", "tight", 1),
    ("@A.mtx -options_file @absent.txt", "absent.txt", 1),
    ("@A.mtx -options_file @absent.txt", "absent.txt", 2),
    ("@cut.bin", "the file is truncated", 2),
    ("@huge.bin", "huge.bin: byte 16: the header announces", 1),
    ("@column.bin", "the column index 9 is outside 0 to 3", 1),
    ("@complex.bin", "the values are complex", 1),
    ("@vector.bin", "is not a matrix", 1),
    ("@empty", "the folder has no A_*.mtx files", 1),
    ("@no_b", "its right-hand side b_1.mtx is missing", 2),
    ("@no_a", "its matrix A_1.mtx is missing", 1),
]


@pytest.mark.parametrize(("arguments", "message", "ranks"), USER_ERRORS)
def test_user_errors_get_one_message(solve, bad_inputs, arguments, message, ranks):
    words = [word.replace("@", f"{bad_inputs}/") for word in arguments.split()]
    result = solve(*words, ranks=ranks, status=2)
    (shown,) = re.findall(r"^sheaf-solve: .*", result.stderr, re.MULTILINE)
    assert message in shown


def test_help(solve):
    assert "-solution FILE" in solve("--help").stdout


PELE = {"lidryer": 99, "drm19": 67, "gri30": 90, "isooctane": 72}


@pytest.fixture(scope="module")
def pele(shared_data, tmp_path_factory):
    @functools.cache
    def unpack(name):
        parent = tmp_path_factory.mktemp("pele")
        with tarfile.open(shared_data / f"batches/pele_{name}.tar.xz") as archive:
            archive.extractall(parent)
        folder = parent / f"pele_{name}"
        return folder, read_members(folder)

    return unpack


def pele_cases():
    """Every batch by every method. None is the tool's own choice."""
    for index, (name, suffix, method) in enumerate(product(PELE, ["_scaled", ""], [None, "sheafgmres", "sheafidr"])):
        on_every_back_end = (suffix and not method) or name == "lidryer"
        yield pytest.param(name, suffix, method, 1 + index // 2 % 2, marks=[pytest.mark.device] * on_every_back_end)


@pytest.mark.parametrize(("name", "suffix", "method", "ranks"), list(pele_cases()))
def test_pele_batches(solve, pele, output, name, suffix, method, ranks):
    folder, members = pele(name + suffix)
    result = solve(folder, "-solution", output, *(["-ksp_type", method] if method else []), ranks=ranks)
    residuals = residuals_of(members, read_vector(output))
    assert len(residuals) == PELE[name]
    assert residuals.max() <= 1.01 * TOLERANCE
    assert f"-ksp_type {method or 'sheafbcgs'} -pc_type jacobi" in line(result, "solver")


@pytest.mark.parametrize("name", ["1138_bus", "bcsstk14", "BentPipe2D100", "DK01R", "sherman3"])
def test_published_matrices_solve_by_default(solve, shared_data, tmp_path, output, name):
    path = tmp_path / "A.mtx"
    path.write_bytes(lzma.decompress((shared_data / f"matrices/{name}.mtx.xz").read_bytes()))
    solve(path, "-solution", output, ranks=2)
    matrix = scipy.io.mmread(path)
    assert_solves(matrix, read_vector(output), matrix @ np.ones(matrix.shape[0]))


@pytest.mark.parametrize(("method", "ranks"), [("preonly", 1), ("sheafbcgs", 3)])
def test_lines_of_blocks_are_counted_and_a_singular_one_is_named(solve, tmp_path, output, method, ranks):
    block = np.random.default_rng(5).uniform(0.5, 1, (3, 3)) + 2 * np.eye(3)
    matrix = scipy.sparse.block_diag([scipy.sparse.kron(chain(rows), block) for rows in (7, 4)], format="lil")
    options = ["-mat_block_size", 3, "-ksp_type", method, "-pc_type", "sheafline", "-pc_sheafline_length", 7]
    result = solve(write(tmp_path / "A.mtx", matrix), *options, "-solution", output, ranks=ranks)
    assert line(result, "lines") == "2, 0 periodic; the longest has 7 blocks of size 3"
    assert np.allclose(read_vector(output), 1, rtol=0, atol=1e-12)
    matrix[25, :] = 0
    result = solve(write(tmp_path / "A.mtx", matrix), *options, ranks=ranks, status=1)
    assert "line 1 has a singular or non-finite block at block row 8 (rows 24 to 26)" in result.stderr


@pytest.mark.parametrize(
    ("pc", "method", "ranks"), [("sheafsor", "sheafbcgs", 2), ("sheafilu", "gmres", 1), ("sheafamg", "gmres", 1)]
)
def test_a_smoother_names_the_row_that_it_cannot_use(solve, tmp_path, pc, method, ranks):
    matrix = scipy.sparse.lil_matrix(chain(12))
    matrix[9, 8:10] = 0
    options = ["-ksp_type", method, "-pc_type", pc, "-ksp_sheaf_fallback", 0, "-pc_sheafamg_coarse_rows", 1]
    result = solve(write(tmp_path / "A.mtx", matrix), *options, ranks=ranks, status=1)
    assert "row 9" in result.stderr


def test_published_binary_keeps_its_block_size(solve, shared_data):
    files = shared_data / "matrices/2dcyl1.petsc", shared_data / "matrices/2dcyl1_b.petsc"
    assert "bs=4" in solve(*files, "-ksp_view", ranks=2).stdout
