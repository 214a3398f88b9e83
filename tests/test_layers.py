"""The layering rules: includes point down only, and each dependency stays in its own layer."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
LAYERS = ["kernels", "mpi", "solvers", "plugin"]
SUFFIXES = {".c", ".h", ".cpp", ".hpp", ".cu", ".cuh", ".inc"}
OWN_FOLDERS = {*LAYERS, "benchmarks", "examples", "tests", "tools"}

COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([^>"\n]+)', re.MULTILINE)


def violations(path, text):
    """The rules that `text` breaks as the file `path`, which is relative to the repository."""
    layer = path.split("/")[0]
    allowed = LAYERS[: LAYERS.index(layer) + 1] if layer in LAYERS else OWN_FOLDERS
    code = COMMENT_OR_STRING.sub(" ", text)
    includes = INCLUDE.findall(text)
    headers = [header for _, header in includes]
    found = []
    for quote, header in includes:
        folder = header.split("/")[0]
        if folder in OWN_FOLDERS and folder not in allowed:
            found.append(f"includes {header} from above")
        elif layer in LAYERS and (".." in header or (quote == '"' and (ROOT / path).with_name(folder).exists())):
            found.append(f"includes {header} without its path from the root")
    if layer in LAYERS[:-1] and (any("petsc" in header for header in headers) or re.search(r"\bPetsc[A-Z]", code)):
        found.append("uses PETSc")
    if layer == "kernels" and ("mpi.h" in headers or re.search(r"\bMPI_", code)):
        found.append("uses MPI")
    if not path.startswith("kernels/backend/") and re.search(r"__CUDA_ARCH__|<<<", code):
        found.append("has CUDA-only code")
    return found


def sources(folder):
    return [path for path in sorted((ROOT / folder).rglob("*")) if path.suffix in SUFFIXES]


def violations_under(folder):
    names = [path.relative_to(ROOT).as_posix() for path in sources(folder)]
    return [f"{name} {rule}" for name in names for rule in violations(name, (ROOT / name).read_text())]


@pytest.mark.parametrize("layer", LAYERS)
def test_layer_keeps_the_rules(layer):
    assert sources(layer)
    assert violations_under(layer) == []


@pytest.mark.parametrize("folder", sorted(OWN_FOLDERS - set(LAYERS)))
def test_programs_have_no_cuda_only_code(folder):
    assert violations_under(folder) == []


@pytest.mark.device
def test_no_gpu_kernel_is_made_from_the_cpus_code(build):
    """The emulator would run such a kernel without complaint, since its memory is the host's."""
    objects = list((build / "CMakeFiles/sheaf_core.dir").rglob("*.o"))
    defined = subprocess.check_output(["nm", "-C", "--defined-only", *objects], text=True)
    assert "<sheaf::Cpu>::" in defined
    assert re.findall(r"\w+<sheaf::Gpu>::\w+", defined) == []


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("kernels/a.hpp", '#include "mpi/halo.hpp"', ["includes mpi/halo.hpp from above"]),
        ("mpi/a.hpp", "#  include <solvers/cg.hpp>", ["includes solvers/cg.hpp from above"]),
        ("plugin/a.cpp", '#include "tools/matrix.hpp"', ["includes tools/matrix.hpp from above"]),
        ("mpi/a.hpp", '#include "../plugin/a.h"', ["includes ../plugin/a.h without its path from the root"]),
        ("solvers/a.hpp", "#include <petscksp.h>", ["uses PETSc"]),
        ("solvers/a.hpp", "PetscInt rows;", ["uses PETSc"]),
        ("kernels/a.hpp", "#include <mpi.h>", ["uses MPI"]),
        ("kernels/sparse/a.hpp", "#ifdef __CUDA_ARCH__", ["has CUDA-only code"]),
        ("benchmarks/a.cu", "body<<<1, 1>>>();", ["has CUDA-only code"]),
        ("kernels/backend/a.hpp", "body<<<1, 1>>>();", []),
        ("kernels/a.hpp", "int rows;  // PetscInt and MPI_Comm are the callers' types", []),
        ("plugin/a.cpp", '#include <petscksp.h>\n#include "kernels/backend/device.hpp"', []),
    ],
)
def test_the_check_itself(path, text, expected):
    assert violations(path, text) == expected
