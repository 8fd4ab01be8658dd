"""Whether the convex hulls of two classes meet, which is when no hyperplane separates them."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog, nnls

from formulations.core.inputs import Array
from formulations.core.limits import Job
from formulations.kernels.spaces import Columns

# Two hulls meet if they come this close, in units of each column's spread: rounding error.
TOUCHING = 1e-13
# Hulls are first tested on about this many rows, then on ten times more, and so on.
FIRST_SAMPLE = 2000


def meeting_hulls(space: Columns, live: Array, signs: Array, job: Job) -> Array | None:
    """Some of the rows ``live``, among which the two classes have a weighted mean in common."""
    stride = 10 ** int(np.log10(max(1, len(live) // FIRST_SAMPLE)))
    while stride:
        rows, y, stride = live[::stride], signs[::stride], stride // 10
        signed = sp.csr_array(space.X[rows]).multiply(y[:, None]).multiply(1 / space.spread)
        system = sp.vstack([signed.T, y[None], np.ones((1, len(rows)))], "csc")
        target = np.r_[np.zeros(space.width + 1), 1.0]
        options = {"time_limit": job.remaining()}
        vertex = linprog(np.zeros(len(rows)), A_eq=system, b_eq=target, options=options)
        job.remaining()
        if vertex.status == 0:
            used = np.flatnonzero(vertex.x > 0)
            equations = np.unique(system[:, used].indices)
            shares, distance = nnls(system[:, used][equations].toarray(), target[equations])
            if distance <= TOUCHING:
                return rows[used[shares > 0]]
    return None
