"""Sparse products of published matrices, and the triangle example, against SciPy."""

import functools
import lzma
import operator
import subprocess

import numpy as np
import pytest
import scipy.io
import scipy.sparse

RECORD = np.dtype([("row", np.int32), ("column", np.int32), ("value", np.float64)])
SMALL = ["lp_e226*lp_e226'", "lp_e226'*lp_e226", "1138_bus*1138_bus"]
SQUARED = ["ani4", "bcsstk14", "beam_tet_2475", "BentPipe2D100", "DK01R", "plsk1919", "sherman3", "wang4"]
USUAL = [
    *SMALL,
    "ams_gradient'*ams_curlcurl*ams_gradient",
    "ams_curlcurl*ams_gradient",
    "ams_gradient*ams_gradient'*ams_curlcurl",
    "lp_e226*lp_e226'*lp_e226",
    "DK01R'*DK01R'",
    *(f"{name}*{name}" for name in SQUARED),
]
# Results of a million entries and more, from long rows or from a few full ones.
LARGE = ["bcsstk16*bcsstk16", "hangGlider_2*hangGlider_2'"]


class Published:
    """Unpacks each matrix into a folder, and has SciPy make each product, at most once."""

    def __init__(self, source, folder):
        self.source, self.folder = source, folder
        self.matrix = functools.cache(self._matrix)
        self.product = functools.cache(self._product)

    def _matrix(self, name):
        path = self.folder / f"{name}.mtx"
        path.write_bytes(lzma.decompress((self.source / f"{name}.mtx.xz").read_bytes()))
        return scipy.sparse.csr_matrix(scipy.io.mmread(path), dtype=float)

    def _product(self, text):
        """Every entry that is reached, and the sum of each one's terms' magnitudes."""
        factors = [self.matrix(name[:-1]).T if name.endswith("'") else self.matrix(name) for name in text.split("*")]

        def multiply(change):
            changed = [factor.tocsr(copy=True) for factor in factors]
            for factor in changed:
                factor.data = change(factor.data)
            return functools.reduce(operator.matmul, changed)

        # SciPy drops entries that cancel, which ones cannot.
        pattern = multiply(np.ones_like).sorted_indices().tocoo()
        entries = np.rec.fromarrays([pattern.row, pattern.col, pattern.data], dtype=RECORD)
        entries["value"], sizes = (
            multiply(change).sorted_indices()[pattern.row, pattern.col].A1 for change in (np.copy, np.abs)
        )
        return entries, sizes


@pytest.fixture(scope="module")
def published(shared_data, tmp_path_factory):
    return Published(shared_data / "matrices", tmp_path_factory.mktemp("products"))


@pytest.mark.device
@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_products_agree_with_scipy(build, build_setting, run, published, ranks):
    products = USUAL + LARGE if ranks in (1, 3) else USUAL
    if build_setting("SHEAF_GPU") == "emulated":
        products = [SMALL[ranks % len(SMALL)]]
    references = [published.product(text) for text in products]
    run(build / "bin/sheaf-multiply-files", published.folder, *products, ranks=ranks)
    for number, (text, (expected, sizes)) in enumerate(zip(products, references, strict=True)):
        paths = [published.folder / f"{number}.{rank}" for rank in range(ranks)]
        found = np.concatenate([np.fromfile(path, RECORD) for path in paths])
        for path in paths:
            path.unlink()
        assert np.array_equal(found["row"], expected["row"]), text
        assert np.array_equal(found["column"], expected["column"]), text
        assert np.all(np.abs(found["value"] - expected["value"]) <= 1e-13 * sizes), text


def count_triangles(build, path):
    return subprocess.run([build / "bin/sheaf-triangles-example", path], capture_output=True, text=True, check=False)


def summary_by_scipy(graph):
    both_ways = (abs(graph) + abs(graph.T)).tocsr()
    hubs_first = np.argsort(-both_ways.getnnz(axis=1))
    lower = scipy.sparse.tril(both_ways[hubs_first][:, hubs_first], -1, "csr").astype(bool).astype(int)
    triangles = (lower @ lower).multiply(lower).sum()
    return f"{lower.shape[0]} vertices, {lower.nnz} edges, {triangles} triangles\n"


@pytest.mark.device
def test_triangles_of_a_graph_with_loops_and_one_way_edges(build, tmp_path):
    graph = scipy.sparse.random(60, 60, 0.15, random_state=1) + scipy.sparse.eye(60)
    scipy.io.mmwrite(tmp_path / "graph.mtx", graph)
    assert count_triangles(build, tmp_path / "graph.mtx").stdout == summary_by_scipy(graph)


@pytest.mark.device
def test_triangles_of_a_social_network(build, build_setting, published):
    if build_setting("SHEAF_GPU") == "emulated":
        pytest.skip("too much work to emulate")
    expected = summary_by_scipy(published.matrix("github_social"))
    assert count_triangles(build, published.folder / "github_social.mtx").stdout == expected


def test_the_triangle_example_refuses_a_rectangular_matrix(build, tmp_path):
    scipy.io.mmwrite(tmp_path / "wide.mtx", scipy.sparse.eye(2, 3))
    result = count_triangles(build, tmp_path / "wide.mtx")
    assert result.returncode == 1
    assert "must be square" in result.stderr
