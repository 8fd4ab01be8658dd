"""An exact change of variables, x = origin + scale·x′, that brings a problem's numbers near 1."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array
from formulations.numerics.standard import Point, Standard

# Inequalities with more slack than this at the origin are pulled in to it, since they cannot
# bind and would set the solver's tolerances. The result is judged on the rows as they were.
FAR_SLACK = 1e4
# An objective below this share of its leading term is zero, and is no unit to measure in.
LEAST_OBJECTIVE = 1e-30


@dataclass(frozen=True)
class Frame:
    """The units of one attempt.

    Attributes
    ----------
    scale : array
        The expected size of each entry of x - origin, or NaN where the rows should imply it.
    origin : array, optional
    objective : float
        An upper estimate of the optimum's size.
    """

    scale: Array
    origin: Array | None = None
    objective: float = np.inf


class Conditioned:
    """A problem in the units of a frame, and the way back."""

    def __init__(self, problem: Standard, frame: Frame) -> None:
        P, A = problem.P, problem.A
        c, b, offset = problem.c, problem.b, problem.offset
        self._origin = 0.0 if frame.origin is None else frame.origin
        if frame.origin is not None:
            c, b = c + P @ frame.origin, b - A @ frame.origin
            offset = problem.objective(frame.origin)
        with np.errstate(divide="ignore", over="ignore"):  # No term can outweigh the objective.
            scale = np.minimum(frame.scale, frame.objective / np.abs(c))
        self.scale = scale = _power_of_two(_completed(problem, scale))
        self._rows = rows = _power_of_two(_row_sizes(problem, scale))
        curvature, slope = P.data * scale[P.row] * scale[P.col], c * scale
        typical = np.median(np.abs(slope[slope != 0])) if slope.any() else 0.0
        leading = max(np.abs(curvature).max(initial=0), typical)
        weight = np.clip(frame.objective, LEAST_OBJECTIVE * leading, leading)
        self.weight = weight = float(_power_of_two(np.array(weight)))
        self.offset = offset
        self.problem = Standard(
            _like(P, curvature / weight),
            slope / weight,
            _like(A, A.data * scale[A.col] / rows[A.row]),
            b / rows,
            problem.cones,
        )

    def for_solver(self) -> Standard:
        """The problem, with inequalities that are far from a given origin pulled in."""
        if not np.ndim(self._origin):
            return self.problem
        b, cones = self.problem.b.copy(), self.problem.cones
        inequalities = slice(cones.zero, self.problem.linear_rows)
        b[inequalities] = np.minimum(b[inequalities], FAR_SLACK)
        return replace(self.problem, b=b)

    def restore(self, point: Point) -> Point:
        x = self._origin + self.scale * point.x
        return Point(x, self._rows * point.s, self.weight * point.z / self._rows)


def _like(matrix: sp.coo_array, data: Array) -> sp.coo_array:
    copy = object.__new__(type(matrix))  # The constructor would check every index again.
    copy.__dict__.update(matrix.__dict__, data=data)
    return copy


def _power_of_two(sizes: Array) -> Array:
    """The nearest powers of two, by which scaling is exact; 1 for sizes that say nothing."""
    return np.exp2(np.round(np.log2(np.where((sizes > 0) & (sizes < np.inf), sizes, 1.0))))


def _row_sizes(problem: Standard, scale: Array) -> Array:
    """The largest term of each row. The rows of one cone must share a size."""
    A, first = problem.A, problem.linear_rows
    sizes = np.zeros(A.shape[0])
    np.maximum.at(sizes, A.row, np.abs(A.data) * scale[A.col])
    for length in [*problem.cones.soc, len(sizes)]:
        sizes[first : first + length] = sizes[first : first + length].max(initial=0)
        first += length
    return sizes


def _completed(problem: Standard, scale: Array) -> Array:
    """Give each variable of unknown size the least at which it would lead one of its rows."""
    A = problem.A
    while (unknown := np.isnan(scale)).any():
        sizes = _row_sizes(problem, np.where(unknown, 0.0, scale))[A.row]
        telling = unknown[A.col] & (sizes > 0) & (A.data != 0)
        if not telling.any():
            break
        scale = scale.copy()
        np.fmin.at(scale, A.col[telling], sizes[telling] / np.abs(A.data[telling]))
    return np.nan_to_num(scale, nan=1.0)
