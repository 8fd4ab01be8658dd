"""The dual of a standard form, in numbers, and the way back from its solution.

The dual of  min ½xᵀPx + cᵀx  subject to  Ax + s = b, s ∈ K  is, as a minimisation,

    min ½xᵀPx + bᵀz  subject to  -Px - Aᵀz = c, z ∈ K*,

and the multipliers of its equations are x again.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array
from formulations.derive.standard import Standard, sparse


class ConicDual:
    """``problem`` is the dual. Its variables are the multipliers that remain, then copies of x.

    It is simplified in three ways. Of several bounds on one side of a variable, the tightest stays.
    The multiplier of a bound at zero only turns an equation into an inequality. A variable with a
    square of its own is substituted if it is in at most ``substitute_up_to`` rows, and in none
    of the first ``linear_rows``, whose multipliers must stay out of the squares.
    """

    def __init__(self, primal: Standard, substitute_up_to: float = 1, linear_rows: int = 0) -> None:
        self.primal, (lower, upper), cones = primal, primal.bounds, primal.cones
        A, P, width = primal.A, primal.P, len(primal.c)
        self._signs = np.where((upper.value == 0) & (lower.value != 0), -1.0, 1.0)
        self._signed = signed = (lower.value == 0) | (upper.value == 0)
        self._bound = np.where(self._signs > 0, lower.row, upper.row)[signed]
        self._coefficient = np.where(self._signs > 0, lower.coefficient, upper.coefficient)[signed]

        kept = primal.row_counts != 1
        kept[: cones.zero] = kept[cones.linear :] = True
        kept[lower.row[lower.row >= 0]] = kept[upper.row[upper.row >= 0]] = True
        kept[self._bound] = False
        self._kept, count = np.flatnonzero(kept), int(kept.sum())
        position = np.cumsum(kept) - 1

        few = (primal.column_counts <= substitute_up_to) & (lower.row < 0) & (upper.row < 0)
        few[A.col[A.row < linear_rows]] = False
        self._substituted = substituted = few & (primal.curvature > 0)
        copied = (np.bincount(P.row, minlength=width) > 0) & ~substituted
        copy = count - 1 + np.cumsum(copied)
        size = count + int(copied.sum())

        self._order = np.r_[np.flatnonzero(~signed & ~substituted), np.flatnonzero(signed)]
        row_of = np.zeros(width, int)
        row_of[self._order] = np.arange(len(self._order))
        in_A, in_P = kept[A.row] & ~substituted[A.col], copied[P.row]
        of = np.r_[A.col[in_A], P.row[in_P]]
        values = np.r_[A.data[in_A], P.data[in_P]] * -self._signs[of]
        columns = np.r_[position[A.row[in_A]], copy[P.col[in_P]]]

        conic = self._kept[self._kept >= cones.zero]
        rows, at, entries = np.arange(len(conic)), position[conic], -np.ones(len(conic))
        if cones.exp or cones.power:
            T = cones.from_dual[conic].tocoo()
            rows, at, entries = T.row, position[T.col], -T.data
        height = len(self._order) + len(conic)
        matrix = sparse(
            np.r_[values, entries],
            np.r_[row_of[of], len(self._order) + rows],
            np.r_[columns, at],
            (height, size),
        )
        b = np.r_[(self._signs * primal.c)[self._order], np.zeros(len(conic))]
        c = np.r_[primal.b[kept], np.zeros(size - count)]

        # A substituted x is -(c + Aᵀz)/P, and its square joins the objective.
        chosen, scale = substituted[A.col], np.where(substituted, primal.curvature, np.inf) ** -0.5
        shape = size, width
        root = sparse(
            (A.data * scale[A.col])[chosen], position[A.row[chosen]], A.col[chosen], shape
        )
        shift = primal.c * scale
        squares = _outer(root, primal.column_counts[substituted].max(initial=0))
        quadratic = sparse(
            np.r_[squares.data, P.data[in_P]],
            np.r_[squares.row, copy[P.row[in_P]]],
            np.r_[squares.col, copy[P.col[in_P]]],
            (size, size),
        )
        inequalities = int(signed.sum() + kept[cones.zero : cones.linear].sum())
        equations = len(self._order) - int(signed.sum())
        dual_cones = replace(cones, zero=equations, nonneg=inequalities)
        offset = float(shift @ shift) / 2 - primal.offset
        self.problem = Standard(quadratic, c + root @ shift, matrix, b, dual_cones, offset)

    def rows_of(self, columns: Array) -> Array:
        """The rows of the primal whose multipliers are among these variables of the dual."""
        return self._kept[columns[columns < len(self._kept)]]

    def restore(self, x: Array, z: Array) -> tuple[Array, Array]:
        """The primal's variables and multipliers, from the dual's."""
        primal, count = self.primal, len(self._order)
        values, multipliers = np.zeros(len(primal.c)), np.zeros(len(primal.b))
        values[self._order] = z[:count] * self._signs[self._order]
        multipliers[self._kept] = x[: len(self._kept)]
        if (at := self._substituted).any():
            values[at] = -(primal.c + primal.adjoint(multipliers))[at] / primal.curvature[at]
        room = (self.problem.b - self.problem.times(x))[count - len(self._bound) : count]
        multipliers[self._bound] = np.maximum(room, 0) / np.abs(self._coefficient)
        return values, multipliers


def _outer(root: sp.coo_array, longest_column: int) -> sp.coo_array:
    """root·rootᵀ, by a dense product over the rows and columns that are in use if it is full."""
    if longest_column <= 1:
        return sparse(root.data**2, root.row, root.row, (root.shape[0],) * 2)
    rows, columns = (np.unique(index, return_inverse=True) for index in root.coords)
    if len(rows[0]) * len(columns[0]) > 10 * root.nnz:
        return (root.tocsr() @ root.T).tocoo()
    block = np.zeros((len(rows[0]), len(columns[0])))
    block[rows[1], columns[1]] = root.data
    product = sp.coo_array(block @ block.T)
    return sparse(product.data, rows[0][product.row], rows[0][product.col], (root.shape[0],) * 2)
