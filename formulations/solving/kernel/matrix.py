"""A kernel matrix with a few more points, each of which is a combination of the others."""

from functools import cached_property
from typing import TypeAlias

import numpy as np

from formulations.core.inputs import Array
from formulations.kernels.products import KernelMatrix


class Extended:
    """K, with ``columns`` to its right and their mirror below. They end in the new corner."""

    whole = None

    def __init__(self, K: KernelMatrix, columns: Array) -> None:
        self.K, self.columns, self.n, self.is_cheap = K, columns, len(K.diagonal), K.is_cheap
        self.map = K.map

    @cached_property
    def diagonal(self) -> Array:
        return np.r_[self.K.diagonal, self.columns[self.n :].diagonal()]

    def block(self, rows: Array, columns: Array, dtype: type = np.float64) -> Array:
        n = self.n
        out = self.K.block(np.minimum(rows, n - 1), np.minimum(columns, n - 1), dtype)
        out[:, columns >= n] = self.columns[np.ix_(rows, columns[columns >= n] - n)]
        out[rows >= n] = self.columns[np.ix_(columns, rows[rows >= n] - n)].T
        return out

    def product(
        self, rows: Array, columns: Array, factors: Array, dtype: type = np.float64
    ) -> Array:
        n, is_old, out = self.n, columns < self.n, np.empty(len(rows))
        old, more = rows[rows < n], np.bincount(columns, factors, len(self.columns))
        out[rows < n] = self.K.product(old, columns[is_old], factors[is_old], dtype)
        out[rows < n] += self.columns[old] @ more[n:]
        out[rows >= n] = (more @ self.columns)[rows[rows >= n] - n]
        return out

    def times(self, a: Array, dtype: type = np.float64) -> Array:
        return self._with_the_rest(self.K.times(a[: self.n], dtype), a)

    def remembered_times(self, a: Array) -> Array:
        return self._with_the_rest(self.K.remembered_times(a[: self.n]), a)

    def _with_the_rest(self, product: Array, a: Array) -> Array:
        return np.r_[product + self.columns[: self.n] @ a[self.n :], a @ self.columns]


Matrices: TypeAlias = KernelMatrix | Extended


def scores_of(K: Matrices, points: Array, a: Array, in_single: Array) -> Array:
    """Ka for each problem of a batch on its own points. The marked ones may be in float32."""
    count, n = len(a), len(K.diagonal)
    if count == 1 and 2 * points.size > n:
        merged = np.bincount(points[0], a[0], n)
        return (K.times(merged, np.float32) if in_single[0] else K.remembered_times(merged))[points]
    if K.whole is not None:
        places = points + n * np.arange(count)[:, None]
        merged = np.bincount(places.ravel(), a.ravel(), n * count).reshape(count, n)
        return (merged @ K.whole).take(places)
    scores = np.zeros(a.shape)
    for problem, (rows, factors) in enumerate(zip(points, a, strict=True)):
        used, dtype = factors.nonzero()[0], np.float32 if in_single[problem] else np.float64
        scores[problem] = K.product(rows, rows[used], factors[used], dtype)
    return scores
