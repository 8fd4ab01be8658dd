"""One intercept where many are optimal, so that the choice is not left to a solver."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from formulations.certificate.bound import examine
from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.limits import Job, OutOfTime
from formulations.derive.hinges import ALIKE, Hinges
from formulations.derive.standard import Standard, snapped
from formulations.errors import NotCertified
from formulations.solving.conic.attempts import ACCEPTABLE
from formulations.solving.conic.highs import LinearRows, minimise

# A multiplier below this share of the largest may be a solver's stand-in for zero.
NO_MULTIPLIER = 1e-8


def with_middle_intercept(
    problem: Standard, point: Proposal, hinges: Hinges | None, position: Array, job: Job
) -> Proposal:
    """The point with its intercept at the middle of the optimal interval, as libsvm has it.

    If the interval has no end, the intercept is the optimal one nearest to zero. Where the level of
    the margin is a variable too, each class's edge of the margin goes to its own middle. If one
    edge can move out without end, as at the largest ν, both go to their inner ends.
    ``position`` says where the variables of the ``hinges`` are in this problem.
    """
    if not problem.intercept.size or problem.curvature[problem.intercept].any():
        return point
    free = np.ones(len(problem.c), bool)
    free[problem.slope] = free[problem.discrete] = False
    shift, edges = dict.fromkeys(problem.intercept.tolist(), 1.0), []
    if hinges is not None and len(hinges.shared) > 1:
        free[position[hinges.shared]] = False
        levels = {
            column: 1 / pushes[0]
            for column, pushes in zip(position[hinges.shared], hinges.pushes.T, strict=True)
            if problem.c[column] and pushes[0] and np.ptp(pushes) <= ALIKE * abs(pushes[0])
        }
        if levels:  # Of several, the largest carries the level, and the others rest at zero.
            column = max(levels, key=lambda column: abs(point.x[column] / levels[column]))
            edges = [dict.fromkeys(shift, side) | {column: levels[column]} for side in (1.0, -1.0)]
    # A multiplier is weighed by those of its row's entries that are in the units of f.
    z = np.abs(point.multipliers) * problem.times(free * 1.0, of_sizes=True)
    binds = (z > NO_MULTIPLIER * z.max()) | ((z == 0) & (point.multipliers != 0))
    binds[: problem.cones.zero] = binds[problem.cones.linear :] = True
    free[problem.P.row] = False
    moved = point
    if (
        problem.outputs > 1
        and not _rates(problem, np.isin(np.arange(len(free)), problem.intercept) * 1.0).any()
    ):
        moved = replace(point, x=point.x + _between_classes(problem, point, binds, free, job))
    lines = [found for move in edges if (found := _line(problem, binds, free, move))]
    ranges = [line.ends(moved, job) for line in lines]
    endless = [side for ends in ranges for side, end in enumerate(ends) if end is None]
    for line in lines:
        ends = [end for side, end in enumerate(line.ends(moved, job)) if side not in endless]
        if changes := [end for end in ends if end is not None]:
            moved = replace(moved, x=moved.x + np.mean(changes, axis=0).sum(axis=0))
    if along := _line(problem, binds, free, shift):
        moved = replace(moved, x=moved.x + along.to_middle(moved, job))
    if moved is point:
        return point
    lower, upper = (bounds.value for bounds in problem.about(point.origin).bounds)
    moved = replace(moved, x=np.clip(moved.x, lower, upper))  # A move may be rounded past a bound.
    # The move leaves w as it was, so only the rows and the objective are judged here.
    return moved if examine(problem, moved).objective_error <= ACCEPTABLE else point


@dataclass(frozen=True, eq=False)
class _Line:
    """A direction that keeps the objective, and the ``loose`` variables that can give way to it."""

    problem: Standard
    binds: Array
    direction: Array
    loose: Array

    def ends(self, point: Proposal, job: Job) -> list[Array | None]:
        """The furthest changes backwards and forwards, each as a coarse part and a fine one."""
        return [self._end(point, side, np.inf, job) for side in (-1, 1)]

    def to_middle(self, point: Proposal, job: Job) -> Array:
        """The change to the middle, or if there is none, towards an intercept of zero."""
        low, high = self.ends(point, job)
        if low is not None and high is not None:
            return (low + high).sum(axis=0) / 2
        distance = -point.values[self.problem.intercept].mean()
        end = self._end(point, 1 if distance > 0 else -1, abs(distance), job)
        return 0 * point.x if end is None else end.sum(axis=0)

    def _end(self, point: Proposal, side: int, most: float, job: Job) -> Array | None:
        """The furthest change to one side that goes at most so far, or None if there is no end."""
        problem, direction, A = self.problem, side * self.direction, self.problem.A
        rates = _rates(problem, direction)
        if self.loose[A.col[rates[A.row] != 0]].any():
            return self._by_search(point, direction, most, job)
        limiting = np.flatnonzero(rates > 0)
        coarse = problem.about(point.origin).b[limiting] / rates[limiting]
        step = _least(coarse, -problem.times(point.x)[limiting] / rates[limiting])
        step = step if step.sum() <= most else np.array([most, 0.0])
        return np.outer(step, direction) if np.isfinite(step[0]) else None

    def _by_search(self, point: Proposal, direction: Array, most: float, job: Job) -> Array | None:
        """The same where loose variables take part, by a linear program."""
        problem, loose = self.problem, np.flatnonzero(self.loose)
        room, rates = _room(problem, point, self.binds), _rates(problem, direction)
        unit = np.median(room[rates != 0] / np.abs(rates[rates != 0])) or 1.0
        matrix = sp.hstack([rates[:, None], problem.A.tocsc()[:, loose]], "csr")
        rows = [LinearRows(matrix, room / unit, np.where(self.binds, 0, -np.inf))]
        reach = np.r_[most / unit, np.full(len(loose), np.inf)]
        if (end := _end(-np.eye(1, len(reach))[0], rows, reach, job)) is None:
            return None
        change = end[0] * direction
        change[loose] = end[1:]
        return np.outer([0, unit], change)


def _line(problem: Standard, binds: Array, free: Array, move: dict[int, float]) -> _Line | None:
    """This move with the changes that the binding rows force, unless they forbid it."""
    A, direction, loose = problem.A, np.zeros(len(free)), free.copy()
    direction[list(move)], loose[list(move)] = list(move.values()), False
    while True:
        entries = np.flatnonzero(loose[A.col] & binds[A.row])
        unknowns, rates = (
            np.bincount(A.row[entries], minlength=len(binds)),
            _rates(problem, direction),
        )
        if rates[binds & (unknowns == 0)].any():
            return None
        if not (forced := entries[unknowns[A.row[entries]] == 1]).size:
            return _Line(problem, binds, direction, loose)
        direction[A.col[forced]], loose[A.col[forced]] = (
            -rates[A.row[forced]] / A.data[forced],
            False,
        )


def _rates(problem: Standard, direction: Array) -> Array:
    """How fast each row changes along a direction."""
    return snapped(
        problem.times(direction), ALIKE * problem.times(np.abs(direction), of_sizes=True)
    )


def _least(coarse: Array, fine: Array) -> Array:
    """The least of coarse + fine, as those two parts, since the sum could lose the fine one."""
    if not coarse.size:
        return np.array([np.inf, 0.0])
    near = coarse[np.argmin(coarse + fine)]
    return np.array([near, np.min(coarse - near + fine)])


def _end(cost: Array, rows: list[LinearRows], reach: Array, job: Job) -> Array | None:
    """The change within ±``reach`` that has the least cost, or None if that falls without end."""
    try:
        end = minimise(cost, rows, (-reach, reach), np.arange(0), 0, job.by_default())
    except OutOfTime:
        raise
    except NotCertified:
        return None
    return np.zeros(len(cost)) if end is None else end.x


def _room(problem: Standard, point: Proposal, binds: Array) -> Array:
    """How far each row may move before it is violated. One that binds must stay as it is."""
    return np.maximum(problem.about(point.origin).b - problem.times(point.x), 0) * ~binds


def _between_classes(
    problem: Standard, point: Proposal, binds: Array, free: Array, job: Job
) -> Array:
    """The change to the middle of the optimal intercepts, where only their differences matter.

    With each class's intercept held in turn, the others have a lowest and a highest optimum. The
    middle is the mean of all those, which for two classes is the middle of the interval.
    """
    columns, change = np.flatnonzero(free), np.zeros(len(free))
    matrix, is_intercept = problem.A.tocsc()[:, columns], np.isin(columns, problem.intercept)
    rows = [LinearRows(matrix, _room(problem, point, binds), np.where(binds, 0, -np.inf))]
    ends = []
    for held in problem.intercept:
        reach = np.where(columns == held, 0, np.inf)
        for cost in is_intercept * 1.0, is_intercept * -1.0:
            if (end := _end(cost, rows, reach, job)) is None:
                return change
            ends.append(end)
        if not np.any(ends):  # They are unique.
            return change
    change[columns] = np.mean(ends, axis=0)
    return change
