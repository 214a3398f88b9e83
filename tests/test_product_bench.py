"""sheaf-bench's suites of sparse products and multigrid: what they report and check, never how fast they are."""

import json

import pytest
import scipy.io
import scipy.sparse


@pytest.fixture
def bench(build, run, tmp_path):
    def bench(*options, ranks=1):
        """Each case by its work and problem, with its measurements by implementation and without its floor."""
        path = tmp_path / "results.json"
        run(build / "bin/sheaf-bench", *options, "-bandwidth", 10, "-host_peers", "-json", path, ranks=ranks)
        cases = {(case["work"], case["problem"]): case for case in json.loads(path.read_text())["cases"]}
        for case in cases.values():
            case["by_name"] = {one["implementation"]: one for one in case["measurements"]}
            case["by_name"].pop("floor", None)
        return cases

    return bench


@pytest.mark.parametrize("ranks", [1, 3])
def test_products_are_checked_beside_aij(bench, tmp_path, ranks):
    matrix = scipy.sparse.random(50, 50, 0.1, random_state=1)
    path = tmp_path / "a.mtx"
    scipy.io.mmwrite(path, matrix)
    suites = ["-spgemm", f"{path},b3:3", "-ptap", "p7:7,elasticity:4,morton:200", "-spmm", "rmat:6", "-columns", 3]
    cases = bench(*suites, "-sheaf_device", "cpu", ranks=ranks)
    assert len(cases) == 2 * (2 + 3 + 1)
    for (work, _), case in cases.items():
        through_petsc = "sheaf, MatPtAP" if work.startswith("PtAP") else "sheaf, MatMatMult"
        assert set(case["by_name"]) >= ({"sheaf"} if "row-major" in work else {"sheaf", through_petsc, "aij"})
        assert all(one["right"] for one in case["by_name"].values())
    square = cases["A times A", str(path)]
    assert square["entries"] == (matrix @ matrix).nnz
    assert square["by_name"]["sheaf"]["bytes"] >= square["by_name"]["sheaf"]["kept_bytes"] >= 12 * square["entries"]
    assert cases["PtAP", "p7:7"]["rows"] == 3**3
    assert cases["PtAP", "elasticity:4"]["entries"] == (6 * 2**3) ** 2


@pytest.mark.device
def test_only_the_chosen_contenders_take_part(bench):
    cases = bench("-spgemm", "p7:3", "-spmm", "p7:3", "-columns", 2, "-contenders", "sheaf")
    assert len(cases) == 4
    assert all(list(case["by_name"]) == ["sheaf"] and case["by_name"]["sheaf"]["right"] for case in cases.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-spgemm", "p7:3", "-contenders", "mkl"], "-contenders takes sheaf, aijsheaf"),
        (["-ptap", "elasticity:1"], "'elasticity:1' needs a size"),
    ],
)
def test_bad_choices_are_named(build, run, options, message):
    result = run(build / "bin/sheaf-bench", *options, "-sheaf_device", "cpu", "-bandwidth", 10, check=False)
    assert result.returncode == 1
    assert message in result.stderr


@pytest.mark.parametrize("ranks", [1, 2])
def test_multigrid_is_checked_beside_gamg(bench, ranks):
    problems = ["jumps:8", "stretched:8", "elasticity:5"]
    options = ["-amg", ",".join(problems), "-contenders", "sheaf,sheafamg,sheafamg_ksp,sheafamg_aij,aijsheaf,aij"]
    cases = bench(*options, "-sheaf_device", "cpu", ranks=ranks)
    works = ["AMG set-up and solve", "AMG solve", "AMG new values and solve"]
    assert list(cases) == [(work, problem) for problem in problems for work in works]
    for (work, _), case in cases.items():
        assert [name.partition(",")[0] for name in case["by_name"]] == ["sheaf", *3 * ["sheafamg"], *2 * ["gamg"]]
        for name, one in case["by_name"].items():
            assert one["right"]
            assert one["iterations"] > 1
            assert (0 < one.get("set_up_seconds", 0) < one["seconds"]) == (work != "AMG solve")
            if work == works[0] and not name.startswith("sheafamg"):
                assert one["operator_complexity"] > 1


def test_a_multigrid_solve_that_gives_up_is_reported(bench):
    cases = bench("-amg", "p7:8", "-contenders", "sheaf,aij", "-ksp_max_it", 1, "-sheaf_device", "cpu")
    (case,) = cases.values()
    assert [one["failure"] for one in case["by_name"].values()] == ["it did not converge", "DIVERGED_ITS"]
