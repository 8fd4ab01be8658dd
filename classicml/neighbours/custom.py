"""A user's own distance function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from classicml.distances import Metric, encode
from formulations.core.columns import Columns
from formulations.core.reader import InputTable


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


def unencoded(columns: Columns, table: InputTable) -> np.ndarray:
    """Give the rows as a user's function gets them: floats if all are numbers, else objects."""
    if table.is_numeric:
        return encode(columns, table, allow_missing=True).astype(np.float64, copy=False)
    columns.check(table)
    return np.asarray(table.data, dtype=object)
