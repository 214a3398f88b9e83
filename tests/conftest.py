"""Fixtures that find the build and run its programs."""

import lzma
import os
import re
import resource
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("SHEAF_BUILD_DIR", "build")


def cmake_cache(folder):
    lines = (folder / "CMakeCache.txt").read_text().splitlines()
    entries = (line.partition("=") for line in lines if not line.startswith(("#", "//")))
    return {key.partition(":")[0]: value for key, _, value in entries}


def pytest_collection_modifyitems(config, items):
    plain = not (BUILD / "CMakeCache.txt").exists() or cmake_cache(BUILD).get("SHEAF_PETSC_IS_PLAIN") != "0"

    def applies(item):
        asked_for = "rebuild" in config.option.markexpr or not item.get_closest_marker("rebuild")
        return asked_for and (plain or item.get_closest_marker("any_petsc"))

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def build_setting(build):
    """Looks up a CMake cache entry of the build."""
    return cmake_cache(build).get


@pytest.fixture(scope="session")
def is_sanitized(build_setting):
    return build_setting("SHEAF_SANITIZE") == "ON"


@pytest.fixture(scope="session")
def run(build_setting):
    environment = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "OMPI_MCA_mpi_yield_when_idle": "1",
        # Every rank is on this node, so probing network fabrics would only slow each start.
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,vader",
        "OPENBLAS_NUM_THREADS": "1",
    }

    wrapper = shlex.split(os.environ.get("SHEAF_TEST_WRAPPER", ""))

    def run_program(program, *args, ranks=1, check=True, timeout=120, env=None):
        command = [build_setting("MPIEXEC_EXECUTABLE"), "-n", ranks, *wrapper, program, *args]
        result = subprocess.run(
            [str(word) for word in command],
            capture_output=True,
            text=True,
            timeout=timeout,
            env=environment | dict(os.environ) | (env or {}),
            stdin=subprocess.DEVNULL,
            check=False,
        )
        assert not check or result.returncode == 0, f"{command}\n{result.stdout[-6000:]}\n{result.stderr[-6000:]}"
        return result

    return run_program


@pytest.fixture(scope="session")
def run_googletest(run, build):
    def run_filtered(name, selection, *options, ranks, timeout=600):
        program = build / "bin" / name
        reporting = ["--gtest_brief=1", "--gtest_color=no"]
        result = run(program, f"--gtest_filter={selection}", *reporting, *options, ranks=ranks, timeout=timeout)
        assert re.search(r"\[  PASSED  \] [1-9]", result.stdout), result.stdout

    return run_filtered


@pytest.fixture(scope="session")
def run_in_little_memory(is_sanitized):
    """Runs a program that needs no MPI, and fails its allocations beyond 256 MB."""

    def limit_memory():
        # The address sanitizer maps terabytes, so it has a limit of its own.
        if not is_sanitized:
            resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))

    environment = os.environ | {"ASAN_OPTIONS": "max_allocation_size_mb=256"}
    return lambda *command: subprocess.run(
        command, capture_output=True, text=True, timeout=60, env=environment, preexec_fn=limit_memory, check=False
    )


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared/data")
    return folder


@pytest.fixture
def unpacked(shared_data, tmp_path):
    def unpack(name):
        path = tmp_path / "A.mtx"
        path.write_bytes(lzma.decompress((shared_data / f"matrices/{name}.mtx.xz").read_bytes()))
        return path

    return unpack
