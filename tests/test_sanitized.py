"""The GoogleTest programs and sheaf-solve in a build with sanitizers, which end a program at their first finding."""

import re

import pytest
from test_plugin import LARGE

pytestmark = pytest.mark.sanitized

# These count billions of entries.
HUGE = "*MoreProductsThanIndex*:*AColumnTimesARow*:*TooManyEntries*"
# PETSc itself leaks when an error unwinds a call, and when its ILU is told to work in place.
LEAKING = "*Error*:*Rejected*:MatrixFactor.InPlace"


@pytest.fixture
def run_checked(build, run, is_sanitized):
    if not is_sanitized:
        pytest.skip("needs the build that scripts/sanitize makes")
    # Some tests ask for more memory than there is.
    environment = {"ASAN_OPTIONS": "allocator_may_return_null=1", "UBSAN_OPTIONS": "print_stacktrace=1"}
    return lambda name, *arguments, ranks=1: (
        run(build / "bin" / name, *arguments, ranks=ranks, timeout=900, env=environment).stdout
    )


@pytest.fixture
def run_suites(run_checked):
    def run_selection(part, selection, *options, ranks=1):
        choices = [f"--gtest_filter={selection}", "--gtest_brief=1", "--gtest_color=no"]
        output = run_checked(f"sheaf-{part}-tests", *choices, *options, ranks=ranks)
        assert re.search(r"\[  PASSED  \] [1-9]", output)
        return output

    return run_selection


def test_the_library(run_suites):
    run_suites("library", f"-{HUGE}")


def test_the_library_on_two_ranks(run_suites):
    run_suites("library", f"Distributed*-{HUGE}", "poison", ranks=2)


def test_the_dense_kernels(run_suites):
    # Equal rows cancel exactly only if the optimiser fuses multiply-adds in SIMD packs, as single numbers do.
    run_suites("dense", "-*ARepeatedRowIsSingularInALoneMember*")


def test_the_plugin(run_suites):
    """Without PETSc's own checks, whose guard bytes would hide a read just past one of its arrays."""
    run_suites("plugin", f"-{LEAKING}")


def test_the_plugin_on_two_ranks_with_petscs_checks(run_suites):
    selection = f"-{LEAKING}:{LARGE}"
    output = run_suites("plugin", selection, "-sheaf_poison", "-malloc_debug", "-malloc_dump", ranks=2)
    assert re.findall(r"^\[ *\d+\] *\d+ bytes.*", output, re.MULTILINE) == []


def test_the_plugin_where_petsc_leaks(run_suites):
    """PETSc lists what it allocates for -malloc_debug, so only other memory can count as leaked."""
    run_suites("plugin", f"{LEAKING}-{HUGE}", "-sheaf_poison", "-malloc_debug", ranks=2)


def test_the_solver_program(run_checked, tmp_path):
    for name in ("A_1.mtx", "A_2.mtx"):
        (tmp_path / name).write_text("%%MatrixMarket matrix array real general\n2 2\n4\n1\n1\n3\n")
    for path in (tmp_path, tmp_path / "A_1.mtx"):
        assert "CONVERGED" in run_checked("sheaf-solve", path, "-members", "-solution", tmp_path / "x", ranks=2)
