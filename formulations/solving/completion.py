"""Filling in what a fast method leaves out: the slack, and the multipliers of bounds."""

from dataclasses import replace

import numpy as np

from formulations.certificate.bound import with_scores
from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.derive.hinges import Hinges
from formulations.derive.pieces import Pieces
from formulations.derive.standard import ROUNDING, Standard, snapped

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
    gradients = _gradients(problem, point)

    # Where a multiplier leaves part of the slack's price unpaid, the slack's bound pays it, and a
    # tiny shortfall is the method's error. That is left for the certificate to see.
    soft = slice(None) if hinges.is_soft.all() else hinges.is_soft
    columns, stretch = hinges.slack[soft], hinges.stretch[soft]
    unpaid = sum(gradient[columns] for gradient in gradients) * stretch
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
    point = replace(point, x=x, origin=origin)

    values = point.values.copy()
    resting = columns[np.flatnonzero(is_unpaid)]
    values[resting] = hinges.rest[resting]
    return with_bound_multipliers(problem, point, values, gradients)


def _gradients(problem: Standard, point: Proposal) -> list[Array]:
    """The gradient of the Lagrangian, in one part for each part of the multipliers."""
    curving = problem.curving(point.values) + problem.adjoint(point.z)
    if point.held is None:
        return [curving + problem.c]
    return [curving, problem.c + problem.adjoint(point.held)]


def with_bound_multipliers(
    problem: Standard, point: Proposal, values: Array, gradients: list[Array] | None = None
) -> Proposal:
    """The proposal, with each bound that ``values`` lie at paying what its variable still owes."""
    z, held = point.z.copy(), None if point.held is None else point.held.copy()
    parts = [
        *zip(
            [z] if held is None else [z, held], gradients or _gradients(problem, point), strict=True
        )
    ]
    values = values.copy()
    values[: problem.scores] = values[problem.slope] = np.nan
    for bounds in problem.bounds:
        at = np.flatnonzero(values == bounds.value)
        for multipliers, gradient in parts:
            multipliers[bounds.row[at]] -= gradient[at] / bounds.coefficient[at]
            gradient[at] = 0
    return replace(point, z=z, held=held)


def with_private(pieces: Pieces, point: Proposal, c: Array) -> Proposal:
    """The proposal with the pieces' own variables where the multipliers and the rows put them.

    ``c`` holds the costs, with the price of any total in them.
    """
    assert point.origin is not None
    problem, x, origin, z = pieces.problem, point.x.copy(), point.origin.copy(), point.z.copy()
    (piece, column, push), (rest, side) = pieces.private, pieces.resting(c)
    row, curvature = pieces.row[piece], problem.curvature[column]
    gradient, origin[column] = (c + problem.adjoint(z))[column], rest
    lower, upper = (bounds.value[column] for bounds in problem.bounds)
    if (is_squared := curvature > 0).any():
        values = np.clip(-gradient / np.where(is_squared, curvature, 1), lower, upper)
        x[column[is_squared]] = (values - rest)[is_squared]

    # A variable whose cost its row has paid takes up what the row is exceeded by. Any other excess
    # is the method's error, which is left for the certificate to see.
    coarse = snapped(problem.times(origin) - problem.b, ROUNDING * np.abs(problem.b))[row] / -push
    fine = problem.times(x)[row] / -push
    is_moved = (side * gradient <= PAID * np.abs(c[column])) & (side * (coarse + fine) > 0)
    is_moved = (is_moved | (side == 0)) & ~is_squared
    is_moved &= (side * push <= 0) | pieces.is_equation[piece]
    # Of several variables that cost nothing, one will do.
    if np.bincount(piece, is_moved).max(initial=0) > 1:
        able = np.flatnonzero(is_moved)
        is_moved[np.delete(able, np.unique(piece[able], return_index=True)[1])] = False
    origin[column[is_moved]] += coarse[is_moved]
    x[column[is_moved]] = fine[is_moved]
    if is_squared.any():  # A square can take up that error too, and it costs next to nothing.
        is_open = np.bincount(piece, is_moved, len(pieces.row))[piece] == 0
        is_open &= is_squared & (z[row] != 0) & ((side == 0) | (x[column] != 0))
        moved = np.clip(rest + x[column] + coarse + fine, lower, upper) - rest
        x[column[is_open]] = moved[is_open]
    if (weights := pieces.mirrored).any():  # The two rows pay together what a bound would have.
        both = np.flatnonzero(weights)
        total = np.bincount(column, weights * push)[column[both]]
        z[row[both]] -= (weights * gradient)[both] / total
    return replace(point, x=x, origin=origin, z=z)
