"""Cheap scores that rule points out, each under a proven bound.

A screen promises one thing: a point within distance r of a query scores at most ``ceiling(r)``.
So a screen can waste time by letting a far point through, and cannot change an answer.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from classicml.distances import TERMS_AT_ONCE, Euclidean, Manhattan, Metric
from classicml.neighbours.neighbourhood import EPSILON
from classicml.neighbours.points import row_chunks
from formulations.core.threads import thread_map

# Points that give the centre and the unit. Any centre and unit are valid; these only help.
SAMPLE_SIZE = 101
# Coordinates are clipped here, in units of the data's spread, so float32 squares stay finite.
LARGEST_COORDINATE = 1e15
# The most that underflow can add to a sum of squares, in float32 and in float64, with room.
UNDERFLOW = {4: 1e-30, 8: 1e-300}


class Scorer(NamedTuple):
    """A screen, made ready for one block of queries."""

    scores: Callable[[slice], np.ndarray]  # A tile of points → matrix of points × queries.
    ceiling: Callable[[np.ndarray], np.ndarray]  # A radius for each query → its highest score.


def rounding_factor(columns: int) -> float:
    """Bound the ratio of two float64 computations of one distance, or of its square."""
    return 1 + 2 * (columns + 4) * EPSILON


class Screen:
    """The screen that needs no preparation: the distance itself, by SciPy where it has it."""

    # Queries to score together.
    block_size = 512
    # The fraction of pairs let through in vain at which `finer` becomes the cheaper screen.
    tolerable_waste = 1.0

    def __init__(self, points: np.ndarray, metric: Metric) -> None:
        self.points, self.metric = points, metric

    @property
    def finer(self) -> "Screen":
        """Give a slower screen with a tighter bound."""
        return Screen(self.points, self.metric)

    def scorer(self, queries: np.ndarray) -> Scorer:
        if not isinstance(self.metric, Euclidean | Manhattan):
            return Scorer(lambda tile: self.metric.pairwise(self.points[tile], queries), np.asarray)
        name, power = ("sqeuclidean", 2) if isinstance(self.metric, Euclidean) else ("cityblock", 1)
        factor = rounding_factor(queries.shape[1])
        return Scorer(
            lambda tile: cdist(self.points[tile], queries, name),
            lambda radius: radius**power * factor + UNDERFLOW[8],
        )


class ProductScreen(Screen):
    """Score Euclidean distances by one matrix product: ‖x‖² − 2x·q, which is d² − ‖q‖².

    Rows are first centred, scaled and clipped, and clipping only shortens distances. Rounding
    the coordinates, the norms and the product then moves the score by less than c(‖q‖ + ‖x‖)²,
    where c = (p + 8)ε, in any order of summation. Since ‖x‖ ≤ ‖q‖ + d,

        score ≤ d² − ‖q‖² + c(2‖q‖ + d)².

    The bound holds no ‖x‖, so an outlying point does not loosen it for the others.
    """

    def __init__(self, points: np.ndarray, metric: Metric, dtype: type = np.float32) -> None:
        super().__init__(points, metric)
        sample = points[:SAMPLE_SIZE].astype(np.float64)
        self.centre = np.median(sample, axis=0)
        self.unit = float(np.median(np.abs(sample - self.centre).max(axis=1))) or 1.0
        self.features: np.ndarray = np.empty((len(points), points.shape[1] + 1), dtype=dtype)
        # An exact distance costs about 50 times a float32 score. SciPy's costs a fifth of that.
        self.tolerable_waste = 0.02 if dtype is np.float32 else 0.2

        def fill(chunk: slice) -> None:
            features = self.features[chunk]
            coordinates = self._standardise(points[chunk], out=features[:, :-1])
            features[:, -1] = np.einsum("ij,ij->i", coordinates, coordinates)

        thread_map(fill, row_chunks(len(points), points.shape[1], TERMS_AT_ONCE))

    def _standardise(self, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        np.divide(rows - self.centre, self.unit, out=out)
        return np.clip(out, -LARGEST_COORDINATE, LARGEST_COORDINATE, out=out)

    @cached_property
    def finer(self) -> Screen:
        if self.features.dtype == np.float32:
            return ProductScreen(self.points, self.metric, np.float64)
        return super().finer

    def scorer(self, queries: np.ndarray) -> Scorer:
        dtype, columns = self.features.dtype, queries.shape[1]
        weights = np.ones((len(queries), columns + 1), dtype=dtype)
        coordinates = self._standardise(queries, out=weights[:, :-1])
        squared_norms = np.einsum("ij,ij->i", coordinates, coordinates, dtype=np.float64)
        coordinates *= -2
        error = (columns + 8) * float(np.finfo(dtype).eps)

        def ceiling(radius: np.ndarray) -> np.ndarray:
            d = radius / self.unit * rounding_factor(columns)
            bound = d**2 - squared_norms + error * (2 * np.sqrt(squared_norms) + d) ** 2
            return np.nextafter((bound + UNDERFLOW[dtype.itemsize]).astype(dtype), np.inf)

        return Scorer(lambda tile: self.features[tile] @ weights.T, ceiling)
