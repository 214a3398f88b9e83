"""Checks of the caller's input, which fail on all ranks together."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike
from petsc4py import PETSc

from sheaf._plugin import SCALAR, Array


def numbers(given: ArrayLike, name: str, shape: tuple[int, ...] | None = None) -> Array:
    """`given` as an array whose entries PETSc's scalars can hold; without a copy if it is one."""
    array = np.asarray(given)
    if array.dtype != SCALAR and not np.can_cast(array.dtype, SCALAR, "same_kind"):
        raise TypeError(f"{name} cannot be of type {array.dtype}, since this PETSc computes in {SCALAR}")
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
    return array


def extremes(comm: PETSc.Comm, number: int) -> tuple[int, int]:
    """The least and the greatest of the ranks' numbers."""
    if comm.size == 1:
        return number, number
    vector = PETSc.Vec().createMPI((1, comm.size), comm=comm)
    vector.setArray(number)
    found = int(vector.min()[1]), int(vector.max()[1])
    vector.destroy()
    return found


@contextmanager
def together(comm: PETSc.Comm) -> Iterator[None]:
    """If the body fails on one rank, the others raise ValueError, and so do not wait for it."""
    try:
        yield
    except Exception:
        extremes(comm, comm.rank)
        raise
    failed = extremes(comm, -1)[1]
    if failed >= 0:
        raise ValueError(f"the input of rank {failed} was refused")
