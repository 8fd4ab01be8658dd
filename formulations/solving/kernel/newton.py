"""Proximal Newton steps on a batch of box duals.

A *round* maximises the dual less ½·ridge·‖a - centre‖². A step holds each coefficient on its side
(at a bound, or free), solves for the free ones, and reads new sides from the result. Once the sides
have settled, the point becomes the next centre, so the ridge leaves no bias, and the ridge falls.
If they stop settling, the round starts again with a larger ridge, which shortens its steps.
"""

from typing import Literal

import numpy as np
from scipy.optimize import brentq

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.derive.box import BALANCED, BoxDual, Point
from formulations.solving.kernel.systems import System

MAX_STEPS = 300
# Sides have settled once only this share of the free coefficients change theirs.
UNSETTLED = 0.2
# That share shrinks by this factor each round, so that in the end rounds are exact.
TIGHTENING = 0.7
# The ridge rises by this factor, and falls by up to as much.
FALL = 4.0
# It may fall by this factor after a round that ends with every coefficient on its side.
LEAP = 300.0
# The ridge times the largest coefficient is kept near this share of the violation.
DAMPING = 0.1
# The ridge is at least this share of K's diagonal, below which it is lost in rounding.
LEAST_RIDGE = 1e-14
# A shared variable that no free coefficient holds gives way as this share of one would.
GIVE = 1e-9


def settle(
    system: System,
    dual: BoxDual,
    start: Point,
    ridge: Array,
    goal: Array,
    job: Job,
    release: Literal["none", "violators", "all"] = "violators",
    fewest_free: int = 0,
) -> Point:
    """A point in the box whose violations are below each problem's goal, or else the last centre.

    ``release`` says which coefficients the first step frees from their bounds. The steps also end
    once under ``fewest_free`` are free, as a smaller working set will then do.
    """
    found, rounds = start.copy(), _Rounds(system, dual, start, ridge, goal)
    if release != "violators":
        rounds.side = rounds.sides(start.a) * (rounds.is_pinned | (release == "none"))
    for _ in range(MAX_STEPS):
        job.remaining()
        if (is_done := rounds.step()).any():
            found.put(rounds.places[is_done], rounds.centre.taken(is_done))
            if is_done.all():
                return found
            rounds.keep(~is_done)
        has_moved = fewest_free and rounds.centre is not start
        if has_moved and rounds.dual.is_free(rounds.centre.a).sum() < fewest_free:
            break
    found.put(rounds.places, rounds.centre)
    return found


def typical_size(a: Array) -> Array:
    """The size of the larger coefficients, which a few heavy observations do not inflate."""
    sizes = np.abs(a)
    mean = sizes.sum(axis=1) / np.maximum(np.count_nonzero(a, axis=1), 1)
    return np.minimum(sizes.max(axis=1), 2 * mean)


class _Rounds:
    """The problems that are still being solved, and where each is in its own round.

    Attributes
    ----------
    at, centre : Point
        The result of the last step, which may leave the box, and the centre of the round.
    side : array
        +1 for a coefficient that is held at its upper bound, -1 at its lower one, and 0 if free.
    fewest, has_slipped : array
        The fewest changes of side in any step of this round, and whether the last step had more.
    """

    def __init__(self, system: System, dual: BoxDual, start: Point, ridge: Array, goal: Array):
        self.system, self.dual, self.at, self.centre = system, dual, start, start
        self.ridge, self.goal, self.places = ridge, goal, np.arange(len(dual))
        self.is_pinned, self.typical = dual.lower == dual.upper, system.diagonal.mean(axis=1)
        self.typical[self.typical == 0] = 1
        self.least_ridge = LEAST_RIDGE * np.maximum(system.diagonal, self.typical[:, None])
        self.side, self.share = self._first_sides(), np.full(len(dual), UNSETTLED)
        self.fewest, self.has_slipped = np.full(len(dual), np.inf), np.zeros(len(dual), bool)

    def keep(self, problems: Array) -> None:
        """Go on with only the marked problems."""
        for name, part in vars(self).items():
            vars(self)[name] = part[problems] if type(part) is np.ndarray else part.taken(problems)

    def sides(self, a: Array) -> Array:
        is_upper = (a >= self.dual.upper) | self.is_pinned
        return is_upper.view(np.int8) - ((a <= self.dual.lower) & ~is_upper)

    def _first_sides(self) -> Array:
        """The centre's sides, with the coefficients freed that would move off their bounds."""
        is_content = self.dual.violations(self.centre) <= self.goal[:, None] / 2
        return self.sides(self.centre.a) * is_content

    def step(self) -> Array:
        """Take one step in each problem, and mark those whose centre has reached its goal."""
        before, (aim, is_adrift, is_too_few) = self.side, self._solve()
        side, inside = self.sides(aim), self.dual.clip(self.at.a)
        changes, free = (side != before).sum(axis=1), (before == 0).sum(axis=1)
        self.side = side * (side != -before)  # A coefficient is freed before it crosses its box.
        size, outside = np.abs(inside).max(axis=1), np.abs(self.at.a - inside).max(axis=1)
        is_near = 2 * outside <= size
        if (has_few_far := ~is_near & (changes < UNSETTLED / 2 * free + 3)).any():
            is_kept = has_few_far[:, None] & ~self._first_to_leave(inside)
            self.side = np.where(is_kept, before, self.side)

        is_done = is_settled = (changes <= self.share * free) & is_near & ~is_adrift
        if is_settled.any():
            self.at = point = self._moved(self.at, np.where(is_settled[:, None], inside, self.at.a))
            is_settled &= (changes == 0) | (self._gain(point) > 0)
            is_done = is_settled & self._recentre(is_settled, point, changes == 0)
        has_slipped = (changes >= self.fewest) & ~is_settled
        if (is_stuck := has_slipped & self.has_slipped).any():
            self.ridge = np.where(is_stuck, self.ridge * FALL, self.ridge)
            self.at = self.at.but(is_stuck, self.centre)
            self.side = np.where(is_stuck[:, None], self._first_sides(), self.side)
        self.fewest = np.where(is_settled | is_stuck, np.inf, np.minimum(self.fewest, changes))
        self.has_slipped = has_slipped & ~is_stuck
        return is_done | is_too_few

    def _first_to_leave(self, inside: Array) -> Array:
        """Marks those of the coefficients outside the box that left it earliest in the step.

        Those of two nearly equal rows fly apart together, and holding one of them stops both.
        """
        is_outside, step = self.at.a != inside, self.at.a - self.centre.a
        reach = is_outside * (inside - self.centre.a) / np.where(step, step, 1)
        mean = reach.sum(axis=1) / np.maximum(is_outside.sum(axis=1), 1)
        return is_outside & (reach <= mean[:, None] * (1 + GIVE))

    def _gain(self, point: Point) -> Array:
        """How much higher the Lagrangian is at a point than at the centre."""
        centre = self.centre._replace(shared=point.shared)
        slopes = self.dual.gradient(point) + self.dual.gradient(centre)
        return np.vecdot(point.a - centre.a, slopes) / 2

    def _recentre(self, marked: Array, point: Point, is_exact: Array) -> Array:
        """Start a new round at this point in the marked problems. Says where it meets the goal."""
        self.centre = self.centre.but(marked, point)
        violation = self.dual.worst(point, self.typical)
        most, least = np.where(is_exact, [[LEAP], [FALL]], [[FALL], [FALL**0.5]])
        size = typical_size(point.a)
        suited = DAMPING * violation / (size + (size == 0))
        fallen = np.minimum(np.maximum(suited, self.ridge / most), self.ridge / least)
        fallen = np.maximum(fallen, LEAST_RIDGE * self.typical)
        self.ridge = np.where(marked, fallen, self.ridge)
        self.share = np.where(marked, self.share * TIGHTENING, self.share)
        return violation <= self.goal

    def _moved(self, at: Point, a: Array) -> Point:
        change = a - at.a
        return Point(a, at.shared, at.scores + self.system.times(change)) if change.any() else at

    def _solve(self) -> tuple[Array, Array, Array]:
        """Move to the round's optimum for the present sides.

        Gives where each coefficient would then go by itself, and marks the problems that are
        *adrift*: their free coefficients cannot meet the totals, so shared variables run away.
        Last it marks those where all the coefficients together are too few for that.
        """
        dual, centre, is_free = self.dual, self.centre.a, self.side == 0
        ridge = np.maximum(self.ridge[:, None], self.least_ridge)
        bound = np.where(self.side > 0, dual.upper, dual.lower)
        held = self._moved(self.at, np.where(is_free, self.at.a, bound))
        wanted, stiffness = dual.gradient(held) - ridge * (held.a - centre), ridge + dual.softness
        give, lack = GIVE / (self.typical + self.ridge)[:, None], dual.shortage(held)
        change, move = self.system.solve(
            is_free, stiffness, wanted, dual.pushes, dual.curvature + give, lack
        )
        self.at = at = self._moved(held._replace(shared=held.shared + move), held.a + change)

        pull = dual.gradient(at) - ridge * (at.a - centre)
        pull *= (np.abs(pull) > self.goal[:, None] / 2) & ~is_free  # Less may be mere rounding.
        aim, length = at.a + pull / stiffness, np.abs(move).sum(axis=1)
        is_adrift = give[:, 0] * length > np.sqrt(GIVE) * np.abs(lack).sum(axis=1)
        if is_adrift.any():
            is_adrift &= lack.any(axis=1) & (length > np.abs(wanted).max(axis=1))
        is_too_few = np.zeros(len(dual), bool)
        for k in is_adrift.nonzero()[0]:
            unmoved = at.a[k] + wanted[k] / stiffness[k] * ~is_free[k]
            rates = move[k] @ dual.pushes[k] / stiffness[k] * ~is_free[k]
            share = _share_needed(dual.taken(k), move[k], unmoved, rates)
            if share == 1:  # Lean that way, so that the next working set takes the right rows.
                is_too_few[k], self.centre = True, self.centre.copy()
                self.centre.shared[k] += move[k] / length[k] * dual.units(self.centre)[k]
            at.shared[k], aim[k] = held.shared[k] + share * move[k], unmoved - share * rates
        return aim, is_adrift, is_too_few


def _share_needed(dual: BoxDual, move: Array, aim: Array, rates: Array) -> float:
    """The share of a move of the shared variables that releases just enough to meet the totals.

    The whole move would take the coefficients of this one problem from ``aim`` to ``aim - rates``.
    """
    along = move @ dual.pushes

    def surplus(share: float) -> float:
        return along @ dual.clip(aim - share * rates) - move @ dual.total

    rounding = BALANCED * (np.abs(along) @ np.abs(dual.clip(aim)))
    if not surplus(0) > rounding >= surplus(1):
        return float(surplus(0) > rounding)
    return brentq(
        lambda share: surplus(share) - rounding, 0, 1, xtol=np.finfo(float).tiny, disp=False
    )
