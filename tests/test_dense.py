"""Batched dense and band kernels: their GoogleTest suite and their examples."""

import re

import pytest


def passed(result):
    return int(re.search(r"PASSED.*?(\d+) tests", result.stdout)[1])


@pytest.mark.device
def test_every_routine_on_the_device(build, run):
    assert passed(run(build / "bin/sheaf-dense-tests", "poison", timeout=900)) > 70
