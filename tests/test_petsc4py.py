"""The plugin under petsc4py: by options alone, and through the Python package as pip installs it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
CASES = ROOT / "tests/python"

pytestmark = pytest.mark.any_petsc


@pytest.fixture(scope="module")
def environment(build_setting):
    """What makes this interpreter import the petsc4py of the PETSc that Sheaf was built with."""
    prefix = build_setting("PETSC_PREFIX")
    folders = [f"{prefix}/lib/python3/dist-packages", f"{prefix}/lib", os.environ.get("PYTHONPATH")]
    settings = {"PETSC_DIR": prefix, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
    probe = "import petsc4py; print(petsc4py.get_config()['PETSC_DIR'])"
    command = [sys.executable, "-c", probe]
    found = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
    if found.returncode != 0 or not Path(prefix).resolve().is_relative_to(Path(found.stdout.strip()).resolve()):
        pytest.skip(f"{sys.executable} has no petsc4py for the PETSc in {prefix}")
    return settings


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which pip has installed the package. It builds in the source, so it gets a copy."""
    folder = tmp_path_factory.mktemp("pip")
    shutil.copytree(ROOT / "python", folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-deps", "--no-cache-dir"]
    subprocess.run([*pip, "--target", folder / "site", folder / "source"], check=True)
    return folder / "site"


@pytest.fixture(scope="module")
def python(run, build, environment, site):
    usual = environment | {"SHEAF_LIBRARY": str(build / "lib/libsheaf.so")}
    usual["PYTHONPATH"] += f"{os.pathsep}{site}"
    return lambda *arguments, ranks=1, **changes: run(sys.executable, *arguments, ranks=ranks, env=usual | changes)


@pytest.mark.parametrize(("ranks", "family"), [(1, "seq"), (2, "mpi")])
def test_options_alone_load_the_plugin(run, build, environment, ranks, family):
    options = ["-dll_append", build / "lib/libsheaf.so", "-sheaf_poison"]
    result = run(sys.executable, CASES / "solve_with_petsc4py.py", *options, ranks=ranks, env=environment)
    assert result.stdout.split() == [f"{family}aijsheaf", f"{family}sheaf", "sheafbcgs"]


def test_the_package_is_typed_and_has_the_plugins_version(site, build_setting):
    assert (site / "sheaf/py.typed").exists()
    assert (site / f"sheaf-{build_setting('CMAKE_PROJECT_VERSION')}.dist-info").exists()


@pytest.mark.parametrize(("ranks", "options"), [(1, ""), (2, "-sheaf_poison")])
def test_batches_agree_with_numpy_and_scipy(python, ranks, options):
    arguments = ["-m", "pytest", "-x", "-q", "--noconftest", "-p", "no:cacheprovider", CASES / "batch_cases.py"]
    assert python(*arguments, ranks=ranks, PETSC_OPTIONS=options).stdout.count(" passed") == ranks


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_example(python, ranks):
    output = python(ROOT / "examples/oscillators.py", "-ksp_converged_reason", ranks=ranks).stdout
    assert output.count("Members: 1000 CONVERGED_RTOL") == 3
    lines = np.array(
        re.findall(r"stiffness (\S+): \d+ iterations, residual (\S+), middle mass at (\S+)", output), float
    )
    assert len(set(lines[:, 0])) == ranks
    for stiffness, residual, middle in lines:
        springs = stiffness * (2 * np.eye(12) - np.eye(12, k=1) - np.eye(12, k=-1))
        rates = np.block([[np.zeros((12, 12)), np.eye(12)], [-springs, np.zeros((12, 12))]])
        state = np.repeat([1.0, 0.0], 12)
        for dt in 0.1, 0.2, 0.3:
            state = np.linalg.solve(np.eye(24) - dt * rates, state)
        assert middle == pytest.approx(state[6], abs=1e-5)
        assert residual < 1e-9


@pytest.mark.device
def test_the_manuals_first_program_runs(python):
    program = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]
    assert python("-c", program).stdout.split()[:2] == ["True", "CONVERGED_RTOL"]


def test_the_plugin_is_found_or_refused_with_the_cause(python, build, build_setting, tmp_path):
    source = tmp_path / "other.c"
    source.write_text("int PetscInitialize(void) { return 0; } int SheafRegister(void) { return 0; }")
    other = source.with_suffix(".so")
    subprocess.run([build_setting("CMAKE_C_COMPILER"), "-shared", "-fPIC", source, "-o", other], check=True)
    (tmp_path / "my prefix/pkgconfig").mkdir(parents=True)
    (tmp_path / "my prefix/libsheaf.so").symlink_to(build / "lib/libsheaf.so")
    description = "libdir=${pcfiledir}/..\nName: Sheaf\nDescription: Sheaf\nVersion: 0\n"
    (tmp_path / "my prefix/pkgconfig/sheaf.pc").write_text(description)
    program = """if True:
        import os, sys, sheaf
        for path in None, *sys.argv[2:]:
            try:
                sheaf.load(path)
            except sheaf.LoadError as error:
                print(error)
        os.environ["PKG_CONFIG_LIBDIR"] = sys.argv[1]
        print(sheaf.load())
    """
    paths = [tmp_path / "my prefix/pkgconfig", tmp_path / "absent.so", build / "lib/libsheaf_core.so", other]
    nowhere = {"SHEAF_LIBRARY": "", "PKG_CONFIG_PATH": "", "PKG_CONFIG_LIBDIR": str(tmp_path)}
    *errors, loaded = python("-c", program, *paths, **nowhere).stdout.splitlines()
    causes = ["cannot find libsheaf.so", "No such file", "SheafRegister", "built for another PETSc"]
    assert [cause in error for cause, error in zip(causes, errors, strict=True)] == [True] * 4, errors
    assert Path(loaded).samefile(build / "lib/libsheaf.so")
