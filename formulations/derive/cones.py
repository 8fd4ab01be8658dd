"""The cones that the rows of a standard form lie in."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array


@dataclass(frozen=True)
class Cones:
    """The cones of a standard form, in the order of its rows.

    Attributes
    ----------
    zero, nonneg : int
        The numbers of equations and of inequalities.
    soc : tuple
        The length of each second-order cone, ‖v‖ ≤ t, whose rows are (t, v).
    psd : tuple
        The order of each semidefinite cone. Its rows are the upper triangle, column by column,
        with the entries off the diagonal multiplied by √2.
    exp : int
        The number of exponential cones, y·exp(x/y) ≤ z.
    power : tuple
        The exponent a of each power cone, |z| ≤ x^a y^(1-a).
    """

    zero: int = 0
    nonneg: int = 0
    soc: tuple[int, ...] = ()
    psd: tuple[int, ...] = ()
    exp: int = 0
    power: tuple[float, ...] = ()

    @property
    def linear(self) -> int:
        """The number of rows that are equations or inequalities."""
        return self.zero + self.nonneg

    @cached_property
    def lengths(self) -> Array:
        """The number of rows in each cone after the linear ones."""
        triangles = [order * (order + 1) // 2 for order in self.psd]
        return np.array([*self.soc, *triangles, *[3] * (self.exp + len(self.power))], dtype=int)

    @cached_property
    def starts(self) -> Array:
        """The first row of each of those cones."""
        return self.linear + np.cumsum(self.lengths) - self.lengths

    @cached_property
    def triples(self) -> tuple[Array, Array]:
        """The rows (x, y, z) of the exponential cones and of the power cones, as 3 × k arrays."""
        rows = self.starts[len(self.soc) + len(self.psd) :] + np.arange(3)[:, None]
        return rows[:, : self.exp], rows[:, self.exp :]

    def among(self, kept: Array) -> Cones:
        """The cones of the rows marked ``kept``. Each cone must be kept whole or not at all."""
        ends = np.cumsum([len(self.soc), len(self.psd), self.exp])
        soc, psd, exp, power = np.split(kept[self.starts], ends)
        return Cones(
            int(np.count_nonzero(kept[: self.zero])),
            int(np.count_nonzero(kept[self.zero : self.linear])),
            tuple(np.compress(soc, self.soc).tolist()),
            tuple(np.compress(psd, self.psd).tolist()),
            int(exp.sum()),
            tuple(np.compress(power, self.power).tolist()),
        )

    def radii(self, s: Array) -> Array:
        """‖v‖ for each second-order cone."""
        heads = self.starts[: len(self.soc)] - self.linear
        squares = s[self.linear : self.linear + sum(self.soc)] ** 2
        squares[heads] = 0
        return np.sqrt(np.add.reduceat(squares, heads)) if self.soc else np.zeros(0)

    def nearest(self, s: Array) -> Array:
        """A point of the cones near s. It equals s where s is in them already."""
        near = s.copy()
        near[: self.zero] = 0
        np.maximum(near[self.zero : self.linear], 0, out=near[self.zero : self.linear])
        if not self.lengths.size:
            return near
        heads = self.starts[: len(self.soc)]
        near[heads] = np.maximum(s[heads], self.radii(s))
        for start, order in zip(self.starts[len(self.soc) :], self.psd, strict=False):
            columns, rows = np.tril_indices(order)
            matrix, entries = np.zeros((order, order)), start + np.arange(len(rows))
            matrix[rows, columns] = s[entries] / np.where(rows == columns, 1, np.sqrt(2))
            near[entries[rows == columns]] -= min(np.linalg.eigvalsh(matrix, "U")[0], 0)
        exponential, power = self.triples
        near[exponential] = _into_exponential(*s[exponential])
        (x, y), a = np.maximum(s[power[:2]], 0), np.array(self.power)
        most = x**a * y ** (1 - a)
        near[power] = x, y, np.clip(s[power[2]], -most, most)
        return near

    @cached_property
    def from_dual(self) -> sp.csr_array:
        """The matrix T such that z is in the dual of a cone just when Tz is in the cone itself."""
        (x, y, _), power = self.triples
        diagonal, a = np.ones(self.linear + self.lengths.sum()), np.array(self.power)
        diagonal[y], diagonal[power[0]], diagonal[power[1]] = 0, 1 / a, 1 / (1 - a)
        crossed = (-np.ones(2 * len(x)), (np.r_[x, y], np.r_[y, x]))
        return sp.diags_array(diagonal).tocsr() + sp.csr_array(crossed, (len(diagonal),) * 2)

    def nearest_dual(self, z: Array) -> Array:
        """Valid multipliers near z: free for the equations, and in the dual of each other cone."""
        near = self.nearest(self.from_dual @ z if self.exp or self.power else z)
        near[: self.zero] = z[: self.zero]
        if self.exp or self.power:
            (x, y, _), power, a = *self.triples, np.array(self.power)
            near[x], near[y] = -near[y], -near[x] - near[y]
            near[power[:2]] *= [a, 1 - a]
        return near


def _into_exponential(x: Array, y: Array, z: Array) -> Array:
    """The nearest of three points of the cone: with z raised, with x lowered, or on its edge."""
    with np.errstate(all="ignore"):
        raised = x, y, np.maximum(z, y * np.exp(x / y))
        lowered = np.minimum(x, y * np.log(z / y)), y, z
        candidates = np.array([(np.minimum(x, 0), 0 * y, np.maximum(z, 0)), raised, lowered])
        moves = np.nan_to_num(np.abs(candidates - [x, y, z]).sum(axis=1), nan=np.inf)
    moves[1:, y <= 0] = np.inf
    return candidates[moves.argmin(axis=0), :, np.arange(len(x))].T
