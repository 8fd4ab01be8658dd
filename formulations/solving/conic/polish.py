"""From a solver's nearly optimal point to the exact optimum of a quadratic program."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from formulations.core.inputs import Array
from formulations.numerics.standard import Point, Standard

# The times that the set of active rows may be corrected. This finishes a solver's work, and is
# too few to do it instead.
ROUNDS = 5
# Added to the diagonal so that dependent rows leave the system solvable; refinement undoes it.
REGULARISATION = 1e-13
REFINEMENTS = 4
# In conditioned units, smaller values are rounding error.
NOISE = 1e-14


def polished(problem: Standard, point: Point) -> Iterator[Point]:
    """Solve the optimality conditions with the rows that seem active held as equations.

    Then release rows whose multipliers came out negative, hold those that are violated, and
    yield each point in turn.
    """
    is_equation = np.arange(len(problem.b)) < problem.cones.zero
    x, z = point.x, point.z
    active = is_equation | (z > problem.b - problem.A @ x)
    for _ in range(ROUNDS):
        try:
            x, z = _stationary(problem, active, x, z)
        except RuntimeError:  # The factorisation met an exactly singular matrix.
            return
        slack = problem.b - problem.A @ x
        yield Point(x, slack, z)
        revised = is_equation | np.where(active, z >= 0, slack < -NOISE)
        if (revised == active).all():
            return
        active = revised


def _stationary(problem: Standard, active: Array, x: Array, z: Array) -> tuple[Array, Array]:
    """The solution of Px + c + Aᵀz = 0 and Ax = b on the active rows that is nearest (x, z)."""
    P, A, width = problem.P, problem.A, len(x)
    size, kept = width + int(active.sum()), active[A.row]
    rows, columns, entries = (width - 1 + np.cumsum(active))[A.row[kept]], A.col[kept], A.data[kept]
    diagonal = np.arange(size)
    shift = np.where(diagonal < width, REGULARISATION, -REGULARISATION)
    data = np.concatenate([P.data, entries, entries, shift])
    at = [
        np.concatenate([P.row, rows, columns, diagonal]),
        np.concatenate([P.col, columns, rows, diagonal]),
    ]
    system = sp.csc_array((data, at), shape=(size, size))
    factor = splu(system, diag_pivot_thresh=0.01)
    target, unknowns = np.r_[-problem.c, problem.b[active]], np.r_[x, z[active]]
    for _ in range(REFINEMENTS):
        unknowns = unknowns + factor.solve(target - system @ unknowns + shift * unknowns)
    unknowns = np.where((np.abs(unknowns) > NOISE) & (np.abs(unknowns) < 1e60), unknowns, 0.0)
    z = np.zeros(len(active))
    z[active] = unknowns[width:]
    return unknowns[:width], z
