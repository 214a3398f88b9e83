"""sheaf-bench and the demo: what they report and check, never how fast they are."""

import json
import re

import pytest


@pytest.mark.parametrize("ranks", [1, 2])
def test_every_suite_reports_checked_results(build, run, tmp_path, ranks):
    path = tmp_path / "results.json"
    cases = ["-vec", 1000, "-spmv", "b3:5,rmat:8,shuffled:500", "-cg", "p7:8", "-batch", "20xp7:3"]
    table = run(build / "bin/sheaf-bench", *cases, "-sheaf_device", "cpu", "-json", path, ranks=ranks).stdout
    report = json.loads(path.read_text())
    assert report["ranks"] == ranks
    assert report["device"] in table
    assert len(report["cases"]) == 4 + 3 + 1 + 4
    for case in report["cases"]:
        by_name = {one["implementation"]: one for one in case["measurements"]}
        assert f"{case['work']}, {case['problem']}" in table
        assert by_name["sheaf"]["right"]
        assert by_name["floor"]["seconds"] > 0
        assert any(name.startswith(("aij", "standard")) for name in by_name) != ("IDR" in case["work"])


@pytest.mark.parametrize("ranks", [1, 2])
def test_direct_solves_are_checked_in_every_storage(build, run, tmp_path, ranks):
    path = tmp_path / "results.json"
    options = ["-direct", "21xp7:3,1xband:40:3", "-batch", "9xband:12:2", "-sheaf_device", "cpu", "-json", path]
    options += ["-methods", "bcgs"]
    run(build / "bin/sheaf-bench", *options, ranks=ranks)
    krylov, *cases = json.loads(path.read_text())["cases"]
    assert {one["implementation"]: one for one in krylov["measurements"]}["sheaf, new values, sheafbatch"]["right"]
    assert [case["work"] for case in cases] == 2 * ["LU set-up and solve", "LU set-up", "LU solve"]
    assert cases[3]["entries"] == 40 * 7 - 12
    for case in cases[::3]:
        by_name = {one["implementation"]: one for one in case["measurements"]}
        for name in ("sheaf", "sheaf, dense", "sheaf, band", "sheaf, sparse"):
            assert by_name[name]["right"]
            assert 8 * case["entries"] <= by_name[name]["factor_bytes"] <= by_name[name]["bytes"]
        assert by_name["sheaf, aij, host vectors"]["right"]
        assert by_name["aij, vpbjacobi"]["right"]


@pytest.mark.parametrize(("number_type", "ranks"), [("double", 2), ("float", 1), ("complex_double", 1)])
def test_dense_kernels_and_their_peers_are_checked(build, run, tmp_path, number_type, ranks):
    path = tmp_path / "results.json"
    kinds = ["lu", "lu_nopivot", "solve", "inverse", "cholesky", "qr", "qr_solve", "gemm", "gemv", "syrk", "trsm"]
    items = [f"{kind}:37x7" for kind in kinds] + ["pack:37x7", "band:19x40:3", "band_dominant:5x9:0", "mixed:50x10"]
    options = ["-dense", ",".join(items), "-dense_type", number_type, "-sheaf_device", "cpu", "-json", path]
    run(build / "bin/sheaf-bench", *options, ranks=ranks)
    cases = json.loads(path.read_text())["cases"]
    bands = ["band_factor", "band_solve", "band"]
    assert [case["work"] for case in cases] == [*kinds, "pack", "unpack", *bands, *bands, "lu"]
    assert cases[0]["entries"] == ranks * 37 * 7 * 7
    assert cases[-1]["problem"] == f"50x1..10 {number_type}"
    for case in cases:
        *checked, floor = case["measurements"]
        names = [one["implementation"] for one in checked]
        assert all(one["right"] for one in checked), case
        assert floor["seconds"] > 0
        assert ("sheaf, compact" in names) == ("pack" not in case["work"])
        has_peer = any(name.startswith(("OpenBLAS", "LAPACK")) for name in names)
        assert has_peer == (case["work"] not in ("pack", "unpack", "qr_solve"))


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("-spmv", "p7:0", "needs a size"),
        ("-spmv", "absent%s.mtx", "absent%s.mtx"),
        ("-batch", "p7:3", "COUNTxNAME"),
        ("-direct", "4xband:9", "needs bands from 0 to 8"),
        ("-dense", "svd:4", "no dense work called 'svd'"),
        ("-dense", "band:4x9", "'band:4x9' needs bands from 0 to 8"),
    ],
)
def test_a_bad_problem_is_named(build, run, option, value, cause):
    result = run(build / "bin/sheaf-bench", option, value, "-sheaf_device", "cpu", check=False)
    assert result.returncode != 0
    assert cause in result.stderr


def test_the_demo_solves_both_systems_both_ways(build, run):
    output = run(build / "bin/sheaf-demo", "-sheaf_device", "cpu", ranks=2).stdout
    rows = re.findall(r"^  aij\w* +(\w+) +\d+ +(\S+)", output, re.MULTILINE)
    assert [solver for solver, _ in rows] == ["cg", "sheafcg", "bcgs", "sheafbcgs"]
    assert all(float(residual) < 1.1e-8 for _, residual in rows)
