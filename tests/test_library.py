"""The C++ library without PETSc: its GoogleTest suite, its example and its installed form."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
# Slow, and the same on any number of ranks.
SIZES = "*EverySize*:*FullRows*"


def passed(result):
    return [int(count) for count in re.findall(r"PASSED.*?(\d+) tests", result.stdout)]


@pytest.mark.device
def test_kernels_and_solvers_on_one_rank(build, run):
    assert passed(run(build / "bin/sheaf-library-tests", "poison", timeout=600))[0] > 100


@pytest.mark.device
@pytest.mark.parametrize("ranks", [2, 4])
def test_solvers_across_ranks(build, build_setting, run, ranks):
    # The emulator is slow, so there two ranks stand for several in the suites that are not about ranks.
    is_brief = ranks > 2 and build_setting("SHEAF_GPU") == "emulated"
    suites = "Distributed*" if is_brief else "Distributed*:*Solves*:*Failures*:Krylov*:Breakdown*:Cg*:Misuse*"
    chosen = f"--gtest_filter={suites}-{SIZES}"
    counts = passed(run(build / "bin/sheaf-library-tests", chosen, "poison", ranks=ranks, timeout=600))
    assert len(counts) == ranks
    assert min(counts) > (2 if is_brief else 50)


@pytest.mark.parametrize("ranks", [1, 3])
def test_everything_on_the_cpu_in_host_memory(build, run, ranks):
    chosen = f"--gtest_filter=-{SIZES if ranks > 1 else ''}"
    assert len(passed(run(build / "bin/sheaf-library-tests", chosen, "cpu", ranks=ranks, timeout=600))) == ranks


@pytest.mark.device
def test_the_example_needs_no_mpi_launcher(build):
    result = subprocess.run([build / "bin/sheaf-library-example"], capture_output=True, text=True, check=True)
    assert result.stdout.splitlines()[-3:] == ["1", "2", "3"]


def test_an_installed_copy_loads_and_its_headers_build_the_example(build, build_setting, run, tmp_path):
    subprocess.run(["cmake", "--install", build, "--prefix", tmp_path], capture_output=True, check=True)
    matrix = tmp_path / "a.mtx"
    matrix.write_text("%%MatrixMarket matrix array real general\n2 2\n4\n1\n1\n3\n")
    run(tmp_path / "bin/sheaf-solve", matrix)

    library = tmp_path / build_setting("CMAKE_INSTALL_LIBDIR")
    mpi = [f"-I{folder}" for folder in (build_setting("MPI_C_COMPILER_INCLUDE_DIRS") or "").split(";") if folder]
    flags = ["-std=c++20", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX", f"-I{tmp_path}/include/sheaf", *mpi]
    link = [f"-L{library}", f"-Wl,-rpath,{library}", "-lsheaf_core", "-Wl,--allow-shlib-undefined"]
    example = tmp_path / "example"
    source = ROOT / "examples/library.cpp"
    subprocess.run([build_setting("CMAKE_CXX_COMPILER"), *flags, source, *link, "-o", example], check=True)
    assert run(example).stdout.splitlines()[-3:] == ["1", "2", "3"]
    blas = ROOT / "examples/sparse_blas.cpp"
    subprocess.run([build_setting("CMAKE_CXX_COMPILER"), *flags, "-fsyntax-only", blas], check=True)
