"""Solves a batch with one of Sheaf's KSPs, or with PC sheaflu."""

import operator
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from petsc4py import PETSc

from sheaf import _plugin
from sheaf._batch import Batch
from sheaf._checks import extremes, numbers, together
from sheaf._plugin import INDEX, REAL, SCALAR, Array
from sheaf._result import Reason, Result

Method = Literal["lu", "cg", "bcgs", "gmres", "idr"]

# KSPSheafMember and PCSheafLUMember. The last field of the second is a PetscBool, whose size is hidden by the padding.
_ROWS = [("first_row", INDEX), ("rows", INDEX)]
_SOLVED = np.dtype([*_ROWS, ("iterations", INDEX), ("reason", np.intc), ("residual", REAL)], align=True)
_FACTORED = np.dtype([*_ROWS, ("status", np.intc), ("step", INDEX), ("storage", np.intc), ("redone", bool)], align=True)


class Solver:
    """Keeps the plan and the factors for a batch between solves, and follows its new values. Collective, as Batch is.

    A member has converged when |b - A x| <= max(rtol |b|, atol). With `check` off, "lu" does not compute that residual.
    `preconditioner` is a PETSc type, for the other methods. Given a `prefix`, even "", PETSc's options are read too.
    """

    #: For settings that have no argument here.
    ksp: PETSc.KSP

    def __init__(
        self,
        batch: Batch,
        method: Method = "lu",
        *,
        preconditioner: str = "jacobi",
        rtol: float = 1e-8,
        atol: float = 0.0,
        max_it: int = 10_000,
        check: bool = True,
        prefix: str | None = None,
    ) -> None:
        if not batch.mat:
            raise ValueError("the batch is closed")
        self._comm = batch.mat.comm
        with together(self._comm):
            if method not in get_args(Method):
                raise ValueError(f"the method must be one of {', '.join(get_args(Method))}, not {method!r}")
            if not (0 <= rtol < 1 and atol >= 0 and 0 <= operator.index(max_it) < 2**31):
                raise ValueError(
                    f"rtol={rtol}, atol={atol} and max_it={max_it} must lie in [0, 1), [0, inf), [0, 2^31)"
                )
        self._offsets, self._shape = batch.offsets, batch.vector_shape
        self._x, self._b = batch.mat.createVecs()
        types = ("preonly", "sheaflu") if method == "lu" else (f"sheaf{method}", preconditioner)
        self.ksp = _new_ksp(batch.mat, *types)
        self.ksp.setTolerances(rtol=rtol, atol=atol, max_it=max_it)
        if prefix is not None:
            self.ksp.setOptionsPrefix(prefix or None)
            self.ksp.setFromOptions()
        # Without iterations, a Sheaf KSP judges its guess: here the direct solution.
        self._judge = _new_ksp(batch.mat, "sheafbcgs", "none")
        self._judge.setInitialGuessNonzero(True)
        _plugin.call("KSPSheafSetFallback", self._judge, False)
        self._checks = check

    def solve(self, b: ArrayLike | Sequence[ArrayLike], guess: ArrayLike | None = None) -> Result:
        """`b` has the batch's `vector_shape`, after a first axis if there are several right-hand sides.

        For a batch from a list, it may be a list with each member's part. A member that fails raises no exception.
        """
        if not self.ksp:
            raise ValueError("the solver is closed")
        is_direct = self.ksp.getType() == "preonly"
        with together(self._comm):
            right = np.ascontiguousarray(self._vectors(b, "b"), SCALAR)
            x = np.empty_like(right)
            if guess is not None:
                np.copyto(x, numbers(self._vectors(guess, "the guess"), "the guess", right.shape))
        sides = right.shape[: -len(self._shape)]
        if len(set(extremes(self._comm, 2 * (sides[0] if sides else -1) + (guess is None)))) > 1:
            raise ValueError("all ranks must give the same number of right-hand sides, and all or none a guess")

        self.ksp.setInitialGuessNonzero(guess is not None and not is_direct)
        solvers = [self.ksp]
        if is_direct and self._checks:
            self._judge.setTolerances(rtol=self.ksp.rtol, atol=self.ksp.atol, max_it=0)
            solvers.append(self._judge)
        shape = (*sides, len(self._offsets) - 1)
        if sides == (0,):
            return Result(x, *_unchecked(shape), True, self._offsets)
        (self._solve_many if sides else self._solve_one)(solvers, right, x)

        has_residuals = not is_direct or self._checks
        reason, iterations, residual = _members(solvers[-1], shape) if has_residuals else _unchecked(shape)
        success = solvers[-1].getConvergedReason() > 0
        if is_direct and not success:
            self._name_direct_failures(reason)
        return Result(x, reason, iterations, residual, success, self._offsets)

    def close(self) -> None:
        """Frees the plan and the factors."""
        for owned in (self.ksp, self._judge, self._x, self._b):
            owned.destroy()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _vectors(self, given: Any, name: str) -> Array:
        if len(self._shape) == 1 and isinstance(given, list | tuple):
            parts = [numbers(part, name) for part in given]
            if [part.shape[-1:] for part in parts] != [(rows,) for rows in np.diff(self._offsets).tolist()]:
                raise ValueError(f"as a list, {name} must have an array for each member, with as many rows")
            given = np.concatenate(parts, axis=-1) if parts else []
        array = numbers(given, name)
        if self._shape not in (array.shape, array.shape[1:]):
            raise ValueError(f"{name} must have the shape {self._shape}, or one more axis first, not {array.shape}")
        return array

    def _solve_one(self, solvers: list[PETSc.KSP], b: Array, x: Array) -> None:
        _plugin.upload("VecSheafGetDeviceArray", self._b, b)
        if self.ksp.getInitialGuessNonzero():
            _plugin.upload("VecSheafGetDeviceArray", self._x, x)
        for solver in solvers:
            solver.solve(self._b, self._x)
        _plugin.download("VecSheafGetDeviceArrayRead", self._x, x)

    def _solve_many(self, solvers: list[PETSc.KSP], b: Array, x: Array) -> None:
        sizes = (self._b.getSizes(), (PETSc.DECIDE, len(b)))
        with ExitStack() as stack:
            columns = [PETSc.Mat().createDense(sizes, array=array.ravel(), comm=self._comm) for array in (b, x)]
            for matrix in columns:
                stack.callback(matrix.destroy)
                matrix.assemble()
            for solver in solvers:
                _plugin.call("KSPMatSolve", solver, *columns)  # petsc4py 3.18 lacks it.

    def _name_direct_failures(self, reason: Array) -> None:
        failed = _plugin.listed("PCSheafLUGetMembers", self.ksp.getPC(), _FACTORED)["status"] != 0
        if self._checks:
            reason[reason == Reason.DIVERGED_ITS] = Reason.DIVERGED_BREAKDOWN
            failed = failed & (reason < 0)  # A singular member whose b is zero has been solved.
        reason[np.broadcast_to(failed, reason.shape)] = Reason.DIVERGED_PC_FAILED


def _members(ksp: PETSc.KSP, shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
    members = _plugin.listed("KSPSheafGetMembers", ksp, _SOLVED).reshape(shape)
    return members["reason"].copy(), members["iterations"].copy(), members["residual"].copy()


def _unchecked(shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
    return np.full(shape, Reason.CONVERGED_ITS, np.intc), np.zeros(shape, INDEX), np.full(shape, np.nan, REAL)


def _new_ksp(matrix: PETSc.Mat, method: str, preconditioner: str) -> PETSc.KSP:
    ksp = PETSc.KSP().create(matrix.comm)
    ksp.setOperators(matrix)
    ksp.setType(method)
    ksp.getPC().setType(preconditioner)
    return ksp


def solve(
    matrices: ArrayLike | Iterable[Any],
    b: ArrayLike | Sequence[ArrayLike],
    method: Method = "lu",
    *,
    comm: Any = None,
    **settings: Any,
) -> Result:
    """Solves once, with a stack of dense matrices or a list as for Batch.from_list(). The settings are Solver's."""
    make: Any = Batch.from_dense if isinstance(matrices, np.ndarray) else Batch.from_list
    with make(matrices, comm=comm) as batch, Solver(batch, method, **settings) as solver:
        return solver.solve(b)
