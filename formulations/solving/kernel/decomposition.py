"""Solving box duals on working sets, so that the n × n kernel matrix is never needed.

A working set holds the free coefficients and those that are nearest to moving. It starts small.
After each solve on it, one pass over all the rows gives the next. A problem that turns out to have
many support vectors starts again from the optimum of a low-rank model of K.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.core.threads import thread_map
from formulations.errors import NotCertified
from formulations.solving.kernel import working_set
from formulations.solving.kernel.box import BoxDual, Point
from formulations.solving.kernel.iterative import REDUCTION, Iterative, single_error
from formulations.solving.kernel.low_rank import LowRank, own_rank
from formulations.solving.kernel.matrix import Matrices, scores_of
from formulations.solving.kernel.newton import DAMPING, FALL, settle
from formulations.solving.kernel.systems import System, stored
from formulations.solving.kernel.working_set import FEW, FIRST

EPSILON = np.finfo(float).eps
# Up to this size, a working set's matrix is stored in float64.
STORED = 1200
# A solve that later passes will overturn only reduces the violation by this factor.
ROUGH = 0.3
# The violation aimed for, as a share of the variation of f. It is below what counts as slack.
ACCURATE = 2e-10
# Where products with K cost little, so do the last digits, and this is the aim.
EXACT = 1e-13
# The aim is at least this many times the rounding error of a score.
NOISE_MARGIN = 3.0
# With this much rounding error in the scores, no answer near the present one can be certified.
SWAMPED = 1e-5
MAX_PASSES = 100
# A problem is given up after this many solves to the final goal that gain little.
MOST_IDLE = 10


class Optimum(NamedTuple):
    """Some problems, and the point that was found for each."""

    dual: BoxDual
    at: Point


def decompose(K: Matrices, dual: BoxDual, job: Job, earlier: Optimum | None = None) -> Point:
    """The optimum of each problem, as nearly as it was found, with scores fresh in float64.

    The search starts from an ``earlier`` optimum if that was for like problems with other boxes.
    """
    problems, zero = _Decomposition(K, dual, job), 0 * dual.target
    is_alike = earlier and earlier.dual.pushes.shape == dual.pushes.shape
    try:
        if earlier and is_alike and np.array_equal(earlier.dual.point, dual.point):
            if (start := _carried_over(dual, *earlier)) is not None:
                moved = np.abs(start.a - earlier.at.a).sum(axis=1)
                return problems.from_sides(
                    start, moved / (np.abs(start.a).sum(axis=1) + (moved == 0))
                )
            if np.count_nonzero(earlier.at.a) > 2 * FEW * len(dual):
                return problems.from_a_guess()
        is_feasible = not (dual.total.any() or dual.clip(zero).any())
        if is_feasible and dual.is_free(zero).sum(axis=1).max() <= FIRST < dual.size:
            return problems.refine(dual.origin(), np.zeros(len(dual)), is_growing=True)
        return problems.from_a_guess()
    except np.linalg.LinAlgError as error:
        raise NotCertified(str(error)) from None


def _carried_over(dual: BoxDual, earlier: BoxDual, at: Point) -> Point | None:
    """An earlier optimum with its coefficients moved to these boxes, unless those differ much."""
    bound = np.where(at.a > 0, dual.upper, dual.lower)
    is_capped = (at.a != 0) & ~earlier.is_free(at.a) & np.isfinite(bound)
    before, after = (np.abs(np.where(is_capped, a, 0)).sum(axis=1) for a in (at.a, bound))
    ratio = np.where(before > 0, after / (before + (before == 0)), 1)[:, None]
    start = at._replace(a=dual.clip(np.where(is_capped, bound, ratio * at.a)))
    room = np.abs(start.a * dual.is_free(start.a)).sum(axis=1, keepdims=True)
    can_meet_totals = (np.abs(dual.shortage(start)) <= room / 2).all()
    is_near = 1 / FALL <= np.median(ratio) <= FALL and start.a.any(axis=1).all()
    return start if can_meet_totals and is_near else None


class _Progress(NamedTuple):
    """What the passes remember of each problem that is not done.

    Attributes
    ----------
    place : array
        Its position in the batch.
    error : array
        A bound on the error of its scores, which is zero if they are fresh.
    last : array
        The violation that the last pass found, if its scores were fresh too.
    idle : array
        How many passes have failed to halve that.
    seen : array
        Marks the coefficients of the last working set.
    """

    place: Array
    error: Array
    last: Array
    idle: Array
    seen: Array


class _Decomposition:
    def __init__(self, K: Matrices, dual: BoxDual, job: Job) -> None:
        self.K, self.dual, self.job = K, dual, job
        self.diagonal = np.abs(K.diagonal)[dual.point]
        self.typical = self.diagonal.mean(axis=1)
        self.typical[self.typical == 0] = 1

    def taken(self, problems: Array | slice) -> _Decomposition:
        return _Decomposition(self.K, self.dual.taken(problems), self.job)

    @cached_property
    def model(self) -> LowRank:
        return LowRank.of(self.K, self.dual.point[0])

    def _apart(self, solve: Callable[[_Decomposition, slice], Point]) -> Point:
        """The optima of problems that are too large to gain from being solved together."""
        places = [slice(k, k + 1) for k in range(len(self.dual))]
        points = thread_map(lambda place: solve(self.taken(place), place), places)
        return Point(*map(np.concatenate, zip(*points, strict=True)))

    # The starts

    def from_sides(self, start: Point, change: Array) -> Point:
        """Start with the sides and the f of an optimum whose coefficients have moved by a share."""
        dual, stale = self.dual, np.full(len(self.dual), np.inf)
        chosen, sizes = working_set.choose(dual, start, dual.violations(start), spare=1)
        if chosen.shape[1] > STORED and len(dual) > 1:
            return self._apart(lambda one, k: one.from_sides(start.taken(k), change[k]))
        at, violation = start.copy(), np.minimum(change, ROUGH) * dual.units(start)
        goal = self._goal_of_solve(at, violation, np.minimum(change, ROUGH))
        return self.refine(at, self._improve(at, chosen, sizes, violation, *goal, stale))

    def from_a_guess(self) -> Point:
        """Start with every coefficient free: on K itself if it is small, or else on its model."""
        dual, is_small = self.dual, self.dual.size <= 2 * FEW
        if len(dual) > 1 and not is_small:
            return self._apart(lambda one, _: one.from_a_guess())
        self.job.step("first guess")
        sizes = np.full(len(dual), dual.size)
        system = stored(self.K, dual.point, sizes) if is_small else self.model
        # At the first ridge, a violation of two margins just takes a coefficient across its box.
        widths = np.nan_to_num(dual.upper - dual.lower, posinf=0)
        width = widths.sum(axis=1) / np.maximum(np.count_nonzero(widths, axis=1), 1)
        width[width == 0] = np.inf
        unknown = np.minimum(width, np.abs(dual.total).sum(axis=1)) * self.typical * dual.size**0.5
        at, unit = dual.origin(), np.where(dual.unit > 0, dual.unit, unknown)
        ridge = np.maximum(2 * unit / width, DAMPING * self.typical)
        ridge[(dual.softness > 0).all(axis=1)] = 0
        at = settle(system, dual, at, ridge, ROUGH * unit, self.job, release="all")
        # Where a variable sets the margin, each guess says how closely the next must be solved.
        while ((found := dual.units(at)) < ROUGH * unit).any() and (
            found > self._noise(at) / SWAMPED
        ).all():
            ridge, unit = self._ridge(at, ROUGH * unit), np.minimum(found, unit)
            at = settle(system, dual, at, ridge, ROUGH * unit, self.job)
        goal = ROUGH * unit * (not (is_small or self.K.is_cheap))
        error = np.minimum(single_error(self.diagonal, at.a), REDUCTION * goal)
        return self.refine(at._replace(scores=self._scores(at.a, goal)), error)

    # The passes

    def refine(self, start: Point, error: Array, is_growing: bool = False) -> Point:
        """Pass after pass, until each problem is done. ``error`` bounds that of its scores."""
        found, at, part, count = start.copy(), start.copy(), self, len(self.dual)
        state = _Progress(
            np.arange(count),
            error,
            np.full(count, np.inf),
            np.zeros(count),
            np.zeros(at.a.shape, bool),
        )
        for passes in range(MAX_PASSES + 1):
            goal, violations = part._goal(at), part.dual.violations(at)
            worst = part.dual.worst(at, part.typical, violations)
            violations -= goal[:, None]
            state.idle[:] += (state.error == 0) & (state.last < 2 * worst)
            has_stalled = state.idle >= np.where(worst < ACCURATE / EXACT * goal, 1, MOST_IDLE)
            is_over = (state.error == 0) & ((worst <= goal) | has_stalled) | (passes == MAX_PASSES)
            state.last[:] = np.where(state.error == 0, worst, np.inf)
            if (
                is_growing
                and (is_large := part._has_outgrown(at, violations, passes) & ~is_over).any()
            ):
                at.put(is_large, (part if is_large.all() else part.taken(is_large)).from_a_guess())
                is_over |= is_large
            if is_over.any():
                found.put(state.place[is_over], at.taken(is_over))
                if is_over.all():
                    break
                on = ~is_over
                part, at, violations, worst = (
                    part.taken(on),
                    at.taken(on),
                    violations[on],
                    worst[on],
                )
                state = _Progress(*(each[on] for each in state))
            self.job.step(f"violation {worst.max():.0e}")

            chosen, sizes = working_set.choose(part.dual, at, violations, is_growing=is_growing)
            if chosen.shape[1] > STORED and len(sizes) > 1:
                found.put(state.place, part._refine_apart(at, state.error))
                break
            # The more violators there are that the last solve did not see, the rougher this one is.
            unseen = ((violations > 0) & ~state.seen).sum(axis=1) / sizes
            share = np.clip(unseen / ROUGH, SWAMPED / DAMPING, ROUGH)
            share *= (sizes < self.dual.size) | (self.dual.size > STORED)
            worst = np.minimum(worst, part.dual.units(at))
            aim = part._goal_of_solve(at, worst, share)
            state.error[:] = part._improve(at, chosen, sizes, worst, *aim, state.error)
            state.seen[:] = False
            np.put_along_axis(state.seen, chosen, np.arange(chosen.shape[1]) < sizes[:, None], 1)
        return found

    def _refine_apart(self, at: Point, error: Array) -> Point:
        return self._apart(lambda one, k: one.refine(at.taken(k), error[k].copy()))

    def _has_outgrown(self, at: Point, violations: Array, passes: int) -> Array:
        """Marks the problems that have many support vectors, and still more violators."""
        support = np.count_nonzero(at.a, axis=1)
        few = min(max(FEW, FALL * self.dual.size**0.5), FIRST + 2 * own_rank(self.K))
        has_many = (support > few) | (passes > MAX_PASSES // 4)
        return has_many & ((violations > 0).sum(axis=1) > 2 * support)

    def _improve(
        self,
        at: Point,
        chosen: Array,
        sizes: Array,
        violation: Array,
        goal: Array,
        is_last: Array,
        error: Array,
    ) -> Array:
        """Solve on a working set, and bring the point up to date in place. Gives its new error.

        An infinite ``error`` says that the scores only stand for an f near the optimum's.
        """
        K, problems, dual = self.K, np.arange(len(chosen))[:, None], self.dual.among(chosen, at.a)
        start = Point(at.a[problems, chosen], at.shared, at.scores[problems, chosen])
        for bound in dual.lower, dual.upper:
            np.copyto(bound, start.a, where=np.arange(dual.size) >= sizes[:, None])
        for problem in np.flatnonzero(error > REDUCTION * goal):
            own, used = (problem, slice(sizes[problem])), (problem, np.flatnonzero(at.a[problem]))
            start.scores[own] = K.product(dual.point[own], self.dual.point[used], at.a[used])
        system: System
        if dual.size <= STORED:
            system = stored(K, dual.point, sizes)
        else:
            system = Iterative(K, dual.point[0], self.model.among(chosen[0]), goal[0], self.job)
        free = np.count_nonzero(dual.is_free(start.a)[0])
        end = settle(
            *(system, dual, start, self._ridge(at, violation), goal, self.job),
            release="none" if np.isinf(error).any() else "violators",
            fewest_free=int(free / FALL**2) if free > STORED else 0,
        )

        change, anew = np.zeros(at.a.shape), is_last | (error > ROUGH * goal)
        change[problems, chosen] = end.a - start.a
        at.a[problems, chosen], at.shared[:] = end.a, end.shared
        change[anew], at.scores[anew] = at.a[anew], 0
        at.scores[:] += self._scores(change, goal * ~is_last)
        added = np.minimum(single_error(self.diagonal, change), REDUCTION * goal)
        added = np.maximum(added * (not K.is_cheap), np.finfo(float).tiny) * ~is_last
        return np.where(anew, 0, error) + added

    def _scores(self, a: Array, goal: Array) -> Array:
        """Ka in each problem. It is in float32 where that error is well below the goal."""
        in_single = single_error(self.diagonal, a) < REDUCTION * goal
        return scores_of(self.K, self.dual.point, a, in_single)

    # How closely to solve

    def _ridge(self, at: Point, violation: Array) -> Array:
        """A first ridge to suit this violation, and the size that coefficients have or may take."""
        size = np.abs(at.a).max(axis=1)
        if not size.all():
            widest = (self.dual.upper - self.dual.lower).max(axis=1)
            size = np.where(size, size, np.minimum(violation / (ROUGH * self.typical), widest))
        return DAMPING * violation / np.where(size, size, 1)

    def _noise(self, at: Point) -> Array:
        """The rounding error of a typical score. Each K(x, z) is at most ‖x‖·‖z‖."""
        terms = np.sqrt(np.vecdot(at.a**2, self.diagonal) * self.typical)
        return EPSILON * np.maximum(terms, np.abs(at.scores).mean(axis=1))

    def _goal(self, at: Point) -> Array:
        """The violation to end at: less if all scores are small, but not below their rounding."""
        noise, unit = self._noise(at), self.dual.units(at)
        if (noise > SWAMPED * unit).any():
            raise NotCertified("At so high a cost, rounding in the kernel swamps the margin.")
        aim = EXACT if self.K.is_cheap else ACCURATE
        return np.maximum(aim * np.minimum(np.ptp(at.scores, axis=1), unit), NOISE_MARGIN * noise)

    def _goal_of_solve(self, at: Point, violation: Array, share: Array) -> tuple[Array, Array]:
        """A share of the violation, or the final goal if that is near, and which is the case."""
        final = self._goal(at)
        is_last = violation * share <= np.maximum(SWAMPED * self.dual.units(at), final)
        return np.where(is_last, final, violation * share), is_last
