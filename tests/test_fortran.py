"""The Fortran module: that it has all of petscsheaf.h, its calls, and its example against SciPy."""

import re
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg

ROOT = Path(__file__).resolve().parent.parent
HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "plugin/petscsheaf.h").read_text(), flags=re.DOTALL)
MODULE = (ROOT / "fortran/petscsheaf.F90").read_text()

pytestmark = pytest.mark.any_petsc


@pytest.fixture
def programs(build):
    if not (build / "lib/libsheaf_fortran.so").exists():
        pytest.skip("this build has no Fortran module")
    return build / "bin"


def test_the_module_has_every_call_name_and_enumeration_of_the_header():
    calls = re.findall(r"PETSC_EXTERN PetscErrorCode (\w+)", HEADER)
    made_by_macros = re.findall(r'^  [A-Z_]+\((\w+), "\1"', MODULE, re.MULTILINE)
    assert sorted(made_by_macros + re.findall(r"subroutine (\w*Sheaf\w*)", MODULE)) == sorted(calls)
    assert set(re.findall(r'(\w+) = "(\w+)"', MODULE)) == set(re.findall(r'#define (\w+) "(\w+)"', HEADER))
    enumerations = [re.findall(r"\w+", names) for names in re.findall(r"enumerator ::(.*?)end", MODULE, re.DOTALL)]
    assert enumerations == [re.findall(r"\w+", names) for names in re.findall(r"enum \{([^}]*)", HEADER)]


def test_the_setters_take_the_headers_types():
    for name, owner, setting in re.findall(r"(\w+Set\w+)\((KSP|PC) \w+, (\w+) \w+\);", HEADER):
        assert f'"{name}", {owner}, {setting if setting.startswith("Petsc") else "PetscEnum"})' in MODULE


@pytest.mark.parametrize("ranks", [1, 3])
def test_each_form_of_call(build, programs, run, ranks):
    options = ["-dll_append", build / "lib/libsheaf.so", "-sheaf_poison"]
    output = run(programs / "sheaf-fortran-tests", *options, ranks=ranks).stdout
    for setting in "restart: 7", "omega 0.75", "backward":
        assert setting in output


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=pytest.mark.device), 2])
def test_the_example(programs, run, ranks):
    output = run(programs / "sheaf-fortran-example", "-ksp_rtol", 1e-10, ranks=ranks).stdout
    rods = np.array(sorted(re.findall(r"rod (\d): reason 2, (\d+) iterations, residual (\S+)", output)), float)
    assert rods[:, 0].tolist() == list(range(1, 4 * ranks + 1))
    assert rods[0, 1] < rods[-1, 1] <= 25
    assert (rods[:, 2] <= 1e-10 * np.sqrt(50)).all()
    last_rod = np.array([[-1], [2 + 1 / ranks], [-1]]).repeat(50, axis=1)
    hottest = scipy.linalg.solve_banded((1, 1), last_rod, np.ones(50)).max()
    assert float(re.search(r"highest temperature (\S+)", output)[1]) == pytest.approx(hottest, abs=1e-6)


def test_the_example_names_a_failure(programs, run):
    result = run(programs / "sheaf-fortran-example", "-ksp_max_it", 2, check=False)
    assert result.returncode == 1
    assert "member 0 (50 rows from row 0), which reached the iteration limit" in result.stdout
