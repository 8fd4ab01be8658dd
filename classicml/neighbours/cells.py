"""Cells of points that lie together, so that a query passes over the far ones unscored."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from classicml.neighbours.metrics import EPSILON, Metric
from classicml.neighbours.rows import row_chunks, squared_norms, stable_order
from classicml.neighbours.screens import UNDERFLOW
from classicml.neighbours.tiles import FIRST_TILE_SCORES, Route, Tiles, Visit
from formulations.core.inputs import Array
from formulations.core.threads import thread_map

# n points make this many times √n cells. Smaller cells rule out more, and each costs Python's time.
CELLS_PER_ROOT = 0.25
# Beyond this, sorting the points into cells costs more than it saves.
MOST_CELLS = 128
# The centres are placed by a few steps of k-means, on this many points for each.
SAMPLE_PER_CELL = 16
# More steps make the cells hardly any rounder.
K_MEANS_STEPS = 2
# Points of that sample which stand in for queries, to show how many cells one would visit.
TRIAL_QUERIES = 16
# A larger cell is cut into tiles of at most this many points.
LARGEST_TILE = 1024


class Centres:
    """Centres that divide the space into cells, and a bound on the distance to each cell.

    A point x lies in the cell of its nearest centre cⱼ. So for any other centre cₕ, it is on cⱼ's
    side of the plane halfway between the two, and a query is no nearer to x than to that plane:

        ‖q − x‖ ≥ (‖q − cⱼ‖² − ‖q − cₕ‖²) / (2‖cⱼ − cₕ‖).

    For the Manhattan length on the left, the divisor holds the largest entry of cⱼ − cₕ in place
    of its Euclidean length, by Hölder's inequality. Any centres are valid; good ones only help.
    """

    def __init__(self, points: Array, metric: Metric) -> None:
        self.metric = metric
        count = int(np.clip(CELLS_PER_ROOT * np.sqrt(len(points)), 1, MOST_CELLS))
        self.sample = sample = points[: SAMPLE_PER_CELL * count].astype(np.float64)
        self.origin = np.sort(sample[:count], axis=0)[count // 2]
        self.centres = sample[:count] - self.origin
        for _ in range(K_MEANS_STEPS):
            members = self.scores(sample).argmin(axis=1) == np.arange(count)[:, np.newaxis]
            members = members[members.any(axis=1)]
            self.centres = members @ (sample - self.origin) / members.sum(axis=1, keepdims=True)
            count = len(self.centres)
        self.shares = members.mean(axis=1)  # Roughly, each cell's share of the points.
        dual_norm = "euclidean" if metric.norm == 2 else "chebyshev"
        self.divisors = 2 * cdist(self.centres, self.centres, dual_norm)

    def scores(self, rows: Array) -> Array:
        """Give ‖x − c‖² − ‖x‖² for each row (down) and centre (across)."""
        scores = (rows - self.origin) @ (-2 * self.centres.T)
        scores += squared_norms(self.centres)
        return scores

    def least_lengths(self, queries: Array, scores: Array, home: Array, radius: Array) -> Array:
        """Bound ‖q − x‖ for each query and cell, among the points x within the query's radius.

        The bound allows for the rounding of the scores, both here and when x was given its cell.
        Where they have overflowed it is NaN or −∞, which rules nothing out.
        """
        size = np.sqrt(squared_norms(queries - self.origin)) + self.metric.length(radius)
        size += np.sqrt(squared_norms(self.centres).max())
        error = 2 * (self.metric.columns + 8) * EPSILON * (2 * size) ** 2 + UNDERFLOW[8]
        at_home = scores[np.arange(len(home)), home]
        return (scores - (at_home + error)[:, np.newaxis]) / self.divisors[home]

    def share_visited(self) -> float:
        """Estimate, on the high side, the share of the points in the cells that a query visits."""
        queries, others = self.sample[:TRIAL_QUERIES], self.sample[TRIAL_QUERIES:]
        radius = self.metric.pairwise(others, queries).min(axis=0)
        scores = self.scores(queries)
        least = self.least_lengths(queries, scores, scores.argmin(axis=1), radius)
        return float(np.mean(~(least > self.metric.length(radius)[:, np.newaxis]) @ self.shares))


class Cells(Tiles):
    """Tiles of points that lie together. A query visits only those that its radius reaches."""

    def __init__(self, points: Array, centres: Centres, share: float) -> None:
        self.points, self.centres, self.points_visited = points, centres, share * len(points)
        self.block_size = FIRST_TILE_SCORES // LARGEST_TILE
        chunks = row_chunks((len(points), points.shape[1] + len(centres.shares)))
        nearest = thread_map(lambda rows: centres.scores(points[rows]).argmin(axis=1), chunks)
        self.tiles: list[Array] = []
        cells = []
        for cell, members in _groups(np.concatenate(nearest)):
            pieces = np.array_split(members, -(-len(members) // LARGEST_TILE))
            self.tiles += pieces
            cells += [cell] * len(pieces)
        self.cell_of_tile = np.array(cells)
        self.sizes = np.array([len(tile) for tile in self.tiles])

    def route(self, queries: Array, k: int) -> Route:
        scores, cell = self.centres.scores(queries), self.cell_of_tile
        # A query starts in the first tile of the nearest cell that has k points to offer.
        starts = np.flatnonzero((self.sizes >= k) & (np.diff(cell, prepend=-1) > 0))
        if not len(starts):
            return super().route(queries, k)
        start = starts[scores[:, cell[starts]].argmin(axis=1)]

        def rest(radius: Array) -> tuple[int, Iterator[Visit]]:
            least = self.centres.least_lengths(queries, scores, cell[start], radius).T.copy()
            is_open = ~(least > self.centres.metric.length(radius))[cell]
            is_open[start, np.arange(len(start))] = False
            return int(self.sizes @ is_open.sum(axis=1)), visits(least, is_open, radius)

        def visits(least: Array, is_open: Array, radius: Array) -> Iterator[Visit]:
            for tile, bound, still_open in zip(self.tiles, cell, is_open, strict=True):
                is_far = least[bound] > self.centres.metric.length(radius)
                if len(who := np.flatnonzero(still_open & ~is_far)):
                    yield Visit(tile, who)

        return Route([Visit(self.tiles[tile], who) for tile, who in _groups(start)], rest)


def _groups(labels: Array) -> list[tuple[int, Array]]:
    """List each label that occurs, with the positions at which it does."""
    order = stable_order(labels)
    ends = np.cumsum(np.bincount(labels)).tolist()
    runs = enumerate(zip([0, *ends], ends, strict=False))
    return [(label, order[start:end]) for label, (start, end) in runs if start < end]
