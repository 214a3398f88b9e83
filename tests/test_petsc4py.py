"""The plugin loads into a Python program."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parent / "plugin" / "solve_with_petsc4py.py"


@pytest.fixture(scope="module")
def environment(build_setting):
    """What makes this interpreter import the petsc4py of the PETSc that Sheaf was built with."""
    prefix = build_setting("PETSC_PREFIX")
    folders = [f"{prefix}/lib/python3/dist-packages", f"{prefix}/lib", os.environ.get("PYTHONPATH")]
    settings = {"PETSC_DIR": prefix, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
    probe = "import petsc4py; from petsc4py import PETSc; print(*PETSc.Sys.getVersion(), sep='.')"
    command = [sys.executable, "-c", probe]
    found = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
    if found.stdout.strip() != build_setting("PETSC_VERSION"):
        pytest.skip(f"{sys.executable} has no petsc4py for the PETSc in {prefix}")
    return settings


@pytest.mark.parametrize(("ranks", "family"), [(1, "seq"), (2, "mpi")])
def test_solve(run, build, environment, ranks, family):
    options = ["-dll_append", build / "lib/libsheaf.so", "-sheaf_poison"]
    result = run(sys.executable, SCRIPT, *options, ranks=ranks, env=environment)
    assert result.stdout.split() == [f"{family}aijsheaf", f"{family}sheaf", "sheafbcgs"]
