"""Choose between tree and screens, and share the queries among threads."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from classicml.distances import Euclidean, Metric
from classicml.neighbours import scan
from classicml.neighbours.custom import Custom
from classicml.neighbours.lookup import LookupScreen
from classicml.neighbours.neighbourhood import Neighbourhood, tie_tolerance
from classicml.neighbours.points import Points
from classicml.neighbours.screens import ProductScreen, Screen
from classicml.neighbours.tree import Tree
from formulations.core.threads import cores, thread_map

# Preparing a tree or a screen costs about as much as this many queries without one.
QUERIES_WORTH_PREPARING = 16
# With fewer points, a query's lookup table costs more than its distances.
POINTS_WORTH_A_LOOKUP = 1000
# With more columns, the float32 error bound of the matrix product excludes nothing.
MOST_PRODUCT_COLUMNS = 10**6
# Queries in a block, when the points are few or in a tree. It spreads Python's overhead.
LARGEST_BLOCK = 2048

Visitor = Callable[[Neighbourhood], None]


class Search:
    """An exact neighbour search. It prepares a tree or a screen once enough queries have come."""

    def __init__(self, points: Points, metric: Metric) -> None:
        self.points, self.metric = points, metric
        self._queries_seen = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the tree and the screen, which can be prepared again."""
        return Search, (self.points, self.metric)

    @cached_property
    def _tree(self) -> Tree | None:
        suits = Tree.suits(self.points.values, self.metric)
        return Tree(self.points, self.metric) if suits else None

    @cached_property
    def _screen(self) -> Screen:
        values = self.points.values
        if isinstance(self.metric, Euclidean):
            if values.shape[1] <= MOST_PRODUCT_COLUMNS:
                return ProductScreen(values, self.metric)
        elif not isinstance(self.metric, Custom) and len(values) >= POINTS_WORTH_A_LOOKUP:
            return LookupScreen(values, self.metric)
        return Screen(values, self.metric)

    def visit(self, queries: np.ndarray, k: int, visitor: Visitor) -> None:
        """Pass each query's neighbourhood to the visitor, in blocks, from several threads.

        No block outlives its visit, so memory stays bounded however many rows tie.
        """
        self._queries_seen += len(queries)
        prepared = self._queries_seen >= QUERIES_WORTH_PREPARING
        waiting = np.arange(len(queries))
        # The bounds allow for overflow to ∞ and for underflow to 0.
        with np.errstate(over="ignore", under="ignore"):
            for width in (k + 1, 4 * k + 16):
                if prepared and len(waiting) and width <= len(self.points.values) and self._tree:
                    waiting = self._visit_by_tree(self._tree, queries, waiting, k, width, visitor)
            if len(waiting):
                screen = self._screen if prepared else Screen(self.points.values, self.metric)
                self._visit_by_scan(screen, queries, waiting, min(k, len(screen.points)), visitor)

    def _visit_by_tree(
        self,
        tree: Tree,
        queries: np.ndarray,
        waiting: np.ndarray,
        k: int,
        width: int,
        visitor: Visitor,
    ) -> np.ndarray:
        """Visit the queries that ``width`` candidates settle, and give back the others."""

        def visit_block(block: np.ndarray) -> np.ndarray:
            points, settled = tree.candidates(queries[block], k, width)
            if settled.any():
                done, points = block[settled], points[settled]
                distances = self.metric(self.points.values.take(points, 0), queries[done, None])
                visitor(self._neighbourhood(done, points, distances))
            return block[~settled]

        # Queries in order of one column visit the same parts of the tree, which stay in cache.
        waiting = waiting[np.argsort(queries[waiting, 0])]
        return np.concatenate(thread_map(visit_block, _blocks(waiting, LARGEST_BLOCK, width)))

    def _visit_by_scan(
        self, screen: Screen, queries: np.ndarray, waiting: np.ndarray, k: int, visitor: Visitor
    ) -> None:
        def visit_block(block: np.ndarray) -> None:
            try:
                found = scan.scan(screen, queries[block], k)
            except scan.Crowded:
                found = None
            if found:
                visitor(self._neighbourhood(block, *found))
            else:
                run(np.array_split(block, min(4, len(block))))

        def run(blocks: list[np.ndarray]) -> None:
            if isinstance(self.metric, Custom):  # It may not be safe to call from two threads.
                for block in blocks:
                    visit_block(block)
            else:
                thread_map(visit_block, blocks)

        size = max(screen.block_size, min(LARGEST_BLOCK, scan.TILE_SCORES // len(screen.points)))
        run(_blocks(waiting, size, k))

    def _neighbourhood(
        self, block: np.ndarray, points: np.ndarray, distances: np.ndarray
    ) -> Neighbourhood:
        """Sort by distance and then by point, so that every path adds up votes in one order."""
        order = np.argsort(distances, axis=1) + points.shape[1] * np.arange(len(block))[:, None]
        points, distances = points.take(order), distances.take(order)
        real = distances < np.inf
        tied = ((distances[:, 1:] == distances[:, :-1]) & real[:, 1:]).any(axis=1)
        order = np.lexsort((points[tied], distances[tied]))
        points[tied] = np.take_along_axis(points[tied], order, axis=1)
        tolerance = tie_tolerance(self.points.values.shape[1])
        return Neighbourhood(block, points, distances, self.points.counts[points] * real, tolerance)


def _blocks(queries: np.ndarray, size: int, pairs_each: int) -> list[np.ndarray]:
    """Cut the queries into equal blocks of at most ``size``, as many for each core."""
    size = max(1, min(size, scan.MOST_PAIRS // (8 * pairs_each)))
    count = -(-len(queries) // size)
    if len(queries) * 4 > size:
        count += -count % cores()
    return np.array_split(queries, min(count, len(queries)))
