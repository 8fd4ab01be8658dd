"""A linear problem on rotated columns: fewer if it is wide, and never collinear."""

from copy import copy
from dataclasses import replace

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from formulations.certificate.results import Proposal
from formulations.core.limits import Job, require_room
from formulations.derive.forms import Forms
from formulations.kernels.spaces import Columns, column_units
from formulations.solving.conic.whole import solve_whole


def can_rotate(forms: Forms, space: Columns) -> bool:
    return forms.problem.is_isotropic and not sp.issparse(space.X)


def solve_rotated(forms: Forms, space: Columns, job: Job) -> Proposal:
    """With Xᵀ = QR and w = Qv, the problem in v has the columns of Rᵀ, and the same optimum.

    Sorting the columns by size and pivoting keeps the small ones accurate beside the large, which
    the kernel matrix XXᵀ does not.
    """
    n, problem = space.X.shape[0], forms.problem
    require_room(n * min(n, space.width), "The rotated program")
    # The centre is a row like the others only where the problem reads its score.
    centre = slice(problem.scores - problem.outputs, problem.scores)
    is_read = problem.column_counts[centre].any() or problem.c[centre].any()
    rows = np.vstack([space.X, space.others[:-1], space.others[-1] * is_read])
    order = np.argsort(-np.abs(rows).max(axis=0))
    Q, R, pivots = scipy.linalg.qr(rows[:, order].T, mode="economic", pivoting=True)
    rotated = copy(space)
    rotated.X, rotated.others = np.split(R.T[np.argsort(pivots)], [n])
    centres, spreads = column_units(rotated.X, forms.data.weights)
    rotated.spread = spreads + np.abs(centres)
    point = solve_whole(forms, rotated, job)
    return replace(point, space=space, slope=(Q @ point.slope)[np.argsort(order)])
