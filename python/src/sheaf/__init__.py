"""Solves batches of NumPy and SciPy systems with the Sheaf plugin for PETSc."""

from sheaf._batch import Batch
from sheaf._plugin import LoadError, device, load
from sheaf._result import Member, Reason, Result
from sheaf._solver import Method, Solver, solve

__all__ = ["Batch", "LoadError", "Member", "Method", "Reason", "Result", "Solver", "device", "load", "solve"]
