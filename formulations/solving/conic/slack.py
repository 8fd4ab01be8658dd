"""Slack that a solver cannot see, because its price is tiny or its size is huge.

A solver works to a share of the largest numbers in a problem. Both kinds of slack follow from the
other variables by arithmetic, so the huge is put in before the solver runs, and the tiny after.
"""

from dataclasses import replace

import numpy as np

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.derive.standard import Standard
from formulations.solving.conic.conditioning import FAR_SLACK, Conditioned, Frame

# A price below this share of the largest may be lost in a solver's tolerance.
FAINT = 1e-4
# A shortfall is passed on through at most this many variables. pos(|y - f| - t) has two.
NESTING = 4


def with_far_slack(problem: Standard, frame: Frame) -> Frame:
    """The frame with an origin at which slack has taken up each far shortfall, if it can.

    Such a shortfall comes of a wild target. About the new origin its row has ordinary numbers, and
    what is far away is the slack's own bound, which does not bind. If no slack can take it up, as
    under least squares, f must follow the target, and the frame's sizes are raised instead.
    """
    sizes, cones, A = Conditioned(problem, frame).row_sizes, problem.cones, problem.A
    is_slack = (problem.curvature == 0) & (problem.c >= 0)
    is_slack[problem.slope] = is_slack[problem.intercept] = is_slack[problem.discrete] = False
    origin = frame.origin
    for depth in range(NESTING + 1):
        room = problem.about(origin).b
        shortfall = np.where(np.arange(len(room)) < cones.zero, np.abs(room), -room) / sizes
        shortfall[cones.linear :] = 0
        if not (is_far := shortfall > FAR_SLACK).any():
            return replace(frame, origin=origin, pulls_in=True) if depth else frame
        # Slack rises, and a row takes the variable that is in the fewest other rows.
        entries = np.flatnonzero(is_far[A.row] & is_slack[A.col] & (room[A.row] * A.data > 0))
        entries = entries[np.argsort(problem.column_counts[A.col[entries]], kind="stable")]
        entries = entries[np.unique(A.row[entries], return_index=True)[1]]
        rise = np.zeros(len(problem.c))
        np.maximum.at(rise, A.col[entries], room[A.row[entries]] / A.data[entries])
        origin, is_slack = rise if origin is None else origin + rise, is_slack & (rise == 0)
    return replace(frame, scale=frame.scale * shortfall.max())


def faintness(problem: Standard) -> tuple[Array, Array]:
    """Each variable's price or curvature if that is faint, and otherwise 1; and each row's least.

    They are the sizes of the terms of a variable's gradient, and of a row's multiplier.
    """
    prices, rows = np.maximum(np.abs(problem.c), problem.curvature), np.ones(len(problem.b))
    is_faint = (prices > 0) & (prices < FAINT * np.abs(problem.c).max(initial=0))
    is_faint[problem.slope] = is_faint[problem.intercept] = False
    columns, A = np.where(is_faint, np.minimum(prices, 1), 1.0), problem.A
    entries = np.flatnonzero(is_faint[A.col])
    np.minimum.at(rows, A.row[entries], columns[A.col[entries]])
    return columns, rows


def with_faint_slack(problem: Standard, point: Proposal) -> Proposal:
    """The point with each slack of a faint price at its least, and that price paid exactly.

    The rows that a solver found to bind pay it in proportion. If it found none, the tightest does.
    """
    A, c, cones = problem.A, problem.c, problem.cones
    is_faint = (c > 0) & (c < FAINT * np.abs(c).max(initial=0))
    if not is_faint.any():
        return point
    is_faint[problem.P.row] = is_faint[problem.slope] = is_faint[problem.intercept] = False
    is_floor = is_faint[A.col] & (A.data < 0)
    is_simple = np.bincount(A.row, is_floor, len(problem.b)) <= 1
    is_faint[A.col[is_floor & ~is_simple[A.row]]] = False
    is_faint[A.col[(A.row < cones.zero) | (A.row >= cones.linear)]] = False
    entries = np.flatnonzero(is_floor & is_faint[A.col])
    rows, columns, push = A.row[entries], A.col[entries], -A.data[entries]

    room, fall = (problem.b - problem.times(point.x))[rows] / push, np.full(len(c), np.inf)
    np.minimum.at(fall, columns, room)
    room -= fall[columns]
    x, z = point.x - np.where(fall < np.inf, fall, 0), point.z.copy()
    paid = push * z[rows] * (z[rows] > room * push)
    paid = np.where(_totals(columns, paid) > 0, paid, room == 0)
    z[rows] = 0
    price = np.maximum(c + problem.adjoint(z), 0)  # A budget adds to it.
    z[rows] = price[columns] / push * (paid / _totals(columns, paid))
    return replace(point, x=x, z=z)


def _totals(keys: Array, values: Array) -> Array:
    """For each value, the sum of all that have its key."""
    return np.bincount(keys, values)[keys]
