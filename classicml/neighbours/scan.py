"""The search loop: screen a tile of points, measure the survivors, shrink the radius."""

import numpy as np

from classicml.distances import TERMS_AT_ONCE
from classicml.neighbours.neighbourhood import pad, tie_tolerance
from classicml.neighbours.points import row_chunks
from classicml.neighbours.screens import Screen

# Scores in a tile: few enough to stay in cache, and enough that threads seldom wait for the GIL.
TILE_SCORES = 2**19
# Scores that are ruled out together, by their minimum.
FOLDS = 16
# The first tile sets the first radius. A larger one leaves fewer distances to measure later,
# which matters more when each distance has many columns.
FIRST_TILE_POINTS = 4096
FIRST_TILE_POINTS_PER_COLUMN = 32
FIRST_TILE_SCORES = 2**22
# Pairs of a query and a point that one block may hold. Each takes about 60 bytes in all.
MOST_PAIRS = 2**20


class Crowded(Exception):
    """So many points tie that these queries must be searched in smaller blocks."""


def scan(screen: Screen, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Find each query's k nearest points, and those tied with the k-th.

    A query's radius is its k-th least exact distance so far, so it never falls below the true
    one, and the screen lets through every point within it.

    Returns the points and their distances, a row for each query, unsorted and padded with ∞.
    """
    n, columns = screen.points.shape
    size = len(queries)
    found = _Found(screen, queries, k)
    scorer = screen.scorer(queries)

    wanted = max(FIRST_TILE_POINTS, FIRST_TILE_POINTS_PER_COLUMN * columns)
    stop = min(n, max(k, min(wanted, FIRST_TILE_SCORES // size)))
    scores = scorer.scores(slice(0, stop))
    promising = _score_of_k_points(scores, k)
    found.measure(_pairs_at_most(scores, promising))
    ceiling = scorer.ceiling(found.radius)
    pairs = _pairs_at_most(scores, ceiling)
    survivors = [pairs[scores.take(pairs) > promising[pairs % size]]]
    if len(survivors[0]) > screen.tolerable_waste * scores.size + size * k:
        return scan(screen.finer, queries, k)

    screened = stop
    while True:
        # Survivors wait until there are enough to be worth a round of measuring.
        if stop == n or sum(map(len, survivors)) >= size * k:
            wasted = found.measure(np.concatenate(survivors))
            if stop == n:
                return found.result()
            if wasted > screen.tolerable_waste * screened * size:
                screen = screen.finer
                scorer = screen.scorer(queries)
            ceiling, survivors, screened = scorer.ceiling(found.radius), [], 0
        start, stop = stop, min(n, stop + FOLDS * max(1, TILE_SCORES // size // FOLDS))
        scores = scorer.scores(slice(start, stop))
        survivors.append(_pairs_at_most(scores, ceiling) + start * size)
        screened += stop - start


def _pairs_at_most(scores: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """Give ``np.flatnonzero(scores <= ceiling)``, unsorted, and faster when it is nearly empty."""
    if len(scores) % FOLDS:
        return np.flatnonzero(scores <= ceiling)
    folded = scores.reshape(FOLDS, -1)
    places = np.flatnonzero(folded.min(axis=0).reshape(-1, len(ceiling)) <= ceiling)
    passed = folded.take(places, axis=1) <= ceiling[places % len(ceiling)]
    return (places + np.arange(0, scores.size, folded.shape[1])[:, np.newaxis])[passed]


def _score_of_k_points(scores: np.ndarray, k: int) -> np.ndarray:
    """Give, for each query, a score that at least k points reach, and not many more.

    It is the k-th least of the minima of about 4k groups, which is far cheaper to find than the
    k-th least score.
    """
    group_size = max(1, len(scores) // (4 * k))
    groups = len(scores) // group_size
    minima = scores[: groups * group_size].reshape(group_size, groups, -1).min(axis=0)
    return np.partition(minima.T.copy(), k - 1, axis=1)[:, k - 1].copy()


class _Found:
    """The points measured within each query's radius. A pair is point × queries + query."""

    def __init__(self, screen: Screen, queries: np.ndarray, k: int) -> None:
        self.points, self.metric, self.queries, self.k = screen.points, screen.metric, queries, k
        self.least = np.full((len(queries), k), np.inf)
        self.radius = np.full(len(queries), np.inf)
        self.pairs: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def measure(self, pairs: np.ndarray) -> int:
        """Take in the exact distances of some pairs. Count those that were beyond the radius."""
        if not len(pairs):
            return 0
        self._check_room(len(pairs))
        point, query = np.divmod(pairs, len(self.queries))
        query, point = _by_query(query, point)
        distance = np.concatenate(
            [
                self.metric(self.points.take(point[chunk], 0), self.queries.take(query[chunk], 0))
                for chunk in row_chunks(len(pairs), self.points.shape[1], TERMS_AT_ONCE)
            ]
        )
        query, point, distance = self._within_radius(query, point, distance)
        self.pairs.append((query, point, distance))

        merged = np.hstack([self.least, pad(distance, self._lengths(query), np.inf)])
        self.least = np.partition(merged, self.k - 1, axis=1)[:, : self.k]
        self.radius = self.least[:, -1] * (1 + tie_tolerance(self.points.shape[1]))
        if sum(len(part[0]) for part in self.pairs) > 2 * MOST_PAIRS:
            self.pairs = [self._kept()]
            self._check_room(len(self.pairs[0][0]))
        return len(pairs) - len(query)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        query, point, distance = _by_query(*self._kept())
        lengths = self._lengths(query)
        return pad(point, lengths, 0), pad(distance, lengths, np.inf)

    def _kept(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._within_radius(*map(np.concatenate, zip(*self.pairs, strict=True)))

    def _within_radius(
        self, query: np.ndarray, point: np.ndarray, distance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        within = np.flatnonzero(distance <= self.radius[query])
        return query[within], point[within], distance[within]

    def _lengths(self, query: np.ndarray) -> np.ndarray:
        lengths = np.bincount(query, minlength=len(self.queries))
        self._check_room(len(lengths) * lengths.max())
        return lengths

    def _check_room(self, pairs: int) -> None:
        if pairs > MOST_PAIRS and len(self.queries) > 1:
            raise Crowded


def _by_query(query: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """Sort pairs by query. A block has under 2¹⁶ queries, which allows a radix sort."""
    order = np.argsort(query.astype(np.uint16), kind="stable")
    return [values[order] for values in (query, *others)]
