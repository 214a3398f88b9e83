"""Runs tests/allocation: lack of memory on one rank, and how memory grows with the problem."""

import os
import re

import pytest

# How many of each scenario's allocations fail, in place of the tests' own samples. With 0 they all do, in turn.
FAULTS = os.environ.get("SHEAF_FAULTS")


@pytest.fixture
def run_tests(run, build):
    def run_filtered(selection, *options, ranks):
        program = build / "bin/sheaf-allocation-tests"
        reporting = ["--gtest_brief=1", "--gtest_color=no"]
        limit = 600 if FAULTS is None else None
        result = run(program, f"--gtest_filter={selection}", *reporting, *options, ranks=ranks, timeout=limit)
        assert re.search(r"\[  PASSED  \] [1-9]", result.stdout), result.stdout

    return run_filtered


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
