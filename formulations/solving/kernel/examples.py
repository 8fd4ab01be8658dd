"""The observations as the decomposition sees them: signs and weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulations.core.inputs import Array
from formulations.derive.separable import heavier


@dataclass(frozen=True, eq=False)
class Examples:
    """A sign for each observation, and the weight of its slack."""

    y: Array
    weights: Array

    @property
    def n(self) -> int:
        return len(self.y)

    @cached_property
    def class_totals(self) -> Array:
        return np.bincount(self.y > 0, self.weights, minlength=2)

    @cached_property
    def majority(self) -> float:
        return heavier(*self.class_totals)

    def least_cost(self, alpha: Array) -> float:
        """The least cost whose box holds α."""
        live = self.weights > 0
        return float(np.max(alpha[live] / self.weights[live]))

    def best_intercept(self, scores: Array, origin: float = 0.0) -> float:
        """The b - origin that gives f = scores + b the least slack; of an interval, the midpoint.

        As b passes yᵢ - scoresᵢ, the slope of the total rises by row i's weight, starting from
        minus the weight of the positive class.
        """
        live = np.flatnonzero(self.weights)
        scores, y, weights = scores[live], self.y[live], self.weights[live]
        # With scores far below 1, a smaller gap between the classes keeps both order and digits.
        corners = y * min(1.0, 2 * np.abs(scores).max() or 1.0) - scores
        order = np.argsort(corners)
        slopes = np.cumsum(weights[order]) / self.class_totals[1] - 1
        first = int(np.searchsorted(slopes, -1e-12))
        ends = order[[first, first + int(slopes[first] < 1e-12)]]
        return float(y[ends].mean() - origin - scores[ends].mean())
