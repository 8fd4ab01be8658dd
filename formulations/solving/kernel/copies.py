"""Coefficients that differ only in their boxes, as those of a repeated observation do."""

import numpy as np

from formulations.core.inputs import Array
from formulations.derive.box import BoxDual


class Copies:
    """``merged`` is one problem with each such group as one coefficient, in the sum of its boxes.

    Left apart, copies would multiply the work and make its linear systems singular. Coefficients
    are merged only if their ``keys`` are equal too.

    Attributes
    ----------
    group : array
        The position in ``merged`` of each coefficient. The order of the first copies is kept.
    """

    def __init__(self, dual: BoxDual, keys: Array | None = None) -> None:
        self.dual = self.merged = dual
        self.group = self.first = np.arange(dual.size)
        point, lower, upper = dual.point[0], dual.lower[0], dual.upper[0]
        # A soft coefficient has a square of its own, and one whose box lacks zero cannot be shared.
        can_merge = (dual.softness[0] == 0) & (lower <= 0) & (upper >= 0)
        rows = np.flatnonzero(can_merge if keys is None else can_merge & (keys >= 0))
        rows = rows[np.bincount(point[rows])[point[rows]] > 1]
        others = [] if keys is None else [keys[rows]]
        table = np.vstack([dual.pushes[0][:, rows], dual.target[:, rows], point[rows], *others])
        order = np.lexsort(table)
        rows, is_new = rows[order], np.diff(table[:, order], prepend=np.nan).any(axis=0)
        if is_new.all():
            return
        original = np.arange(dual.size)
        original[rows] = rows[is_new][np.cumsum(is_new) - 1]
        is_first = original == np.arange(dual.size)
        self.first, self.group = np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[original]
        self.merged = dual.among(self.first[None], 0 * dual.target)
        self.merged.lower[0] = np.bincount(self.group, lower)
        self.merged.upper[0] = np.bincount(self.group, upper)

    def spread(self, a: Array) -> Array:
        """The merged coefficients, shared among their copies in proportion to their boxes."""
        if self.merged is self.dual:
            return a
        a = a[self.group]
        sizes = np.abs(np.where(a > 0, self.dual.upper[0], self.dual.lower[0]))
        if (is_endless := np.isinf(sizes)).any():
            sizes = np.where(np.bincount(self.group, is_endless)[self.group], is_endless, sizes)
        totals = np.bincount(self.group, sizes)[self.group]
        return a * (sizes / np.where(totals, totals, 1))
