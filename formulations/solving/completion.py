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
PAID = 1e-12


def shortfalls(hinges: Hinges, point: Proposal) -> tuple[Array, Array]:
    """Each hinge's shortfall at the proposal's origin, and what the rest of the point adds."""
    if point.origin is None:
        return hinges.level, hinges.movement(point.x)
    coarse = hinges.level + np.dot(hinges.pushes, point.origin[hinges.shared])
    return snapped(coarse, ROUNDING * np.abs(hinges.level)), hinges.movement(point.x)


def completed(hinges: Hinges, point: Proposal) -> Proposal:
    """The proposal with the least slack, and with multipliers for each variable at a bound."""
    problem = hinges.problem
    point = with_scores(problem, point)
    x, origin, (coarse, fine) = point.x.copy(), point.origin, shortfalls(hinges, point)
    z, held = point.z.copy(), None if point.held is None else point.held.copy()
    curving = problem.curving(point.values)
    parts = [(z, curving + problem.c)] if held is None else [(z, curving), (held, problem.c)]
    parts = [(multipliers, start + problem.adjoint(multipliers)) for multipliers, start in parts]

    # Where a multiplier leaves part of the slack's price unpaid, the slack's bound pays it, and a
    # tiny shortfall is the method's error. That is left for the certificate to see.
    soft = slice(None) if hinges.is_soft.all() else hinges.is_soft
    columns, stretch = hinges.slack[soft], hinges.stretch[soft]
    unpaid = sum(gradient[columns] for _, gradient in parts) * stretch
    is_unpaid = unpaid > PAID * (point.multipliers[hinges.row] * hinges.scale)[soft]
    shortfall = (coarse + fine)[soft]
    stretch = stretch * (shortfall > is_unpaid * (NO_SLACK * np.abs(hinges.level).max()))
    if origin is None:
        x += hinges.rest
        x[columns] += stretch * shortfall
    else:
        origin = origin + hinges.rest
        origin[columns] += stretch * coarse[soft]
        x[columns] = stretch * fine[soft]
    point = replace(point, x=x, origin=origin, z=z, held=held)

    values = point.values.copy()
    resting = columns[np.flatnonzero(is_unpaid)]
    values[resting] = hinges.rest[resting]
    values[: problem.scores] = values[problem.slope] = np.nan
    for bounds in problem.bounds:
        at = np.flatnonzero(values == bounds.value)
        for multipliers, gradient in parts:
            multipliers[bounds.row[at]] -= gradient[at] / bounds.coefficient[at]
            gradient[at] = 0
    return point
