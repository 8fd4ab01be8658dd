"""One intercept where many are optimal, so that the choice is not left to a solver."""

from dataclasses import replace

import numpy as np

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.derive.cones import Cones
from formulations.derive.forms import Forms
from formulations.derive.hinges import ALIKE
from formulations.derive.standard import Standard, sparse
from formulations.solving.conic.polish import stationary

# A multiplier below this share of the largest may be a solver's stand-in for zero.
NO_MULTIPLIER = 1e-8


def with_middle_intercept(forms: Forms, point: Proposal) -> Proposal:
    """The point with its intercept at the middle of the optimal interval, as libsvm has it.

    If the interval has no end, the intercept is the optimal one nearest to zero. Where the level of
    the margin is a variable too, each class's edge of the margin goes to its own middle.
    """
    problem, hinges = forms.problem, forms.hinges
    if not problem.intercept.size or problem.curvature[problem.intercept].any():
        return point
    z = point.multipliers
    binds = np.abs(z) > NO_MULTIPLIER * np.abs(z).max()
    binds[: problem.cones.zero] = binds[problem.cones.linear :] = True
    moves = [dict.fromkeys(problem.intercept, 1.0)]
    if hinges is not None and hinges.intercept is not None:
        rests = np.maximum(*(bounds.row[hinges.slack] for bounds in problem.bounds))
        pinned = binds[hinges.row] & (~hinges.is_soft | binds[rests] | hinges.is_squared)
        signs = hinges.sign[pinned]
        if signs.size and (len(hinges.shared) == 1 or np.ptp(signs)):
            return point
        for column, pushes in zip(hinges.shared, hinges.pushes.T, strict=True):
            if problem.c[column] and np.ptp(pushes) <= ALIKE * abs(pushes[0]):
                moves = [moves[0] | {column: side / pushes[0]} for side in (1, -1)] + moves
                break
    for move in moves:
        if (direction := _direction(problem, binds, move)) is not None:
            point = replace(point, x=point.x + _step(problem, point, direction, binds) * direction)
    return point


def _direction(problem: Standard, binds: Array, move: dict[int, float]) -> Array | None:
    """A change that includes this move and leaves the slope, the squares and the binding rows."""
    direction = np.zeros(len(problem.c))
    direction[list(move)] = list(move.values())
    free = direction == 0
    free[: problem.scores] = free[problem.slope] = free[problem.P.row] = False
    free[problem.discrete] = False
    A, wanted = problem.A, -problem.times(direction)
    entries = free[A.col] & binds[A.row]
    adjustable = np.bincount(A.row[entries], minlength=len(binds)) > 0
    size = problem.times(np.abs(direction), of_sizes=True)
    if (np.abs(wanted) > ALIKE * size)[binds & ~adjustable].any():
        return None
    largest = np.full(len(binds), np.finfo(float).tiny)
    np.maximum.at(largest, A.row[entries], np.abs(A.data[entries]))
    rows = sparse(A.data[entries] / largest[A.row[entries]], A.row[entries], A.col[entries], A.shape)
    b = np.where(adjustable, wanted, 0) / largest
    least = Standard(problem.P, problem.c, rows, b, Cones(len(b))).minimising(None, np.arange(len(free)))
    direction += stationary(least, adjustable, 0 * direction, 0 * b)[0]
    size = problem.times(np.abs(direction), of_sizes=True)
    return None if (np.abs(problem.times(direction)) > ALIKE * size)[binds].any() else direction


def _step(problem: Standard, point: Proposal, direction: Array, binds: Array) -> float:
    """How far to go along a direction in which the objective stays the same."""
    rates = problem.times(direction)
    limiting = ~binds & (np.abs(rates) > ALIKE * problem.times(np.abs(direction), of_sizes=True))
    slack = problem.about(point.origin).b - problem.times(point.x)
    ends = np.maximum(slack[limiting], 0) / rates[limiting]
    low = ends[rates[limiting] < 0].max(initial=-np.inf)
    high = ends[rates[limiting] > 0].min(initial=np.inf)
    if np.isfinite(high - low):
        return float(low + high) / 2
    return float(np.clip(-point.values[problem.intercept].mean(), low, high))
