"""The Python package against NumPy and SciPy. tests/test_petsc4py.py runs these on each rank, with its own numbers."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
import sheaf
from numpy.testing import assert_allclose, assert_array_equal
from petsc4py import PETSc
from sheaf import Batch, Reason, Solver

RANK, RANKS = PETSc.COMM_WORLD.rank, PETSc.COMM_WORLD.size
IS_LAST = RANK == RANKS - 1
IS_COMPLEX = np.dtype(PETSc.ScalarType).kind == "c"
KRYLOV = ["cg", "bcgs", "gmres", "idr"]
each_method = pytest.mark.parametrize("method", ["lu", *KRYLOV])
each_kind = pytest.mark.parametrize("method", ["lu", "bcgs"])


@pytest.fixture
def random():
    generator = np.random.default_rng(RANK)

    def numbers(*shape):
        real, imaginary = generator.uniform(-1, 1, (2, *shape))
        return real + 1j * imaginary if IS_COMPLEX else real

    return numbers


@pytest.fixture
def systems(random):
    def systems(count, rows, method="lu"):
        a = random(count, rows, rows)
        if method == "cg":
            a = a @ a.conj().transpose(0, 2, 1)
        return a + 2 * rows * np.eye(rows), random(count, rows)

    return systems


def exact(a, b):
    return np.linalg.solve(a, b[..., None])[..., 0]


def residuals(a, b, x):
    return np.linalg.norm(b - (a @ x[..., None])[..., 0], axis=-1)


def check(result, a, b):
    assert result.success and result.converged.all()
    assert_allclose(result.x, exact(a, b), atol=1e-7)


def sparse_member(random, rows):
    offsets = [offset for offset in (-3, -1, 1, rows // 2 + 2) if abs(offset) < rows]
    diagonals = [8 + random(rows), *(random(rows - abs(offset)) for offset in offsets)]
    return scipy.sparse.diags(diagonals, [0, *offsets], (rows, rows), format="csr")


@each_method
def test_each_member_has_its_result_and_takes_new_values(systems, method):
    a, b = systems(37 + RANK, 9, method)
    with Batch.from_dense(a) as batch, Solver(batch, method, rtol=1e-9) as solver:
        first = solver.solve(b)
        changed = systems(len(batch), 9, method)[0]
        batch.set_values(changed)
        second = solver.solve(b)
    for result, matrices in (first, a), (second, changed):
        check(result, matrices, b)
        assert_allclose(result.residual, residuals(matrices, b, result.x), atol=1e-13)
        assert ((result.iterations == 0) == (method == "lu")).all()
    assert len(first) == len(list(first)) == len(a)
    assert_array_equal(first[-2].x, first.x[-2])
    assert first[-2][1:] == (Reason.CONVERGED_RTOL, first.iterations[-2], first.residual[-2])
    with pytest.raises(IndexError):
        first[len(a)]


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
        lambda array: array[::-1],
        lambda array: np.broadcast_to(array[0], array.shape),
        lambda array: np.swapaxes(np.swapaxes(array, -1, -2).copy(), -1, -2),
        lambda array: array.real.astype(np.float32),
        lambda array: (10 * array.real).astype(int),
        lambda array: array.astype(array.dtype.newbyteorder()),
    ],
)
def test_any_strides_and_any_real_type(systems, disguise):
    a, b = map(disguise, systems(5, 4))
    a.flags.writeable = b.flags.writeable = False
    check(sheaf.solve(a, b), a.astype(PETSc.ScalarType), b)


@each_kind
def test_bands_are_as_scipy_has_them(random, method):
    diagonals, b = random(6, 4, 20), random(6, 20)
    diagonals[:, 1] += 8
    expected = [scipy.linalg.solve_banded((2, 1), *member) for member in zip(diagonals, b, strict=True)]
    diagonals[:, 0, 0] = diagonals[:, 3, -2:] = np.nan
    assert_allclose(Solver(Batch.from_band(diagonals, 2, 1), method).solve(b).x, expected, atol=1e-7)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_one_pattern_takes_values_in_its_own_order(random, form):
    pattern, b = sparse_member(random, 12).asformat(form), random(5, 12)
    batch = Batch.from_pattern(pattern, np.zeros((5, pattern.nnz)))
    values = pattern.data * (1 + random(5, pattern.nnz) / 4)
    batch.set_values(values)
    dense = []
    for pattern.data in values:
        dense.append(pattern.toarray())
    check(Solver(batch, "gmres", preconditioner="ilu").solve(b), np.array(dense), b)


@each_kind
def test_shuffled_and_repeated_columns_are_summed(random, method):
    starts, columns, values = [0, 3, 5, 7], np.array([2, 0, 0, 1, 1, 2, 0], np.uint8), 3 + random(4, 7)
    values[:, [0, 6]] /= 8
    members = [scipy.sparse.csr_matrix((row, columns, starts)) for row in values]
    dense, b = np.array([member.toarray() for member in members]), random(4, 3)
    check(Solver(Batch.from_pattern((starts, columns), values), method).solve(b), dense, b)
    assert_allclose(sheaf.solve(members, b.ravel(), method).x, exact(dense, b).ravel(), atol=1e-7)
    assert_array_equal(members[0].indices, columns)


@each_kind
def test_sizes_and_patterns_may_differ(random, systems, method):
    members = [sparse_member(random, rows) for rows in (1, 31, 32, 32, 33, 1025 if RANK == 0 else 2)]
    members[1:1] = [members[1].tocoo(), members[2].T, members[4].tolil(), systems(1, 5)[0][0]]
    b = [random(member.shape[0]) for member in members]
    with Batch.from_list(members) as batch, Solver(batch, method) as solver:
        for scale in 1, 3:
            batch.set_values(scale * member for member in members)
            result = solver.solve(b)
            assert result.success and result.x.shape == batch.vector_shape
            for member, part, solved in zip(members, b, result, strict=True):
                assert_allclose(scale * member @ solved.x, part, atol=1e-6)
        with pytest.raises(ValueError, match="member 6 has another pattern"):
            batch.set_values([*members[:6], members[6].T, *members[7:]])
        with pytest.raises(ValueError, match="has 10 members, not 9"):
            batch.set_values(members[1:])
        with pytest.raises(ValueError, match="an array for each member"):
            solver.solve(b[::-1])
        assert_array_equal(solver.solve(np.concatenate(b)).x, result.x)


@each_kind
@pytest.mark.parametrize("count", [0, 1, 65_535, 65_537])
def test_any_number_of_members(systems, method, count):
    a, b = systems(count if RANK == 0 else 0, 2)
    result = sheaf.solve(a, b, method)
    assert result.reason.shape == (len(a),)
    check(result, a, b)


@each_kind
def test_empty_batches_of_the_other_forms(method):
    assert len(sheaf.solve([], [], method)) == 0
    batch = Batch.from_pattern(scipy.sparse.eye(3, format="csr"), np.empty((0, 3)))
    assert Solver(batch, method).solve(np.empty((2, 0, 3))).reason.shape == (2, 0)


@each_kind
@pytest.mark.parametrize(("count", "sides"), [(1, 2000), (3, 2), (3, 0)])
def test_many_right_hand_sides(random, systems, method, count, sides):
    a, b = systems(count, 6)[0], random(sides, count, 6)
    solver = Solver(Batch.from_dense(a), method)
    result = solver.solve(b)
    check(result, a, b)
    assert_allclose(result.residual, residuals(a, b, result.x), atol=1e-13)
    assert_array_equal(result[-1].x, result.x[:, -1])
    assert not solver.solve(b, guess=result.x).iterations.any()


@each_method
def test_scales_do_not_matter(systems, method):
    a, b = systems(13, 7, method)
    scales = np.logspace(-12, 0, 13)[:, None]
    expected = exact(a, b)
    a[3] *= 1e-20
    b[3] *= 1e-20
    result = sheaf.solve(a, b * scales, method)
    assert result.success
    assert_allclose(result.x / scales, expected, atol=1e-7)


@each_method
def test_extreme_right_hand_sides_never_converge_falsely(systems, method):
    (a, b), scales = systems(3, 7, method), np.array([[1e-170], [1], [1e170]])
    result = sheaf.solve(a, b * scales, method)
    assert result.converged[1]
    assert_allclose((result.x / scales)[result.converged], exact(a, b)[result.converged], atol=1e-7)


@pytest.mark.parametrize(("method", "is_checked"), [("lu", True), ("lu", False), ("bcgs", True)])
@pytest.mark.parametrize("fault", ["nan", "inf", "first column", "last column"])
def test_one_bad_member_fails_alone(systems, method, is_checked, fault):
    a, b = systems(2000, 4)
    healthy = sheaf.solve(a, b, method, check=is_checked)
    bad = np.arange(2000) == (1234 if IS_LAST else -1)
    a[bad, :, -1 if fault == "last column" else 0] = 0 if "column" in fault else float(fault)
    result = sheaf.solve(a, b, method, check=is_checked)
    assert healthy.success and not result.success
    assert_array_equal(result.converged, ~bad)
    assert_array_equal(result.x[~bad], healthy.x[~bad])
    assert method != "lu" or (result.reason[bad] == Reason.DIVERGED_PC_FAILED).all()
    assert np.isnan(healthy.residual).all() != is_checked


def test_lu_is_held_to_the_tolerance():
    a = np.array([[[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.7, 0.8, 0.9 + 1e-15]], np.eye(3), np.eye(3), np.zeros((3, 3))])
    result = sheaf.solve(a, [[1, 0, 0], [1, 2, 3], [np.nan, 0, 0], [0, 0, 0]])
    assert [member.reason.name for member in result][::2] == ["DIVERGED_BREAKDOWN", "DIVERGED_NANORINF"]
    assert result.converged.tolist() == [False, True, False, True]
    assert abs(result.x[0, 0]) > 1e12 and not result.x[3].any()


@pytest.mark.parametrize("is_checked", [True, False])
def test_lu_names_a_singular_member_in_every_solve_and_side(is_checked):
    solver = Solver(Batch.from_dense([np.eye(2), np.ones((2, 2))]), check=is_checked)
    for shape in (2, 2), (3, 2, 2), (2, 2), (3, 2, 2):
        result = solver.solve(np.ones(shape))
        assert not result.success and result.converged[..., 0].all()
        assert (result.reason[..., 1] == Reason.DIVERGED_PC_FAILED).all()


@each_kind
def test_members_without_entries_fail(method):
    result = sheaf.solve([scipy.sparse.csr_matrix((2, 2)), np.eye(2)], np.ones(4), method)
    assert result.converged.tolist() == [False, True]


@pytest.mark.parametrize("method", KRYLOV)
def test_zeros_exact_guesses_and_the_identity(systems, method):
    a, b = systems(3, 5, method)
    a[2], b[0] = np.eye(5), 0
    guess = exact(a, b) * [[0], [1], [0]] + [[1], [0], [0]]
    result = Solver(Batch.from_dense(a), method, preconditioner="none").solve(b, guess)
    assert result.success and result.iterations.tolist() == [0, 0, 1]
    assert_array_equal(result.x[:2], [np.zeros(5), guess[1]])
    assert (guess[0] == 1).all()


def test_breakdown_indefiniteness_and_the_iteration_limit(systems):
    assert_allclose(sheaf.solve([[[0, 1], [-1, 0]]], [[1, 0]], "bcgs").x, [0, 1], atol=1e-14)
    indefinite = sheaf.solve([np.diag([1, -1])], [[1, 1]], "cg", preconditioner="none")
    assert indefinite[0].reason is Reason.DIVERGED_INDEFINITE_MAT
    a, b = systems(2, 20)
    a[0] = np.eye(20)
    limited = sheaf.solve(a, b, "gmres", max_it=2)
    assert limited.converged[0] and limited[1][1:3] == (Reason.DIVERGED_ITS, 2)


def test_lu_pivots_unless_options_say_otherwise():
    a, b = np.array([[[0, 1], [1, 0]], [[1e-13, 1], [1, 1]]]), np.array([[1.0, 2], [1, 2]])
    options = PETSc.Options()
    options["mine_pc_sheaflu_pivot"], options["mine_pc_sheaflu_storage"] = False, "dense"
    for members in a, list(map(scipy.sparse.csr_matrix, a)):
        assert_allclose(sheaf.solve(members, b if members is a else list(b)).x.ravel(), exact(a, b).ravel(), rtol=1e-15)
    assert (sheaf.solve(a, b, prefix="mine_").reason == Reason.DIVERGED_PC_FAILED).all()


def test_a_rank_may_solve_alone_and_petsc4py_may_use_the_matrix(systems):
    a, b = systems(4, 3)
    if IS_LAST:
        with Batch.from_dense(a, comm=PETSc.COMM_SELF) as batch:
            check(Solver(batch).solve(b), a, b)
            x = batch.mat.createVecRight()
            x.setArray(exact(a, b).ravel())
            assert_allclose((batch.mat * x).getArray(readonly=True), b.ravel(), atol=1e-13)


EYE, ONES = np.eye(2)[None], np.ones((1, 2))
FAULTS = [
    (lambda bad: Batch.from_dense(EYE[0] if bad else EYE), ValueError, r"\(members, rows, rows\), not \(2, 2\)"),
    (lambda bad: Batch.from_dense(EYE[:, bad:]), ValueError, r"not \(1, 1, 2\)"),
    (lambda bad: Batch.from_dense(EYE[:, 2 * bad :, 2 * bad :]), ValueError, "member 0 has no rows"),
    (lambda bad: Batch.from_dense(EYE.astype(str) if bad else EYE), TypeError, "cannot be of type <U"),
    (lambda bad: Batch.from_band(EYE, 1 + bad, -bad), ValueError, "cannot be negative"),
    (lambda bad: Batch.from_band(EYE, 1, bad), ValueError, r"\(members, 3, rows\)"),
    (lambda bad: Batch.from_pattern(([0, 1, 2], [0, 1 + bad]), ONES), ValueError, "cannot have column 2"),
    (lambda bad: Batch.from_pattern(([0, 1, 2], [-bad, 1]), ONES), ValueError, "cannot have column -1"),
    (lambda bad: Batch.from_pattern(([0, 1, 2 + bad], [0, 1]), ONES), ValueError, "must rise from 0 to 2"),
    (lambda bad: Batch.from_pattern(([0, 1 + 2 * bad, 2], [0, 1]), ONES), ValueError, "must rise from 0 to 2"),
    (lambda bad: Batch.from_pattern(([0, 1, 2], [0, 0.5 if bad else 1]), ONES), TypeError, "integers"),
    (lambda bad: Batch.from_pattern(([0, 1, 2], [0, 1]), ONES[:, bad:]), ValueError, r"\(members, 2\)"),
    (lambda bad: Batch.from_pattern(scipy.sparse.eye(2, format="dia" if bad else "csr"), ONES), TypeError, "CSR, CSC"),
    (lambda bad: Batch.from_list([EYE[0], scipy.sparse.eye(2, 2 + bad)]), ValueError, "member 1 must be square"),
    (lambda bad: Batch.from_list(scipy.sparse.eye(2) if bad else []), TypeError, "must be a list"),
    (lambda bad: Batch.from_dense(EYE).set_values(EYE[bad:]), ValueError, r"must have the shape \(1, 2, 2\)"),
    (lambda bad: sheaf.solve(EYE, ONES.T if bad else ONES), ValueError, r"b must have the shape \(1, 2\)"),
    (lambda bad: sheaf.solve(EYE, ONES, "qr" if bad else "lu"), ValueError, "one of lu, cg"),
    (lambda bad: sheaf.solve(EYE, ONES, rtol=np.nan if bad else 0.1), ValueError, "rtol=nan"),
    (lambda bad: Solver(Batch.from_dense(EYE)).solve(ONES, ONES[None] if bad else ONES), ValueError, "guess must"),
]
if not IS_COMPLEX:
    FAULTS.append((lambda bad: sheaf.solve(EYE, 1j * ONES if bad else ONES), TypeError, "complex128"))


@pytest.mark.parametrize(("attempt", "error", "words"), FAULTS)
def test_bad_input_on_one_rank_is_refused_on_all(attempt, error, words):
    with pytest.raises(error if IS_LAST else ValueError, match=words if IS_LAST else f"rank {RANKS - 1} was refused"):
        attempt(int(IS_LAST))


def test_errors_of_petsc_of_closed_objects_and_of_ranks_that_disagree():
    with pytest.raises(PETSc.Error, match="nonesuch"):
        sheaf.solve(EYE, ONES, "cg", preconditioner="nonesuch")
    with Batch.from_dense(EYE) as batch, Solver(batch, "cg") as solver:
        for arguments in [(ONES[None] if IS_LAST else ONES,), (ONES, ONES if IS_LAST else None)] * (RANKS > 1):
            with pytest.raises(ValueError, match="all ranks must"):
                solver.solve(*arguments)
    for attempt in lambda: solver.solve(ONES), lambda: batch.set_values(EYE), lambda: Solver(batch):
        with pytest.raises(ValueError, match="is closed"):
            attempt()


def test_one_plugin_is_loaded(tmp_path):
    assert sheaf.load(sheaf.load()).name.startswith("libsheaf.so")
    assert sheaf.device()
    with pytest.raises(sheaf.LoadError, match="loaded already"):
        sheaf.load(tmp_path / "libsheaf.so")
