"""Batched dense and band kernels: their test programs and their examples."""

import re

import pytest


@pytest.mark.device
def test_every_routine_against_lapack(build, run):
    result = run(build / "bin/sheaf-dense-tests", "poison", timeout=900)
    assert int(re.search(r"PASSED.*?(\d+) tests", result.stdout)[1]) > 100


@pytest.mark.device
def test_the_batched_example(build, run):
    assert run(build / "bin/sheaf-dense-example").stdout.splitlines()[-2:] == [
        "whole batch: status 0 0, x = 1 2 3 4",
        "groups: status 0 0 0, x = 1 2 3 4",
    ]


@pytest.mark.device
def test_calls_inside_kokkos_kernels(build, run):
    output = run(build / "bin/sheaf-dense-team-tests").stdout
    assert len(set(re.findall(r"passed: (.*) \(", output))) == 3


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=pytest.mark.device), 2])
def test_the_kokkos_example(build, run, ranks):
    output = run(build / "bin/sheaf-kokkos-example", ranks=ranks).stdout
    assert output.count("threads: 1000 of 1000 cells with 5 species solved") == ranks
    assert output.count("teams: 1000 of 1000 cells with 53 species solved") == ranks
