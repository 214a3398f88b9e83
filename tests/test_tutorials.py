"""PETSc's tutorials, unmodified, behave on Sheaf's types as they do on PETSc's own."""

import re

import pytest
from test_examples import CONFIGS

TYPES = ["-mat_type", "aijsheaf", "-vec_type", "sheaf", "-dm_mat_type", "aijsheaf", "-dm_vec_type", "sheaf"]
PROBLEMS = {
    "ksp-ex2": "-m 14 -n 13",
    "ksp-ex45": "-da_grid_x 9 -da_grid_y 9 -da_grid_z 9",
    "ksp-ex56": "-ne 5",
    "snes-ex19": "-da_refine 2",
}
PRECONDITIONERS = {
    "jacobi": "-pc_type jacobi",
    "sor": "-pc_type sor",
    "ilu": "-pc_type bjacobi -sub_pc_type ilu",
    "gamg": "-pc_type gamg",
    "mg": "-pc_type mg -pc_mg_levels 2 -pc_mg_galerkin",
    "hypre": "-pc_type hypre",
}
WITH_A_GRID = ["ksp-ex45", "snes-ex19"]
ON_EVERY_BACK_END = [("ksp-ex2", "jacobi", 2), ("ksp-ex45", "mg", 2), ("ksp-ex56", "gamg", 1), ("snes-ex19", "ilu", 3)]


def cases():
    for name in PROBLEMS:
        for preconditioner in PRECONDITIONERS:
            for ranks in (1, 2, 3):
                case = (name, preconditioner, ranks)
                # ex56 needs two ranks or a cube.
                if (preconditioner == "mg" and name not in WITH_A_GRID) or (name == "ksp-ex56" and ranks == 3):
                    continue
                yield pytest.param(*case, marks=[pytest.mark.device] * (case in ON_EVERY_BACK_END))


@pytest.fixture
def tutorial(run, build):
    def run_tutorial(name, *options, sheaf=True, **settings):
        program = build / "bin" / f"petsc-{name}"
        if not program.exists():
            pytest.skip("this PETSc has no tutorials; configure with SHEAF_PETSC_TUTORIALS set to PETSc's src folder")
        plugin = ["-dll_append", build / "lib/libsheaf.so"] if sheaf else []
        return run(program, *PROBLEMS[name].split(), *plugin, *options, **settings)

    return run_tutorial


def iteration_counts(output):
    return re.findall(r"solve (converged|did not converge) due to \w+ iterations (\d+)", output)


def most_iterations(output):
    counts = iteration_counts(output)
    assert {verdict for verdict, _ in counts} == {"converged"}
    return max(int(iterations) for _, iterations in counts)


def event_count(output, event):
    return sum(int(count) for count in re.findall(rf"^{event} +(\d+) ", output, re.MULTILINE))


@pytest.mark.parametrize(("name", "preconditioner", "ranks"), list(cases()))
def test_same_iterations_as_aij(tutorial, name, preconditioner, ranks):
    options = [*PRECONDITIONERS[preconditioner].split(), "-ksp_converged_reason", "-snes_converged_reason"]
    stock = tutorial(name, *options, sheaf=False, ranks=ranks, check=False)
    if "Unable to find requested PC type hypre" in stock.stderr:
        pytest.skip("this PETSc has no hypre")
    expected = iteration_counts(stock.stdout)
    assert {verdict for verdict, _ in expected} == {"converged"}, stock.stdout + stock.stderr

    output = tutorial(name, *options, *TYPES, "-sheaf_poison", "-ksp_view", "-log_view", ranks=ranks).stdout
    assert iteration_counts(output) == expected
    assert f"type: {'seq' if ranks == 1 else 'mpi'}aijsheaf" in output
    assert event_count(output, "SheafMatMult") >= int(expected[0][1])
    assert (event_count(output, "SheafMatProdNum") > 0) == (preconditioner in ("gamg", "mg"))
    # ex2 makes its vectors by arithmetic alone, and the sweeps leave them on the device.
    assert (event_count(output, "SheafVecToDevice") == 0) == ((name, preconditioner) == ("ksp-ex2", "sor"))


@pytest.mark.parametrize(
    ("name", "config", "options", "ranks"),
    [
        ("ksp-ex45", "gamg", "", 4),
        ("ksp-ex56", "gamg", "-use_mat_nearnullspace -two_solves -mg_coarse_pc_type hypre", 2),
        ("ksp-ex45", "mg-galerkin", "-pc_mg_levels 3", 4),
        pytest.param(
            "snes-ex19", "mg-galerkin", "-pc_mg_levels 2 -mg_coarse_pc_type hypre", 1, marks=pytest.mark.device
        ),
    ],
)
def test_multigrid_option_files(tutorial, name, config, options, ranks):
    options = ["-options_file", CONFIGS / f"{config}.opts", *options.split(), "-ksp_converged_reason"]
    plain = [word.replace("aijsheaf", "aij").replace("sheaf", "standard") for word in TYPES]
    stock = tutorial(name, *options, *plain, sheaf=False, ranks=ranks, check=False)
    if "Unable to find requested PC type hypre" in stock.stderr:
        pytest.skip("this PETSc has no hypre")
    output = tutorial(name, *options, "-sheaf_poison", "-ksp_view", "-log_view", ranks=ranks).stdout
    assert iteration_counts(output) == iteration_counts(stock.stdout)
    assert {verdict for verdict, _ in iteration_counts(output)} == {"converged"}
    assert event_count(output, "SheafMatProdNum") >= event_count(output, "MatPtAPNumeric") > 0
    # The views of all levels' operators. Only the parts that a coarse solver factors are plain.
    assert "type: mpiaij\n" not in output


@pytest.mark.device
@pytest.mark.parametrize("types", [[], TYPES], ids=["aij", "aijsheaf"])
def test_sheaf_solver_in_views_and_logs(tutorial, types):
    options = ["-pc_type", "jacobi", "-ksp_norm_type", "unpreconditioned", "-ksp_converged_reason"]
    stock = tutorial("ksp-ex2", *options, "-ksp_type", "cg", sheaf=False, ranks=2).stdout
    output = tutorial("ksp-ex2", *options, *types, "-ksp_type", "sheafcg", "-ksp_view", "-log_view", ranks=2).stdout
    assert iteration_counts(output) == iteration_counts(stock) != []
    for line in ("type: sheafcg", "device: ", "members: 1 (0 batched, 1 across ranks)", "inside Sheaf's kernels"):
        assert line in output
    assert event_count(output, "SheafKSPSolve") == 1


@pytest.mark.parametrize(("method", "ranks"), [("cg", 1), ("bcgs", 2), ("gmres", 1), ("gmres", 2)])
def test_default_preconditioner_is_applied_by_the_kernels(tutorial, method, ranks):
    options = ["-ksp_norm_type", "unpreconditioned", "-ksp_converged_reason", "-log_view"]
    stock = tutorial("ksp-ex2", *options, "-ksp_type", method, sheaf=False, ranks=ranks).stdout
    output = tutorial("ksp-ex2", *options, "-ksp_type", f"sheaf{method}", "-ksp_view", ranks=ranks).stdout
    [(_, expected)], [(verdict, iterations)] = iteration_counts(stock), iteration_counts(output)
    assert verdict == "converged"
    assert abs(int(iterations) - int(expected)) <= 1
    assert "inside Sheaf's kernels: ILU(0)" in output
    factorisations = "(?:MatLUFactorNum|MatCholFctrNum)"
    assert (event_count(stock, factorisations), event_count(output, factorisations)) == (1, 0)


@pytest.mark.parametrize("method", ["sheafbcgs", "sheafgmres", "sheafidr"])
def test_newton_with_a_sheaf_solver(tutorial, method):
    output = tutorial("snes-ex19", *TYPES, "-ksp_type", method, "-snes_converged_reason", ranks=2).stdout
    assert "Nonlinear solve converged" in output


@pytest.mark.parametrize(
    ("name", "options", "ranks", "most"),
    [
        ("ksp-ex45", "-pc_type sheafline -pc_sheafline_direction z -pc_sheafline_relaxation symmetric", 2, 12),
        (
            "ksp-ex45",
            "-pc_type mg -pc_mg_levels 3 -mg_levels_pc_type sheafline -mg_levels_pc_sheafline_direction y",
            1,
            6,
        ),
        ("snes-ex19", "-pc_type sheafline -dm_mat_type baij -pc_sheafline_relaxation symmetric", 1, 30),
        (
            "snes-ex19",
            "-pc_type mg -mg_levels_ksp_type richardson -mg_levels_pc_type sheafline"
            " -mg_levels_pc_sheafline_direction x -mg_levels_pc_sheafline_relaxation gauss_seidel",
            3,
            6,
        ),
        ("ksp-ex2", "-pc_type sheafilu -pc_sheafilu_levels 1 -pc_sheafilu_ordering multicolour", 3, 14),
        ("ksp-ex45", "-pc_type mg -pc_mg_levels 3 -mg_levels_pc_type sheafsor", 2, 6),
        ("ksp-ex56", f"-mat_type aijsheaf -options_file {CONFIGS / 'smoothers.opts'}", 2, 12),
    ],
)
def test_relaxation(tutorial, name, options, ranks, most):
    reports = ["-ksp_converged_reason", "-snes_converged_reason", "-log_view"]
    types = ["-dm_mat_type", "aijsheaf", "-dm_vec_type", "sheaf"]
    output = tutorial(name, *types, *options.split(), *reports, "-sheaf_poison", ranks=ranks).stdout
    assert most_iterations(output) <= most
    assert event_count(output, "SheafPCApply") > 0


@pytest.mark.parametrize(
    ("name", "options", "ranks", "most"),
    [
        ("ksp-ex45", "-ksp_type sheafgmres", 4, 10),
        ("ksp-ex45", " ".join(TYPES) + " -pc_sheafamg_smoother sor -pc_sheafamg_rows_per_rank 10", 3, 10),
        ("ksp-ex56", "-two_solves", 1, 18),
        ("ksp-ex56", "-use_mat_nearnullspace -ksp_type sheafcg -mat_type aijsheaf", 2, 18),
        ("snes-ex19", "-dm_mat_type baij -ksp_type sheafbcgs", 2, 25),
    ],
)
def test_sheafamg(tutorial, name, options, ranks, most):
    reports = ["-ksp_converged_reason", "-log_view", "-sheaf_poison"]
    output = tutorial(name, "-pc_type", "sheafamg", *options.split(), *reports, ranks=ranks).stdout
    assert most_iterations(output) <= most
    assert event_count(output, "SheafPCApply") > event_count(output, "SheafPCSetUp") > 0


def test_hypre_solves_a_last_level_on_some_of_the_ranks(tutorial):
    options = "-pc_type sheafamg -pc_sheafamg_max_levels 2 -pc_sheafamg_coarse_rows 10 -pc_sheafamg_rows_per_rank 9"
    options += " -sheafamg_coarse_pc_type hypre -sheafamg_coarse_ksp_view -ksp_view -ksp_converged_reason"
    result = tutorial("ksp-ex45", *options.split(), ranks=4, check=False)
    if "Unable to find requested PC type hypre" in result.stderr:
        pytest.skip("this PETSc has no hypre")
    assert most_iterations(result.stdout) <= 10
    holders = re.search(r"^ +1 +\d+ +\d+ +1 +([234]) ", result.stdout, re.MULTILINE).group(1)
    assert re.search(rf"PC Object: \(sheafamg_coarse_\) {holders} MPI processes\s+type: hypre", result.stdout)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Line", "length periodic direction relaxation sweeps omega part_length"),
        ("SOR", "sweep omega sweeps point"),
        ("ILU", "levels ordering diagonal point"),
        (
            "AMG",
            "smoother steps cycle precision threshold coarse_rows max_levels rows_per_rank stale_share point"
            " coarse_ksp",
        ),
    ],
)
def test_help_lists_the_options_of_a_pc(tutorial, name, options):
    pc = f"sheaf{name.lower()}"
    output = tutorial("ksp-ex2", "-help", "-pc_type", pc).stdout
    for option in options.split():
        assert re.search(rf"^ *-pc_{pc}_{option}\b.*PCSheaf{name}Set", output, re.MULTILINE)


def test_iteration_limit_is_an_error_when_asked(tutorial):
    options = ["-ksp_type", "sheafcg", "-ksp_max_it", 2, "-ksp_error_if_not_converged"]
    result = tutorial("ksp-ex2", *options, ranks=2, check=False)
    assert result.returncode != 0
    assert "DIVERGED_ITS" in result.stderr


def test_help_lists_types_and_options_once(tutorial):
    output = tutorial("ksp-ex2", "-help", "-mat_type", "aijsheaf").stdout
    for option, name in [("-mat_type", "mpiaijsheaf"), ("-vec_type", " sheaf "), ("-ksp_type", "sheafgmres")]:
        assert re.search(rf"{option} <.*{name}", output)
    for option in ("-sheaf_device", "-sheaf_poison", "-sheaf_gpu_aware_mpi"):
        assert len(re.findall(rf"^ *{option}\b", output, re.MULTILINE)) == 1


def test_loading_the_plugin_changes_nothing(tutorial):
    assert tutorial("ksp-ex2", "-ksp_monitor").stdout == tutorial("ksp-ex2", "-ksp_monitor", sheaf=False).stdout
