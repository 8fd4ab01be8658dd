"""The screen for wide tables whose rows lie near a subspace of few dimensions."""

from functools import cached_property

import numpy as np

from classicml.neighbours.metrics import Metric
from classicml.neighbours.rows import squared_norms
from classicml.neighbours.screens import UNDERFLOW, ProductScreen, Screen
from formulations.core.inputs import Array

# Outside these numbers of columns, the full product is cheap, or the error bound is too loose.
COLUMN_LIMITS = (64, 10_000)
# With p columns, this many times √p directions are kept, and never more than two fifths of p.
DIRECTIONS_PER_ROOT = 6
# Points from which the directions are estimated, for each direction.
POINTS_PER_DIRECTION = 10
# Points on which the directions are then tried.
TRIAL_POINTS = 64
# The share of a typical ‖x‖² that may lie outside the directions.
LARGEST_RESIDUAL = 0.2


class ProjectedScreen(ProductScreen):
    """Score by a product along the first m principal directions only.

    Split each row into its coordinates Vᵀx along the directions and a residual of length ρ(x).
    By the Cauchy-Schwarz inequality,

        x·q ≤ Vᵀx·Vᵀq + ρ(x) ρ(q),

    so the score with these m + 1 coordinates is at most ‖x‖² − 2x·q. That holds for any
    orthonormal V, and good directions only make it tight. Each coordinate is a rounded sum of p
    terms, which raises the error c of the product by a factor of 1 + √m.
    """

    def __init__(self, points: Array, metric: Metric) -> None:
        super().__init__(points, metric)
        count = self._count(metric.columns)
        sample, squares = self.standardised(points[: POINTS_PER_DIRECTION * count])
        # Rows of equal length keep an outlier from taking the directions over.
        sample /= np.sqrt(squares + UNDERFLOW[4])[:, np.newaxis]
        # Two steps of subspace iteration, starting from some of the points.
        directions = sample[:count].T
        for _ in range(2):
            directions = np.linalg.qr((sample.T @ (sample @ directions)).astype(np.float64)).Q
            directions = directions.astype(np.float32)
        self.directions = directions
        self.error *= 1 + np.sqrt(count)
        self.tolerable_waste = 0.015  # An exact distance costs 70 times the columns left out.

    @staticmethod
    def _count(columns: int) -> int:
        return min(2 * columns // 5, int(DIRECTIONS_PER_ROOT * np.sqrt(columns)))

    @classmethod
    def if_tight(cls, points: Array, metric: Metric) -> Screen | None:
        """Give the screen, unless much of the rows lies outside its directions."""
        n, columns = points.shape
        is_wide = COLUMN_LIMITS[0] <= columns <= COLUMN_LIMITS[1]
        if not is_wide or n < 2 * POINTS_PER_DIRECTION * cls._count(columns):
            return None
        screen = cls(points, metric)
        coordinates, squares = screen.coordinates(points[-TRIAL_POINTS:])
        is_tight = np.mean(coordinates[:, -1] ** 2 <= LARGEST_RESIDUAL * squares) >= 1 / 2
        return screen.prepared() if is_tight else None

    def coordinates(self, rows: Array) -> tuple[Array, Array]:
        standardised, squares = self.standardised(rows)
        along = standardised @ self.directions
        # ρ² = ‖x‖² − ‖Vᵀx‖², rounded up by all that the subtraction may have lost.
        residual = squares * np.float32(1 + self.error) - squared_norms(along) + UNDERFLOW[4]
        return np.column_stack([along, np.sqrt(residual)]), squares

    @cached_property
    def finer(self) -> Screen:
        return ProductScreen(self.points, self.metric).prepared()
