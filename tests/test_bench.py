"""sheaf-bench and the demo: what they report and check, never how fast they are."""

import json
import re
from itertools import product

import numpy as np
import pytest

# Measuring the bandwidth would take most of each test's time.
QUICK = ["-sheaf_device", "cpu", "-bandwidth", 10]


@pytest.mark.parametrize("ranks", [1, 2])
def test_every_suite_reports_checked_results(build, run, tmp_path, ranks):
    path = tmp_path / "results.json"
    cases = ["-vec", 1000, "-spmv", "b3:5,rmat:8,shuffled:500", "-cg", "p7:8", "-batch", "20xp7:3"]
    result = run(build / "bin/sheaf-bench", *cases, "-sheaf_device", "cpu", "-json", path, ranks=ranks)
    table = result.stdout
    steps = re.findall(r"^\[(\d) of 6, at \d+ s\] (.*)", result.stderr, re.MULTILINE)
    assert (len(steps), steps[0], steps[5]) == (6, ("1", "-vec 1000"), ("6", "-batch 20xp7:3"))
    assert " of 6," not in table + path.read_text()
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
    options = ["-direct", "21xp7:3,1xband:40:3", "-batch", "9xband:12:2", *QUICK, "-json", path]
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


@pytest.fixture
def bench(build, run, tmp_path):
    def bench(options, ranks=1):
        """The table, and each measurement by its work, problem and implementation."""
        path = tmp_path / "results.json"
        table = run(build / "bin/sheaf-bench", *options.split(), *QUICK, "-json", path, ranks=ranks)
        cases = json.loads(path.read_text())["cases"]
        return table.stdout, {
            (case["work"], case["problem"]): {one["implementation"]: one for one in case["measurements"]}
            for case in cases
        }

    return bench


def test_a_brief_run_compares_methods_by_the_product(bench):
    _, cases = bench("-batch 3xion,3xelectron -pcs jacobi,lu -brief")
    products = {"BiCGStab with Jacobi": 2, "GMRES with Jacobi": 1, "IDR with Jacobi": 1}
    assert list(cases) == [(f"batched {work}", name) for name in ("3xion", "3xelectron") for work in (*products, "LU")]
    for by_name in cases.values():
        assert list(by_name) == ["sheaf", "sheaf, new values", "floor"]
        assert by_name["sheaf"]["right"]
        assert by_name["sheaf, new values"]["right"]
    base = cases["batched BiCGStab with Jacobi", "3xion"]["sheaf"]["seconds_per_product"]
    for work, count in products.items():
        ion, electron = (cases[f"batched {work}", name]["sheaf"] for name in ("3xion", "3xelectron"))
        assert 3 * ion["mean_iterations"] < electron["mean_iterations"] <= electron["iterations"]
        assert ion["seconds_per_product"] == pytest.approx(ion["seconds"] / (count * ion["mean_iterations"] + 1))
        assert ion["product_over_bicgstab"] == pytest.approx(ion["seconds_per_product"] / base)


def test_a_mixed_batch_has_the_members_of_its_parts(bench):
    counts = {"5xp7:4": 5, "9xp7:4@1e+1": 9, "3xband:7:2": 3}
    name = "+".join(counts)
    _, cases = bench(f"-batch {name} -methods cg,gmres -brief", ranks=2)
    assert list(cases) == [("batched GMRES with Jacobi", problem) for problem in (*counts, name)]
    *parts, mixed = cases.values()
    means = [part["sheaf"]["mean_iterations"] for part in parts]
    assert means[1] < means[0] / 2
    assert mixed["sheaf"]["mean_iterations"] == pytest.approx(np.average(means, weights=list(counts.values())))
    total = mixed["sheaf, sum of the parts"]
    assert total["seconds"] == pytest.approx(sum(part["sheaf"]["seconds"] for part in parts))
    assert total["mixed_over_parts"] == pytest.approx(mixed["sheaf"]["seconds"] / total["seconds"])


def test_each_preconditioner_reaches_sheaf_and_its_peer(bench):
    _, cases = bench("-cg b3:3 -methods gmres -pcs none,pbjacobi,sor,ilu -ksp_gmres_restart 4")
    assert len(cases) == 4
    for by_name in cases.values():
        assert by_name["sheaf"]["iterations"] == pytest.approx(by_name["aij, gmres"]["iterations"], abs=1)
        first, renewed, steady = (by_name[f"sheaf{name}"] for name in (", first call", ", new values", ""))
        assert first["analysis_in_solves"] == pytest.approx((first["seconds"] - renewed["seconds"]) / steady["seconds"])
    plain, *_, ilu = (by_name["sheaf"]["iterations"] for by_name in cases.values())
    assert ilu < plain


def test_members_that_fall_back_are_counted(bench):
    """GMRES(1) stalls on the indefinite members."""
    table, cases = bench("-batch 3xp7:3+2xp7:3@-0.9 -methods gmres -ksp_gmres_restart 1 -brief", ranks=2)
    assert [by_name["sheaf"]["fell_back"] for by_name in cases.values()] == [0, 2, 2]
    assert table.count("2 FELL BACK TO LU") == 2


def test_a_wrong_result_fails_the_run(build, run):
    options = "-batch 4xp7:4 -methods cg -brief -ksp_max_it 2"
    result = run(build / "bin/sheaf-bench", *options.split(), *QUICK, check=False)
    assert result.returncode == 1
    assert result.stdout.count("WRONG") == 2


def test_many_columns(bench):
    _, cases = bench("-batch 1xp7:4,5xp7:3 -methods bcgs -columns 7", ranks=2)
    assert [work for work, _ in cases] == 2 * ["batched BiCGStab with Jacobi, 7 columns"]
    for by_name in cases.values():
        assert list(by_name) == ["sheaf", "sheaf, column by column", "aij, bcgs", "floor"]
        assert by_name["sheaf"]["right"]
        assert by_name["sheaf, column by column"]["right"]


@pytest.mark.parametrize(("number_type", "ranks"), [("double", 2), ("float", 1), ("complex_double", 1)])
def test_dense_kernels_and_their_peers_are_checked(build, run, tmp_path, number_type, ranks):
    path = tmp_path / "results.json"
    kinds = ["lu", "lu_nopivot", "solve", "inverse", "cholesky", "qr", "qr_solve", "gemm", "gemv", "syrk", "trsm"]
    items = [f"{kind}:37x7" for kind in kinds] + ["pack:37x7", "band:19x40:3", "band_dominant:5x9:0", "mixed:50x10"]
    options = ["-dense", ",".join(items), "-dense_type", number_type, *QUICK, "-json", path]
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


@pytest.mark.parametrize("ranks", [1, 3])
def test_lines_of_every_variant_are_checked(bench, ranks):
    names = ["5:9:7", "2:9:2:strided", "3:20:5:pivot:mixed:periodic:crossing:strided"]
    _, cases = bench(f"-lines {','.join(names)} -part_length -1,4", ranks=ranks)
    works = ["line factor", "line solve", "transposed line solve"]
    assert list(cases) == [(work, name) for name in names for work in works]
    for by_name in cases.values():
        assert {"sheaf", "sheaf, parts of 4"} < by_name.keys()
        assert all(one["right"] for name, one in by_name.items() if name != "floor")
    factor, solve = (cases[work, names[0]] for work in works[:2])
    diagonals = 3 * 9 * 7 * 5 * 5 * 8
    assert factor["floor"]["seconds"] == pytest.approx(2 * diagonals / 10e9)
    assert solve["floor"]["seconds"] == pytest.approx((diagonals + 2 * 9 * 7 * 5 * 8) / 10e9)
    assert solve["sheaf"]["share_of_bandwidth"] == pytest.approx(solve["floor"]["seconds"] / solve["sheaf"]["seconds"])
    assert factor["sheaf"]["factors_over_diagonals"] == pytest.approx(factor["sheaf"]["factor_bytes"] / diagonals)


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_line_preconditioner_and_its_peers_are_checked(bench, ranks):
    lines, rings, grid = "5:6:4", "2:9:3:pivot:periodic:crossing", "2:12:4x3:shuffled"
    _, cases = bench(f"-line_pc {lines},{rings} -line_grid {grid}", ranks=ranks)
    for work, name in product(("line PCSetUp", "line PCApply"), (lines, rings)):
        by_name = cases[work, name]
        assert next(iter(by_name)) == "sheaf"
        assert all(by_name[f"sheaf{kind}"]["right"] for kind in ("", ", first call", ", aij", ", aijsheaf"))
        # ILU(0) is exact only for open lines that lie on one rank.
        assert by_name["baij, ilu"]["right"] == (name == lines)
    for relaxation in ("Jacobi", "Gauss-Seidel"):
        assert cases[f"line {relaxation} sweep", grid]["sheaf"]["right"]
    solves = cases["BiCGStab with lines, set-up and solve", grid]
    assert {"sheaf", "sheaf, lines given", "baij, ilu", "baij, sor", "aij, gamg"} < solves.keys()
    assert all(one["right"] for name, one in solves.items() if name.startswith("sheaf"))
    assert solves["sheaf"]["iterations"] < solves["baij, sor"]["iterations"]


@pytest.mark.parametrize("ranks", [1, 3])
def test_triangular_solves_and_their_peer_are_checked(bench, ranks):
    _, cases = bench("-triangle p7:6,rmat:6 -sheaf_poison", ranks=ranks)
    works = [f"{side} {work}" for side in ("lower", "upper") for work in ("triangular solve", "triangle set-up")]
    works += ["lower triangular solve, 4 columns", "transposed lower triangular solve"]
    assert list(cases) == [(work, name) for name in ("p7:6", "rmat:6 with a dominant diagonal") for work in works]
    for by_name in cases.values():
        assert all(one["right"] for name, one in by_name.items() if name != "floor")
    lower = cases[works[0], "p7:6"]
    assert list(lower) == ["sheaf", "aij, MatSOR", "floor"]
    planes = 6 // ranks
    assert lower["sheaf"]["levels"] == 6 + 6 + planes - 2
    entries = 6**3 + 2 * 5 * 6**2 + ranks * (planes - 1) * 6**2
    assert lower["floor"]["seconds"] == pytest.approx(8 * (entries + 2 * 6**3) / 10e9)


@pytest.mark.parametrize("ranks", [1, 2])
def test_smoothers_and_their_peers_are_checked(bench, ranks):
    skewed = "rmat:5 with a dominant diagonal"
    _, cases = bench("-smoother b3:3,rmat:5 -sheaf_poison" if ranks == 1 else "-smoother p7:4 -brief", ranks=ranks)
    for by_name in cases.values():
        assert next(iter(by_name)) == "sheaf"
        assert all(one["right"] for name, one in by_name.items() if name.startswith(("sheaf", "serial", "Kokkos")))
    name, colours = ("b3:3", 24) if ranks == 1 else ("p7:4", 2)
    assert cases["distance-1 colouring", name]["serial greedy"]["colours"] == colours
    set_up, unit = (cases[work, name]["sheaf"] for work in ("multicolour SOR set-up", "MatMult, the unit"))
    assert set_up["in_products"] == pytest.approx(set_up["seconds"] / unit["seconds"])
    assert set_up["bytes_over_csr"] > 0.5
    assert "aij" in cases["MatSOR from zero", name]
    if ranks == 1:
        assert cases["distance-2 colouring", name]["serial greedy"]["colours"] == 81
        assert cases["multicolour block SOR set-up", name]["sheaf"]["colours"] == 8
        assert [cases[f"natural ILU({k}) set-up", skewed]["sheaf"]["fill"] > 1 for k in (0, 1)] == [False, True]
        assert "aij, ilu" in cases["multicolour block ILU(1) apply", name]


def test_time_to_solution_suits_the_method_to_the_matrix_and_reports_failures(bench, tmp_path):
    path = tmp_path / "A.mtx"
    path.write_text("%%MatrixMarket matrix coordinate real general\n4 4 6\n1 2 3\n2 1 1\n2 3 2\n3 3 1\n4 3 2\n4 4 5\n")
    table, cases = bench(f"-solve p7:6,{path}", ranks=2)
    pcs = ["Jacobi", "sheafsor", "natural sheafilu", "multicolour sheafilu"]
    methods = {"CG": "p7:6", "BiCGStab": str(path)}
    assert list(cases) == [(f"{ksp} with {pc}, time to solution", methods[ksp]) for ksp in methods for pc in pcs]
    jacobi, sor, ilu, _, _, *failed = cases.values()
    assert all(sor[f"sheaf{name}"]["right"] for name in ("", ", first call", ", new values", ", aij, host vectors"))
    assert sor["sheaf"]["iterations"] < jacobi["sheaf"]["iterations"]
    assert sor["aij, cg, sor"]["right"]
    assert ilu["sheaf"]["iterations"] == pytest.approx(ilu["aij, cg, icc"]["iterations"], abs=1)
    assert [by_name["sheaf, first call"]["failure"] for by_name in failed] == 3 * ["DIVERGED_PC_FAILED"]
    assert table.count("GAVE UP: DIVERGED_PC_FAILED") == 3


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("-spmv", "p7:0", "needs a size"),
        ("-spmv", "absent%s.mtx", "absent%s.mtx"),
        ("-batch", "p7:3", "COUNTxNAME"),
        ("-batch", "4xp7:3+2xp7:0", "'p7:0' needs a size"),
        ("-methods", "bcgs,qmr", "-methods takes cg, bcgs, gmres, idr, not 'qmr'"),
        ("-pcs", "gamg", "not 'gamg'"),
        ("-smoother_parts", "sor,amg", "takes colouring, sor, matsor, ilu, not 'amg'"),
        ("-lines", "5:0:3", "'5:0:3' needs a length"),
        ("-lines", "5:4:3:bent", "not 'bent'"),
        ("-line_grid", "5:4:3x0", "'5:4:3x0' needs a depth"),
        ("-columns", "0", "-columns needs a count"),
        ("-ksp_type", "sheafidr", "-methods"),
        ("-direct", "4xband:9", "needs bands from 0 to 8"),
        ("-dense", "svd:4", "no dense work called 'svd'"),
        ("-dense", "band:4x9", "'band:4x9' needs bands from 0 to 8"),
    ],
)
def test_a_bad_problem_is_named(build, run, option, value, cause):
    result = run(build / "bin/sheaf-bench", option, value, *QUICK, check=False)
    assert result.returncode != 0
    assert cause in result.stderr


def test_the_demo_solves_both_systems_both_ways(build, run):
    output = run(build / "bin/sheaf-demo", "-sheaf_device", "cpu", ranks=2).stdout
    rows = re.findall(r"^  aij\w* +(\w+) +\d+ +(\S+)", output, re.MULTILINE)
    assert [solver for solver, _ in rows] == ["cg", "sheafcg", "bcgs", "sheafbcgs"]
    assert all(float(residual) < 1.1e-8 for _, residual in rows)
