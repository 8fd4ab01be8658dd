"""Choose the tree, or a screen and its tiles, and share the queries among threads."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from classicml.neighbours import scan
from classicml.neighbours.encoding import require_complete
from classicml.neighbours.lookup import LookupScreen
from classicml.neighbours.metrics import Custom, Gower, Metric
from classicml.neighbours.neighbourhood import Neighbourhood
from classicml.neighbours.points import Points
from classicml.neighbours.projection import ProjectedScreen
from classicml.neighbours.rows import VALUES_AT_ONCE, take, values_per_row
from classicml.neighbours.screens import ProductScreen, Screen
from classicml.neighbours.sparse import SparseScreen
from classicml.neighbours.tiles import Cells, Centres, Tiles
from classicml.neighbours.tree import Tree
from formulations.core.inputs import Array, Matrix, dense
from formulations.core.threads import cores, single_threaded_blas, thread_map

# Preparing a tree or a screen costs about as much as this many queries without one.
QUERIES_WORTH_PREPARING = 16
# Cells and principal directions repay their cost only in a batch of this many queries or more.
LARGE_BATCH = 256
# With fewer points to score, a query's lookup table costs more than its distances.
POINTS_WORTH_A_LOOKUP = 1000
# With fewer points, visiting cells one by one costs more than scoring all the points.
POINTS_WORTH_CELLS = 2000
# Cells repay their cost from this many pairs of a query and a point, by the metric's norm.
PAIRS_WORTH_CELLS = {1: 2_000_000, 2: 6_000_000}
# Cells are used if a query visits at most this share of the points.
LARGEST_SHARE_VISITED = 0.65
# With more columns, the float32 error bound of the matrix product excludes nothing.
MOST_PRODUCT_COLUMNS = 10**6
# With fewer terms to score, threads lose more time waiting for the GIL than they save.
TERMS_WORTH_THREADS = 5e7
# Queries in a block for the tree. It spreads Python's overhead.
TREE_BLOCK = 2048

Visitor = Callable[[Neighbourhood], None]


class Search:
    """An exact neighbour search. It prepares a tree or a screen once enough queries have come."""

    def __init__(self, points: Points, metric: Metric) -> None:
        self.points, self.metric = points, metric
        self._queries_seen = 0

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
        self._queries_seen += queries.shape[0]
        waiting, n = np.arange(queries.shape[0]), len(self.points.counts)
        # The bounds allow for overflow to ∞, for underflow to 0, and for the NaN that may follow.
        with np.errstate(all="ignore"), single_threaded_blas():
            for width in (k + 1, 4 * k + 16):
                if self._is_prepared and len(waiting) and width <= n and self._tree:
                    waiting = self._visit_by_tree(self._tree, queries, waiting, k, width, visitor)
            if len(waiting):
                self._visit_by_scan(queries, waiting, min(k, n), visitor)

    # What is prepared, each part when it is first needed

    @property
    def _is_prepared(self) -> bool:
        return self._queries_seen >= QUERIES_WORTH_PREPARING

    @cached_property
    def _tree(self) -> Tree | None:
        suits = Tree.suits(self.points.values, self.metric)
        return Tree(self.points, self.metric) if suits else None

    @cached_property
    def _screen(self) -> Screen:
        values, metric = self.points.values, self.metric
        if isinstance(metric, Custom):
            return Screen(values, metric)
        if not isinstance(values, np.ndarray):
            return SparseScreen(values, metric)
        if metric.norm == 2 and metric.columns <= MOST_PRODUCT_COLUMNS:
            return ProductScreen(values, metric).prepared()
        if metric.norm != 2 and len(values) >= POINTS_WORTH_A_LOOKUP:
            return LookupScreen(values, metric)
        return Screen(values, metric)

    @cached_property
    def _projected(self) -> Screen | None:
        return ProjectedScreen.if_tight(self.points.values, self.metric)

    @cached_property
    def _cells(self) -> Cells | None:
        centres = Centres(self.points.values, self.metric)
        share = centres.share_visited()
        return Cells(self.points.values, centres, share) if share <= LARGEST_SHARE_VISITED else None

    def _plan(self, queries: int) -> tuple[Screen, Tiles]:
        """Choose the screen and the tiles for a batch of this many queries."""
        values, norm = self.points.values, self.metric.norm
        plain, tiles = Screen(values, self.metric), Tiles(values)
        if not isinstance(values, np.ndarray):
            return self._screen, tiles
        if not self._is_prepared:
            return plain, tiles
        if norm is None or queries < LARGE_BATCH:
            return self._screen, tiles
        if len(values) >= POINTS_WORTH_CELLS and queries * len(values) >= PAIRS_WORTH_CELLS[norm]:
            tiles = self._cells or tiles
        if norm == 2:
            return self._projected or self._screen, tiles
        return self._screen if tiles.points_visited >= POINTS_WORTH_A_LOOKUP else plain, tiles

    # The two ways to search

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
        screen, tiles = self._plan(len(waiting))

        def visit_block(block: Array) -> None:
            nonlocal screen
            tried, parts, pairs = screen, [block], None
            try:
                pairs = scan.scan(tried, tiles, self._block(queries, block), k)
            except scan.TooCoarse:
                screen = tried.finer
            except scan.Crowded:
                parts = np.array_split(block, 2)
            if pairs is None:
                run(parts)
                return
            for near in Neighbourhood.of_pairs(block, pairs, self.points, self.metric):
                visitor(near)

        def run(blocks: list[Array]) -> None:
            if isinstance(self.metric, Custom):  # It may not be safe to call from two threads.
                for block in blocks:
                    visit_block(block)
            else:
                thread_map(visit_block, blocks)

        size = min(tiles.block_size, 16 * VALUES_AT_ONCE // values_per_row(self.points.values))
        terms = len(waiting) * tiles.points_visited * values_per_row(self.points.values)
        is_brief = self.metric.norm is not None and terms < TERMS_WORTH_THREADS
        run(_blocks(waiting, size, k, 1 if is_brief else cores()))


def _blocks(queries: Array, size: int, pairs_each: int, threads: int) -> list[Array]:
    """Cut the queries into equal blocks of at most ``size``, as many for each thread."""
    size = max(1, min(size, scan.MOST_PAIRS // (8 * pairs_each)))
    count = -(-len(queries) // size)
    if len(queries) * 4 > size:
        count += -count % threads
    return np.array_split(queries, min(count, len(queries)))
