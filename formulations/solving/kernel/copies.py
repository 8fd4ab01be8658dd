"""Coefficients that differ only in their boxes, as those of a repeated observation do."""

import numpy as np

from formulations.core.inputs import Array
from formulations.solving.kernel.box import BoxDual


class Copies:
    """``merged`` is one problem with each such group as one coefficient, in the sum of its boxes.

    Left apart, copies would multiply the work and make its linear systems singular.
    """

    def __init__(self, dual: BoxDual) -> None:
        self.dual = self.merged = dual
        point, lower, upper = dual.point[0], dual.lower[0], dual.upper[0]
        if np.bincount(point).max() == 1:
            return
        # Soft coefficients and those whose box lacks zero stay apart, each under a key of its own.
        is_apart = (dual.softness[0] > 0) | (lower > 0) | (upper < 0)
        keys = np.vstack(
            [dual.pushes[0], dual.target, np.where(is_apart, -1 - np.arange(dual.size), point)]
        )
        order = np.lexsort(keys)
        is_first = np.r_[True, np.diff(keys[:, order]).any(axis=0)]
        if not is_first.all():
            self.group = np.empty(dual.size, int)
            self.group[order] = np.cumsum(is_first) - 1
            self.merged = dual.among(order[None, is_first], np.zeros((1, dual.size)))
            self.merged.lower[0], self.merged.upper[0] = (
                np.bincount(self.group, end) for end in (lower, upper)
            )

    def spread(self, a: Array) -> Array:
        """The merged coefficients, shared among their copies in proportion to their boxes."""
        if self.merged is self.dual:
            return a
        a = a[self.group]
        sizes = np.abs(np.where(a > 0, self.dual.upper[0], self.dual.lower[0]))
        is_endless = np.isinf(sizes)
        sizes = np.where(np.bincount(self.group, is_endless)[self.group], is_endless, sizes)
        totals = np.bincount(self.group, sizes)[self.group]
        return a * (sizes / np.where(totals, totals, 1))
