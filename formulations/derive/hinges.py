"""The hinges of a standard form: the rows that hold one decision value above a level, with slack.

They are found from the numbers alone, so ``y·f >= 1 - eps`` with ``eps >= 0``, ``pos(1 - y·f)`` and
the box of a dual are all the same here, however they are named, ordered, scaled or split.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulations.core.inputs import Array
from formulations.derive.standard import Standard

# Hinges may share this many variables, such as the intercept and a margin ρ.
MAX_SHARED = 8
# Numbers that should be equal may differ by this share, from the rounding of scaled rows.
ALIKE = 1e-9


@dataclass(frozen=True, eq=False)
class Hinges:
    """Hinge k requires that its slack be at least zero, and at least its *shortfall*

        levelₖ + (pushes · x[shared])ₖ - signₖ · score[observationₖ].

    Attributes
    ----------
    row, scale : array
        The row of the standard form, which is that requirement times ``scale``.
    slack, stretch : array
        The slack's column, or -1 for a hard row. That variable is ``rest`` + stretch × the slack.
    private : array of bool
        Marks the variables that belong to the hinges of a single observation.
    rest : array
        The value of each private variable when there is no slack, and zero for the others.
    """

    problem: Standard
    n: int
    row: Array
    scale: Array
    observation: Array
    sign: Array
    level: Array
    shared: Array
    pushes: Array
    slack: Array
    stretch: Array
    private: Array
    rest: Array

    @classmethod
    def find(cls, problem: Standard, n: int) -> Hinges | None:
        """The hinges on the first n scores, if there are any."""
        if problem.outputs > 1 or not problem.scores:
            return None
        A, cones, (lower, upper) = problem.A, problem.cones, problem.bounds
        scored = np.flatnonzero(A.col < problem.scores)
        eligible = np.bincount(A.row[scored], minlength=len(problem.b)) == 1
        eligible[: cones.zero] = eligible[cones.linear :] = False
        scored = scored[eligible[A.row[scored]] & (A.col[scored] < n)]
        if not (count := len(scored)):
            return None
        row, observation, coefficient = A.row[scored], A.col[scored], A.data[scored]
        sign, scale = -np.sign(coefficient), np.abs(coefficient)

        # The other entries of those rows, by the hinge that they are in.
        hinge_of = np.full(len(problem.b), -1)
        hinge_of[row] = np.arange(count)
        hinge = hinge_of[A.row]
        others = np.flatnonzero((hinge >= 0) & (A.col >= problem.scores))
        hinge, column = hinge[others], A.col[others]
        push, whose = A.data[others] / scale[hinge], observation[hinge]
        owner = np.full(len(problem.c), -1)
        owner[column] = whose
        is_used = owner >= 0
        owner[column[owner[column] != whose]] = owner[problem.intercept] = owner[problem.slope] = -1
        private = owner >= 0
        is_private = private[column]
        common, own = np.flatnonzero(~is_private), np.flatnonzero(is_private)
        shared = np.flatnonzero(is_used & ~private)
        if len(shared) > MAX_SHARED:
            return None
        pushes = np.zeros((count, len(shared)), order="F")
        place = np.searchsorted(shared, column[common]) if len(shared) > 1 else 0
        if shared.size:
            pushes[hinge[common], place] = push[common]

        # Slack rests at a bound, or at zero if only its size has a price.
        hinge, column, push = hinge[own], column[own], push[own]
        resting = np.where(push < 0, lower.value[column], upper.value[column])
        valid, is_idle = np.ones(count, bool), np.zeros(len(column), bool)
        if (is_costless := problem.c[column] == 0).any():
            # One that is only bounded goes to the end that helps most, and is part of the level.
            other_end = np.where(push < 0, upper.value[column], lower.value[column])
            is_idle = is_costless & np.isfinite(other_end) & _is_only_bounded(problem)[column]
            resting = np.where(is_idle, other_end, resting)
        if (unbounded := np.isinf(resting)).any():
            is_sized = _is_least_at_zero(problem, hinge_of < 0)[column]
            # A variable that costs something, and only makes its one row harder, stays at zero.
            is_useless = (push > 0) & (problem.c[column] > 0) & (lower.value[column] == 0)
            is_idle |= is_useless & unbounded & (problem.column_counts[column] == 2)
            valid[hinge[unbounded & ~is_sized & ~is_idle]], resting[unbounded] = False, 0
        rest = np.zeros(len(problem.c))
        rest[column] = resting
        level = np.bincount(hinge, push * resting, count) - problem.b[row] / scale
        if is_idle.any():
            hinge, column, push = (part[~is_idle] for part in (hinge, column, push))
        slack, stretch = np.full(count, -1), np.zeros(count)
        slack[hinge] = column
        if (slack[hinge] != column).any():  # Of several, the cheapest comes last, and stays.
            order = np.argsort(problem.c[column] / push, kind="stable")
            hinge, column, push = hinge[order], column[order], push[order]
            slack[hinge] = column
        stretch[hinge] = -1 / push

        each = row, scale, observation, sign, level, pushes, slack, stretch
        if not (valid.all() and np.bincount(observation).max() == 1):
            chosen = _distinct(valid, observation, sign, level, slack)
            if not chosen.size:
                return None
            each = tuple(part[chosen] for part in each)  # type: ignore[assignment]
        return cls(problem, n, *each[:5], shared, *each[5:], private, rest)

    @cached_property
    def is_soft(self) -> Array:
        return self.slack >= 0

    @cached_property
    def is_one_each(self) -> bool:
        """Whether hinge k belongs to observation k, and every observation has one."""
        return len(self.row) == self.n and bool((self.observation == np.arange(self.n)).all())

    @cached_property
    def price(self) -> Array:
        """What a unit of each hinge's slack adds to the objective, apart from any square."""
        return self.problem.c[self.slack] * self.stretch

    @cached_property
    def is_squared(self) -> bool:
        """Whether any slack has a square in the objective."""
        return bool(self.private[self.problem.P.row].any())

    @cached_property
    def intercept(self) -> int | None:
        """The intercept's place among the shared variables, if every hinge holds it as f does."""
        for place in np.flatnonzero(np.isin(self.shared, self.problem.intercept)):
            if np.abs(self.pushes[:, place] + self.sign).max() <= ALIKE:
                return int(place)
        return None

    def each(self, by_observation: Array) -> Array:
        """Each hinge's entry of a vector over the observations."""
        return by_observation[: self.n] if self.is_one_each else by_observation[self.observation]

    def totals(self, by_hinge: Array) -> Array:
        """The sum over each observation's hinges."""
        return by_hinge if self.is_one_each else np.bincount(self.observation, by_hinge, self.n)

    def movement(self, x: Array) -> Array:
        """The part of each shortfall that depends on x."""
        return np.dot(self.pushes, x[self.shared]) - self.sign * self.each(x)

    def usage(self, rows: Array) -> Array:
        """How much of each of these rows a unit of each hinge's slack takes up."""
        return self.problem.lines(rows)[:, self.slack] * self.stretch


def _is_only_bounded(problem: Standard) -> Array:
    """Marks the variables that have no square, and are in one row beside their bounds."""
    beside = np.bincount(problem.A.col, problem.row_counts[problem.A.row] > 1, len(problem.c))
    return (beside == 1) & (np.bincount(problem.P.row, minlength=len(problem.c)) == 0)


def _is_least_at_zero(problem: Standard, others: Array) -> Array:
    """Marks the variables that have no linear cost, and are in a square or a norm about zero.

    ``others`` marks the rows to look in. A norm is a cone, or inequalities from both sides.
    """
    A, cones, width = problem.A, problem.cones, len(problem.c)
    about_zero = (others & (problem.b == 0))[A.row] & (A.row >= cones.zero)
    in_norm = (A.row >= cones.linear) & (A.row < cones.linear + sum(cones.soc))
    is_bounding = about_zero & (A.row < cones.linear)
    is_bounding &= ~problem.rows_holding(np.arange(problem.scores))[A.row]
    above, below, inside = (
        np.bincount(A.col, marked, width) > 0
        for marked in (is_bounding & (A.data > 0), is_bounding & (A.data < 0), about_zero & in_norm)
    )
    return (problem.c == 0) & ((problem.curvature > 0) | (above & below) | inside)


def _distinct(valid: Array, observation: Array, sign: Array, level: Array, slack: Array) -> Array:
    """The hinges that matter, leaving out repeated and weaker rows.

    Slack that serves both signs is no hinge. An observation's hard rows give way to a soft one.
    """
    soft, side = slack >= 0, 2 * observation + (sign > 0)
    signs, counts = (np.bincount(slack + 1, weights)[slack + 1] for weights in (sign, None))
    valid = valid & (~soft | (np.abs(signs) == counts))
    valid &= soft | (np.bincount(observation, soft & valid)[observation] == 0)
    by_level = np.flatnonzero(valid)[np.argsort(-level[valid], kind="stable")]
    keys = np.where(soft, slack, -1 - side)[by_level]
    chosen = by_level[np.unique(keys, return_index=True)[1]]
    return chosen[np.argsort(observation[chosen], kind="stable")]


def multiple_of(values: Array, weights: Array) -> float | None:
    """k if ``values`` = k·``weights`` but for rounding."""
    largest = np.abs(weights).argmax()
    factor = float(values[largest] / weights[largest]) if weights[largest] else 0.0
    alike = np.abs(values - factor * weights) <= ALIKE * np.abs(values)
    return factor if alike.all() else None
