"""Each way of getting Sheaf gives one that runs the main job, outside the checkout."""

import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, cmake_cache

USER_FILES = ROOT / "tests/install"
EXAMPLES = ["multigrid.c", "true_residual.h", "device_batch.c", "library.cpp"]
BUILD_SETTINGS = ["PETSC_DIR", "PETSC_ARCH", "Kokkos_ROOT", "SHEAF_GPU"]
COMPILER_SETTINGS = ["SHEAF_CPU_FLAGS", "CMAKE_CUDA_ARCHITECTURES", "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER"]
LAUNCHERS = [f"CMAKE_{language}_COMPILER_LAUNCHER" for language in ("C", "CXX", "CUDA")]
NOT_FOR_A_GUEST = ["CMAKE_INSTALL_LIBDIR", "CMAKE_Fortran_FLAGS"]
UNSUPPORTED = 56  # PETSC_ERR_SUP


@pytest.fixture(scope="module")
def shell(build_setting, tmp_path_factory):
    """Runs a command with the settings of the build under test, and returns its output."""
    settings = {name: build_setting(name) for name in BUILD_SETTINGS + LAUNCHERS if build_setting(name)}
    settings["CMAKE_GENERATOR"] = build_setting("CMAKE_GENERATOR")
    # The README's commands take no CMake options, so these reach every configuration through a file.
    toolchain = tmp_path_factory.getbasetemp() / "toolchain.cmake"
    given = filter(build_setting, COMPILER_SETTINGS)
    toolchain.write_text("".join(f'set({name} [[{build_setting(name)}]] CACHE STRING "")\n' for name in given))
    settings["CMAKE_TOOLCHAIN_FILE"] = str(toolchain)
    # ccache then sees relative paths. They are those of the build under test, if that too had a base folder.
    settings["CCACHE_BASEDIR"] = str(tmp_path_factory.getbasetemp())
    settings["CCACHE_NOHASHDIR"] = "1"
    inherited = {name: value for name, value in os.environ.items() if name != "SHEAF_BUILD_DIR"}

    def run_command(*command, cwd=None, check=True, **variables):
        result = subprocess.run(
            [str(word) for word in command],
            cwd=cwd or tmp_path_factory.getbasetemp(),
            env=inherited | settings | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=3600,
            check=False,
        )
        assert not check or result.returncode == 0, f"{command}\n{result.stdout[-6000:]}"
        return result.stdout

    return run_command


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    for file in [USER_FILES / "CMakeLists.txt", *(ROOT / "examples" / name for name in EXAMPLES)]:
        shutil.copy(file, folder)
    return folder


@pytest.fixture
def main_job(run, shell):
    """A plain PETSc program on two ranks, a linked C program, and a program of the C++ library."""

    def check(programs, plugin, configs):
        options = ["-dll_append", plugin, "-options_file", configs / "amg-poisson.opts", "-side", 12, "-ksp_view"]
        output = run(programs / "sheaf-multigrid-example", *options, ranks=2).stdout
        assert "type: sheafamg" in output
        assert re.search("^solved after", output, re.MULTILINE)
        run(programs / "sheaf-device-batch-example", ranks=2)
        assert run(programs / "sheaf-library-example").stdout.split()[-3:] == ["1", "2", "3"]
        for program in ("sheaf-device-batch-example", "sheaf-library-example"):
            loaded = re.findall(r"libsheaf\w*\.so => (\S+)", shell("ldd", programs / program))
            assert {Path(file).resolve().parent for file in loaded} == {plugin.resolve().parent}

    return check


@pytest.fixture
def build_with_cmake(shell, project):
    def build_in(folder, *options):
        shell("cmake", "-S", project, "-B", folder, *options)
        shell("cmake", "--build", folder)
        return Path((folder / "plugin.txt").read_text())

    return build_in


@pytest.fixture
def job_from_cmake_package(build_with_cmake, main_job, tmp_path):
    def check(prefix):
        plugin = build_with_cmake(tmp_path / "user", f"-DCMAKE_PREFIX_PATH={prefix}")
        assert plugin.is_relative_to(prefix)
        main_job(tmp_path / "user", plugin, prefix / "share/sheaf/configs")

    return check


@pytest.fixture
def compile_with_petsc(shell):
    def compile_program(petsc, compiler, source, program):
        flags = shlex.split(shell("pkg-config", "--cflags", "--libs", petsc / "lib/pkgconfig/petsc.pc"))
        shell(compiler, source, "-o", program, *flags, f"-Wl,-rpath,{petsc}/lib", "-lm")

    return compile_program


@pytest.fixture
def job_from_pkg_config(shell, project, compile_with_petsc, build_setting, main_job, tmp_path):
    def check(prefix):
        (file,) = prefix.glob("**/pkgconfig/sheaf.pc")

        def ask(*question):
            return shlex.split(shell("pkg-config", *question, PKG_CONFIG_PATH=file.parent))

        (mpicc,), (plugin,), (configs,) = (
            ask("--variable", key, "sheaf") for key in ("ccompiler", "plugin", "configs")
        )
        petsc = Path(build_setting("PETSC_LIBDIR")).parent
        compile_with_petsc(petsc, mpicc, project / "multigrid.c", tmp_path / "sheaf-multigrid-example")
        flags = ask("--cflags", "--libs", "sheaf")
        shell(mpicc, project / "device_batch.c", "-o", tmp_path / "sheaf-device-batch-example", *flags)
        flags = ["-std=c++20", *ask("--cflags", "--libs", "sheaf-core")]
        shell(
            Path(mpicc).with_name("mpicxx"), project / "library.cpp", "-o", tmp_path / "sheaf-library-example", *flags
        )
        main_job(tmp_path, Path(plugin), Path(configs))

    return check


@pytest.fixture(scope="module")
def prefix(shell, build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    shell("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_moved_prefix(prefix, job_from_cmake_package):
    job_from_cmake_package(prefix)


def test_tools_of_a_moved_prefix(prefix, run, shell, tmp_path):
    matrix = tmp_path / "A.mtx"
    matrix.write_text("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 2\n2 2 4\n")
    run(prefix / "bin/sheaf-solve", matrix, ranks=2)
    for tool in ("sheaf-solve", "sheaf-bench", "sheaf-tune"):
        assert f"libsheaf_core.so => {prefix}/" in shell("ldd", prefix / "bin" / tool)


@pytest.mark.any_petsc
def test_prefix_is_whole_and_names_no_folder_of_ours(prefix, build):
    for file in filter(Path.is_file, prefix.rglob("*")):
        if file.suffix in (".cmake", ".pc"):
            assert not any(str(folder) in file.read_text() for folder in (ROOT, build, prefix.parent)), file
        if file.suffix == ".hpp":
            for header in re.findall(r'#include "(.+)"', file.read_text()):
                assert (prefix / "include/sheaf" / header).exists(), file


@pytest.mark.any_petsc
@pytest.mark.parametrize(("wanted", "found"), [("", True), ("99", False)])
def test_package_in_a_project_without_c(shell, prefix, tmp_path, wanted, found):
    lines = ["cmake_minimum_required(VERSION 3.25)", "project(User CXX)"] + [f"find_package(Sheaf {wanted})"] * 2
    lines += ['message("found ${Sheaf_FOUND} ${Sheaf_CONFIGS}")']
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    output = shell("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert (f"found 1 {prefix}/share/sheaf/configs" if found else "found 0") in output


def test_archive(shell, build, job_from_pkg_config, tmp_path):
    shell("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path / "package")
    (archive,) = (tmp_path / "package").glob("sheaf-*.tar.gz")
    shutil.unpack_archive(archive, tmp_path / "unpacked")
    (prefix,) = (tmp_path / "unpacked").iterdir()
    job_from_pkg_config(prefix)


def test_debian_package(shell, build, build_setting, job_from_cmake_package, tmp_path):
    if not shutil.which("dpkg-shlibdeps") or not build_setting("PETSC_PREFIX").startswith("/usr/lib/petscdir"):
        pytest.skip("needs Debian's PETSc and dpkg-dev")
    shell("cpack", "--config", build / "CPackConfig.cmake", "-G", "DEB", "-B", tmp_path / "package")
    (package,) = (tmp_path / "package").glob("sheaf_*.deb")
    needs = shell("dpkg-deb", "--field", package, "Depends")
    for name in (r"libpetsc-real[\d.]+-(dev|dbg)", "libopenmpi", r"libstdc\+\+6"):
        assert re.search(name, needs), needs
    shell("dpkg-deb", "--extract", package, tmp_path / "unpacked")
    job_from_cmake_package(tmp_path / "unpacked/usr")


@pytest.fixture(scope="module")
def origin(shell):
    """The URL and commit of this repository. Changes that are not committed are not tested."""
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("needs git, and Sheaf's repository")
    return ROOT.as_uri(), shell("git", "rev-parse", "HEAD", cwd=ROOT).strip()


@pytest.fixture
def fetching(origin):
    return [f"-DSHEAF_URL={origin[0]}", f"-DSHEAF_COMMIT={origin[1]}"]


def test_subproject_is_a_good_guest(shell, project, fetching, tmp_path):
    api = tmp_path / ".cmake/api/v1"
    (api / "query").mkdir(parents=True)
    (api / "query/codemodel-v2").touch()
    shell("cmake", "-S", project, "-B", tmp_path, *fetching)
    cache = cmake_cache(tmp_path)
    assert cache["CMAKE_BUILD_TYPE"] == ""
    assert not [name for name in cache if name.startswith("CPACK_") or name in NOT_FOR_A_GUEST]
    assert not (tmp_path / "compile_commands.json").exists()

    targets = [json.loads(file.read_text()) for file in api.glob("reply/target-*.json")]
    ours = {target["name"]: target for target in targets if target["paths"]["source"] != "."}
    assert not [name for name, target in ours.items() if target["type"] == "EXECUTABLE" or "install" in target]
    assert "-O3" in json.dumps(ours["sheaf_core"]["compileGroups"])
    (users,) = (target for target in targets if target["name"] == "sheaf-library-example")
    assert not re.search("-O3|NDEBUG|-march|-Wall", json.dumps(users["compileGroups"]))


@pytest.fixture(scope="module")
def clone(shell, origin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    shell("git", "clone", "--quiet", origin[0], folder)
    return folder


@pytest.mark.rebuild
def test_clone_follows_the_readme(shell, clone, main_job):
    assert re.search("^scripts/demo ", (clone / "README.md").read_text(), re.MULTILINE)
    shell("scripts/demo", cwd=clone)
    main_job(clone / "build/bin", clone / "build/lib/libsheaf.so", clone / "configs")


@pytest.mark.rebuild
def test_fetch_content(clone, fetching, build_with_cmake, main_job):
    # The sources are where they would be for Sheaf's own build, so that ccache knows them.
    folder = clone / "build-user"
    plugin = build_with_cmake(folder, *fetching, f"-DFETCHCONTENT_SOURCE_DIR_SHEAF={clone}")
    main_job(folder, plugin, clone / "configs")


@pytest.mark.rebuild
def test_makefile(shell, clone, build_setting, job_from_pkg_config, tmp_path):
    petsc = Path(build_setting("PETSC_LIBDIR")).parent
    settings = [f"PETSC_DIR={petsc.parent}", f"PETSC_ARCH={petsc.name}", f"PREFIX={tmp_path / 'prefix'}"]
    shell("make", "-f", "Makefile.petsc", *settings, "install", cwd=clone)
    job_from_pkg_config(tmp_path / "prefix")


def test_spack_recipe_sets_only_what_cmake_knows(build_setting):
    recipe = (ROOT / "packaging/spack_repo/sheaf/packages/sheaf/package.py").read_text()
    names = re.findall(r'define\w*\("((?:SHEAF|PETSC|MPI)_\w+)"', recipe)
    assert names
    assert [name for name in names if build_setting(name) is None] == []


@pytest.mark.parametrize(
    ("folder", "difference"),
    [
        ("petsc3.18/{}-real", "an optimised PETSc"),
        ("petsc3.18/{}-real-debug", "a debug PETSc"),
        ("petsc3.18/{}-complex", "complex scalars"),
        ("petsc64-3.18/{}-real", "64-bit indices"),
        ("petsc64-3.18/{}-complex", "complex scalars and 64-bit indices"),
    ],
)
def test_another_petsc_is_refused(build, build_setting, compile_with_petsc, tmp_path, folder, difference):
    petsc = Path("/usr/lib/petscdir") / folder.format(f"{platform.machine()}-linux-gnu")
    if not (petsc / "lib/pkgconfig/petsc.pc").exists():
        pytest.skip(f"Debian's PETSc in {petsc} is not installed")
    program = tmp_path / "start"
    compile_with_petsc(petsc, "/usr/bin/mpicc", USER_FILES / "start_petsc.c", program)
    # Without a launcher, which may be another MPI's, and would hide a signal.
    command = [program, "-dll_append", build / "lib/libsheaf.so"]
    alone = os.environ | {"OMPI_MCA_ess_singleton_isolated": "1", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
    result = subprocess.run(command, env=alone, capture_output=True, text=True, timeout=60, check=False)
    if petsc == Path(build_setting("PETSC_PREFIX")):
        assert result.returncode == 0, result.stderr
        return
    assert result.returncode == UNSUPPORTED, result.stderr
    expected = difference if build_setting("PETSC_VERSION").startswith("3.18.") else "PETSc 3.18"
    assert re.search(f"was built for .+, but the program has {expected}", result.stderr)


@pytest.mark.any_petsc
def test_a_petsc_that_is_not_running_is_refused(shell, build):
    script = "import ctypes, sys; print('code', ctypes.CDLL(sys.argv[1]).SheafRegister())"
    output = shell(sys.executable, "-c", script, build / "lib/libsheaf.so")
    assert "which is not running" in output
    assert f"code {UNSUPPORTED}" in output
