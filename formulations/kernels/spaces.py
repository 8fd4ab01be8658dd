"""Where the slope lives: among coordinates that are written down, or in the span of the rows.

A space turns a slope into the scores of a standard form, and multipliers of the scores back into a
gradient. A slope is a matrix with one column for each output.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array, Kernel, Matrix, dense
from formulations.core.symbols import Points, stacked
from formulations.kernels.decision import Expansion, Hyperplane, shifted
from formulations.kernels.features import FeatureMap, Monomials, coordinates
from formulations.kernels.products import KernelMatrix
from formulations.kernels.repeats import distinct_rows

# Centres and spreads only set units, so a sample of about this many cells is enough.
SAMPLE_CELLS = 20_000
# A column is shifted only if it lies this many spreads from zero; most data then needs no copy.
FAR_OFFSET = 8
# A smaller spread counts as none, so that dividing by it cannot overflow.
LEAST_SPREAD = 1e-200
# The rounding error of a kernel score is taken to reach this many times its usual size.
NOISE_MARGIN = 3


def column_units(X: Matrix, weights: Array) -> tuple[Array, Array]:
    """Each column's centre (zero unless the column lies far from it) and spread."""
    if sp.issparse(X):
        low, high = (end(axis=0).toarray().ravel() for end in (X.min, X.max))
        middle, spread = (low + high) / 2, (high - low) / 2
    else:
        live = np.flatnonzero(weights)
        sample = X[live[:: max(1, len(live) // max(16, SAMPLE_CELLS // X.shape[1]))]]
        ordered = np.sort(sample, axis=0)
        middle, tail = ordered[len(ordered) // 2], len(ordered) // 8
        spread = (ordered[-1 - tail] - ordered[tail]) / 2
        if (rare := np.flatnonzero(spread == 0)).size:
            spread[rare] = np.abs(X[np.ix_(live, rare)] - middle[rare]).max(axis=0)
    centre = np.where(np.abs(middle) > FAR_OFFSET * spread, middle, 0.0)
    return centre, np.where(spread > LEAST_SPREAD, spread, spread.max() or 1.0)


class Columns:
    """Coordinates of the observations and of further points, about their centre.

    Attributes
    ----------
    X : matrix
        The observations.
    others : matrix
        The further points, and last the centre itself.
    features : Monomials, Factor or None
        The map that gave the coordinates, unless they are the user's columns.
    """

    def __init__(
        self,
        blocks: Sequence[Matrix],
        weights: Array,
        centred: bool,
        features: FeatureMap | None = None,
    ) -> None:
        self.features, (self.centre, self.spread) = features, column_units(blocks[0], weights)
        if not centred:
            self.centre, self.spread = 0 * self.centre, self.spread + np.abs(self.centre)
        self.X, *points = (shifted(block, self.centre) for block in blocks)
        if sp.issparse(self.X):
            self.others = sp.vstack([*map(sp.csr_array, [*points, self.centre[None]])], "csr")
        else:
            self.others = np.vstack([*map(dense, points), self.centre])
        self._last: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, tables: Sequence[Points], weights: Array, centred: bool) -> "Columns":
        """The user's columns, or else coordinates for the tables' kernel."""
        if (kernel := tables[0].kernel) is None:
            return cls([table.array for table in tables], weights, centred)
        features, rows = coordinates(kernel, stacked(tables))
        ends = np.cumsum([table.shape[0] for table in tables[:-1]], dtype=int)
        return cls(np.split(rows, ends), weights, centred, features)

    @property
    def width(self) -> int:
        return self.X.shape[1]

    @property
    def rows(self) -> Matrix:
        """The observations, and then any further points."""
        if self.others.shape[0] == 1:
            return self.X
        parts = self.X, self.others[:-1]
        return sp.vstack(parts, "csr") if sp.issparse(self.X) else np.vstack(parts)

    def scores(self, slope: Array) -> Array:
        if self._last is None or not np.array_equal(self._last[0], slope):
            products = (
                table @ (slope[:, 0] if slope.shape[1] == 1 else slope)
                for table in (self.X, self.others)
            )
            self._last = slope.copy(), np.concatenate([*products]).ravel()
        return self._last[1]

    def squared_norm(self, slope: Array) -> float:
        return float(np.vdot(slope, slope))

    def terms(self, slope: Array) -> float:
        """The size that the rounding error of a score is relative to."""
        return float((self.spread @ np.abs(slope)).max())

    def pulled(self, factors: Matrix) -> Matrix:
        """``factors`` times the coordinates of all rows. It has a column for each row."""
        n = self.X.shape[0]
        return factors[..., :n] @ self.X + factors[..., n:] @ self.others

    def gradient(self, pulls: Array, terms: Array) -> tuple[Array, Array]:
        """The gradient in the slope for one in the scores, and the size of its terms."""
        n, by_output = self.X.shape[0], pulls[:, 0] if pulls.shape[1] == 1 else pulls.T
        # The user's columns are centred exactly, but monomials were rounded before that.
        known_to = self.spread if self.features is None else self.spread + np.abs(self.centre)
        sizes = np.outer(known_to, terms[:n].sum(axis=0)) + abs(self.others).T @ terms[n:]
        return self.pulled(by_output).T.reshape(sizes.shape), sizes

    def decision(self, slope: Array, level: Array) -> Hyperplane:
        assert self.features is None or isinstance(self.features, Monomials)
        return Hyperplane(slope.reshape(-1, *level.shape), level, self.centre, self.features)


class Span:
    """Slopes Σ aₖ K(·, zₖ) over the distinct rows z of some tables.

    Copies of a row are merged, so that the coefficients of one with both labels cancel exactly.
    """

    def __init__(self, kernel: Kernel, rows: Matrix) -> None:
        self.first, self.group = distinct_rows(rows)
        basis = rows if len(self.first) == len(self.group) else rows[self.first]
        self.K = KernelMatrix(kernel, basis, basis)

    @cached_property
    def lengths(self) -> Array:
        return np.sqrt(np.abs(self.K.diagonal))

    def merged(self, by_row: Array) -> Array:
        """The total over the copies of each row, for each column."""
        return np.column_stack([np.bincount(self.group, column) for column in by_row.T])

    def _products(self, slope: Array) -> Array:
        return np.column_stack([self.K.remembered_times(column) for column in slope.T])

    def scores(self, slope: Array) -> Array:
        return np.append(self._products(slope)[self.group], np.zeros(slope.shape[1]))

    def squared_norm(self, slope: Array) -> float:
        return max(float(np.vdot(slope, self._products(slope))), 0.0) if slope.any() else 0.0

    def terms(self, slope: Array) -> Array:
        """The size that the rounding error of each score is relative to: K(x, z) ≤ ‖x‖·‖z‖."""
        total = np.linalg.norm(slope * self.lengths[:, None], axis=0)
        return NOISE_MARGIN * np.outer(np.append(self.lengths[self.group], 0), total).ravel()

    def gradient(self, pulls: Array, terms: Array) -> tuple[Array, Array]:
        """The gradient in the slope for one in the scores, and the size of its terms."""
        return self.merged(pulls[:-1]), self.merged(terms[:-1])

    def decision(self, slope: Array, level: Array) -> Expansion:
        used = np.flatnonzero(slope.any(axis=1))
        coefficients = slope[used].reshape(-1, *level.shape)
        return Expansion(self.K.kernel, self.K.A[used], coefficients, level, self.first[used])


Space: TypeAlias = Columns | Span
