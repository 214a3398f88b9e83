"""Runs the PETSc-level test programs of tests/plugin."""

import re
from functools import partial

import pytest

pytestmark = pytest.mark.any_petsc

GROUPS = {
    "vectors": "Vector*:*Residency*",
    "matrices": "Matrix*:*Stale*:Cycles*",
    "solvers": "*Batch*:Breakdown*:*Krylov*",
}
# What only a large input can show, which does not depend on how it is split.
LARGE = "*Arrow*:*MemberCounts*:*Among2000*:*SizesAround*:*Cycles.AThousand*"
# The emulator is slow, and these test the KSP around a method, so there a few methods stand for all.
REPEATED = ":".join(
    [f"Each/Krylov.*/sheaf{method}" for method in ("gmres", "idr")]
    + [
        f"Each/Krylov{suite}.*/sheaf{method}"
        for suite in ("Columns", "Members", "Options")
        for method in ("cg", "bcgs", "idr")
    ]
    + [f"Each/PreconditionedKrylov.{tests}" for tests in ("*/sheafcg", "*/sheafbcgs", "OneSystem/*")]
    + ["Each/GeneralKrylov.*/sheafidr", "*MemberCounts*/sheafgmres", "*MemberCounts*/sheafidr"]
)
EMPTY_RANKS = "*EmptyRanks*:*RanksWithout*:*ThreeRows*:*NoEntries*:*OnOneRank*:*Interleaved*:Breakdown*"


@pytest.fixture(autouse=True)
def real_scalars(build_setting):
    if build_setting("SHEAF_PETSC_IS_COMPLEX"):
        pytest.skip("these programs need real scalars; test_scalars.py tests complex ones")


@pytest.fixture
def run_tests(run_googletest):
    return partial(run_googletest, "sheaf-plugin-tests")


@pytest.mark.device
@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.parametrize(("ranks", "poison"), [(1, False), (1, True), (2, True), (3, False)])
def test_on_the_default_device(run_tests, build_setting, group, ranks, poison):
    excluded = [] if (ranks, poison) in [(1, False), (2, True)] else [LARGE]
    if build_setting("SHEAF_GPU") == "emulated":
        if (group, ranks) == ("solvers", 3):
            pytest.skip("too slow for the emulated GPU, where two ranks stand for several")
        if (ranks, poison) == (1, True):
            pytest.skip("a GPU has its own copies anyway, so poison adds only NaN, which two ranks test")
        # The last counts billions of entries.
        excluded += [REPEATED, "*TooManyEntries*"]
    run_tests(f"{GROUPS[group]}-{':'.join(excluded)}", "-sheaf_poison", int(poison), ranks=ranks)


@pytest.mark.device
@pytest.mark.parametrize("ranks", [1, 4])
def test_lines(run_tests, ranks):
    run_tests("Line*", "-sheaf_poison", ranks=ranks)


@pytest.mark.device
@pytest.mark.parametrize("ranks", [1, 4])
def test_sor_and_ilu(run_tests, ranks):
    run_tests("PcSor.*:PcIlu.*:PcSmoothers.*", "-sheaf_poison", ranks=ranks)


@pytest.mark.device
@pytest.mark.parametrize("ranks", [1, 4])
def test_multigrid(run_tests, ranks):
    run_tests("PcAmg.*", "-sheaf_poison", ranks=ranks)


@pytest.mark.device
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_bad_member_fails_alone(run_tests, ranks):
    run_tests("PcBadMember.*:*PcHardInput.ABadMember*", "-sheaf_poison", ranks=ranks)


@pytest.mark.device
@pytest.mark.parametrize("ranks", [1, 4])
def test_colouring(run_tests, ranks):
    run_tests("Colouring*", "-sheaf_poison", ranks=ranks)


@pytest.mark.device
@pytest.mark.parametrize("ranks", [1, 2])
def test_petscs_own_gpu_types(run, build, ranks):
    program = [build / "bin/sheaf-plugin-tests", "--gtest_color=no", "-use_gpu_aware_mpi", 0]
    if "[  PASSED  ] 0 tests" in run(*program, "--gtest_filter=PetscGpu.*", ranks=ranks, timeout=600).stdout:
        pytest.skip("needs a PETSc built with CUDA, and a GPU")
    if ranks == 1:
        # PETSc's own solvers and aijcusparse mix a nonblocking stream with the default one, in no order.
        ordered = "PetscGpu.Matrix*:*.QueuesFollow*:*.SheafVectorsCompute*:*.DenseColumnsCopy*"
        run(*program, f"--gtest_filter={ordered}", "-root_device_context_stream_type", "nonblocking", timeout=600)


@pytest.mark.device
def test_more_ranks_than_rows(run_tests):
    run_tests(EMPTY_RANKS, "-sheaf_poison", ranks=4)


@pytest.mark.parametrize("poison", [False, True])
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_on_the_cpu(run_tests, ranks, poison):
    run_tests("*", "-sheaf_device", "cpu", "-sheaf_poison", int(poison), ranks=ranks)


def test_device_buffers_handed_to_mpi(run_tests):
    options = ["-sheaf_device", "cpu", "-sheaf_poison", "-sheaf_gpu_aware_mpi"]
    run_tests("MatrixMultiply*:*Interleaved*", *options, ranks=3)


def test_petsc_finds_no_leak_or_overrun(run, build):
    # PETSc itself leaks when an error unwinds a solve.
    # The comparisons of preconditioners and multigrid are slow under its checks, and one method makes all their calls.
    repeated = "*PreconditionedKrylov.*/sheafcg:*PreconditionedKrylov.*/sheafbcgs:*GeneralKrylov.*/sheafidr"
    selection = f"--gtest_filter=-*Error*:*Rejected*:{LARGE}:{repeated}:PcSmoothers.Serve*"
    options = ["-sheaf_device", "cpu", "-sheaf_poison", "-malloc_debug", "-malloc_dump"]
    output = run(build / "bin/sheaf-plugin-tests", selection, *options, ranks=2, timeout=600).stdout
    assert "PASSED" in output
    assert re.findall(r"^\[ *\d+\] *\d+ bytes.*", output, re.MULTILINE) == []


LIFETIMES = {
    "application starts Kokkos first": (
        "kokkos+ petsc+ solve petsc- kokkos? kokkos- kokkos?",
        "solved running stopped",
    ),
    "application stops Kokkos before PETSc": ("petsc+ kokkos+ solve leak kokkos- petsc-", "solved solved"),
    "Sheaf starts Kokkos": ("petsc+ kokkos? solve kokkos? petsc- kokkos?", "stopped solved running stopped"),
    "loaded but unused": ("petsc+ kokkos? petsc- kokkos?", "stopped stopped"),
    "PETSc starts twice": ("mpi+ petsc+ solve petsc- petsc+ solve petsc- mpi- kokkos?", "solved solved stopped"),
    "objects leak": ("mpi+ petsc+ leak petsc- petsc+ solve leak petsc- mpi-", "solved solved solved"),
    "PETSc destroys the objects": ("petsc+ defer petsc-", "solved"),
}


@pytest.mark.device
@pytest.mark.parametrize("scenario", LIFETIMES)
def test_lifetime(run, build, scenario):
    steps, expected = LIFETIMES[scenario]
    # Only the CPU back end is sure to use Kokkos.
    device = "cpu" if scenario == "Sheaf starts Kokkos" else "auto"
    result = run(build / "bin/sheaf-plugin-lifetime", steps, "-sheaf_device", device, "-sheaf_poison", ranks=2)
    assert result.stdout.split() == expected.split()


def test_linked_and_loaded_at_once(run, build):
    steps = "mpi+ petsc+ solve petsc- petsc+ solve petsc- mpi-"
    result = run(build / "bin/sheaf-plugin-lifetime", steps, "-dll_append", build / "lib/libsheaf.so")
    assert result.stdout.split() == ["solved", "solved"]


@pytest.mark.device
def test_unknown_device_is_an_error(run, build):
    result = run(build / "bin/sheaf-plugin-lifetime", "petsc+ solve petsc-", "-sheaf_device", "abacus", check=False)
    assert result.returncode != 0
    assert "abacus" in result.stderr
    assert "sheaf_device" in result.stderr


@pytest.mark.device
def test_missing_gpu_is_an_error(run, build, build_setting):
    if build_setting("SHEAF_GPU") in ("emulated", "kokkos"):
        pytest.skip("this back end cannot run without its GPU")
    program = build / "bin/sheaf-plugin-lifetime"
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    result = run(program, "petsc+ solve petsc-", "-sheaf_device", "gpu", ranks=2, check=False, env=hidden)
    assert result.returncode != 0
    assert "a GPU was asked for" in result.stderr
    assert run(program, "petsc+ solve petsc-", env=hidden).stdout.split() == ["solved"]
