"""The tiles of points that a block of queries visits, and in what order."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from classicml.neighbours.rows import EVERY, Rows
from formulations.core.inputs import Array, Matrix

# Scores in a tile: few enough to stay in cache, and enough that threads seldom wait for the GIL.
TILE_SCORES = 2**19
# The first tile sets the first radius. A larger one leaves fewer distances to measure later,
# which matters more when each distance has many columns.
FIRST_TILE_POINTS = 4096
# In a wide table it has this many points for each column.
FIRST_TILE_POINTS_PER_COLUMN = 32
# The most scores in the first tiles of a block, which are kept until the first radii are known.
FIRST_TILE_SCORES = 2**22
# The fewest and the most queries in a block. With few points, more spread Python's overhead.
BLOCK_LIMITS = (512, 2048)


class Visit(NamedTuple):
    """A tile of points, and the queries of the block that are scored against it."""

    tile: Rows
    who: Rows


class Route(NamedTuple):
    """The visits of one block of queries. No pair of a point and a query occurs twice."""

    # One tile of at least k points for each query, which sets its first radius.
    first: list[Visit]
    # From the first radii → the number of pairs that remain, and their visits. The radii may
    # shrink in place meanwhile, which spares later visits.
    rest: Callable[[Array], tuple[int, Iterator[Visit]]]


class Tiles:
    """Consecutive runs of the shuffled points, each of which every query visits."""

    def __init__(self, points: Matrix) -> None:
        self.points = points
        self.points_visited: float = points.shape[0]  # By each query.
        self.block_size = int(np.clip(FIRST_TILE_SCORES // points.shape[0], *BLOCK_LIMITS))

    def route(self, queries: Matrix, k: int) -> Route:
        (n, columns), size = self.points.shape, queries.shape[0]
        wanted = max(FIRST_TILE_POINTS, FIRST_TILE_POINTS_PER_COLUMN * columns)
        stop = max(k, min(n, wanted, FIRST_TILE_SCORES // size))
        step = max(1, TILE_SCORES // size)
        rest = (Visit(slice(start, start + step), EVERY) for start in range(stop, n, step))
        return Route([Visit(slice(stop), EVERY)], lambda radius: ((n - stop) * size, rest))
