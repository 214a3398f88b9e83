"""Runs tests/allocation: lack of memory on one rank, and how memory grows with the problem."""

import os
from functools import partial

import pytest

# How many of each scenario's allocations fail, in place of the tests' own samples. With 0 they all do, in turn.
FAULTS = os.environ.get("SHEAF_FAULTS")


@pytest.fixture
def run_tests(run_googletest):
    return partial(run_googletest, "sheaf-allocation-tests", timeout=600 if FAULTS is None else None)


@pytest.mark.device
@pytest.mark.parametrize(("ranks", "poison", "faults"), [(1, False, 60), (2, True, 10), (3, False, 3)])
def test_a_failed_allocation_is_a_collective_error(run_tests, build_setting, ranks, poison, faults):
    selection = "-*Growth*"
    if build_setting("SHEAF_GPU") == "emulated" and FAULTS is None:
        if ranks != 2:
            pytest.skip("too slow for the emulated GPU, where two ranks stand for all")
        selection, faults = "-*Growth*:*ManyColumns*:*Iterations*:*Amg?*:*standard", 2
    run_tests(selection, "-faults", FAULTS or faults, "-seed", ranks, "-sheaf_poison", int(poison), ranks=ranks)


@pytest.mark.parametrize("ranks", [1, 2])
def test_ten_times_the_rows_take_ten_times_the_memory(run_tests, ranks):
    run_tests("*Growth*", "-sheaf_device", "cpu", "-sheaf_poison", ranks=ranks)
