"""A user's own distance function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from classicml.distances import Metric
from classicml.neighbours.tables import Encoding, Table


@dataclass(frozen=True)
class Custom(Metric):
    """A function of two rows. Nothing is known of it, so it is called for every pair."""

    function: Callable[[np.ndarray, np.ndarray], Any]

    def __call__(self, point: np.ndarray, query: np.ndarray) -> np.ndarray:
        return np.vectorize(self._checked, otypes=[float], signature="(p),(p)->()")(point, query)

    def _checked(self, point: np.ndarray, query: np.ndarray) -> float:
        distance = self.function(query.copy(), point.copy())
        if np.ndim(distance) or not 0 <= distance < np.inf:
            raise ValueError(
                f"The metric gave {distance} for the rows {query} and {point}. "
                f"A distance must be one finite number, 0 or more."
            )
        return distance

    def shares(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Give NaN, since the function need not be a sum over columns."""
        return np.full(np.broadcast_shapes(a.shape, b.shape), np.nan)


class Unencoded(Encoding):
    """Hand a user's function the rows as they are: floats if all are numbers, else objects."""

    def __init__(self) -> None:
        super().__init__({}, allows_missing=True)

    def apply(self, table: Table) -> np.ndarray:
        if table.plain:
            return super().apply(table).astype(np.float64, copy=False)
        return np.asarray(table.data, dtype=object)
