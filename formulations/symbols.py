"""The few leaves and atoms that the programs need beyond CVXPY's own."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.atom import Atom

from formulations.inputs import Array, Matrix


class Table(cp.Constant):
    """A named constant that shares its read-only array, where CVXPY's would copy it."""

    def __init__(self, name: str, value: Matrix) -> None:
        super().__init__(0.0, name=name)
        self._value, self._shape, self._sparse = value, value.shape, sp.issparse(value)


class Points(Table):
    """New points in a program's coordinates. ``inputs`` holds them in the user's columns."""

    def __init__(self, inputs: Matrix, coordinates: Matrix) -> None:
        super().__init__("points", coordinates)
        self.inputs = inputs


class Gram(cp.Constant):
    """The n x n matrix Q of the dual, computed only if its value is asked for."""

    def __init__(self, n: int, compute: Callable[[], Array]) -> None:
        self._compute: Callable[[], Any] = float  # CVXPY reads the value while it initialises.
        super().__init__(0.0, name="Q")
        self._compute, self._shape = compute, (n, n)

    @property
    def value(self) -> Array:
        return self._compute()

    def _always(self) -> bool:
        return True

    def _never(self) -> bool:
        return False

    # ``compute`` refuses a kernel for which these do not hold.
    is_psd = is_symmetric = is_hermitian = _always
    is_nsd = is_nonneg = is_nonpos = is_complex = is_imag = _never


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

    def _never(self, *_: Any) -> bool:
        return False

    is_atom_convex = is_atom_concave = is_incr = is_decr = _never

    def _grad(self, values: list[Array]) -> list[None]:
        return [None]


def counted(constraint: Any) -> tuple[cp.Expression, int] | None:
    """``(x, k)`` if the constraint reads ``nonzeros(x) <= k`` for an affine x."""
    if isinstance(constraint, cp.constraints.Inequality):
        count, most = constraint.args
        if isinstance(count, nonzeros) and count.args[0].is_affine() and most.is_constant():
            return count.args[0], int(np.floor(most.value))
    return None
