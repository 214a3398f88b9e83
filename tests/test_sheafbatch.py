"""The example of a sheafbatch that is filled in device memory."""

import re

import numpy as np
import pytest

MEMBERS, ROWS, STEPS = 200, 8, 3


def largest_after_each_step():
    y = np.ones((MEMBERS, ROWS))
    for step in range(1, STEPS + 1):
        for member in range(MEMBERS):
            flow = 0.01 * step * (1 + member + np.arange(ROWS - 1))
            y[member] = np.linalg.solve(np.diag(1 + np.append(flow, 0)) - np.diag(flow, -1), y[member])
        yield y.max()


@pytest.mark.device
@pytest.mark.parametrize("ranks", [1, 2])
def test_the_example_agrees_with_numpy_and_copies_nothing(build, run, ranks):
    options = ["-sheaf_poison", "-log_view", "-batch_view", "::ascii_info"]
    output = run(build / "bin/sheaf-device-batch-example", *options, ranks=ranks).stdout
    largest = [float(value) for value in re.findall(r"mean 1.000000, largest (\S+)", output)]
    assert largest == pytest.approx(list(largest_after_each_step()), abs=2e-6)
    assert f"members: {MEMBERS * ranks} dense, 0 band, 0 CSR" in output
    assert "SheafKSPSolve" in output
    assert not re.search(r"Sheaf(Mat|Vec)To(Host|Device)", output)
