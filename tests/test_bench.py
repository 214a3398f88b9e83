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
    assert len(report["cases"]) == 4 + 3 + 1 + 2
    for case in report["cases"]:
        by_name = {one["implementation"]: one for one in case["measurements"]}
        assert f"{case['work']}, {case['problem']}" in table
        assert by_name["sheaf"]["right"]
        assert by_name["floor"]["seconds"] > 0
        assert any(name.startswith(("aij", "standard")) for name in by_name)


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [("-spmv", "p7:0", "needs a size"), ("-spmv", "absent%s.mtx", "absent%s.mtx"), ("-batch", "p7:3", "COUNTxNAME")],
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
