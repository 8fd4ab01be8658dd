"""The screen for sparse rows, under any of the named distances."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from classicml.neighbours.metrics import ZERO, Gower, Metric
from classicml.neighbours.rows import Rows, reduce_by_row, row_of_each_value, take
from classicml.neighbours.screens import (
    LARGEST_COORDINATE,
    SAMPLE_SIZE,
    SMALLEST_UNIT,
    UNDERFLOW,
    Scorer,
    Screen,
    product_ceiling,
    rounding_factor,
)
from formulations.core.inputs import Array

# Entries of the dense table for one block of queries: 16 MB in float32.
TABLE_ENTRIES = 2**22


class SparseScreen(Screen):
    """Score by ‖x‖² − 2x·q, as a product of the sparse points with a block of queries.

    The block is dense, but only in the columns where one of its queries has a value. Nothing is
    centred, since that would fill the rows in.

    Manhattan's, Hamming's and Gower's distances are bounded by the same product. Their terms obey
    the triangle inequality, so with s(x) = √term(x, 0),

        term(x, q) ≥ |s(x)² − s(q)²| ≥ (s(x) − s(q))².

    Both sides are equal where x or q is zero, which in sparse rows is nearly everywhere. For
    Manhattan's distance, negative values get coordinates of their own, which makes the sides
    equal for opposite signs too.
    """

    def __init__(self, points: csr_array, metric: Metric, dtype: type = np.float32) -> None:
        super().__init__(points, metric)
        self.dtype = dtype
        sample = np.abs(self._unscaled(points[:SAMPLE_SIZE]))
        self.scale = 1 / max(float(np.median(sample)) or 1.0, SMALLEST_UNIT) if len(sample) else 1.0
        values, self.squares = self._coordinates(points)
        places, self.used = pd.factorize(self._columns(points), sort=True)
        shape = points.shape[0], len(self.used)
        self.by_column = csr_array((values, places, points.indptr), shape).tocsc()
        self.longest = int(np.diff(points.indptr).max())
        # float64 helps only against rounding, which loosens the bound much or not at all.
        self.tolerable_waste = 0.01 if dtype is np.float32 else 1.0

    def _columns(self, rows: csr_array) -> Array:
        """Give the coordinate that each stored value belongs to."""
        if self.metric.norm == 1:
            return 2 * rows.indices.astype(np.int64) + (rows.data < 0)
        return rows.indices

    def _unscaled(self, rows: csr_array) -> Array:
        if self.metric.norm == 2:
            return rows.data
        terms = self.metric.on_columns(rows.indices).terms(rows.data, ZERO)
        return np.sqrt(terms, dtype=np.float64)

    def _coordinates(self, rows: csr_array) -> tuple[Array, Array]:
        """Give a coordinate for each stored value, and each row's squared norm."""
        values = np.clip(self._unscaled(rows) * self.scale, -LARGEST_COORDINATE, LARGEST_COORDINATE)
        return values.astype(self.dtype), reduce_by_row(rows, values**2).astype(self.dtype)

    def _length(self, radius: Array) -> Array:
        """Give the greatest ‖x − q‖, in coordinates, of a point within the radius."""
        if self.metric.norm == 2:
            return self.metric.length(radius) * self.scale
        summands = self.metric.columns if isinstance(self.metric, Gower) else 1
        return np.sqrt(radius * summands + UNDERFLOW[8]) * self.scale

    @cached_property
    def finer(self) -> Screen:
        return SparseScreen(self.points, self.metric, np.float64)

    def has_room_for(self, queries: csr_array) -> bool:
        return min(queries.nnz, len(self.used)) * queries.shape[0] <= TABLE_ENTRIES

    def scorer(self, queries: csr_array) -> Scorer:
        values, squares = self._coordinates(queries)
        line, columns = pd.factorize(self._columns(queries), sort=True)
        places = np.searchsorted(self.used, columns)
        is_shared = np.append(self.used, -1)[places] == columns
        points = self.by_column[:, places[is_shared]].tocsr()
        # A last line takes the values in columns that no point has.
        line = np.where(is_shared, np.cumsum(is_shared) - 1, -1)[line]
        table: Array = np.zeros((points.shape[1] + 1, queries.shape[0]), dtype=self.dtype)
        table[line, row_of_each_value(queries)] = -2 * values

        def scores(tile: Rows, who: Rows) -> Array:
            products = take(points, tile) @ table[:-1, who]
            products += self.squares[tile, np.newaxis]
            return products

        terms = self.longest + int(np.diff(queries.indptr).max())
        error, factor = (terms + 8) * float(np.finfo(self.dtype).eps), rounding_factor(terms)
        return Scorer(
            scores, lambda radius: product_ceiling(self._length(radius) * factor, squares, error)
        )
