"""The few leaves and atoms that the programs need beyond CVXPY's own."""

from collections.abc import Sequence
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from formulations.core.cvxpy_api import Atom, Inequality, Unstored
from formulations.core.inputs import (
    Array,
    Kernel,
    Matrix,
    dense,
)
from formulations.core.lookup import Lookup
from formulations.errors import NotApplicable


class Table(Unstored):
    """A named constant that shares its read-only array, where CVXPY's would copy it."""

    def __init__(self, name: str, array: Matrix) -> None:
        super().__init__(name, array.shape, sp.issparse(array))
        self.array = array

    @property  # type: ignore[misc]
    def value(self) -> Matrix:
        return self.array


class Points(Table):
    """Rows in the user's columns: the observations, named "X", or points given to ``at``.

    In ``points @ w`` they stand for their coordinates in the space of ``kernel``, which is None
    for the linear kernel. Those of any other kernel are never written down.
    """

    def __init__(self, name: str, array: Matrix, kernel: Kernel | None = None) -> None:
        if isinstance(kernel, Lookup) and kernel.matrix is not array:
            raise NotApplicable(
                "at(points) and Require need K between the new points, which a Precomputed kernel "
                "does not hold. Put them in the matrix with a sample_weight of 0, and use p.f."
            )
        # CVXPY takes the Euclidean norm of a single entry as its 1-norm, so a kernel gets two.
        shape = array.shape[0], max(array.shape[1], 2 if kernel else 1)
        Unstored.__init__(self, name, shape, sp.issparse(array))
        self.array, self.kernel = array, kernel

    @property  # type: ignore[misc]
    def value(self) -> Matrix:
        if self.kernel is not None:
            raise NotApplicable(
                "With a nonlinear kernel, the rows hold coordinates that are not written down. "
                "Use to_cvxpy() for a problem that CVXPY can solve alone."
            )
        return self.array

    def is_nonneg(self) -> bool:
        return False

    def is_nonpos(self) -> bool:
        return False


def stacked(tables: Sequence[Points]) -> Matrix:
    """The rows of all the tables as their kernel takes them, as sparse or dense as the first."""
    if isinstance(tables[0].kernel, Lookup):
        return np.concatenate([np.arange(table.shape[0]) for table in tables])[:, None]
    first, *others = (table.array for table in tables)
    if not others:
        return first
    if sp.issparse(first):
        return sp.vstack([first, *map(sp.csr_array, others)], "csr")
    return np.vstack([first, *map(dense, others)])


class nonzeros(Atom):
    """The number of entries that are not zero, for rows of the form ``nonzeros(x) <= k``.

    Examples
    --------
    >>> int(nonzeros(np.array([0.0, 2.0, -1.0])).value)
    2
    """

    def numeric(self, values: list[Array]) -> float:
        return float(np.count_nonzero(values[0]))

    def shape_from_args(self) -> tuple[int, ...]:
        return ()

    def sign_from_args(self) -> tuple[bool, bool]:
        return True, False

    def _never(self, idx: int = 0) -> bool:
        return False

    is_atom_convex = is_atom_concave = is_incr = is_decr = _never

    def _grad(self, values: list[Array]) -> list[None]:
        return [None]


class Count(NamedTuple):
    """Of the ``groups`` of entries, each a single one or a row, at most ``most`` are not zero."""

    entries: cp.Expression
    groups: int
    most: int


def counted(constraint: object) -> Count | None:
    """The count, if the constraint reads ``nonzeros(x) <= k`` for an affine x.

    ``nonzeros(cp.max(cp.abs(x), axis=1))`` counts the rows of a matrix x.
    """
    if not (isinstance(constraint, Inequality) and isinstance(constraint.args[0], nonzeros)):
        return None
    (x,), most = constraint.args[0].args, constraint.args[1]
    groups = x.size
    if isinstance(x, cp.max) and x.axis == 1 and isinstance(x.args[0], cp.abs):
        x = x.args[0].args[0]
    is_count = x.is_affine() and most.is_constant()
    return Count(x, groups, int(np.floor(most.value))) if is_count else None
