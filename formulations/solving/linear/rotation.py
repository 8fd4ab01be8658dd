"""An unedited linear program on rotated columns: fewer if it is wide, and never collinear."""

from dataclasses import replace

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from formulations.centring import centred
from formulations.core.limits import Job, require_room
from formulations.numerics.whole import Answer, solve_whole
from formulations.core.rows import Statement


def can_rotate(program: Statement) -> bool:
    return not program.edited and not sp.issparse(program.data.X)


def solve_rotated(program: Statement, job: Job) -> Answer:
    """With Xᵀ = QR and w = Qv, the program in v has the columns of Rᵀ, and the same optimum.

    Sorting the columns by size and pivoting keeps the small ones accurate beside the large, which
    the kernel matrix XXᵀ does not.
    """
    data = program.data
    require_room(data.n * min(data.n, data.p), "The rotated program")
    order = np.argsort(-np.abs(data.X).max(axis=0))
    Q, R, pivots = scipy.linalg.qr(data.X[:, order].T, mode="economic", pivoting=True)
    rotated = program.on_columns(R.T[np.argsort(pivots)])
    small = centred(rotated)
    answer = solve_whole(small, job)
    (v, b), w = small.plane, program.plane[0]
    values = dict(answer.values)
    direction = values.pop(v)
    values[w] = (Q @ direction)[np.argsort(order)]
    values[b] = values[b] - rotated.data.units[0] @ direction
    return replace(answer, values=values)
