"""Solves a batch through petsc4py, with the plugin named on the command line, and checks it against NumPy."""

import sys

import numpy as np
import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc  # noqa: E402

generator = np.random.default_rng(1)
size, members = 7, 5
blocks = generator.uniform(-1, 1, (members, size, size)) + size * np.eye(size)
right = generator.uniform(-1, 1, (members, size))
expected = np.concatenate([np.linalg.solve(block, part) for block, part in zip(blocks, right, strict=True)])

matrix = PETSc.Mat().create()
matrix.setSizes([size * members, size * members])
matrix.setType("aijsheaf")
matrix.setPreallocationNNZ((size, size))
first, end = matrix.getOwnershipRange()
for row in range(first, end):
    member = row // size
    matrix.setValues(row, range(member * size, (member + 1) * size), blocks[member, row % size])
matrix.assemble()

x, b = matrix.createVecs()
b.setArray(right.ravel()[first:end])
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("sheafbcgs")
solver.getPC().setType("jacobi")
solver.setTolerances(rtol=1e-12)
solver.solve(b, x)

assert solver.getConvergedReason() > 0
np.testing.assert_allclose(x.getArray(readonly=True), expected[first:end], atol=1e-10)
assert (matrix * x - b).norm() < 1e-10

solver.getPC().setType("sheafamg")
solver.solve(b, x)
np.testing.assert_allclose(x.getArray(readonly=True), expected[first:end], atol=1e-10)

# Arrays that come and go with an expression, and one that a program keeps.
x.array[:] = 1
x.scale(2)
assert x.sum() == 2 * size * members
kept = x.array
x.scale(2)
kept += 1
x.scale(2)
np.testing.assert_array_equal(kept, 10)
PETSc.Sys.Print(matrix.getType(), x.getType(), solver.getType())
