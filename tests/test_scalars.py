"""Runs tests/scalars, which serves a PETSc with complex numbers or 64-bit indices."""

import re

import pytest

pytestmark = pytest.mark.any_petsc

# Its vectors have a billion entries, which take no memory only while nothing copies them.
WIDE = "ScalarWide*"


@pytest.fixture
def run_tests(run, build, build_setting):
    if build_setting("SHEAF_PETSC_IS_PLAIN") != "0":
        pytest.skip("needs a PETSc with complex numbers or 64-bit indices")

    def run_filtered(selection, *options, ranks):
        program = build / "bin/sheaf-scalar-tests"
        reporting = ["--gtest_brief=1", "--gtest_color=no"]
        result = run(program, f"--gtest_filter={selection}", *reporting, *options, ranks=ranks, timeout=600)
        assert re.search(r"\[  PASSED  \] [1-9]", result.stdout), result.stdout

    return run_filtered


@pytest.mark.device
@pytest.mark.parametrize(("ranks", "poison"), [(1, False), (1, True), (2, True), (3, False)])
def test_on_the_default_device(run_tests, ranks, poison):
    run_tests(f"-{WIDE}", "-sheaf_poison", int(poison), ranks=ranks)


def test_global_columns_beyond_32_bits(run_tests):
    run_tests(f"{WIDE}:*TooManyColumns*:ScalarBatch.Converts*", "-sheaf_device", "cpu", ranks=3)
