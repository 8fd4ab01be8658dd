"""Evidence about a point of a standard problem, computed without regard to any solver's status."""

import sys
from dataclasses import dataclass

import numpy as np

from formulations.inputs import Array
from formulations.numerics.standard import Point, Standard

# A sum is known only to this share of the total size of its terms.
ROUNDING = 4 * np.finfo(float).eps
# Multipliers prove infeasibility if they rule out every x up to this size, in conditioned units.
FARKAS_REACH = 1e9


@dataclass(frozen=True)
class Evidence:
    """``gap`` bounds how far the objective is above the optimum; ``size`` is its scale."""

    infeasibility: float
    gap: float
    size: float

    @property
    def error(self) -> float:
        return max(self.infeasibility, self.gap / max(self.size, sys.float_info.min))


def _product(data: Array, rows: Array, columns: Array, x: Array, length: int) -> list[Array]:
    """A matrix-vector product, and the total size of each entry's terms."""
    terms = data * x[columns]
    return [np.bincount(rows, part, length).astype(float) for part in (terms, np.abs(terms))]


def _beyond_rounding(residual: Array, terms: Array) -> Array:
    return np.maximum(np.abs(residual) - ROUNDING * terms, 0)


def _signed(problem: Standard, z: Array) -> Array:
    """Multipliers with the signs that the inequalities require."""
    z, inequalities = z.copy(), slice(problem.cones.zero, problem.linear_rows)
    z[inequalities] = np.maximum(z[inequalities], 0)
    return z


def examine(problem: Standard, point: Point) -> Evidence:
    """Bound a point's distance from optimality through the Lagrangian.

    With r = Px + c + Aᵀz, the optimum is at least the objective less z·(b - Ax) less, for each
    variable, rⱼ²/2Pⱼⱼ where it has curvature of its own, or else |rⱼ| times its size.
    """
    P, A, x, z = problem.P, problem.A, point.x, _signed(problem, point.z)
    equations, linear = problem.cones.zero, problem.linear_rows
    Ax, row_terms = _product(A.data, A.row, A.col, x, len(z))
    slack = problem.b - Ax
    allowed = np.r_[np.zeros(equations), np.maximum(slack[equations:linear], 0), point.s[linear:]]
    row_terms += np.abs(problem.b)
    excess = _beyond_rounding(slack - allowed, row_terms) / np.maximum(np.abs(problem.b), 1)
    gap = np.abs(z[:linear]) @ _beyond_rounding(slack, row_terms)[:linear]
    gap += abs(z[linear:] @ slack[linear:])

    Px, curvature_terms = _product(P.data, P.row, P.col, x, len(x))
    Az, column_terms = _product(A.data, A.col, A.row, z, len(x))
    r = _beyond_rounding(Px + problem.c + Az, curvature_terms + np.abs(problem.c) + column_terms)
    curvature = np.bincount(P.row, P.data, len(x)) if problem.is_separable else np.zeros(len(x))
    curved = curvature > 0
    gap += np.sum(r[curved] ** 2 / (2 * curvature[curved]))
    gap += r[~curved] @ np.maximum(np.abs(x[~curved]), 1)
    return Evidence(float(excess.max(initial=0)), float(gap), problem.size(x))


def proves_infeasible(problem: Standard, z: Array) -> bool:
    """Farkas: any feasible x has (Aᵀz)·x ≤ b·z, which fails if Aᵀz ≈ 0 and b·z < 0."""
    z = _signed(problem, z)
    contradiction = -(problem.b @ z) - ROUNDING * (np.abs(problem.b) @ np.abs(z))
    return bool(np.abs(z @ problem.A).max(initial=0) * FARKAS_REACH < contradiction)
