"""The points near each query, and the rule for ties."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from classicml.neighbours.metrics import Metric
from classicml.neighbours.points import Points
from classicml.neighbours.rows import pad, ranks_in_runs, row_chunks, stable_order
from formulations.core.inputs import Array

# A query with over this many times the mean number of points does not widen the others' rows.
ALIKE_LENGTHS = 4


class Pairs(NamedTuple):
    """Measured pairs of a query and a point. A query is given by its place in the block."""

    query: Array
    point: Array
    distance: Array

    def within(self, radius: Array) -> "Pairs":
        """Keep the pairs that lie within their query's radius."""
        places = np.flatnonzero(self.distance <= radius[self.query])
        return self if len(places) == len(self.query) else Pairs(*(x[places] for x in self))

    def by_query(self, queries: int, width: int = 1) -> Iterator[tuple[Array, Array, Array]]:
        """Give groups of queries, with a row of points and a row of distances for each query.

        Rows are at least ``width`` long, and are padded with infinite distances. Queries with many
        ties go apart from the rest.
        """
        order = np.append(stable_order(self.query), -1)
        points, distances = np.append(self.point, 0)[order], np.append(self.distance, np.inf)[order]
        lengths = np.bincount(self.query, minlength=queries)
        starts, waiting = np.cumsum(lengths) - lengths, np.arange(queries)
        while len(waiting):
            is_short = lengths[waiting] <= ALIKE_LENGTHS * (1 + lengths[waiting].mean())
            alike, waiting = waiting[is_short], waiting[~is_short]
            ranks = np.arange(lengths[alike].max(initial=width))[:, np.newaxis]
            for who in (alike[rows] for rows in row_chunks((len(alike), len(ranks)))):
                places = np.where(ranks < lengths[who], starts[who] + ranks, -1).T.copy()
                yield who, points.take(places), distances.take(places)


@dataclass(frozen=True)
class Neighbourhood:
    """For each of a block of queries, at least the k nearest rows and all tied with the k-th.

    Each matrix has a row for each query, nearest point first. Padding has the count 0. The
    matrices are stored by columns, since NumPy is slow along short rows.
    """

    queries: Array  # Positions among all the queries.
    points: Array
    distances: Array
    counts: Array  # Training rows at each point.
    training: Points
    metric: Metric
    # If query i is training row i, and is left out of the counts, this marks its own point.
    own: Array | None = None

    @classmethod
    def sorted(
        cls, queries: Array, points: Array, distances: Array, training: Points, metric: Metric
    ) -> Self:
        """Sort by distance and then by point, so that every path adds up votes in one order."""
        order = np.argsort(distances, axis=1).T.copy() + points.shape[1] * np.arange(len(queries))
        points, distances = points.take(order).T, distances.take(order).T
        real, steps_up = distances < np.inf, distances[:, 1:] > distances[:, :-1]
        if len(tied := np.flatnonzero((real[:, 1:] & ~steps_up).any(axis=1))):
            runs = np.zeros((len(tied), points.shape[1]), dtype=np.intp)
            runs[:, 1:] = np.cumsum(steps_up[tied], axis=1) * len(training.counts)
            points[tied] = np.sort(runs + points[tied], axis=1) - runs
        return cls(queries, points, distances, training.counts[points] * real, training, metric)

    @classmethod
    def of_pairs(
        cls, queries: Array, pairs: Pairs, training: Points, metric: Metric
    ) -> Iterator[Self]:
        """Lay out the pairs of a block of queries, in one neighbourhood or a few."""
        for who, points, distances in pairs.by_query(len(queries)):
            yield cls.sorted(queries[who], points, distances, training, metric)

    def leaving_out_own_rows(self) -> Self:
        """Take query i for training row i, and discount that row but not its copies."""
        own = (self.points == self.training.of_row[self.queries, np.newaxis]) & (self.counts > 0)
        return replace(self, counts=self.counts - own, own=own)

    @cached_property
    def _rows_so_far(self) -> Array:
        return np.cumsum(self.counts, axis=1)

    def _nearer_and_within(self, k: int) -> tuple[Array, Array]:
        """Mark the points clearly nearer than the k-th row, and those no farther than a tie.

        The masks end at the last column that any query needs.
        """
        place = (self._rows_so_far[:, :k] < k).sum(axis=1)
        kth = self.distances[np.arange(len(place)), place][:, np.newaxis]
        gap = self.metric.tie_gap(kth)
        within = self.distances <= kth + gap
        width = np.count_nonzero(within.any(axis=0))
        return self.distances[:, :width] < kth - gap, within[:, :width]

    def votes(self, k: int, by_distance: bool) -> Array:
        """Give the vote of each point, up to a factor for each query.

        Each of the N rows nearer than the k-th has one vote, and the T rows tied with the k-th
        share the other k − N. That is the average over all valid sets of k neighbours. Votes are
        multiplied by T, which makes them whole numbers, with sums that are exact in any order.

        ``by_distance`` divides each vote by its distance. Rows at distance 0 then take all.
        """
        nearer, within = self._nearer_and_within(k)
        counts = self.counts[:, : within.shape[1]] * within
        rows_nearer = (counts * nearer).sum(axis=1, keepdims=True)
        rows_tied = counts.sum(axis=1, keepdims=True) - rows_nearer
        votes = (counts * np.where(nearer, rows_tied, k - rows_nearer)).astype(np.float64)
        if by_distance:
            distances = np.where(votes > 0, self.distances[:, : votes.shape[1]], np.inf)
            least = distances.min(axis=1, keepdims=True)
            votes *= np.divide(least, distances, out=np.ones_like(votes), where=distances > least)
        return votes

    def nearest_rows(self, k: int) -> tuple[Array, Array]:
        """Give the k least distances and their rows, the earlier row first among tied ones."""
        nearer, within = self._nearer_and_within(k)
        width = within.shape[1]
        distances = self.distances[:, :width]
        # A rank is shared by the points that tie with the first of a run. Ties do not add up, so
        # those that a long run has carried further keep their own order.
        before, after = distances[:, :-1], distances[:, 1:]
        starts = np.where(after > before + self.metric.tie_gap(before), after, distances[:, :1])
        first = np.maximum.accumulate(np.c_[distances[:, :1], starts], axis=1)[:, :-1]
        steps_up = (after > before) & (after > first + self.metric.tie_gap(first))
        ranks = np.cumsum(np.pad(steps_up, ((0, 0), (1, 0))), axis=1)
        ranks[~nearer] = width

        taken = np.minimum(self.counts[:, :width], k) * within
        least = np.repeat(distances.ravel(), taken.ravel())[ranks_in_runs(taken.sum(axis=1)) < k]
        if self.own is not None:
            taken += self.own[:, :width] & within  # One of these rows may be the query itself.
        lengths, taken = taken.sum(axis=1), taken.ravel()
        rows = self.training.first_rows(self.points[:, :width].ravel(), taken)
        n, last = len(self.training.of_row), np.iinfo(rows.dtype).max
        keys = np.repeat(ranks.ravel(), taken) * n + rows
        if self.own is not None:
            keys[rows == np.repeat(self.queries, lengths)] = last
        return least.reshape(-1, k), np.sort(pad(keys, lengths, last), axis=1)[:, :k] % n
