"""Whether the margin holds a slope in the directions where a bound on its length says too little.

A bound on ‖w - w*‖ treats all columns alike. An error within it can still move f, in a column that
is far larger than the rest. And in a column too small to show in f, a rounding error can
decide which of several tied observations the multipliers fall on.
"""

import numpy as np

from formulations.certificate.results import SLOPE_TOLERANCE, Proposal
from formulations.core.inputs import Array, dense
from formulations.derive.hinges import Hinges
from formulations.derive.standard import ROUNDING
from formulations.kernels.spaces import Columns

# An error in the slope matters if it could move f by this share of its variation.
VISIBLE = 1e-3
# A multiplier is clear of zero, and of its cap, if it is further than this share from them.
CLEAR = 1e-6
# Rows pin the slope if their matrix has no singular value below this, in units of its columns.
INDEPENDENT = 1e-7


def is_pinned(hinges: Hinges, proposal: Proposal, distance: float) -> bool:
    """Whether the observations on the margin rule out both of those faults."""
    space, problem = proposal.space, hinges.problem
    if not (isinstance(space, Columns) and problem.is_isotropic and proposal.slope.any()):
        return True
    slope = np.abs(proposal.slope[:, 0])
    effects, length = slope * space.spread, np.linalg.norm(slope)
    level = np.abs(proposal.x[problem.intercept]).sum() + effects.sum()
    z = proposal.multipliers
    alpha = z[hinges.row] * hinges.scale
    # w = Σ αyx/κ has the rounding of that sum too, which can hide within the tolerance on w.
    of_sum = ROUNDING * alpha.sum() * space.spread / problem.ridge
    errors = (distance + ROUNDING) * length + np.minimum(of_sum, SLOPE_TOLERANCE * length)
    loose = errors * space.spread > VISIBLE * effects.max()
    unseen = effects < ROUNDING * level
    is_unseen_large = np.linalg.norm(slope[unseen]) > SLOPE_TOLERANCE * length
    if hinges.is_squared or not (loose.any() or is_unseen_large):
        return True

    bounds = np.maximum(*(side.row[hinges.slack] for side in problem.bounds))
    unpaid = np.where(hinges.is_soft, z[bounds] * np.abs(hinges.stretch), np.inf)
    is_free = (alpha > CLEAR * alpha.max()) & (unpaid > CLEAR * alpha)

    def table(chosen: Array, columns: Array) -> Array:
        rows = dense(space.X[hinges.observation[chosen]][:, columns]) / space.spread[columns]
        return np.column_stack([rows, -hinges.sign[chosen, None] * hinges.pushes[chosen]])

    def rank(matrix: Array) -> int:
        return int(np.linalg.matrix_rank(matrix, INDEPENDENT)) if matrix.size else 0

    if is_unseen_large:
        origin = 0 if proposal.origin is None else hinges.pushes @ proposal.origin[hinges.shared]
        shortfall = hinges.level + origin + hinges.movement(proposal.x)
        tied = np.abs(shortfall) <= CLEAR * effects.max()
        if rank(table(tied, unseen | True)) > rank(table(tied, ~unseen)):
            return False
    held = table(is_free, loose)
    most = held.shape[1] if rank(held) == held.shape[1] else rank(table(is_free | True, loose))
    return not loose.any() or rank(held) == most
