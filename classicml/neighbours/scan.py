"""The search loop: screen a tile of points, measure the survivors, shrink the radius."""

import numpy as np

from classicml.neighbours.neighbourhood import Pairs
from classicml.neighbours.rows import positions, ranks_in_runs
from classicml.neighbours.screens import Screen
from classicml.neighbours.tiles import FEWEST_FOLDED, FOLDS, Tiles, Visit
from formulations.core.inputs import Array, Matrix

# Pairs of a query and a point that one block may hold. Each takes about 60 bytes in all.
MOST_PAIRS = 2**20
# Pairs that are measured before the radii and the waste are looked at again.
PAIRS_AT_ONCE = 2**17
# A new radius comes from up to this many times k new distances of a query at a time.
MERGED_PER_NEIGHBOUR = 3


class Crowded(Exception):
    """These queries need too much memory together, and must be searched in smaller blocks."""


class TooCoarse(Exception):
    """The screen has let so many far points through that its finer one is cheaper."""


def scan(screen: Screen, tiles: Tiles, queries: Matrix, k: int) -> Pairs:
    """Find each query's k nearest points, and those tied with the k-th, sorted by query.

    A query's radius is its k-th least exact distance so far, so it never falls below the true
    one, and neither the route nor the screen passes over a point within it.
    """
    if queries.shape[0] > 1 and not screen.has_room_for(queries):
        raise Crowded
    scorer, route, found = (
        screen.scorer(queries),
        tiles.route(queries, k),
        _Found(screen, queries, k),
    )

    # With no radius yet, measure the points that score best in each query's first tile.
    first = [_Scores(scorer.scores(*visit)) for visit in route.first]
    best = [scores.reached_by(k) for scores in first]
    for visit, scores, promising in zip(route.first, first, best, strict=True):
        found.queue(visit, scores.at_most(promising))
    found.measure()

    pairs_left, visits = route.rest(found.radius)
    found.tolerable_waste = screen.tolerable_waste * (pairs_left + sum(s.size for s in first))
    ceiling = scorer.ceiling(found.radius)
    for visit, scores, promising in zip(route.first, first, best, strict=True):
        found.queue(visit, scores.at_most(ceiling[visit.who], above=promising))
    del first

    for visit in visits:
        # Survivors wait until there are enough to be worth a round of measuring.
        if found.queued >= found.least.size:
            found.measure()
            ceiling = scorer.ceiling(found.radius)
        found.queue(visit, _Scores(scorer.scores(*visit)).at_most(ceiling[visit.who]))
    found.measure()
    return found.result()


class _Scores:
    """A matrix of points × queries, and the minima of groups of its points."""

    def __init__(self, scores: Array) -> None:
        self.scores, self.size, self.width = scores, scores.size, scores.shape[1]
        self.is_folded = len(scores) % FOLDS == 0 and len(scores) >= FEWEST_FOLDED
        self.minima = scores
        if self.is_folded:
            self.minima = scores.reshape(FOLDS, -1).min(axis=0).reshape(-1, self.width)

    def at_most(self, ceiling: Array, above: Array | None = None) -> Array:
        """Give ``np.flatnonzero((above < scores) & (scores <= ceiling))``, unsorted."""
        passed = self.minima <= ceiling
        places = np.flatnonzero(passed if above is None else passed & (above < ceiling))
        if self.is_folded:  # Only a group whose minimum passes is looked into.
            groups = self.scores.reshape(FOLDS, -1).take(places, axis=1)
            fold, group = np.divmod(
                np.flatnonzero(groups <= ceiling[places % self.width]), max(len(places), 1)
            )
            places = fold * self.minima.size + places[group]
        if above is None:
            return places
        return places[self.scores.take(places) > above[places % self.width]]

    def reached_by(self, k: int) -> Array:
        """Give, for each query, a score that at least k points reach, and not many more.

        It is the k-th least of the minima of about 4k groups, which is far cheaper to find than
        the k-th least score.
        """
        scores = self.minima if len(self.minima) >= 4 * k else self.scores
        group_size = max(1, len(scores) // (4 * k))
        groups = len(scores) // group_size
        minima = scores[: groups * group_size].reshape(group_size, groups, -1).min(axis=0)
        return np.sort(minima.T, axis=1)[:, k - 1].copy()


class _Found:
    """The points measured within each query's radius, and those that wait to be measured."""

    def __init__(self, screen: Screen, queries: Matrix, k: int) -> None:
        self.points, self.metric, self.queries, self.k = screen.points, screen.metric, queries, k
        size = queries.shape[0]
        self.least = np.full((size, k), np.inf)  # Each query's k least distances, in order.
        self.radius = np.full(size, np.inf)
        self.pairs: list[Pairs] = []
        self.waiting: list[tuple[Array, Array]] = []
        self.queued = 0
        self.tolerable_waste = np.inf

    def queue(self, visit: Visit, places: Array) -> None:
        """Set aside the pairs at these places of a visit's matrix of scores."""
        if len(places):
            row, column = np.divmod(places, len(self.radius[visit.who]))
            self.waiting.append((positions(visit.who, column), positions(visit.tile, row)))
            self.queued += len(places)

    def measure(self) -> None:
        """Take in the exact distances of the pairs that wait, and shrink the radii."""
        if not self.waiting:
            return
        queries, points = map(np.concatenate, zip(*self.waiting, strict=True))
        self.waiting, self.queued = [], 0
        for start in range(0, len(queries), PAIRS_AT_ONCE):
            query, point = _by_query(*(x[start : start + PAIRS_AT_ONCE] for x in (queries, points)))
            new = Pairs(query, point, self.metric.paired(self.points, point, self.queries, query))
            new = self._within_radius(new)
            self.tolerable_waste -= len(query) - len(new.query)
            if self.tolerable_waste < -self.least.size:
                raise TooCoarse
            self._shrink(new)
            self.pairs.append(new)
            if sum(len(part.query) for part in self.pairs) > MOST_PAIRS:
                self.pairs = [self._kept()]
                if 2 * len(self.pairs[0].query) > MOST_PAIRS and len(self.radius) > 1:
                    raise Crowded

    def _shrink(self, new: Pairs) -> None:
        """Merge distances that are sorted by query into each query's k least."""
        while len((new := new.where(new.distance < self.least[new.query, -1])).query):
            lengths = np.bincount(new.query)
            queries = np.flatnonzero(lengths)
            lengths = lengths[queries]
            # A few queries with very many distances take further turns, and do not widen all rows.
            width = min(lengths.max(), MERGED_PER_NEIGHBOUR * max(self.k, int(lengths.mean())))
            is_merged = ranks_in_runs(lengths) < width
            merged = np.full((len(queries), self.k + width), np.inf)
            merged[:, : self.k] = self.least[queries]
            merged[:, self.k :][np.arange(width) < lengths[:, np.newaxis]] = new.distance[is_merged]
            merged.sort(axis=1)
            self.least[queries] = merged[:, : self.k]
            new = new.where(~is_merged)
        kth = self.least[:, -1]
        self.radius[:] = kth + self.metric.tie_gap(kth)

    def result(self) -> Pairs:
        return Pairs(*_by_query(*self._kept()))

    def _kept(self) -> Pairs:
        return self._within_radius(Pairs(*map(np.concatenate, zip(*self.pairs, strict=True))))

    def _within_radius(self, pairs: Pairs) -> Pairs:
        return pairs.where(pairs.distance <= self.radius[pairs.query])


def _by_query(query: Array, *others: Array) -> list[Array]:
    """Sort pairs by query. A block has under 2¹⁶ queries, which allows a radix sort."""
    order = np.argsort(query.astype(np.uint16), kind="stable")
    return [values[order] for values in (query, *others)]
