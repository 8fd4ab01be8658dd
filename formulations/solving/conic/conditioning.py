"""An exact change of variables, x = origin + scale·x′, that brings a problem's numbers near 1."""

from dataclasses import dataclass, replace

import numpy as np

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.derive.standard import Standard, sparse

# Inequalities with more slack than this at the origin are pulled in to it, since they cannot
# bind and would set the solver's tolerances. The result is judged on the rows as they were.
FAR_SLACK = 1e4
# An objective below this share of its leading term is zero, and is no unit to measure in.
LEAST_OBJECTIVE = 1e-30
# A cost below this share of the large ones is left out of the typical cost.
NEGLIGIBLE = 1e-12
# A smaller size is a solver's stand-in for zero, and dividing by it could overflow.
LEAST_SIZE = 1e-250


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
    is_close : bool
        Whether the optimum is expected within a few scales of the origin.
    pulls_in : bool
        Whether inequalities that are far from the origin are expected not to bind, even if not.
    """

    scale: Array
    origin: Array | None = None
    objective: float = np.inf
    is_close: bool = False
    pulls_in: bool = False


class Conditioned:
    """A problem in the units of a frame, and the way back."""

    def __init__(self, problem: Standard, frame: Frame) -> None:
        self._origin, problem = frame.origin, problem.about(frame.origin)
        self._pulls_in = frame.is_close or frame.pulls_in
        P, A, c, b, offset = problem.P, problem.A, problem.c, problem.b, problem.offset
        with np.errstate(divide="ignore", over="ignore"):  # No term can outweigh the objective.
            scale = np.minimum(frame.scale, frame.objective / np.abs(c))
        self.scale = scale = _power_of_two(_completed(problem, scale))
        self.row_sizes = rows = _power_of_two(_row_sizes(problem, scale))
        curvature, slope = P.data * scale[P.row] * scale[P.col], c * scale
        leading = max(np.abs(curvature).max(initial=0), _typical(slope, len(problem.slope)))
        weight = np.clip(frame.objective, LEAST_OBJECTIVE * leading, leading)
        self.weight = weight = float(_power_of_two(np.array(weight)))
        self.offset = offset
        self.problem = replace(
            problem,
            P=sparse(curvature / weight, P.row, P.col, P.shape),
            c=slope / weight,
            A=sparse(A.data * scale[A.col] / rows[A.row], A.row, A.col, A.shape),
            b=b / rows,
            offset=0.0,
            spread=problem.spread * scale[problem.slope],
        )

    def for_solver(self) -> Standard:
        """The problem, with inequalities that are far from the origin pulled in."""
        b, cones = self.problem.b, self.problem.cones
        inequalities = slice(cones.zero, cones.linear)
        if b[inequalities].max(initial=0) <= FAR_SLACK or not self._pulls_in:
            return self.problem
        b = b.copy()
        b[inequalities] = np.minimum(b[inequalities], FAR_SLACK)
        return replace(self.problem, b=b)

    def scaled(self, point: Proposal) -> tuple[Array, Array]:
        """The values and multipliers of a restored point, in conditioned units again."""
        return point.x / self.scale, point.multipliers * self.row_sizes / self.weight

    def restore(self, point: Proposal) -> Proposal:
        """A point of the conditioned problem in the original units, about the frame's origin."""
        x, z = self.scale * point.x, self.weight * point.z / self.row_sizes
        return Proposal(x, z, point.method, self._origin)


def _typical(costs: Array, width: int) -> float:
    """The median size of the costs that count, which the tail of decaying weights does not.

    The largest few are no measure of that, since they may be the prices of ``width`` tiny columns.
    """
    sizes = np.sort(np.abs(costs[costs != 0]))[::-1]
    if not sizes.size:
        return 0.0
    return float(np.median(sizes[sizes >= NEGLIGIBLE * sizes[: 2 * width + 1][-1]]))


def _power_of_two(sizes: Array) -> Array:
    """The nearest powers of two, by which scaling is exact; 1 for sizes that say nothing."""
    return np.exp2(np.round(np.log2(np.where((sizes > LEAST_SIZE) & (sizes < np.inf), sizes, 1.0))))


def _row_sizes(problem: Standard, scale: Array) -> Array:
    """The largest term of each row. The rows of one cone must share a size."""
    A, cones = problem.A, problem.cones
    sizes = np.zeros(A.shape[0])
    np.maximum.at(sizes, A.row, np.abs(A.data) * scale[A.col])
    if cones.lengths.size:
        sizes[cones.linear :] = np.maximum.reduceat(sizes, cones.starts).repeat(cones.lengths)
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
