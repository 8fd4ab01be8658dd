"""One intercept where many are optimal, so that the choice is not left to a solver."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.limits import Job, OutOfTime
from formulations.errors import NotCertified
from formulations.solving.conic.highs import LinearRows, minimise
from formulations.derive.cones import Cones
from formulations.derive.forms import Forms
from formulations.derive.hinges import ALIKE
from formulations.derive.standard import Standard, snapped, sparse
from formulations.solving.conic.polish import stationary

# A multiplier below this share of the largest may be a solver's stand-in for zero.
NO_MULTIPLIER = 1e-8


def with_middle_intercept(forms: Forms, point: Proposal, job: Job) -> Proposal:
    """The point with its intercept at the middle of the optimal interval, as libsvm has it.

    If the interval has no end, the intercept is the optimal one nearest to zero. Where the level of
    the margin is a variable too, each class's edge of the margin goes to its own middle.
    """
    problem, hinges = forms.problem, forms.hinges
    if not problem.intercept.size or problem.curvature[problem.intercept].any():
        return point
    free = np.ones(len(problem.c), bool)
    free[problem.slope] = free[problem.discrete] = free[[] if hinges is None else hinges.shared] = False
    # A multiplier is weighed by those of its row's entries that are in the units of f.
    z = np.abs(point.multipliers) * problem.times(free * 1.0, of_sizes=True)
    free[: problem.scores] = free[problem.P.row] = False
    binds = (z > NO_MULTIPLIER * z.max()) | ((z == 0) & (point.multipliers != 0))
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
        if (direction := _direction(problem, binds, free, move)) is None:
            continue
        A, limits = problem.A, ~binds & (_rates(problem, direction) != 0)
        loose = free & (direction == 0)
        loose[A.col[binds[A.row]]] = False
        if loose[A.col[limits[A.row]]].any():
            change = _by_search(problem, point, direction, binds, loose, job)
        else:
            change = _step(problem, point, direction, binds) * direction
        point = replace(point, x=point.x + change)
    return point


def _by_search(
    problem: Standard, point: Proposal, direction: Array, binds: Array, loose: Array, job: Job
) -> Array:
    """The change to the middle where ``loose`` variables can give way, by two linear programs."""
    room = np.maximum(problem.about(point.origin).b - problem.times(point.x), 0)[~binds]
    rates, columns = _rates(problem, direction)[~binds], np.flatnonzero(loose)
    unit = np.median(room[rates != 0] / np.abs(rates[rates != 0])) or 1.0
    matrix = sp.hstack([rates[:, None], problem.A.tocsr()[~binds][:, columns]], "csr")
    cost, anywhere = np.eye(1, matrix.shape[1])[0], np.full(matrix.shape[1], np.inf)
    search = partial(minimise, rows=[LinearRows(matrix, room / unit)], box=(-anywhere, anywhere))
    try:
        ends = [search(side * cost, whole=columns[:0], gap=0, job=job.by_default()) for side in (1, -1)]
    except OutOfTime:
        raise
    except NotCertified:  # The interval has no end.
        return 0 * direction
    middle = unit * sum(end.x for end in ends if end is not None) / 2 + 0 * cost
    change = middle[0] * direction
    change[columns] = middle[1:]
    return change


def _direction(problem: Standard, binds: Array, free: Array, move: dict[int, float]) -> Array | None:
    """This move, with the change in the free variables that leaves the binding rows as they are."""
    direction = np.zeros(len(problem.c))
    direction[list(move)] = list(move.values())
    free = free & (direction == 0)
    A, wanted = problem.A, -problem.times(direction)
    entries = free[A.col] & binds[A.row]
    adjustable = np.bincount(A.row[entries], minlength=len(binds)) > 0
    if _rates(problem, direction)[binds & ~adjustable].any():
        return None
    largest = np.zeros(len(binds))
    np.maximum.at(largest, A.row[entries], np.abs(A.data[entries]))
    rows = sparse(A.data[entries] / largest[A.row[entries]], A.row[entries], A.col[entries], A.shape)
    b = wanted / np.where(adjustable, largest, np.inf)
    least = Standard(problem.P, problem.c, rows, b, Cones(len(b))).minimising(None, np.arange(len(free)))
    direction += stationary(least, adjustable, 0 * direction, 0 * b)[0]
    direction = snapped(direction, ALIKE)
    return None if _rates(problem, direction)[binds].any() else direction


def _rates(problem: Standard, direction: Array) -> Array:
    """How fast each row changes along a direction that moves f by about one."""
    sizes = np.abs(direction)
    sizes[: problem.scores] = 1
    return snapped(problem.times(direction), ALIKE * problem.times(sizes, of_sizes=True))


def _step(problem: Standard, point: Proposal, direction: Array, binds: Array) -> float:
    """How far to go along a direction in which the objective stays the same."""
    limiting = ~binds & ((rates := _rates(problem, direction)) != 0)
    rates = rates[limiting]
    coarse = problem.about(point.origin).b[limiting] / rates
    fine = -problem.times(point.x)[limiting] / rates
    low = -_least(-coarse[rates < 0], -fine[rates < 0])
    high = _least(coarse[rates > 0], fine[rates > 0])
    if np.isfinite(high.sum() - low.sum()):
        return float((low + high).sum()) / 2
    return float(np.clip(-point.values[problem.intercept].mean(), low.sum(), high.sum()))


def _least(coarse: Array, fine: Array) -> Array:
    """The least of coarse + fine, as those two parts, since the sum could lose the fine one."""
    if not coarse.size:
        return np.array([np.inf, 0.0])
    near = coarse[np.argmin(coarse + fine)]
    return np.array([near, np.min(coarse - near + fine)])
