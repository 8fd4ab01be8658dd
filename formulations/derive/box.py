"""The one form of dual that the kernel method solves, for a batch of problems at once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from formulations.core.inputs import Array

# A sum of coefficients is known to this share of the sum of their sizes.
BALANCED = 1e-14
# The fields of a box dual that have one entry for each coefficient.
OF_EACH = ("point", "target", "lower", "upper", "softness")


class Point(NamedTuple):
    """The coefficients a, the shared variables s, and the scores Ka of each problem."""

    a: Array
    shared: Array
    scores: Array

    def taken(self, problems: Array | slice) -> Point:
        return Point(*(part[problems] for part in self))

    def copy(self) -> Point:
        return Point(*(part.copy() for part in self))

    def put(self, problems: Array, other: Point) -> None:
        """Overwrite some problems with those of another point."""
        for whole, part in zip(self, other, strict=True):
            whole[problems] = part

    def but(self, marked: Array, other: Point) -> Point:
        """This point, with the other's in the marked problems."""
        if marked.all():
            return other
        return Point(*(np.where(marked[:, None], *pair) for pair in zip(other, self, strict=True)))


@dataclass(frozen=True, eq=False)
class BoxDual:
    """Maximise target·a - ½aᵀKa - ½Σ softness·a² over lower ≤ a ≤ upper, with Ea = total.

    Each coefficient multiplies the kernel at one ``point``. The multipliers of the equations are
    the *shared* variables s of the primal, such as the intercept. One that has a square of its own
    adds curvature·s to its total. For the hinge loss, the target is y, a = αy, and E is a row of 1.

    The first axis of every array is the problem. E, which is ``pushes``, has the shared variables
    next. ``unit`` is the size of a margin, or zero if a shared variable sets that. A shorter
    problem is padded with coefficients whose box is [0, 0].
    """

    point: Array
    target: Array
    lower: Array
    upper: Array
    softness: Array
    pushes: Array
    total: Array
    curvature: Array
    unit: Array

    def __len__(self) -> int:
        return len(self.point)

    @property
    def size(self) -> int:
        """The number of coefficients in each problem."""
        return self.point.shape[1]

    def taken(self, problems: Array | slice | int) -> BoxDual:
        return BoxDual(*(part[problems] for part in vars(self).values()))

    def among(self, chosen: Array, a: Array) -> BoxDual:
        """The problems in the chosen coefficients, with the others held where a has them."""
        at = np.arange(len(self))[:, None], chosen
        others = a.copy()
        others[at] = 0
        return replace(
            self,
            **{name: getattr(self, name)[at] for name in OF_EACH},
            pushes=self.pushes.transpose(0, 2, 1)[at].transpose(0, 2, 1),
            total=self.total - np.vecdot(self.pushes, others[:, None]),
        )

    def origin(self) -> Point:
        """The point with nothing in it."""
        return Point(np.zeros(self.point.shape), np.zeros(self.total.shape), 0 * self.target)

    def clip(self, a: Array) -> Array:
        return np.minimum(np.maximum(a, self.lower), self.upper)

    def gradient(self, at: Point) -> Array:
        """How fast the Lagrangian rises with each coefficient. It is in the units of f."""
        return self.target - at.scores - weighted(at.shared, self.pushes) - self.softness * at.a

    def violations(self, at: Point) -> Array:
        """How far each gradient is from allowing its coefficient to stay. Negative if with room."""
        gradient = self.gradient(at)
        rising = np.where(at.a < self.upper, gradient, -np.inf)
        return np.maximum(rising, np.where(at.a > self.lower, -gradient, -np.inf))

    def shortage(self, at: Point) -> Array:
        """What Ea lacks of its total, unless that is only rounding."""
        terms = self.pushes * at.a[:, None]
        lack = self.total + self.curvature * at.shared - terms.sum(axis=2)
        return lack * (np.abs(lack) > BALANCED * np.abs(terms).sum(axis=2))

    def worst(self, at: Point, typical: Array, violations: Array | None = None) -> Array:
        """Each problem's largest violation. A shortage counts as it would in a ``typical`` Kᵢᵢ."""
        lack = np.abs(self.shortage(at)).max(axis=1, initial=0)
        each = self.violations(at) if violations is None else violations
        return np.maximum(each.max(axis=1), typical * lack)

    def is_free(self, a: Array) -> Array:
        return (self.lower < a) & (a < self.upper)

    def units(self, at: Point) -> Array:
        """``unit``, or else the size of the shared variables that have a cost, or of the scores."""
        if self.unit.all():
            return self.unit
        level = np.abs(at.shared * (self.total != 0)).max(axis=1, initial=0)
        spread = 2 * at.scores.std(axis=1)
        return np.where(
            self.unit > 0,
            self.unit,
            np.where(level * spread > 0, np.minimum(level, spread), level + spread),
        )


def weighted(weights: Array, vectors: Array) -> Array:
    """Σ weights·vectors in each problem."""
    if vectors.shape[1] == 1:
        return weights * vectors[:, 0]
    return (weights[:, None] @ vectors)[:, 0]
