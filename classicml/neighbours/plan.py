"""Choose how to search: by a tree, or by a screen and its tiles. No choice changes an answer."""

from functools import cached_property

import numpy as np

from classicml.neighbours.cells import Cells, Centres
from classicml.neighbours.lookup import LookupScreen
from classicml.neighbours.metrics import Custom, Metric
from classicml.neighbours.points import Points
from classicml.neighbours.projection import ProjectedScreen
from classicml.neighbours.screens import ProductScreen, Screen
from classicml.neighbours.sparse import SparseScreen
from classicml.neighbours.tiles import Tiles
from classicml.neighbours.tree import Tree

# Preparing a tree or a screen costs about as much as this many queries without one.
QUERIES_WORTH_PREPARING = 16
# Cells and principal directions repay their cost only in a batch of this many queries or more.
LARGE_BATCH = 256
# With fewer points to score, a query's lookup table costs more than its distances.
POINTS_WORTH_A_LOOKUP = 1000
# Each visit to a cell copies part of that table, which takes this many visited points to repay.
VISITS_WORTH_A_LOOKUP = 3000
# With fewer points, visiting cells one by one costs more than scoring all the points.
POINTS_WORTH_CELLS = 2000
# Cells repay their cost from this many pairs of a query and a point, by the metric's norm.
PAIRS_WORTH_CELLS = {1: 2_000_000, 2: 6_000_000}
# Cells are used if a query visits at most this share of the points.
LARGEST_SHARE_VISITED = 0.65
# With more columns, the float32 error bound of the matrix product excludes nothing.
MOST_PRODUCT_COLUMNS = 10**6


class Planner:
    """Prepares each aid to the search when enough queries have come to repay it, and keeps it."""

    def __init__(self, points: Points, metric: Metric) -> None:
        self.points, self.metric = points, metric
        self.queries_seen = 0

    @property
    def tree(self) -> Tree | None:
        """Give the tree, if it is to be tried first."""
        return self._tree if self.queries_seen >= QUERIES_WORTH_PREPARING else None

    def for_batch(self, queries: int) -> tuple[Screen, Tiles]:
        """Choose the screen and the tiles for a batch of this many queries."""
        values, norm = self.points.values, self.metric.norm
        plain, tiles = Screen(values, self.metric), Tiles(values)
        if not isinstance(values, np.ndarray):
            return self._screen, tiles
        if self.queries_seen < QUERIES_WORTH_PREPARING:
            return plain, tiles
        if norm is None or queries < LARGE_BATCH:
            return self._screen, tiles
        if len(values) >= POINTS_WORTH_CELLS and queries * len(values) >= PAIRS_WORTH_CELLS[norm]:
            tiles = self._cells or tiles
        if norm == 2:
            return self._projected or self._screen, tiles
        are_few = isinstance(tiles, Cells) and tiles.points_visited < VISITS_WORTH_A_LOOKUP
        return plain if are_few else self._screen, tiles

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
