"""A sheafbatch made from NumPy arrays or SciPy matrices."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from petsc4py import PETSc

from sheaf import _layouts, _plugin
from sheaf._checks import together
from sheaf._plugin import INDEX, SCALAR, Array


class Batch:
    """Independent square systems, its members, whose values are copied to the device. Make one with a from_ method.

    Each rank of `comm`, by default COMM_WORLD, gives its own members, if any, and all call every method together.
    """

    #: The sheafbatch, for use with the rest of petsc4py.
    mat: PETSc.Mat
    #: The first row of each of this rank's members, and then the number of rows.
    offsets: Array
    #: That of a right-hand side: (members, rows of each), or (all rows,) for a batch from a list.
    vector_shape: tuple[int, ...]

    def __init__(self, read: Callable[[], tuple[_layouts.Layout, Array]], comm: Any) -> None:
        _plugin.library()
        self.mat = PETSc.Mat().create(PETSc.COMM_WORLD if comm is None else comm)
        self.mat.setType("sheafbatch")
        with together(self.mat.comm):
            layout, values = read()
            self.offsets = self._add(layout.groups)
        self.mat.setUp()
        self.vector_shape, self._arrange = layout.vector_shape, layout.arrange
        self._write(values)

    @classmethod
    def from_dense(cls, matrices: ArrayLike, *, comm: Any = None) -> Self:
        """`matrices` has the shape (members, rows, rows)."""
        return cls(lambda: _layouts.dense(matrices), comm)

    @classmethod
    def from_band(cls, diagonals: ArrayLike, lower: int, upper: int, *, comm: Any = None) -> Self:
        """Entry (i, j) of member m is diagonals[m, upper + i - j, j], as for scipy.linalg.solve_banded()."""
        return cls(lambda: _layouts.band(diagonals, lower, upper), comm)

    @classmethod
    def from_pattern(cls, pattern: Any, values: ArrayLike, *, comm: Any = None) -> Self:
        """Members that share a pattern: a CSR, CSC or COO matrix of SciPy, or the tuple (row_starts, columns).

        `values` has a row for each member, in the order of `pattern.data` or of the columns. Repeats are summed.
        """
        return cls(lambda: _layouts.shared_pattern(pattern, values), comm)

    @classmethod
    def from_list(cls, matrices: Iterable[Any], *, comm: Any = None) -> Self:
        """Members of any sizes, each a sparse matrix of SciPy or a dense one of NumPy. Repeats are summed."""
        return cls(lambda: _layouts.each_its_own(matrices), comm)

    def set_values(self, values: ArrayLike | Iterable[Any]) -> None:
        """Takes new values in the form of the first ones. Solvers keep their analysis of the patterns."""
        if not self.mat:
            raise ValueError("the batch is closed")
        with together(self.mat.comm):
            arranged = self._arrange(values)
        self._write(arranged)

    def close(self) -> None:
        """Frees the values, once no solver holds them."""
        self.mat.destroy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def _add(self, groups: list[tuple[_layouts.Shape, int]]) -> Array:
        rows = sum(shape.rows * count for shape, count in groups)
        if rows > np.iinfo(INDEX).max:
            raise ValueError(f"{rows} rows are too many for this PETSc, whose indices are {INDEX}")
        members = 0
        for shape, count in groups:
            if count == 0:
                continue
            if shape.rows == 0:
                raise ValueError(f"member {members} has no rows")
            _plugin.call(f"MatSheafBatchAdd{shape.form}", self.mat, count, shape.rows, *shape.details)
            members += count
        return np.repeat([0, *(shape.rows for shape, _ in groups)], [1, *(count for _, count in groups)]).cumsum()

    def _write(self, values: Array) -> None:
        if values.flags.c_contiguous and values.dtype == SCALAR:
            _plugin.upload("MatSheafBatchGetDeviceValues", self.mat, values)
            return
        with _plugin.borrowed("MatSheafBatchGetHostValues", self.mat) as address:
            np.copyto(_plugin.view(address, values.size, SCALAR).reshape(values.shape), values)
