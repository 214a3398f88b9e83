"""sheaf-solve with any PETSc, on complex files where that is complex. SciPy checks each solution."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

pytestmark = pytest.mark.any_petsc

ROWS = 30


@pytest.fixture
def unit(build_setting):
    return 1j if build_setting("SHEAF_PETSC_IS_COMPLEX") else 0.5


@pytest.fixture
def solve(build, run, tmp_path):
    def solve(*arguments, ranks=1):
        result = run(build / "bin/sheaf-solve", *arguments, "-solution", tmp_path / "x.mtx", ranks=ranks)
        return result.stdout, scipy.io.mmread(tmp_path / "x.mtx").ravel()

    return solve


def chain(below, diagonal, above):
    return scipy.sparse.diags([below, diagonal, above], [-1, 0, 1], shape=(ROWS, ROWS), format="csr")


def noise(unit):
    return np.array([1, unit]) @ np.random.default_rng(3).standard_normal((2, ROWS))


def assert_solves(matrix, solution, right_hand_side):
    assert np.linalg.norm(right_hand_side - matrix @ solution) <= 1.01e-8 * np.linalg.norm(right_hand_side)


@pytest.mark.parametrize(("symmetry", "ranks"), [("hermitian", 2), ("symmetric", 1), ("general", 3)])
def test_matrix_market(solve, unit, tmp_path, symmetry, ranks):
    matrix = {
        "hermitian": chain(unit, 3, np.conj(unit)),
        "symmetric": chain(unit, 3 + unit, unit),
        "general": chain(unit, 6 * unit, 1),
    }[symmetry]
    scipy.io.mmwrite(tmp_path / "A.mtx", matrix, symmetry=symmetry, precision=17)
    scipy.io.mmwrite(tmp_path / "b.mtx", noise(unit).reshape(-1, 1), precision=17)
    printed, solution = solve(tmp_path / "A.mtx", tmp_path / "b.mtx", ranks=ranks)
    assert_solves(matrix, solution, noise(unit))
    assert ("sheafcg" in printed) == ((matrix != matrix.conj().T).nnz == 0)


def test_folder_of_sparse_dense_and_real_files(solve, unit, tmp_path):
    members = [chain(unit, 6 * unit, 1), chain(unit, 3, np.conj(unit)).toarray(), chain(-1.0, 3, -1)]
    for index, member in enumerate(members):
        scipy.io.mmwrite(tmp_path / f"A_{index}.mtx", member, precision=17)
    printed, solution = solve(tmp_path)
    assert "90 rows" in printed and "3 of 3 within tolerance" in printed
    np.testing.assert_allclose(solution, 1, rtol=1e-6)


def test_petsc_binary(solve, unit, tmp_path):
    matrix = chain(unit, 6 * unit, 1)
    scalar = matrix.dtype.newbyteorder(">")
    parts = [
        np.array([1211216, ROWS, ROWS, matrix.nnz, *np.diff(matrix.indptr), *matrix.indices], ">i8"),
        matrix.data.astype(scalar),
        np.array([1211214, ROWS], ">i8"),
        noise(unit).astype(scalar),
    ]
    (tmp_path / "system").write_bytes(b"".join(part.tobytes() for part in parts))
    assert_solves(matrix, solve(tmp_path / "system")[1], noise(unit))
