"""One intercept where many are optimal, so that the choice is not left to a solver."""

from dataclasses import replace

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
    the margin is a variable too, each class's edge of the margin goes to its own middle, or to
    its one end.
    ``position`` says where the variables of the ``hinges`` are in this problem.
    """
    if not problem.intercept.size or problem.curvature[problem.intercept].any():
        return point
    free = np.ones(len(problem.c), bool)
    free[problem.slope] = free[problem.discrete] = False
    moves = [dict.fromkeys(problem.intercept.tolist(), 1.0)]
    if hinges is not None and len(hinges.shared) > 1:
        free[position[hinges.shared]] = False
        for column, pushes in zip(position[hinges.shared], hinges.pushes.T, strict=True):
            if problem.c[column] and np.ptp(pushes) <= ALIKE * abs(pushes[0]):
                moves = [moves[0] | {column: side / pushes[0]} for side in (1, -1)] + moves
                break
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
    for move in moves:
        if (found := _direction(problem, binds, free, move)) is None:
            continue
        (direction, loose), A = found, problem.A
        is_edge = len(move) > len(problem.intercept)
        if loose[A.col[_rates(problem, direction)[A.row] != 0]].any():
            change = _by_search(problem, moved, direction, binds, loose, is_edge, job)
        else:
            change = _step(problem, moved, direction, is_edge) * direction
        moved = replace(moved, x=moved.x + change)
    if moved is point:
        return point
    lower, upper = (bounds.value for bounds in problem.about(point.origin).bounds)
    moved = replace(moved, x=np.clip(moved.x, lower, upper))  # A move may be rounded past a bound.
    return moved if examine(problem, moved).error <= ACCEPTABLE else point


def _direction(
    problem: Standard, binds: Array, free: Array, move: dict[int, float]
) -> tuple[Array, Array] | None:
    """This move with the changes that the binding rows force, and the variables left undecided."""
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
            return direction, loose
        direction[A.col[forced]], loose[A.col[forced]] = (
            -rates[A.row[forced]] / A.data[forced],
            False,
        )


def _rates(problem: Standard, direction: Array) -> Array:
    """How fast each row changes along a direction."""
    return snapped(
        problem.times(direction), ALIKE * problem.times(np.abs(direction), of_sizes=True)
    )


def _step(problem: Standard, point: Proposal, direction: Array, is_edge: bool) -> float:
    """How far to go along a direction in which the objective stays the same."""
    limiting = np.flatnonzero(rates := _rates(problem, direction))
    rates = rates[limiting]
    coarse = problem.about(point.origin).b[limiting] / rates
    fine = -problem.times(point.x)[limiting] / rates
    low = -_least(-coarse[rates < 0], -fine[rates < 0])
    high = _least(coarse[rates > 0], fine[rates > 0])
    if np.isfinite(high.sum() - low.sum()):
        return float((low + high).sum()) / 2
    if is_edge and (ends := [end.sum() for end in (low, high) if np.isfinite(end.sum())]):
        return float(ends[0])
    return float(np.clip(-point.values[problem.intercept].mean(), low.sum(), high.sum()))


def _least(coarse: Array, fine: Array) -> Array:
    """The least of coarse + fine, as those two parts, since the sum could lose the fine one."""
    if not coarse.size:
        return np.array([np.inf, 0.0])
    near = coarse[np.argmin(coarse + fine)]
    return np.array([near, np.min(coarse - near + fine)])


def _by_search(
    problem: Standard,
    point: Proposal,
    direction: Array,
    binds: Array,
    loose: Array,
    is_edge: bool,
    job: Job,
) -> Array:
    """The change to the middle where ``loose`` variables can give way, by two linear programs."""
    room, rates = _room(problem, point, binds), _rates(problem, direction)
    unit = np.median(room[rates != 0] / np.abs(rates[rates != 0])) or 1.0
    matrix = sp.hstack([rates[:, None], problem.A.tocsc()[:, np.flatnonzero(loose)]], "csr")
    rows = [LinearRows(matrix, room / unit, np.where(binds, 0, -np.inf))]
    step, anywhere = np.eye(1, matrix.shape[1])[0], np.full(matrix.shape[1], np.inf)
    ends = [end for cost in (step, -step) if (end := _end(cost, rows, anywhere, job)) is not None]
    if len(ends) == 2 or (ends and is_edge):
        middle = unit * np.mean(ends, axis=0)
    else:  # Go towards an intercept of zero, as far as the rows allow.
        distance = -point.values[problem.intercept].mean() / unit
        anywhere[0] = abs(distance)
        end = _end(-np.sign(distance) * step, rows, anywhere, job)
        middle = 0 * step if end is None else unit * end
    change = middle[0] * direction
    change[loose] = middle[1:]
    return change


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
