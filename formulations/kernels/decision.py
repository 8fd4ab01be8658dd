"""Fitted decision functions, scaled so that the margin lies at ±1."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from formulations.core.data import Data, shifted
from formulations.kernels.features import FeatureMap
from formulations.core.inputs import Array, Matrix
from formulations.kernels.functions import Kernel
from formulations.kernels.products import KernelMatrix

# A shortfall from the margin below this is rounding error, and is no slack.
NO_SLACK = 1e-9
# New rows are taken this many cells at a time, so that their coordinates stay small.
QUERY_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """f(x) = level + (φ(x) - centre)·w, where φ is the identity if there are no ``features``."""

    w: Array
    level: float
    centre: Array
    features: FeatureMap | None = None

    @property
    def b(self) -> float:
        return float(self.level - self.centre @ self.w)

    def __call__(self, X: Matrix) -> Array:
        if self.features is None:
            return self.level + shifted(X, self.centre) @ self.w
        step = max(1, QUERY_CELLS // len(self.w))
        parts = (self.features(X[first : first + step]) for first in range(0, X.shape[0], step))
        return self.level + np.concatenate([(part - self.centre) @ self.w for part in parts])


@dataclass(frozen=True, eq=False)
class Expansion:
    """f(x) = b + Σ coefficientsₖ K(x, pointsₖ)."""

    kernel: Kernel
    points: Matrix
    coefficients: Array
    b: float

    def __call__(self, X: Matrix) -> Array:
        return self.b + KernelMatrix(self.kernel, X, self.points).times(self.coefficients)


Decision: TypeAlias = Hyperplane | Expansion


def best_intercept(scores: Array, data: Data) -> float:
    """The b that gives f = scores + b the least total slack; of an interval, the midpoint.

    As b passes yᵢ - scoresᵢ, the slope of the total rises by row i's weight, starting from minus
    the weight of the positive class.
    """
    live = np.flatnonzero(data.weights) if data.weighted else slice(None)
    scores, y, weights = scores[live], data.y[live], data.weights[live]
    # With scores far below 1, a smaller gap between the classes keeps both order and digits.
    corners = y * min(1.0, 2 * np.abs(scores).max() or 1.0) - scores
    if data.weighted:
        order = np.argsort(corners)
        slopes = np.cumsum(weights[order]) / data.class_totals[1] - 1
        first = int(np.searchsorted(slopes, -1e-12))
        ends = order[[first, first + int(slopes[first] < 1e-12)]]
    else:
        count = int(data.class_totals[1])
        ends = np.argpartition(corners, [count - 1, count])[[count - 1, count]]
    return float(y[ends].mean() - scores[ends].mean())


def slack(decisions: Array, y: Array) -> Array:
    """ε = max(0, 1 - y·f)."""
    shortfall = 1 - y * decisions
    return np.where(shortfall > NO_SLACK, shortfall, 0.0)
