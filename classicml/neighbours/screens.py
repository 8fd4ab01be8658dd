"""Cheap scores that rule points out, each under a proven bound.

A screen promises one thing: a point within distance r of a query scores at most ``ceiling(r)``.
So a screen can waste time by letting a far point through, and cannot change an answer.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial.distance import cdist

from classicml.neighbours.metrics import EPSILON, TERMS_AT_ONCE, Metric
from classicml.neighbours.rows import Rows, row_chunks, squared_norms, take
from formulations.core.inputs import Array, Matrix
from formulations.core.threads import thread_map

# Points that give the centre and the unit. Any centre and unit are valid; these only help.
SAMPLE_SIZE = 101
# Coordinates are clipped here, in units of the data's spread, so float32 squares stay finite.
LARGEST_COORDINATE = 1e15
# The unit is at least this, so that its reciprocal is finite.
SMALLEST_UNIT = 1e-305
# The most that underflow can add to a sum of squares, in float32 and in float64, with room.
UNDERFLOW = {4: 1e-30, 8: 1e-290}


class Scorer(NamedTuple):
    """A screen, made ready for one block of queries."""

    scores: Callable[[Rows, Rows], Array]  # Some points and some queries → points × queries.
    ceiling: Callable[[Array], Array]  # A radius for each query → its highest score.


def rounding_factor(columns: int) -> float:
    """Bound the ratio of two float64 computations of one distance, or of its square."""
    return 1 + 2 * (columns + 4) * EPSILON


class Screen:
    """The screen that needs no preparation: the distance itself, by SciPy where it has it."""

    # The fraction of pairs let through in vain at which `finer` becomes the cheaper screen.
    tolerable_waste = 1.0

    def __init__(self, points: Matrix, metric: Metric) -> None:
        self.points, self.metric = points, metric

    @property
    def finer(self) -> "Screen":
        """Give a slower screen with a tighter bound."""
        return Screen(self.points, self.metric)

    def has_room_for(self, queries: Matrix) -> bool:
        """Tell whether a scorer for these queries would be small enough to build."""
        return True

    def scorer(self, queries: Matrix) -> Scorer:
        points, metric, norm = self.points, self.metric, self.metric.norm
        if norm is None or not isinstance(points, np.ndarray):
            return Scorer(lambda tile, who: metric.pairwise(points[tile], queries[who]), np.asarray)
        name, factor = {1: "cityblock", 2: "sqeuclidean"}[norm], rounding_factor(metric.columns)
        return Scorer(
            lambda tile, who: cdist(take(points, tile), take(queries, who), name),
            lambda radius: metric.length(radius) ** norm * factor + UNDERFLOW[8],
        )


def product_ceiling(length: Array, squared_norms: Array, error: float) -> Array:
    """Give the highest ‖x‖² − 2x·q, as computed, of any x within ``length`` of q.

    On paper that score is d² − ‖q‖², where d = ‖x − q‖. If rounding moves it by less than
    c(‖q‖ + ‖x‖)², where c is the ``error``, then since ‖x‖ ≤ ‖q‖ + d,

        score ≤ d² − ‖q‖² + c(2‖q‖ + d)².

    The bound holds no ‖x‖, so an outlying point does not loosen it for the others.
    """
    dtype, squares = squared_norms.dtype, squared_norms.astype(np.float64)
    bound = length**2 - squares + error * (2 * np.sqrt(squares) + length) ** 2
    return np.nextafter((bound + UNDERFLOW[dtype.itemsize]).astype(dtype), np.inf)


class ProductScreen(Screen):
    """Score Euclidean and cosine distances by one matrix product: ‖x‖² − 2x·q.

    Rows are first centred, scaled and clipped, and clipping only shortens distances. Rounding
    the coordinates, the norms and the product then moves the score by less than c(‖q‖ + ‖x‖)²,
    where c = (p + 8)ε, in any order of summation. `product_ceiling` allows for that.
    """

    def __init__(self, points: Array, metric: Metric, dtype: type = np.float32) -> None:
        super().__init__(points, metric)
        self.dtype = dtype
        sample = points[:SAMPLE_SIZE].astype(np.float64)
        self.centre = np.sort(sample, axis=0)[len(sample) // 2]
        spread = np.sort(np.abs(sample - self.centre).max(axis=1))[len(sample) // 2]
        self.scale = 1 / max(float(spread) or 1.0, SMALLEST_UNIT)
        self.error = (metric.columns + 8) * float(np.finfo(dtype).eps)
        # An exact distance costs about 50 times a float32 score. SciPy's costs a fifth of that.
        self.tolerable_waste = 0.02 if dtype is np.float32 else 0.2

    def standardised(self, rows: Array) -> tuple[Array, Array]:
        """Give the rows centred, scaled and clipped, and their squared norms."""
        centred = rows - self.centre
        centred *= self.scale
        coordinates = centred.astype(self.dtype, copy=False)
        if not (squares := squared_norms(coordinates)).max() <= LARGEST_COORDINATE**2:
            np.clip(coordinates, -LARGEST_COORDINATE, LARGEST_COORDINATE, out=coordinates)
            squares = squared_norms(coordinates)
        return coordinates, squares

    def coordinates(self, rows: Array) -> tuple[Array, Array]:
        """Give vectors whose products are at least x·q, and each ‖x‖²."""
        return self.standardised(rows)

    def prepared(self) -> Self:
        """Store each point's coordinates, followed by its ‖x‖², for all queries to share."""
        width = self.coordinates(self.points[:1])[0].shape[1]
        self.features: Array = np.empty((len(self.points), width + 1), dtype=self.dtype)

        def fill(rows: slice) -> None:
            self.features[rows, :-1], self.features[rows, -1] = self.coordinates(self.points[rows])

        thread_map(fill, row_chunks(self.points.shape, TERMS_AT_ONCE))
        return self

    @cached_property
    def finer(self) -> Screen:
        if self.dtype is np.float32:
            return ProductScreen(self.points, self.metric, np.float64).prepared()
        return super().finer

    def scorer(self, queries: Array) -> Scorer:
        coordinates, squares = self.coordinates(queries)
        weights = np.column_stack([-2 * coordinates, np.ones_like(squares)])
        scale = self.scale * rounding_factor(self.metric.columns)
        return Scorer(
            lambda tile, who: take(self.features, tile) @ take(weights, who).T,
            lambda radius: product_ceiling(self.metric.length(radius) * scale, squares, self.error),
        )
