"""Filling in what a fast method leaves out: the slack, and the multipliers of bounds."""

from dataclasses import replace

import numpy as np

from formulations.certificate.bound import with_scores
from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.derive.hinges import Hinges
from formulations.derive.standard import ROUNDING, snapped

# A shortfall below this share of the margin is error and not slack.
NO_SLACK = 1e-9
# A multiplier within this share of its cap is at the cap.
UNPAID = 1e-6


def shortfalls(hinges: Hinges, point: Proposal) -> tuple[Array, Array]:
    """Each hinge's shortfall at the proposal's origin, and what the rest of the point adds."""
    if point.origin is None:
        return hinges.level, hinges.movement(point.x)
    coarse = hinges.level + hinges.pushes @ point.origin[hinges.shared]
    return snapped(coarse, ROUNDING * np.abs(hinges.level)), hinges.movement(point.x)


def completed(hinges: Hinges, point: Proposal) -> Proposal:
    """The proposal with the least slack, and with multipliers for each variable at a bound."""
    problem = hinges.problem
    point = with_scores(problem, point)
    x, origin, (coarse, fine) = point.x, point.origin, shortfalls(hinges, point)
    z, held = point.z.copy(), None if point.held is None else point.held.copy()
    curving = problem.P @ point.values
    parts = [(z, curving + problem.c)] if held is None else [(z, curving), (held, problem.c)]
    parts = [(multipliers, start + problem.adjoint(multipliers)) for multipliers, start in parts]

    # A hinge has slack only if its multiplier pays the slack's whole price. Any other shortfall is
    # the method's error, and is left for the certificate to see.
    unpaid = sum(gradient for _, gradient in parts)[hinges.slack] * hinges.stretch
    is_paid = unpaid <= UNPAID * point.multipliers[hinges.row] * hinges.scale
    is_short = is_paid & (coarse + fine > 0)
    soft = slice(None) if hinges.is_soft.all() else hinges.is_soft
    columns, stretch = hinges.slack[soft], hinges.stretch[soft]
    if origin is None:
        x += hinges.rest
        x[columns] += stretch * ((coarse + fine) * is_short)[soft]
    else:
        origin = origin + hinges.rest
        origin[columns] += stretch * (coarse * is_short)[soft]
        x[columns] = stretch * (fine * is_short)[soft]
    point = replace(point, x=x, origin=origin, z=z, held=held)

    for bounds in problem.bounds:
        at_bound = point.values == bounds.value
        at_bound[: problem.scores] = at_bound[problem.slope] = False
        at = np.flatnonzero(at_bound)
        for multipliers, gradient in parts:
            multipliers[bounds.row[at]] -= gradient[at] / bounds.coefficient[at]
            gradient[at] = 0
    return point
