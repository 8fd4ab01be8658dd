"""Filling in what a fast method leaves out: the slack, and the multipliers of bounds."""

from dataclasses import replace

import numpy as np

from formulations.certificate.bound import with_scores
from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.derive.hinges import Hinges
from formulations.derive.standard import ROUNDING, snapped

# A shortfall below this share of f's variation, or of the margin, is error and not slack.
NO_SLACK = 1e-9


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
    shortfall = coarse + fine
    reach = min(float(np.ptp(x[: hinges.n])), np.abs(hinges.level).max() or np.inf)
    is_short = shortfall > NO_SLACK * reach
    soft = slice(None) if hinges.is_soft.all() else hinges.is_soft
    columns, stretch = hinges.slack[soft], hinges.stretch[soft]
    if origin is None:
        x += hinges.rest
        x[columns] += stretch * (shortfall * is_short)[soft]
    else:
        origin = origin + hinges.rest
        origin[columns] += stretch * (coarse * is_short)[soft]
        x[columns] = stretch * (fine * is_short)[soft]
    point = replace(point, x=x, origin=origin)

    values, z, held = point.values, point.z.copy(), None if point.held is None else point.held.copy()
    parts = [(z, problem.P @ values + (problem.c if held is None else 0))]
    parts += [] if held is None else [(held, problem.c)]
    for multipliers, gradient in parts:
        gradient = gradient + problem.adjoint(multipliers)
        for bounds in problem.bounds:
            at_bound = values == bounds.value
            at_bound[: problem.scores] = at_bound[problem.slope] = False
            at = np.flatnonzero(at_bound)
            multipliers[bounds.row[at]] -= gradient[at] / bounds.coefficient[at]
            gradient[at] = 0
    return replace(point, z=z, held=held)
