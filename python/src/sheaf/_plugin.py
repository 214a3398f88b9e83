"""Finds and loads libsheaf, and makes the calls of petscsheaf.h."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from petsc4py import PETSc

Array: TypeAlias = NDArray[Any]

INDEX = np.dtype(PETSc.IntType)
REAL = np.dtype(PETSc.RealType)
SCALAR = np.dtype(PETSc.ScalarType)
_PetscInt = np.ctypeslib.as_ctypes_type(INDEX)

_library: ctypes.PyDLL | None = None


class LoadError(RuntimeError):
    """The plugin is absent, or was built for another PETSc than petsc4py was."""


def _installed() -> Path:
    try:
        found = subprocess.run(["pkg-config", "--variable=libdir", "sheaf"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        raise LoadError(
            "cannot find libsheaf.so: give its path to sheaf.load() or in SHEAF_LIBRARY, "
            "or add the folder of sheaf.pc to PKG_CONFIG_PATH"
        ) from None
    # pkg-config puts a backslash before each space.
    return Path(os.fsdecode(found.stdout).strip().replace("\\ ", " "), "libsheaf.so")


def _address(library: ctypes.PyDLL, name: str) -> int | None:
    return ctypes.cast(library[name], ctypes.c_void_p).value


def _open(path: Path) -> ctypes.PyDLL:
    # A PyDLL keeps the interpreter's lock during calls, as petsc4py does, since PETSc is not thread-safe.
    try:
        library = ctypes.PyDLL(str(path))
        register = library.SheafRegister
    except (OSError, AttributeError) as error:
        raise LoadError(f"cannot load {path} as Sheaf's plugin: {error}") from None
    if _address(library, "PetscInitialize") != _address(ctypes.PyDLL(PETSc.__file__), "PetscInitialize"):
        raise LoadError(f"{path} was built for another PETSc than the petsc4py in {PETSc.__file__}")
    if code := register():
        raise LoadError(f"{path} refuses to load: {PETSc.Error(code)}")
    return library


def load(path: str | os.PathLike[str] | None = None) -> Path:
    """Registers Sheaf's types with petsc4py, and returns the plugin's path. Collective on COMM_WORLD the first time.

    The plugin is `path`, or else the file that SHEAF_LIBRARY names, or else the one that pkg-config knows.
    """
    global _library
    if _library is None:
        _library = _open(Path(path or os.environ.get("SHEAF_LIBRARY") or _installed()).resolve())
    loaded = Path(_library._name)
    if path and Path(path).resolve() != loaded:
        raise LoadError(f"cannot load {path}, since {loaded} is loaded already")
    return loaded


def library() -> ctypes.PyDLL:
    if _library is None:
        load()
    assert _library is not None
    return _library


def _for_c(argument: object) -> object:
    if isinstance(argument, int):
        return _PetscInt(argument)
    if isinstance(argument, PETSc.Object):
        return ctypes.c_void_p(argument.handle)
    if isinstance(argument, np.ndarray):
        return ctypes.c_void_p(argument.ctypes.data)
    return argument


def call(name: str, *arguments: object) -> None:
    """Passes an int as a PetscInt, and a PETSc object, an array or bytes as its address."""
    if code := getattr(library(), name)(*map(_for_c, arguments)):
        raise PETSc.Error(code)


def device() -> str:
    """The name of the device that this rank computes on."""
    name = ctypes.c_char_p()
    call("SheafGetDeviceName", ctypes.byref(name))
    return (name.value or b"").decode()


def view(address: ctypes.c_void_p, count: int, dtype: np.dtype[Any]) -> Array:
    """An array over host memory that the plugin owns."""
    if not address.value:
        return np.empty(0, dtype)
    memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(address.value)
    return np.frombuffer(memoryview(memory), dtype)


def listed(name: str, owner: PETSc.Object, dtype: np.dtype[Any]) -> Array:
    """The structures that a call such as KSPSheafGetMembers() lends until the next solve."""
    count, address = _PetscInt(), ctypes.c_void_p()
    call(name, owner, ctypes.byref(count), ctypes.byref(address))
    return view(address, count.value, dtype)


@contextmanager
def borrowed(get: str, owner: PETSc.Object) -> Iterator[ctypes.c_void_p]:
    """The address that a call such as VecSheafGetDeviceArray() gives, until its restore."""
    address = ctypes.c_void_p()
    call(get, owner, ctypes.byref(address))
    try:
        yield address
    finally:
        call(get.replace("Get", "Restore"), owner, ctypes.byref(address))


def upload(get: str, owner: PETSc.Object, source: Array) -> None:
    with borrowed(get, owner) as address:
        call("SheafMemcpy", address, source, ctypes.c_size_t(source.nbytes))


def download(get: str, owner: PETSc.Object, target: Array) -> None:
    with borrowed(get, owner) as address:
        call("SheafMemcpy", target, address, ctypes.c_size_t(target.nbytes))
