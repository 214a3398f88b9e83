"""What a solve gives for each member."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from sheaf._plugin import Array


class Reason(IntEnum):
    """The values of PETSc's KSPConvergedReason that a member can have. Those of success are positive."""

    CONVERGED_RTOL = 2
    CONVERGED_ATOL = 3
    CONVERGED_ITS = 4
    DIVERGED_ITS = -3
    DIVERGED_DTOL = -4
    DIVERGED_BREAKDOWN = -5
    DIVERGED_INDEFINITE_PC = -8
    DIVERGED_NANORINF = -9
    DIVERGED_INDEFINITE_MAT = -10
    DIVERGED_PC_FAILED = -11


class Member(NamedTuple):
    """One member's part of a result. After several right-hand sides, each field has a first axis for them."""

    x: Array
    reason: Reason | Array
    iterations: int | Array
    residual: float | Array


@dataclass(frozen=True, eq=False)
class Result:
    """The solution, in the shape of b, and arrays with an entry for each of this rank's members."""

    x: Array
    reason: Array
    iterations: Array
    #: The 2-norm of b - A x.
    residual: Array
    #: Whether every member on every rank converged.
    success: bool
    _offsets: Array = field(repr=False)

    @property
    def converged(self) -> Array:
        return self.reason > 0

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> Member:
        index = range(len(self))[index]
        rows = self.x.reshape(*self.reason.shape[:-1], self._offsets[-1])
        x = rows[..., self._offsets[index] : self._offsets[index + 1]]
        if self.reason.ndim > 1:
            return Member(x, self.reason[:, index], self.iterations[:, index], self.residual[:, index])
        return Member(x, Reason(self.reason[index]), int(self.iterations[index]), float(self.residual[index]))

    def __iter__(self) -> Iterator[Member]:
        return map(self.__getitem__, range(len(self)))
