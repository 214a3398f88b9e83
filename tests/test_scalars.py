"""Runs tests/scalars, which serves a PETSc with complex numbers or 64-bit indices."""

from functools import partial

import pytest

pytestmark = pytest.mark.any_petsc

# Its vectors have a billion entries, which take no memory only while nothing copies them.
WIDE = "ScalarWide*"


@pytest.fixture
def run_tests(run_googletest, build_setting):
    if build_setting("SHEAF_PETSC_IS_PLAIN") != "0":
        pytest.skip("needs a PETSc with complex numbers or 64-bit indices")
    return partial(run_googletest, "sheaf-scalar-tests")


@pytest.mark.device
@pytest.mark.parametrize(("ranks", "poison"), [(1, False), (1, True), (2, True), (3, False)])
def test_on_the_default_device(run_tests, ranks, poison):
    run_tests(f"-{WIDE}", "-sheaf_poison", int(poison), ranks=ranks)


def test_global_columns_beyond_32_bits(run_tests):
    run_tests(f"{WIDE}:*TooManyColumns*:ScalarBatch.Converts*", "-sheaf_device", "cpu", ranks=3)
