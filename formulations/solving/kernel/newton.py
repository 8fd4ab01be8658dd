"""Semismooth Newton steps on the dual with a ridge, which is the primal with a smoothed hinge."""

from typing import Protocol

import numpy as np
from scipy.optimize import brentq

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.solving.line_search import best_step

# A run that needs more steps than this has too small a ridge for its start.
MAX_STEPS = 120
# A run does not end while a row is outside the box by more than this share of the largest α.
OVERSHOOT = 0.5
# A step length only has to place rows on the right sides.
STEP_TOLERANCE = 1e-3
# Σa is zero if it is below this share of Σ|a|: the rounding of a long sum.
BALANCED = 1e-13


class System(Protocol):
    """A kernel matrix, or a model of one."""

    def times(self, change: Array) -> Array:
        """K @ change."""

    def solve(self, free: Array, ridge: Array, wanted: Array, total: float) -> tuple[Array, float]:
        """x and b with (K + ridge)x + b = wanted on the free rows, and Σx = total."""


def is_balanced(a: Array) -> bool:
    return bool(abs(a.sum()) <= BALANCED * np.abs(a).sum())


class Newton:
    """Maximises y·a - ½aᵀKa - ½Σ ridge·(a - centre)² over lower ≤ a ≤ upper with Σa = 0.

    The answer satisfies a = clip(z), where z = centre + (y - Ka - b)/ridge. A step holds each row
    on its ``side`` (-1 or +1 at a bound, 0 if free), solves for the free rows, and reads new sides
    from z. ``a`` is the last step's solution, so it may leave the box; ``residual`` is y - Ka.
    """

    def __init__(
        self, system: System, box: tuple[Array, Array], a: Array, residual: Array, job: Job
    ) -> None:
        self.system, self.box, self.job = system, box, job
        self.a, self.residual, self.b = a, residual, 0.0
        self.pinned = box[0] == box[1]
        self.side = self.sides(a)

    def sides(self, z: Array) -> Array:
        lower, upper = self.box
        return np.where((z >= upper) | self.pinned, 1, np.where(z <= lower, -1, 0))

    def run(
        self, centre: Array, ridge: Array, share: float, tolerance: float, steps: int = MAX_STEPS
    ) -> int | None:
        """Step until at most a ``share`` of the free rows change side. Gives their count, or None.

        Whole steps are taken while that count falls, which is quick but could cycle. After that a
        line search on the primal, from the best point u with its own z, makes every step a descent.
        A row that is within ``tolerance`` of the margin is not released from its bound.
        """
        fewest, searching, first_sides = np.inf, False, self.side
        u, z = self.a, centre + (self.residual - self.b) / ridge
        usable = is_balanced(u)  # The line search relies on Σu = 0.
        for _ in range(steps):
            self.job.remaining()
            aim, free = self._step(centre, ridge, tolerance), np.count_nonzero(self.side == 0)
            if not (free or is_balanced(self.a)):
                searching = usable
                z = self._rebalanced(z if searching else aim, ridge)
                self.side = self.sides(z)
                continue
            side = self.sides(aim)
            changes = int(np.count_nonzero(side != self.side))
            side[side == -self.side] = 0  # A row is freed before it crosses its whole box.
            if changes <= share * free and self._is_near_box():
                self.side = side
                return changes
            if searching:
                du, dz = self.a - u, aim - z
                rates = ridge * dz
                slope, curvature = -float(rates @ u), -float(rates @ du)
                length = best_step(slope, curvature, rates, z, dz, self.box, STEP_TOLERANCE)
                u, z = u + length * du, z + length * dz
            elif changes < fewest:
                fewest = changes
                if not usable or self._rise(u, z, aim, centre, ridge) < 0:
                    u, z, usable = self.a, aim, True
            else:
                searching = True
            self.side = self.sides(z) if searching else side
        self.side = first_sides
        return None

    def _is_near_box(self) -> bool:
        inside = np.clip(self.a, *self.box)
        return bool(np.abs(self.a - inside).max() <= OVERSHOOT * np.abs(inside).max())

    def _rise(self, u: Array, z: Array, aim: Array, centre: Array, ridge: Array) -> float:
        """By how much the primal objective at a, whose z is ``aim``, exceeds that at u."""

        def loss(z: Array) -> float:
            a = np.clip(z, *self.box)
            return ridge @ (a * (z - centre) - (a - centre) ** 2 / 2)

        return loss(aim) - loss(z) - (ridge * (aim - z)) @ (self.a + u) / 2

    def _step(self, centre: Array, ridge: Array, tolerance: float) -> Array:
        """Move a to the optimum for the present sides, and give its z."""
        free = np.flatnonzero(self.side == 0)
        a = np.choose(self.side + 1, [self.box[0], self.a, self.box[1]])
        self.residual = self.residual - self.system.times(a - self.a)
        if free.size:
            wanted = (self.residual - self.b - ridge * (a - centre))[free]
            change = np.zeros(len(a))
            change[free], shift = self.system.solve(free, ridge[free], wanted, -a.sum())
            self.residual -= self.system.times(change)
            a, self.b = a + change, self.b + shift
        self.a, pull = a, self.residual - self.b
        z = centre + np.where(np.abs(pull) > tolerance, pull, 0) / ridge
        z[free] = a[free]  # The same, but for errors that a small ridge would magnify.
        return z

    def _rebalanced(self, z: Array, ridge: Array) -> Array:
        """With no free row to absorb Σa, z for the b that makes Σclip(z) = 0."""
        reach = 2 * np.max(ridge * (np.abs(z) + self.box[1] - self.box[0]))

        def total(shift: float) -> float:
            return np.clip(z - shift / ridge, *self.box).sum()

        shift = brentq(total, -reach, reach, xtol=np.finfo(float).tiny, disp=False)
        return z - shift / ridge
