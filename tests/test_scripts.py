"""The set-up scripts, run with stand-ins for the package manager, CMake and the launcher, so nothing is installed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
REAL_PROGRAMS = ["bash", "dirname", "env", "mkdir", "nproc", "rm", "sed"]
BUILD_PACKAGES = {
    "g++",
    "cmake",
    "ninja-build",
    "pkg-config",
    "libpetsc-real-dev",
    "libxxhash-dev",
    "nlohmann-json3-dev",
}
TEST_PACKAGES = {"libgtest-dev", "libboost-context-dev", "libopenblas-dev", "python3-pytest", "python3-scipy"}
TEST_PACKAGES |= {"python3-matplotlib", "python3-pip", "python3-setuptools", "python3-wheel"}
DEBIAN_PETSC_PACKAGES = {"gfortran", "python3-petsc4py-real", "libpetsc3.18-dev-examples"}


class Machine:
    """A PATH that holds only basic programs and stand-ins, which record their arguments."""

    def __init__(self, folder):
        self.programs = folder / "bin"
        self.programs.mkdir()
        self.log = folder / "log"
        self.log.touch()
        self.build = folder / "my build"
        self.build.mkdir()
        for name in REAL_PROGRAMS:
            (self.programs / name).symlink_to(shutil.which(name))
        self.add("sudo", '"$@"')

    def add(self, name, then=":"):
        path = self.programs / name
        path.write_text(f'#!/bin/bash\n(IFS="|"; echo "{name}|$*") >> "{self.log}"\n{then}\n')
        path.chmod(0o755)

    def add_everything(self):
        for name in ["apt-get", "c++", "cmake", "ninja", "python"]:
            self.add(name)
        self.add("pkg-config", "echo /opt/petsc")

    def run(self, *command, **variables):
        environment = {
            "PATH": str(self.programs),
            "SHEAF_BUILD_DIR": str(self.build),
            "PYTHON": str(self.programs / "python"),
            "Kokkos_ROOT": "/opt/kokkos",
            **variables,
        }
        return subprocess.run(command, env=environment, cwd=self.programs, capture_output=True, text=True, timeout=60)

    def calls(self, name):
        lines = [line.split("|") for line in self.log.read_text().splitlines()]
        return [line[1:] for line in lines if line[0] == name]

    def installed(self):
        return {word for call in self.calls("apt-get") if call[0] == "install" for word in call[1:] if word[0] != "-"}


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [([], BUILD_PACKAGES), (["--tests"], BUILD_PACKAGES | TEST_PACKAGES | DEBIAN_PETSC_PACKAGES)],
)
def test_bare_machine_is_told_what_it_gets(machine, arguments, expected):
    machine.add("apt-get")
    result = machine.run(ROOT / "scripts/setup", *arguments)
    assert machine.installed() == expected
    assert expected <= set(result.stdout.split())
    assert bool(machine.calls("sudo")) == (os.geteuid() != 0)


def test_own_petsc_brings_in_none_of_debians(machine):
    machine.add("apt-get")
    machine.run(ROOT / "scripts/setup", "--tests", PETSC_DIR="/opt/petsc")
    assert machine.installed() == (BUILD_PACKAGES | TEST_PACKAGES) - {"libpetsc-real-dev"}


def test_petsc_from_an_earlier_run_is_remembered(machine):
    machine.add("apt-get")
    (machine.build / "CMakeCache.txt").write_text("PETSC_DIR:PATH=/opt/petsc\n")
    machine.run(ROOT / "scripts/setup")
    assert machine.installed() == BUILD_PACKAGES - {"libpetsc-real-dev"}


def test_other_systems_get_the_list(machine):
    result = machine.run(ROOT / "scripts/setup")
    assert result.returncode == 1
    assert set(result.stderr.split()) >= BUILD_PACKAGES


def test_complete_machine_only_builds(machine):
    machine.add_everything()
    result = machine.run(ROOT / "scripts/setup", "-DSHEAF_CPU_FLAGS=-O2 -g", SHEAF_GPU="emulated")
    assert result.returncode == 0, result.stderr
    assert machine.calls("apt-get") == []
    configure, build = machine.calls("cmake")
    assert {str(ROOT), str(machine.build), "-DSHEAF_GPU=emulated", "-DSHEAF_CPU_FLAGS=-O2 -g"} <= set(configure)
    assert "-DSHEAF_TESTS=ON" not in configure
    assert build[:2] == ["--build", str(machine.build)]


@pytest.mark.parametrize(("petsc", "kept"), [("/opt/one", True), ("/opt/one/", True), ("/opt/other", False)])
def test_another_petsc_gets_a_fresh_cache(machine, petsc, kept):
    machine.add_everything()
    cache = machine.build / "CMakeCache.txt"
    cache.write_text("PETSC_DIR:PATH=/opt/one\nKokkos_ROOT:UNINITIALIZED=/opt/kokkos\n")
    assert machine.run(ROOT / "scripts/setup", PETSC_DIR=petsc).returncode == 0
    assert cache.exists() == kept


def test_test_script_passes_on_arguments_and_status(machine):
    machine.add_everything()
    machine.add("python", '[[ $1 == -c ]] || { echo "$SHEAF_BUILD_DIR"; exit 5; }')
    result = machine.run(ROOT / "scripts/test", "-k", "a or b", SHEAF_BUILD_DIR="../my build")
    assert result.returncode == 5
    assert result.stdout.splitlines()[-1] == str(machine.build)
    assert "-DSHEAF_TESTS=ON" in machine.calls("cmake")[0]
    assert machine.calls("python")[-1] == ["-m", "pytest", "-k", "a or b"]


def test_failed_build_stops_the_tests(machine):
    machine.add_everything()
    machine.add("cmake", "[[ $1 != --build ]]")
    assert machine.run(ROOT / "scripts/test").returncode != 0
    assert [call for call in machine.calls("python") if call[0] == "-m"] == []


def test_demo_uses_the_builds_launcher(machine):
    machine.add_everything()
    machine.add("launch", 'echo "$OMPI_ALLOW_RUN_AS_ROOT_CONFIRM $OMPI_MCA_rmaps_base_oversubscribe"')
    cache = f"MPIEXEC_EXECUTABLE:FILEPATH={machine.programs}/launch\n"
    (machine.build / "CMakeCache.txt").write_text(cache + "Kokkos_ROOT:PATH=/opt/kokkos\n")
    result = machine.run(ROOT / "scripts/demo", "-sheaf_device", "cpu")
    assert result.stdout.splitlines()[-1] == "1 1"
    assert machine.calls("launch") == [["-n", "2", f"{machine.build}/bin/sheaf-demo", "-sheaf_device", "cpu"]]


def configurations_built(machine):
    """The options of each build folder's first configuration."""
    calls = [call for call in machine.calls("cmake") if call[0] == "-S"]
    return {Path(call[3]).name: set(call) for call in reversed(calls)}


@pytest.fixture
def configurations(machine, tmp_path):
    """Runs a copy of the script, whose build folders are then outside the checkout."""
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    machine.add_everything()
    machine.add("cmake", '[[ $1 != -S ]] || mkdir -p "$4"')
    return lambda *arguments, **variables: machine.run(tmp_path / "scripts/configurations", *arguments, **variables)


def test_each_configuration_has_its_own_petsc_and_folder(machine, configurations):
    result = configurations("--build-only", PETSC_DIR="/opt/petsc", PETSC_ARCH="fast")
    assert result.returncode == 0, result.stderr
    kinds = {"debug": "real-debug", "complex": "complex", "int64": "real", "complex-int64": "complex"}
    built = configurations_built(machine)
    assert {"-DSHEAF_SANITIZE=ON", "-DPETSC_DIR=/opt/petsc"} <= built.pop("build-sanitized")
    assert set(built) == {f"build-{name}" for name in kinds}
    for name, kind in kinds.items():
        (petsc,) = (option for option in built[f"build-{name}"] if option.startswith("-DPETSC_"))
        assert petsc.endswith(f"-gnu-{kind}")
        assert ("petsc64" in petsc) == ("int64" in name)
    assert {"libpetsc-real3.18-dbg", "libpetsc64-complex3.18-dev"} <= machine.installed()
    assert [call for call in machine.calls("python") if call[0] == "-m"] == []


def test_configurations_take_settings_and_go_on_after_a_failure(machine, configurations):
    machine.add("python", "[[ $1 == -c || $SHEAF_BUILD_DIR != *-old ]]")
    old = ["old", "PETSC_DIR=/opt/my petsc; $HOME", "-DSHEAF_CPU_FLAGS=-O2 -g"]
    result = configurations(*old, "threads", "Kokkos_ROOT=/opt/openmp", "--", "-k", "a or b")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "== failed: old")
    built = configurations_built(machine)
    assert {f"-D{old[1]}", old[2]} <= built["build-old"] - built["build-threads"]
    assert "-DKokkos_ROOT=/opt/openmp" in built["build-threads"] - built["build-old"]
    assert machine.calls("python").count(["-m", "pytest", "-k", "a or b"]) == 2
    assert not [package for package in machine.installed() if "petsc" in package]


@pytest.mark.parametrize("arguments", [["debug", "compelx"], ["PETSC_DIR=/opt/petsc"], ["../up", "A=b"], ["--fast"]])
def test_a_mistaken_configuration_stops_all(machine, configurations, arguments):
    result = configurations(*arguments)
    assert result.returncode == 2
    assert "see --help" in result.stderr
    assert machine.calls("cmake") == machine.calls("apt-get") == []


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_makefile_drives_cmake(machine):
    machine.add_everything()
    variables = ["PETSC_DIR=/opt/petsc", "PETSC_ARCH=fast", "PREFIX=/opt/sheaf"]
    result = machine.run(shutil.which("make"), "-f", ROOT / "Makefile.petsc", "install", *variables)
    assert result.returncode == 0, result.stderr
    configure, build, install = machine.calls("cmake")
    expected = {str(ROOT), "-DPETSC_DIR=/opt/petsc", "-DPETSC_ARCH=fast", "-DCMAKE_INSTALL_PREFIX=/opt/sheaf"}
    assert expected <= set(configure)
    assert [build, install] == [["--build", str(machine.build)], ["--install", str(machine.build)]]
