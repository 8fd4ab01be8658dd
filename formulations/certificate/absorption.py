"""What rounding in the slope's gradient can hide, once the loss is counted as holding w too.

½κ‖w‖² alone prices an error r in that gradient at ‖r‖²/2κ, which is far too much for large columns.
The multipliers that are inside their intervals can move to cancel r. The bound then loses only
½rᵀH⁻¹r, where H is the curvature of the whole objective, with that of those observations' losses.
"""

import numpy as np

from formulations.certificate.pinning import CLEAR
from formulations.certificate.results import Proposal
from formulations.core.inputs import Array, dense
from formulations.core.limits import MAX_ENTRIES
from formulations.derive.forms import Forms
from formulations.kernels.spaces import Columns

# H is trusted if, with a unit diagonal, it has no eigenvalue below this.
DEFINITE = 1e-10


def absorbed(forms: Forms, proposal: Proposal, rounding: Array) -> float:
    """The most that errors of these sizes can cost, or infinity if the loss does not tell."""
    problem, pieces, space = forms.problem, forms.pieces, proposal.space
    if not (pieces and isinstance(space, Columns)) or pieces.totals.size:
        return np.inf
    piece, lower, upper, _, softness = pieces.losses(problem.c)
    z = proposal.multipliers[pieces.row[piece]]
    is_inside = np.minimum(z - lower, upper - z) > CLEAR * np.abs(z).max()
    is_inside &= (pieces.point[piece] < forms.data.n) & (np.bincount(piece)[piece] == 1)
    if not space.width <= np.count_nonzero(is_inside) <= MAX_ENTRIES / space.width:
        return np.inf

    # A row at a corner holds f only to rounding, so it counts as a very steep square.
    piece, factor = piece[is_inside], pieces.factor[piece[is_inside]]
    least = np.ptp(proposal.x[: forms.data.n]) * factor**2 / (np.abs(z[is_inside]) @ np.abs(factor))
    table = np.c_[dense(space.X[pieces.point[piece]]) * factor[:, None], pieces.pushes[:, piece].T]
    table /= np.sqrt(softness[is_inside] + least)[:, None]
    own = np.r_[np.full(space.width, problem.ridge), problem.curvature[pieces.shared]]
    H = table.T @ table + np.diag(own)
    units = np.sqrt(H.diagonal())
    H = H / np.outer(units, units)
    if not (np.isfinite(H).all() and np.linalg.eigvalsh(H)[0] > DEFINITE):
        return np.inf
    reach = np.sqrt(np.linalg.inv(H).diagonal()) / units
    return float(rounding @ reach[: space.width]) ** 2 / 2
