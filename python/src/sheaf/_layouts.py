"""Turns each form of input into the groups of a sheafbatch, and its values into their order."""

import itertools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sheaf._checks import numbers
from sheaf._plugin import INDEX, SCALAR, Array


class Shape(NamedTuple):
    """What the members of a group share: the arguments of MatSheafBatchAdd<form>() after the count."""

    form: str
    rows: int
    details: tuple[int | bytes, ...] = ()


class Layout(NamedTuple):
    groups: list[tuple[Shape, int]]
    #: Checks the caller's values, and gives an array, perhaps strided, whose C order is the sheafbatch's.
    arrange: Callable[[Any], Array]
    #: Of a right-hand side.
    vector_shape: tuple[int, ...]


def _csr(row_starts: Array, columns: Array) -> Shape:
    pattern = row_starts.astype(INDEX, copy=False).tobytes(), columns.astype(INDEX, copy=False).tobytes()
    return Shape("CSR", len(row_starts) - 1, pattern)


def _by_columns(shape: Shape, stack: Array, name: str) -> tuple[Layout, Array]:
    expected = stack.shape
    layout = Layout(
        [(shape, len(stack))], lambda new: numbers(new, name, expected).transpose(0, 2, 1), (len(stack), shape.rows)
    )
    return layout, layout.arrange(stack)


def dense(matrices: ArrayLike) -> tuple[Layout, Array]:
    stack = np.asarray(matrices)
    if stack.ndim != 3 or stack.shape[1] != stack.shape[2]:
        raise ValueError(f"the matrices must have the shape (members, rows, rows), not {stack.shape}")
    return _by_columns(Shape("Dense", stack.shape[2]), stack, "the matrices")


def band(diagonals: ArrayLike, lower: int, upper: int) -> tuple[Layout, Array]:
    stack, lower, upper = np.asarray(diagonals), operator.index(lower), operator.index(upper)
    if min(lower, upper) < 0:
        raise ValueError(f"bandwidths cannot be negative, but are {lower} and {upper}")
    if stack.ndim != 3 or stack.shape[1] != lower + upper + 1:
        raise ValueError(f"the diagonals must have the shape (members, {lower + upper + 1}, rows), not {stack.shape}")
    return _by_columns(Shape("Band", stack.shape[2], (lower, upper)), stack, "the diagonals")


def _side(matrix: Any, name: str) -> int:
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square, not of the shape {matrix.shape}")
    return int(matrix.shape[0])


def _places(pattern: Any) -> tuple[int, Array, Array]:
    """The size of a pattern, and the row and column of each of its values."""
    if getattr(pattern, "format", None) in ("csr", "csc", "coo"):
        entries = pattern.tocoo()
        return _side(pattern, "the pattern"), entries.row, entries.col
    if not isinstance(pattern, tuple) or len(pattern) != 2:
        raise TypeError("the pattern must be a CSR, CSC or COO matrix of SciPy, or the tuple (row_starts, columns)")
    row_starts, columns = map(np.asarray, pattern)
    if any(part.ndim != 1 or (part.size > 0 and part.dtype.kind not in "iu") for part in (row_starts, columns)):
        raise TypeError("the row starts and the columns must be one-dimensional arrays of integers")
    lengths = np.diff(row_starts.astype(np.int64))
    if len(row_starts) == 0 or row_starts[0] != 0 or row_starts[-1] != len(columns) or (lengths < 0).any():
        raise ValueError(f"the row starts must rise from 0 to {len(columns)}, the number of columns given")
    return len(lengths), np.repeat(np.arange(len(lengths)), lengths), columns


def shared_pattern(pattern: Any, values: ArrayLike) -> tuple[Layout, Array]:
    side, rows, columns = _places(pattern)
    outside = columns[(columns < 0) | (columns >= side)]
    if len(outside) > 0:
        raise ValueError(f"a pattern of {side} rows cannot have column {outside[0]}")
    stack = np.asarray(values)
    if stack.ndim != 2 or stack.shape[1] != len(columns):
        raise ValueError(f"the values must have the shape (members, {len(columns)}), not {stack.shape}")
    expected = stack.shape

    places = rows.astype(np.int64) * side + columns.astype(np.int64)
    order = np.argsort(places, kind="stable")
    distinct, firsts = np.unique(places[order], return_index=True)
    is_sorted = np.array_equal(distinct, places)

    def arrange(new: ArrayLike) -> Array:
        given = numbers(new, "the values", expected)
        if is_sorted:
            return given
        given = given.take(order, axis=1)
        return given if len(firsts) == len(order) else np.add.reduceat(given, firsts, axis=1, dtype=SCALAR)

    shape = _csr(np.searchsorted(distinct, np.arange(side + 1) * side), distinct % side)
    return Layout([(shape, len(stack))], arrange, (len(stack), side)), arrange(stack)


def _member(matrix: Any, name: str) -> tuple[Shape, Array]:
    if not hasattr(matrix, "tocsr"):
        entries = numbers(matrix, name)
        return Shape("Dense", _side(entries, name)), entries.ravel("F")
    _side(matrix, name)
    numbers(np.empty(0, matrix.dtype), name)
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.astype(SCALAR)  # A copy: the caller's matrix stays as it is.
        matrix.sum_duplicates()
    stored = matrix.indptr[-1]
    return _csr(matrix.indptr, matrix.indices[:stored]), matrix.data[:stored]


def _members(matrices: Iterable[Any]) -> tuple[list[Shape], Array]:
    members = [_member(matrix, f"member {index}") for index, matrix in enumerate(matrices)]
    return [shape for shape, _ in members], np.concatenate([np.empty(0, SCALAR), *(values for _, values in members)])


def each_its_own(matrices: Iterable[Any]) -> tuple[Layout, Array]:
    if hasattr(matrices, "tocsr"):
        raise TypeError("the matrices must be a list; put a single one in brackets")
    shapes, values = _members(matrices)
    groups = [(shape, len(list(alike))) for shape, alike in itertools.groupby(shapes)]

    def arrange(new: Iterable[Any]) -> Array:
        shapes, values = _members(new)
        expected = [shape for shape, count in groups for _ in range(count)]
        if len(shapes) != len(expected):
            raise ValueError(f"the batch has {len(expected)} members, not {len(shapes)}")
        if shapes != expected:
            index = list(map(operator.eq, shapes, expected)).index(False)
            raise ValueError(f"member {index} has another pattern than before, which needs a new batch")
        return values

    return Layout(groups, arrange, (sum(shape.rows for shape in shapes),)), values
