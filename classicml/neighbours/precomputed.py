"""Neighbours from distances that the user has computed."""

from typing import Self

import numpy as np
from scipy.sparse import csr_array

from classicml.neighbours.metrics import Metric
from classicml.neighbours.neighbourhood import Neighbourhood, Pairs
from classicml.neighbours.points import Points
from classicml.neighbours.rows import row_chunks, row_of_each_value, values_per_row
from classicml.neighbours.search import Search, Visitor
from formulations.core.inputs import Array, Matrix
from formulations.core.threads import thread_map


class Precomputed(Search):
    """A search in which a query is its row of distances to the training rows.

    In a sparse matrix, such as a graph of neighbours, only the stored entries are candidates.
    """

    def __init__(self, points: Points, metric: Metric, distances: Matrix) -> None:
        super().__init__(points, metric)
        self.distances = distances

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.points, self.metric, self.distances)

    def training_rows(self) -> Matrix:
        return self.distances

    def visit(self, queries: Matrix, k: int, visitor: Visitor) -> None:
        def visit_block(block: slice) -> None:
            rows = queries[block]
            pairs = self._nearest(rows, k) if isinstance(rows, np.ndarray) else self._stored(rows)
            positions = np.arange(block.start, block.stop)
            for near in Neighbourhood.of_pairs(positions, pairs, self.points, self.metric):
                visitor(near)

        thread_map(visit_block, row_chunks((queries.shape[0], values_per_row(queries))))

    def _nearest(self, distances: Array, k: int) -> Pairs:
        distances = np.ascontiguousarray(distances, dtype=np.float64)
        kth = np.partition(distances, k - 1, axis=1)[:, [k - 1]]
        query, row = np.nonzero(distances <= kth + self.metric.tie_gap(kth))
        return Pairs(query, self.points.of_row[row], distances[query, row])

    def _stored(self, graph: csr_array) -> Pairs:
        return Pairs(row_of_each_value(graph), self.points.of_row[graph.indices], graph.data)
