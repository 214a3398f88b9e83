"""Direct solves: the test programs on several ranks, and sheaflu through sheaf-solve, checked by SciPy."""

import re
import tarfile

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
from conftest import ROOT
from test_solve_tool import chain, line, member_residuals, read_vector, write_batch

DIRECT = ["-options_file", ROOT / "configs/batch-direct.opts"]
EPSILON = np.finfo(float).eps


@pytest.mark.device
@pytest.mark.parametrize("ranks", [2, 4])
def test_the_library_across_ranks(build, run, ranks):
    chosen = "--gtest_filter=Direct*:*/Direct*-*EverySize*:*Large*:*Workspace*:*MemberCounts*:*Choice*"
    result = run(build / "bin/sheaf-library-tests", chosen, "--gtest_brief=1", "poison", ranks=ranks, timeout=600)
    assert len(re.findall(r"PASSED.*[1-9]\d+ tests", result.stdout)) == ranks


@pytest.mark.device
@pytest.mark.parametrize(("ranks", "poison"), [(1, False), (2, True), (4, True)])
def test_through_petsc(build, run, ranks, poison):
    chosen = "--gtest_filter=Direct*" + ("" if ranks == 1 else "-DirectCycles*")
    options = ["--gtest_brief=1", "-sheaf_poison", int(poison)]
    result = run(build / "bin/sheaf-plugin-tests", chosen, *options, ranks=ranks, timeout=600)
    assert re.search(r"PASSED.*[1-9]\d+ tests", result.stdout)


@pytest.fixture
def solve(build, run, tmp_path):
    def solve_directly(path, *options, status=0, **settings):
        program = build / "bin/sheaf-solve"
        result = run(program, path, *DIRECT, "-solution", tmp_path / "x.mtx", *options, check=False, **settings)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return solve_directly


@pytest.fixture(scope="module", params=["lidryer", "drm19", "gri30", "isooctane"])
def mechanism(request):
    return request.param


@pytest.fixture(scope="module", params=["", "_scaled"], ids=["unscaled", "scaled"])
def pele(request, mechanism, shared_data, tmp_path_factory):
    name = f"pele_{mechanism}{request.param}"
    parent = tmp_path_factory.mktemp("pele")
    with tarfile.open(shared_data / f"batches/{name}.tar.xz") as archive:
        archive.extractall(parent)
    paths = sorted((parent / name).glob("A_*.mtx"))
    members = [(scipy.io.mmread(path).toarray(), read_vector(path.with_name("b" + path.name[1:]))) for path in paths]
    return parent / name, members


def backward_errors(matrix, solution, right_hand_side):
    """Normwise and componentwise, in units of rounding."""
    residual = np.abs(right_hand_side - matrix.astype(np.longdouble) @ solution)
    terms = np.abs(matrix) @ np.abs(solution) + np.abs(right_hand_side)
    normwise = residual.sum() / (np.linalg.norm(matrix, 1) * np.abs(solution).sum())
    return np.array([normwise, (residual / np.maximum(terms, np.finfo(float).tiny)).max()]) / EPSILON


@pytest.mark.device
@pytest.mark.parametrize(("storage", "ranks"), [("auto", 2), ("dense", 1), ("band", 1), ("sparse", 1)])
def test_pele_batches_are_as_accurate_as_lapack(solve, build_setting, pele, tmp_path, storage, ranks):
    folder, members = pele
    if build_setting("SHEAF_GPU") == "emulated" and "lidryer" not in folder.name:
        pytest.skip("too large for the emulated GPU")
    result = solve(folder, "-pc_sheaflu_storage", storage, ranks=ranks)
    assert line(result, "members").startswith(f"{len(members)} of {len(members)} ")
    solutions = np.split(read_vector(tmp_path / "x.mtx"), len(members))
    own = np.max([backward_errors(a, x, b) for (a, b), x in zip(members, solutions, strict=True)], axis=0)
    lapack = [backward_errors(a, scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b), b) for a, b in members]
    assert own[0] < 30
    assert own[1] < 30 * np.max(lapack, axis=0)[1]


@pytest.mark.device
@pytest.mark.parametrize("method", ["preonly", "sheafbcgs"])
def test_a_singular_member_is_named_and_the_others_are_written(solve, tmp_path, method):
    folder = write_batch(tmp_path / "batch", [chain(5), chain(9), scipy.sparse.csr_matrix(np.ones((2, 2))), chain(4)])
    result = solve(folder, "-ksp_type", method, ranks=2, status=1)
    assert line(result, "members").startswith("3 of 4 ")
    assert line(result, "factors").endswith(" 1 failed")
    assert re.findall(r"FAILED (\S+):", result.stdout) == ["A_2.mtx"]
    assert ("SINGULAR" in result.stdout) == (method == "preonly")
    assert "member 2 (2 rows from row 14), which is singular" in result.stderr
    assert np.delete(member_residuals(folder, read_vector(tmp_path / "x.mtx")), 2).max() < 1e-14


@pytest.fixture
def batch(tmp_path):
    return write_batch(tmp_path / "batch", [chain(5), chain(9), chain(5)])


def test_help_lists_every_option(solve, batch):
    output = solve(batch, "-help").stdout
    for name in ("storage", "factorization", "pivot", "equilibrate", "ordering"):
        assert re.search(rf"^ *-pc_sheaflu_{name}\b", output, re.MULTILINE)
    assert re.search(r"^ *-sheaf_tuning\b", output, re.MULTILINE)


@pytest.mark.device
def test_tuning_tables_are_loaded_or_refused_with_the_cause(solve, batch, tmp_path):
    table = tmp_path / "table"

    def refusal(ranks=1):
        return solve(batch, "-sheaf_tuning", table, status=2, ranks=ranks).stderr

    assert f"{table}: the tuning table cannot be read" in refusal()
    table.write_text("format 1\ndevice abacus\nlu double 8 one two\n")
    assert f"{table}:3: " in refusal(ranks=2)
    table.write_text("format 1\ndevice abacus\n")
    model = re.search(r"for 'abacus', but the device is '(.*)'", refusal()).group(1)
    table.write_text(f"format 1\ndevice {model}\nlu double 16 1 32 4\n")
    solve(batch, "-sheaf_tuning", table)
    assert member_residuals(batch, read_vector(tmp_path / "x.mtx")).max() < 1e-14
