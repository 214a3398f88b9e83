"""Runs tests/allocation: lack of memory on one rank, and how memory grows with the problem."""

import os
import re

import pytest

# Of each scenario. With 0 every allocation fails in turn.
FAULTS = int(os.environ.get("SHEAF_FAULTS", "12"))


@pytest.fixture
def run_tests(run, build):
    def run_filtered(selection, *options, ranks):
        program = build / "bin/sheaf-allocation-tests"
        reporting = ["--gtest_brief=1", "--gtest_color=no"]
        limit = 600 if FAULTS else None
        result = run(program, f"--gtest_filter={selection}", *reporting, *options, ranks=ranks, timeout=limit)
        assert re.search(r"\[  PASSED  \] [1-9]", result.stdout), result.stdout

    return run_filtered


@pytest.mark.device
@pytest.mark.parametrize(("ranks", "poison"), [(1, False), (2, True), (3, False)])
def test_a_failed_allocation_is_a_collective_error(run_tests, build_setting, ranks, poison):
    selection, faults = "-*Growth*", FAULTS
    if build_setting("SHEAF_GPU") == "emulated" and "SHEAF_FAULTS" not in os.environ:
        if ranks != 2:
            pytest.skip("too slow for the emulated GPU, where two ranks stand for all")
        selection, faults = "-*Growth*:*ManyColumns*:*Iterations*:*Amg?*:*standard", 2
    run_tests(selection, "-faults", faults, "-seed", ranks, "-sheaf_poison", int(poison), ranks=ranks)


@pytest.mark.parametrize("ranks", [1, 2])
def test_ten_times_the_rows_take_ten_times_the_memory(run_tests, ranks):
    run_tests("*Growth*", "-sheaf_device", "cpu", "-sheaf_poison", ranks=ranks)
