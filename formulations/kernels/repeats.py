"""Repeated observations, which act in the dual as one observation with their total weight."""

from dataclasses import dataclass, replace

import numpy as np

from formulations.core.data import Data
from formulations.core.inputs import Array


@dataclass(frozen=True, eq=False)
class Repeats:
    """``first`` holds the position of each distinct observation; ``group`` says which each row is.

    Left apart, copies would multiply the work and make its linear systems singular.
    """

    data: Data
    first: Array
    group: Array

    @classmethod
    def find(cls, data: Data) -> "Repeats":
        """Match rows by a projection, and then confirm each match entry by entry."""
        keys = data.X @ np.cos(np.arange(data.p)) + 1j * data.y
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        original = first[group]
        copies = np.flatnonzero(original != np.arange(data.n))
        unequal = copies[np.flatnonzero((data.X[copies] != data.X[original[copies]]).sum(axis=1))]
        original[unequal] = unequal
        return cls(data, *np.unique(original, return_inverse=True))

    def totals(self, values: Array) -> Array:
        """The sum of the values in each group."""
        return np.bincount(self.group, values)

    def merged(self) -> Data:
        """The distinct observations. It is the same object if there are no copies."""
        data, first = self.data, self.first
        if len(first) == data.n:
            return data
        return replace(data, X=data.X[first], y=data.y[first], weights=self.totals(data.weights))

    def shared(self, alpha: Array) -> Array:
        """Each group's α, divided among its rows in proportion to their weights."""
        weights = self.data.weights
        totals = self.totals(weights)[self.group]
        return alpha[self.group] * (weights / np.where(totals > 0, totals, 1))
