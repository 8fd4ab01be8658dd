"""The search loop: screen a tile of points, measure the survivors, shrink the radius."""

import numpy as np

from classicml.neighbours.neighbourhood import Pairs
from classicml.neighbours.rows import positions, rows_and_columns
from classicml.neighbours.screens import Screen
from classicml.neighbours.tiles import Tiles, Visit
from formulations.core.inputs import Array, Matrix

# Pairs of a query and a point that one block may hold. Each takes about 60 bytes in all.
MOST_PAIRS = 2**20
# Pairs that are measured before the radii and the waste are looked at again.
PAIRS_AT_ONCE = 2**17
# The radii shrink once this share of the neighbours may have been displaced by nearer points.
DISPLACED_SHARE = 0.25
# Scores that are ruled out together, by their minimum.
FOLDS = 8
# A tile of fewer points is not worth folding.
FEWEST_FOLDED = 256
# Nor is one of fewer scores, since folding takes a dozen more calls.
FEWEST_FOLDED_SCORES = 2**17
# The best points come from at least this many groups, so that two of them seldom share one.
FEWEST_GROUPS = 48


class Crowded(Exception):
    """These queries need too much memory together, and must be searched in smaller blocks."""


class TooCoarse(Exception):
    """The screen has let so many far points through that its finer one is cheaper."""


def scan(screen: Screen, tiles: Tiles, queries: Matrix, k: int) -> Pairs:
    """Find each query's k nearest points, and those tied with the k-th, among a few others.

    A query's radius is the k-th least of some of its exact distances, so it never falls below the
    true one, and neither the route nor the screen passes over a point within it.
    """
    if queries.shape[0] > 1 and not screen.has_room_for(queries):
        raise Crowded
    scorer, route = screen.scorer(queries), tiles.route(queries, k)
    found = _Found(screen, queries, k)

    # With no radius yet, measure the points that score best in each query's first tile.
    first = [_Scores(scorer.scores(*visit)) for visit in route.first]
    best = [scores.reached_by(k) for scores in first]
    for visit, scores, promising in zip(route.first, first, best, strict=True):
        found.queue(visit, scores.at_most(promising))
    found.measure()
    found.shrink()
    ceiling = scorer.ceiling(found.radius)

    pairs_left, visits = route.rest(found.radius)
    found.tolerable_waste = screen.tolerable_waste * (pairs_left + sum(s.size for s in first))
    for visit, scores, promising in zip(route.first, first, best, strict=True):
        if (promising < ceiling[visit.who]).any():
            found.queue(visit, scores.at_most(ceiling[visit.who], above=promising))
    del first, scores

    for visit in visits:
        # Survivors wait until there are enough to be worth a round of measuring.
        if found.queued >= found.wanted:
            found.measure()
            ceiling = scorer.ceiling(found.radius)
        found.queue(visit, _Scores(scorer.scores(*visit)).at_most(ceiling[visit.who]))
    found.measure()
    return found.pairs


class _Scores:
    """A matrix of points × queries, and the minima of groups of its points."""

    def __init__(self, scores: Array) -> None:
        self.scores, self.size, self.width = scores, scores.size, scores.shape[1]
        is_large = len(scores) >= FEWEST_FOLDED and scores.size >= FEWEST_FOLDED_SCORES
        self.folds = FOLDS if is_large else 1
        self.minima = _group_minima(scores, self.folds)

    def at_most(self, ceiling: Array, above: Array | None = None) -> Array:
        """Give ``np.flatnonzero((above < scores) & (scores <= ceiling))``, unsorted."""
        passed = self.minima <= ceiling
        places = np.flatnonzero(passed if above is None else passed & (above < ceiling))
        if self.folds > 1:  # Only a group whose minimum passes is looked into.
            grouped = self.folds * len(self.minima)
            groups = self.scores[:grouped].reshape(self.folds, -1).take(places, axis=1)
            passed = groups <= ceiling[places % self.width]
            fold, group = rows_and_columns(np.flatnonzero(passed), max(len(places), 1))
            left_over = grouped * self.width + np.flatnonzero(self.scores[grouped:] <= ceiling)
            places = np.concatenate([fold * self.minima.size + places[group], left_over])
        if above is None:
            return places
        return places[self.scores.take(places) > above[places % self.width]]

    def reached_by(self, k: int) -> Array:
        """Give, for each query, a score that at least k points reach, and not many more.

        The minima of 4k or more groups are far cheaper to sort than the scores. The result lies
        halfway from the k-th of them to the next greater, so a tight ceiling seldom exceeds it.
        """
        groups = max(4 * k, FEWEST_GROUPS)
        scores = self.minima if len(self.minima) >= 4 * k else self.scores
        minima = _group_minima(scores, max(1, len(scores) // groups)).T.copy()
        minima.sort(axis=1)
        kth = minima[:, k - 1]
        following = minima[np.arange(len(kth)), (minima > kth[:, np.newaxis]).argmax(axis=1)]
        return np.fmax(kth, kth / 2 + following / 2).astype(scores.dtype)


def _group_minima(scores: Array, size: int) -> Array:
    """Give the minima of groups of ``size`` evenly spaced rows. Rows left over are in no group."""
    if size == 1:
        return scores
    groups = len(scores) // size
    return scores[: groups * size].reshape(size, groups, -1).min(axis=0)


class _Found:
    """The points measured within each query's radius, and those that wait to be measured."""

    def __init__(self, screen: Screen, queries: Matrix, k: int) -> None:
        self.points, self.metric, self.queries, self.k = screen.points, screen.metric, queries, k
        self.kth = np.full(queries.shape[0], np.inf)  # The k-th distance, as of the last shrinking.
        self.radius = self.kth.copy()
        self.wanted = k * len(self.kth)
        self.pairs = Pairs(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
        self.waiting: list[tuple[Array, Array]] = []
        self.queued = 0
        self.nearer = 0  # Pairs nearer than their query's k-th, found since the last shrinking.
        self.tolerable_waste = np.inf

    def queue(self, visit: Visit, places: Array) -> None:
        """Set aside the pairs at these places of a visit's matrix of scores."""
        if len(places):
            row, column = rows_and_columns(places, len(self.radius[visit.who]))
            self.waiting.append((positions(visit.who, column), positions(visit.tile, row)))
            self.queued += len(places)

    def measure(self) -> None:
        """Take in the exact distances of the pairs that wait."""
        if not self.waiting:
            return
        queries, points = map(np.concatenate, zip(*self.waiting, strict=True))
        self.waiting, self.queued = [], 0
        for start in range(0, len(queries), PAIRS_AT_ONCE):
            query, point = (x[start : start + PAIRS_AT_ONCE] for x in (queries, points))
            new = Pairs(query, point, self.metric.paired(self.points, point, self.queries, query))
            new = new.within(self.radius)
            self.tolerable_waste -= len(query) - len(new.query)
            if self.tolerable_waste < -self.wanted:
                raise TooCoarse
            self.pairs = Pairs(*map(np.concatenate, zip(self.pairs, new, strict=True)))
            self.nearer += int(np.count_nonzero(new.distance < self.kth[new.query]))
            if self.nearer > DISPLACED_SHARE * self.wanted:
                self.shrink()
            if len(self.pairs.query) > MOST_PAIRS and len(self.radius) > 1:
                raise Crowded

    def shrink(self) -> None:
        """Set each radius to the query's k-th distance and its ties, and drop the pairs beyond."""
        if self.nearer:
            for who, _, distances in self.pairs.by_query(len(self.kth), self.k):
                self.kth[who] = np.sort(distances, axis=1)[:, self.k - 1]
            self.radius[:] = self.kth + self.metric.tie_gap(self.kth)
            self.pairs, self.nearer = self.pairs.within(self.radius), 0
