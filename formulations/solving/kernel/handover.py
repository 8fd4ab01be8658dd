"""Letting a solver that the user has named find the coefficients that are in doubt."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.core.limits import Job, require_room
from formulations.derive.box import BoxDual, Point
from formulations.derive.cones import Cones
from formulations.derive.standard import Standard
from formulations.kernels.features import pivoted_cholesky
from formulations.solving.conic import polish
from formulations.solving.conic.attempts import Units
from formulations.solving.conic.conditioning import Frame
from formulations.solving.conic.whole import solve_explicit
from formulations.solving.kernel.decomposition import refine
from formulations.solving.kernel.matrix import Matrices

# The solver gets the free coefficients, and this many of those nearest to being so.
NEIGHBOURS = 50
# A coefficient of the solver's is at a bound if it is within this share of its size from it.
AT_BOUND = 1e-10


def on_working_set(K: Matrices, whole: BoxDual, at: Point, job: Job) -> tuple[Point, str]:
    """The optimum by the job's solver, and what found it. Coefficients clear of the margin stay."""
    is_free, is_live = whole.is_free(at.a)[0], (whole.lower < whole.upper)[0]
    distance = np.where(is_free, -1, np.where(is_live, np.abs(whole.gradient(at)[0]), np.inf))
    rows = np.argsort(distance)[: min(is_free.sum() + NEIGHBOURS, is_live.sum())]
    require_room(len(rows) ** 2, f"The working set of {len(rows):,} rows")
    dual, a = whole.among(rows[None], at.a).taken(0), at.a[0].copy()
    a[rows] = 0
    residual = dual.target - K.product(dual.point, whole.point[0], a)

    # The variables are the coefficients, and then each shared variable that has a square.
    L, squared = pivoted_cholesky(K.block(dual.point, dual.point))[0], dual.curvature > 0
    blocks = L @ L.T + np.diag(dual.softness), np.diag(dual.curvature[squared])
    P = sp.block_diag([sp.coo_array(block) for block in blocks], "coo")
    ends, unit = np.r_[dual.upper, -dual.lower], sp.eye_array(len(rows), P.shape[0], format="csr")
    box = sp.vstack([unit, -unit], "csr")[np.isfinite(ends)]
    A = sp.vstack(
        [sp.csr_array(np.c_[dual.pushes, -np.diag(dual.curvature)[:, squared]]), box], "coo"
    )
    b, c = np.r_[dual.total, ends[np.isfinite(ends)]], np.r_[-residual, np.zeros(squared.sum())]
    problem = Standard(P, c, A, b, Cones(len(dual.total), box.shape[0]))
    sizes = np.minimum(dual.upper - dual.lower, np.abs(at.a).max() or 1)
    units = Units(Frame(np.r_[sizes, np.full(squared.sum(), np.nan)]), np.arange(len(rows)))
    found = solve_explicit(problem, units, replace(job, observations=len(rows)))
    a[rows] = dual.clip(found.values[: len(rows)])
    for end in dual.lower, dual.upper:
        a[rows] = np.where(np.abs(a[rows] - end) <= AT_BOUND * sizes, end, a[rows])
    scores = K.remembered_times(np.bincount(whole.point[0], a, len(K.diagonal)))[whole.point]
    at = Point(a[None], found.multipliers[None, : len(dual.total)], scores)
    # A solver can end with a tiny gap, yet just short of the bounds that hold only weakly.
    with job.traced(polish.NAME, len(rows), len(b)) as step:
        at = refine(K, whole, job, at)
        step.error = max(float(whole.violations(at).max()), 0.0)
    return at, found.method
