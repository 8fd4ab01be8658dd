"""A pass: find the violations of all the rows, choose a working set, and solve on it."""

import numpy as np

from formulations.core.inputs import Array
from formulations.derive.box import Point
from formulations.solving.kernel import working_set
from formulations.solving.kernel.batch import ACCURATE, EXACT, SWAMPED, Batch
from formulations.solving.kernel.iterative import FACTORISED, REDUCTION, Iterative
from formulations.solving.kernel.low_rank import is_sparse_and_wide
from formulations.solving.kernel.newton import settle
from formulations.solving.kernel.systems import System, stored

# Up to this size, a working set's matrix is stored in float64.
STORED = 1200
# A solve that later passes will overturn only reduces the violation by this factor.
ROUGH = 0.3
# A problem is given up after this many solves to the final goal that gain little.
MOST_IDLE = 10


class Passes:
    """The problems that are not done yet, and what is known of each.

    Attributes
    ----------
    place : array
        Each problem's position among those that were given.
    error : array
        A bound on the error of its scores. It is zero if they are fresh in float64, and infinite if
        they only stand for an f near the optimum's.
    excess : array
        How far each coefficient's violation is above the ``goal``, and ``worst`` the largest.
    last, idle : array
        The worst violation of the pass before if that was fresh, and how often it has not halved.
    seen : array
        Marks the coefficients of the last working set.
    """

    def __init__(self, batch: Batch, start: Point, error: Array) -> None:
        self.batch, self.at, self.error = batch, start.copy(), error.copy()
        self.place, self.idle = np.arange(len(batch)), np.zeros(len(batch))
        self.last, self.seen = np.full(len(batch), np.inf), np.zeros(start.a.shape, bool)
        self.fewest_violators = np.full(len(batch), np.inf)
        self.review()

    def keep(self, problems: Array) -> None:
        """Go on with only the marked problems."""
        for name, part in vars(self).items():
            vars(self)[name] = part[problems] if type(part) is np.ndarray else part.taken(problems)

    def review(self) -> None:
        """Measure the violations at the present point."""
        dual, is_fresh = self.batch.dual, self.error == 0
        self.goal, violations = self.batch.goal(self.at), dual.violations(self.at)
        self.worst = dual.worst(self.at, self.batch.typical, violations)
        self.excess = violations - self.goal[:, None]
        self.violators = (self.excess > 0).sum(axis=1)
        if self.seen.any():
            self.fewest_violators = np.minimum(self.fewest_violators, self.violators)
        self.idle += is_fresh & (self.last < 2 * self.worst)
        self.last = np.where(is_fresh, self.worst, np.inf)

    @property
    def is_done(self) -> Array:
        """Marks the problems that are at their goals, or have stopped getting nearer."""
        is_near = self.worst < ACCURATE / EXACT * self.goal
        has_stalled = self.idle >= np.where(is_near, 1, MOST_IDLE)
        return (self.error == 0) & ((self.worst <= self.goal) | has_stalled)

    def improve(self, chosen: Array, sizes: Array, change: Array | None = None) -> None:
        """Solve on the first ``sizes`` of the chosen coefficients, and update all the scores.

        If the scores belong to another problem, ``change`` says by what share that differs.
        """
        batch, at, problems = self.batch, self.at, np.arange(len(chosen))[:, None]
        is_chosen, unit = np.arange(chosen.shape[1]) < sizes[:, None], batch.dual.units(at)
        if change is None:
            # The more violators there are that the last solve did not see, the rougher this one is.
            unseen = ((self.excess > 0) & ~self.seen).sum(axis=1) / sizes
            violation, share = np.minimum(self.worst, unit), np.clip(unseen / ROUGH, 1e-4, ROUGH)
        else:
            violation, share = np.minimum(change, 1) * unit, np.minimum(change, ROUGH)
        if chosen.shape[1] <= STORED:
            share *= sizes < batch.dual.size
        elif not batch.K.is_cheap:  # A shorter way can be gone in float32.
            share = np.maximum(share, REDUCTION / 10)
        is_last = violation * share <= np.maximum(SWAMPED * unit, self.goal)
        goal = np.where(is_last, self.goal, violation * share)
        start, end = self._solved(chosen, is_chosen, violation, goal)

        anew, moves = is_last | (self.error > ROUGH * goal), np.zeros(at.a.shape)
        moves[problems, chosen] = end.a - start.a
        at.a[problems, chosen], at.shared[:] = end.a, end.shared
        moves[anew], at.scores[anew], self.error[anew] = at.a[anew], 0, 0
        scores, error = batch.scores(moves, goal * ~is_last)
        at.scores[:] += scores
        self.error += np.maximum(error, np.finfo(float).tiny * ~is_last)
        self.seen[:] = False
        self.seen[problems, chosen] = is_chosen
        self.review()

    def _solved(
        self, chosen: Array, is_chosen: Array, violation: Array, goal: Array
    ) -> tuple[Point, Point]:
        """The point on a working set, before and after solving there."""
        batch, at, K = self.batch, self.at, self.batch.K
        dual, taken = batch.dual.among(chosen, at.a), (np.arange(len(chosen))[:, None], chosen)
        start, sizes = Point(at.a[taken], at.shared, at.scores[taken]), is_chosen.sum(axis=1)
        for bound in dual.lower, dual.upper:
            np.copyto(bound, start.a, where=~is_chosen)
        for problem in np.flatnonzero(self.error > REDUCTION * goal):
            own, used = (problem, slice(sizes[problem])), (problem, np.flatnonzero(at.a[problem]))
            start.scores[own] = K.product(dual.point[own], batch.dual.point[used], at.a[used])
        system: System
        if dual.size <= (FACTORISED if len(dual) == 1 and is_sparse_and_wide(K) else STORED):
            system = stored(K, dual.point, sizes)
        else:
            accuracy = violation[0], goal[0]
            system = Iterative(batch.triangle, batch.model, chosen[0], *accuracy, batch.job)
        free = int(dual.is_free(start.a)[0].sum())
        return start, settle(
            *(system, dual, start, batch.ridge(at, violation), goal, batch.job),
            release="none" if np.isinf(self.error).any() else "violators",
            fewest_free=free // 16 if free > STORED else 0,
        )

    def working_set(self, spare: float = 0, is_growing: bool = False) -> tuple[Array, Array]:
        return working_set.choose(self.batch.dual, self.at, self.excess, spare, is_growing)
