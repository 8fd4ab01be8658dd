"""Run a search: cut the queries into blocks, and share those among threads."""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from classicml.neighbours import scan
from classicml.neighbours.encoding import require_complete
from classicml.neighbours.metrics import Custom, Gower, Metric
from classicml.neighbours.neighbourhood import Neighbourhood
from classicml.neighbours.plan import Planner
from classicml.neighbours.points import Points
from classicml.neighbours.rows import take, values_per_row
from classicml.neighbours.tree import Tree
from formulations.core.inputs import Array, Matrix, dense
from formulations.core.threads import cores, single_threaded_blas, thread_map

# With fewer terms to score, threads lose more time waiting for the GIL than they save.
# The key is the norm of dense rows, as a matrix product gets through its terms much faster.
TERMS_WORTH_THREADS = {None: 0.0, 1: 2e7, 2: 1.2e8}
# Queries in a block for the tree. It spreads Python's overhead.
TREE_BLOCK = 2048
# The most values in a block of queries, which is copied: 32 MB.
BLOCK_VALUES = 2**22

Visitor = Callable[[Neighbourhood], None]


class Search:
    """An exact neighbour search among the training points."""

    def __init__(self, points: Points, metric: Metric) -> None:
        self.points, self.metric = points, metric
        self._planner = Planner(points, metric)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """Pickle without the tree, the screens and the cells, which can be prepared again."""
        return type(self), (self.points, self.metric)

    def training_rows(self) -> Matrix:
        """Give the training rows as queries, in their own order."""
        return take(self.points.values, self.points.of_row)

    def visit(self, queries: Matrix, k: int, visitor: Visitor) -> None:
        """Pass each query's neighbourhood to the visitor, in blocks, from several threads.

        No block outlives its visit, so memory stays bounded however many rows tie.
        """
        if not isinstance(self.points.values, np.ndarray):
            queries = csr_array(queries, dtype=np.float64)
            if isinstance(self.metric, Gower):
                require_complete(queries)
        self._planner.queries_seen += queries.shape[0]
        waiting, n = np.arange(queries.shape[0]), len(self.points.counts)
        # The bounds allow for overflow to ∞, for underflow to 0, and for the NaN that may follow.
        with np.errstate(all="ignore"), single_threaded_blas():
            for width in (k + 1, 4 * k + 16):
                if len(waiting) and width <= n and (tree := self._planner.tree):
                    waiting = self._visit_by_tree(tree, queries, waiting, k, width, visitor)
            if len(waiting):
                self._visit_by_scan(queries, waiting, min(k, n), visitor)

    def _block(self, queries: Matrix, block: Array) -> Matrix:
        """Give some of the queries, dense if the points are."""
        rows = take(queries, block)
        return dense(rows) if isinstance(self.points.values, np.ndarray) else rows

    def _visit_by_tree(
        self, tree: Tree, queries: Matrix, waiting: Array, k: int, width: int, visitor: Visitor
    ) -> Array:
        """Visit the queries that ``width`` candidates settle, and give back the others."""

        def visit_block(block: Array) -> Array:
            rows = self._block(queries, block)
            points, settled = tree.candidates(rows, k, width)
            if settled.any():
                points = points[settled]
                distances = self.metric(self.points.values.take(points, 0), rows[settled, None])
                found = block[settled], points, distances
                visitor(Neighbourhood.sorted(*found, self.points, self.metric))
            return block[~settled]

        if isinstance(queries, np.ndarray):
            # Queries in order of one column visit the same parts of the tree, which stay in cache.
            waiting = waiting[np.argsort(queries[waiting, 0])]
        return np.concatenate(thread_map(visit_block, _blocks(waiting, TREE_BLOCK, width, cores())))

    def _visit_by_scan(self, queries: Matrix, waiting: Array, k: int, visitor: Visitor) -> None:
        screen, tiles = self._planner.for_batch(len(waiting))

        def visit_block(block: Array) -> None:
            nonlocal screen
            tried, parts, pairs = screen, [], None
            try:
                pairs = scan.scan(tried, tiles, self._block(queries, block), k)
            except scan.TooCoarse:
                screen, parts = tried.finer, [block]
            except scan.Crowded:
                parts = np.array_split(block, 2)
            for part in parts:  # Outside the handlers, which keep the failed scan's memory.
                visit_block(part)
            if pairs is not None:
                for near in Neighbourhood.of_pairs(block, pairs, self.points, self.metric):
                    visitor(near)

        columns = values_per_row(self.points.values)
        size = min(tiles.block_size, BLOCK_VALUES // columns)
        terms = len(waiting) * tiles.points_visited * columns
        norm = self.metric.norm if isinstance(self.points.values, np.ndarray) else None
        is_brief = terms < TERMS_WORTH_THREADS[norm]
        blocks = _blocks(waiting, size, k, 1 if is_brief else cores())
        if isinstance(self.metric, Custom):  # It may not be safe to call from two threads.
            for block in blocks:
                visit_block(block)
        else:
            thread_map(visit_block, blocks)


def _blocks(queries: Array, size: int, pairs_each: int, threads: int) -> list[Array]:
    """Cut the queries into equal blocks of at most ``size``, as many for each thread."""
    size = max(1, min(size, scan.MOST_PAIRS // (8 * pairs_each)))
    count = -(-len(queries) // size)
    if len(queries) * 4 > size:
        count += -count % threads
    return np.array_split(queries, min(count, len(queries)))
