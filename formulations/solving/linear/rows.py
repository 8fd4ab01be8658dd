"""Rows of a linear model that each have a piecewise linear-quadratic loss of their residual."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from formulations.core.inputs import Array, Matrix, dense
from formulations.derive.standard import ROUNDING

# Rows are made dense in blocks of about this many cells, which stay in a core's cache.
BLOCK_CELLS = 2**18
# With a smaller share of its cells filled, a table's product with itself is quicker left sparse.
SPARSE = 0.06


@dataclass(eq=False)
class Rows:
    """Row k has the residual u = X[pointₖ]·w + pushesₖ·x[shared] - its target, and the loss

        the largest z·u - ½·softness·z² over lower ≤ z ≤ upper.

    The best z is the row's multiplier. The slope w is the first part of x. A row without softness
    has a corner, which is rounded over a *band* of residuals by taking off ½·width·give·(z - z₀)².
    That changes nothing if the *centre* z₀ is the multiplier.

    Attributes
    ----------
    point : array or None
        None if row k reads row k of X.
    z : array
        The multipliers, as they were last estimated.
    aim, rate : array
        With the corners rounded, the best z if it had no bounds, and how fast that grows with u.
    """

    X: Matrix
    point: Array | None
    shared: Array
    pushes: Array
    residual: Array
    lower: Array
    upper: Array
    softness: Array
    give: Array = field(init=False)
    z: Array = field(init=False)
    aim: Array = field(init=False)
    rate: Array = field(init=False)
    _kept: tuple[Array, Array] | None = field(init=False, default=None)

    def __len__(self) -> int:
        return len(self.residual)

    def _table(self, chosen: Array) -> Matrix:
        points = chosen if self.point is None else self.point[chosen]
        return self.X.take(points, 0) if isinstance(self.X, np.ndarray) else self.X[points]

    def taken(self, chosen: Array, copies: Array | float = 1) -> Rows:
        """Some of the rows, each of which stands for so many copies of itself."""
        X = self._table(chosen)
        some = replace(
            self,
            X=dense(X) if X.shape[0] * X.shape[1] <= BLOCK_CELLS else X,
            point=None,
            pushes=self.pushes[chosen],
            residual=self.residual[chosen],
            lower=self.lower[chosen] * copies,
            upper=self.upper[chosen] * copies,
            softness=self.softness[chosen] / copies,
        )
        some.give, some.z = self.give[chosen] / copies, self.z[chosen] * copies
        return some

    def clip(self, z: Array) -> Array:
        z = np.maximum(z, self.lower)
        return np.minimum(z, self.upper, out=z)

    def room(self) -> Array:
        """How far each residual can move before its multiplier must leave the bound that it is at.

        That is zero for one inside its box, and negative for one that is at the wrong bound.
        """
        side = (self.z == self.upper).view(np.int8) - (self.z == self.lower).view(np.int8)
        room = side * (self.residual - self.softness * self.z)
        room[self.lower == self.upper] = np.inf
        return room

    # Products

    def change(self, step: Array) -> Array:
        """How the residuals change with x."""
        scores = self.X @ step[: self.X.shape[1]]
        scores = scores if self.point is None else scores[self.point]
        scores += np.dot(self.pushes, step[self.shared])
        return scores

    def gradient(self, z: Array, size: int) -> Array:
        """The gradient of Σ z·u in an x of this size."""
        gradient, (n, p) = np.zeros(size), self.X.shape
        gradient[:p] = (z if self.point is None else np.bincount(self.point, z, n)) @ self.X
        gradient[self.shared] += np.dot(z, self.pushes)
        return gradient

    def gram(self, chosen: Array, rate: Array) -> Array:
        """The Hessian of ½Σ rate·u² over the chosen rows, in w and then the shared variables."""
        n, p = self.X.shape
        gram, is_sparse = np.zeros((p + len(self.shared),) * 2), self.X.size < SPARSE * n * p
        height = 1 + BLOCK_CELLS // (1 + self.X.size // n if is_sparse else p)
        for first in range(0, len(chosen), height):
            some = chosen[first : first + height]
            table, roots = self._table(some), np.sqrt(rate[some])
            if isinstance(table, np.ndarray):
                table *= roots[:, None]
            else:
                table.data *= roots.repeat(np.diff(table.indptr))
                table = table if is_sparse and len(some) > p else table.toarray()
            pushes = self.pushes[some].T * roots
            gram[:p, :p] += dense(table.T @ table)
            gram[p:, :p] += pushes @ table
            gram[p:, p:] += pushes @ pushes.T
        return gram

    def add(self, gram: Array, hessian: Array) -> None:
        """Add a `gram` to a Hessian in x."""
        p, shared = self.X.shape[1], self.shared
        hessian[:p, :p] += gram[:p, :p]
        hessian[:p, shared] += gram[p:, :p].T
        hessian[shared, :p] += gram[p:, :p]
        hessian[shared[:, None], shared] += gram[p:, p:]

    # With the corners rounded

    def round_corners(self, width: float, centre: Array) -> None:
        rate = 1 / (self.softness + width * self.give)
        if self._kept is not None:
            ratio, (gram, band) = rate / self.rate, self._kept
            self._kept = (gram * ratio[0], band) if np.ptp(ratio) <= ROUNDING * ratio[0] else None
        self.rate, self.aim = rate, centre + rate * (self.residual - self.softness * centre)

    def middle(self) -> Array:
        """The middle of each box, or zero if it has none."""
        middle = (self.lower + self.upper) / 2
        middle[~np.isfinite(middle)] = 0
        return middle

    def band(self) -> Array:
        """Marks the rows whose loss is curved at their residual."""
        return (self.lower < self.aim) & (self.aim < self.upper)

    def curvature(self) -> Array:
        """The `gram` of the band. If few rows have joined or left it, only those are read."""
        band = self.band()
        if self._kept and np.count_nonzero(band != self._kept[1]) < np.count_nonzero(band):
            gram, before = self._kept
            gram += self.gram(np.flatnonzero(band > before), self.rate)
            gram -= self.gram(np.flatnonzero(band < before), self.rate)
        else:
            gram = self.gram(np.flatnonzero(band), self.rate)
        self._kept = gram, band
        return gram

    def ramps(self, change: Array) -> Array:
        """For `best_step`, the rows whose multipliers move if the residuals change by this much."""
        rise = self.rate * change
        at = np.flatnonzero(self.z != self.clip(self.aim + rise))
        return np.array([part[at] for part in (change, self.aim, rise, self.lower, self.upper)])

    def move(self, change: Array) -> None:
        self.residual += change
        self.aim += self.rate * change
        self.z = self.clip(self.aim)


class Distinct:
    """``rows`` has one row for each set of copies. ``probe`` is an x that tells rows apart."""

    def __init__(self, every: Rows, probe: Array) -> None:
        self.every, size = every, every.upper - every.lower
        is_apart = (every.softness > 0) | (size == np.inf)
        shape = np.where(is_apart, np.arange(len(every)) + np.pi, every.lower / size)
        keys = every.change(probe) + every.residual + 1j * shape
        _, first, self.group = np.unique(keys, return_index=True, return_inverse=True)
        size[is_apart] = 1
        totals = np.bincount(self.group, size)
        self.rows, self.shares = every.taken(first, totals / size[first]), size / totals[self.group]

    def multipliers(self) -> Array:
        """Those of ``rows``, shared among the copies."""
        rows, every, group = self.rows, self.every, self.group
        z = np.where((rows.z == rows.lower)[group], every.lower, rows.z[group] * self.shares)
        return np.where((rows.z == rows.upper)[group], every.upper, z)


class Sides:
    """``rows`` has one row for the two sides of each corner, such as those of an absolute value."""

    def __init__(self, every: Rows) -> None:
        assert every.point is not None
        self.every, has_corner = every, every.softness == 0
        rising = np.flatnonzero(has_corner & (every.lower == 0))
        falling = np.flatnonzero(has_corner & (every.upper == 0) & (every.lower < 0))
        at_point = np.full(every.X.shape[0], -1)
        at_point[every.point[rising]] = rising
        other = at_point[every.point[falling]]
        numbers = np.column_stack([every.residual, every.pushes])
        is_pair = np.isclose(numbers[falling], numbers[other], ROUNDING, 0).all(axis=1) & (
            other >= 0
        )
        self.rising, first = np.unique(other[is_pair], return_index=True)
        self.falling, lower = falling[is_pair][first], every.lower.copy()
        lower[self.rising] = lower[self.falling]
        self.kept = kept = np.delete(np.arange(len(every)), self.falling)
        each = every.pushes, every.residual, lower, every.upper, every.softness
        self.rows = Rows(every.X, every.point[kept], every.shared, *(part[kept] for part in each))

    def multipliers(self) -> Array:
        """Those of ``rows``, each on its own side."""
        z = np.zeros(len(self.every))
        z[self.kept] = self.rows.z
        z[self.falling] = z[self.rising]
        return self.every.clip(z)
