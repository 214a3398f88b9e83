"""The sparse BLAS example against SciPy, and the manual's snippet against the example."""

import lzma
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest
import scipy.io

ROOT = Path(__file__).resolve().parent.parent


def check_power_method(build, run, path, steps):
    matrix = scipy.io.mmread(path).tocsr()
    x = np.ones(matrix.shape[0])
    for _ in range(steps):
        x = matrix @ x / np.linalg.norm(x)
    printed = run(build / "bin/sheaf-blas-example", path, steps).stdout.split()[-1]
    assert float(printed) == pytest.approx(np.linalg.norm(x), rel=1e-12)


@pytest.mark.device
def test_a_small_hermitian_matrix(build, run, tmp_path):
    path = tmp_path / "a.mtx"
    path.write_text("%%MatrixMarket matrix coordinate complex hermitian\n3 3 4\n3 1 1 -2\n1 1 4 0\n2 1 0 3\n3 3 -1 0\n")
    check_power_method(build, run, path, 5)


@pytest.mark.device
def test_mhd1280b(build, run, shared_data, tmp_path):
    path = tmp_path / "mhd1280b.mtx"
    path.write_bytes(lzma.decompress((shared_data / "matrices/mhd1280b.mtx.xz").read_bytes()))
    check_power_method(build, run, path, 20)


def test_the_manual_quotes_the_example():
    snippets = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/sparse-blas.md").read_text(), re.DOTALL)
    assert textwrap.indent(snippets[0], "  ") in (ROOT / "examples/sparse_blas.cpp").read_text()


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_benchmark_checks_every_method(build, run, ranks):
    options = ["-blas", "rmat:6", "-sheaf_device", "cpu", "-bandwidth", 10]
    table = run(build / "bin/sheaf-bench", *options, ranks=ranks).stdout
    assert all(label in table for label in ("sheaf, stored", "sheaf, copy", "SparseMatrix", "BLAS creation"))
