"""The box dual of a program's pieces, and the way back from its optimum to a proposal."""

import numpy as np
import scipy.sparse as sp

from formulations.certificate.bound import with_scores
from formulations.certificate.results import Proposal
from formulations.core.inputs import Array, dense
from formulations.core.limits import require_room
from formulations.derive.box import BoxDual
from formulations.derive.pieces import Pieces, linear_term
from formulations.derive.standard import ROUNDING, snapped
from formulations.kernels.functions import squared_norms
from formulations.kernels.products import KernelMatrix
from formulations.kernels.spaces import Columns, Space, Span
from formulations.solving.completion import with_private
from formulations.solving.kernel.matrix import Extended, Matrices


def box_dual(pieces: Pieces, c: Array, origin: Array, unit: float, factor: Array) -> BoxDual:
    """The dual for the costs c, about an origin. Its points are the positions of the pieces.

    With w = Σ a·φ(point), a piece's multiplier z is the coefficient a = -z·factor/κ.
    """
    (piece, lower, upper, room, softness), ridge = pieces.losses(c), pieces.problem.ridge
    factor, curvature = factor[piece], pieces.problem.curvature[pieces.shared]
    ends = np.array([lower, upper]) * (factor / -ridge)
    pushes, origin = pieces.pushes[:, piece] / factor, origin[pieces.shared]
    target = snapped(room / factor - origin @ pushes, ROUNDING * np.abs(room / factor))
    each = piece, target, ends.min(axis=0), ends.max(axis=0), softness * ridge / factor**2
    whole = pushes, (c[pieces.shared] + curvature * origin) / ridge, curvature / ridge
    return BoxDual(*(part[None] for part in (*each, *whole, np.array(unit))))


class Posed:
    """The pieces of a program on the points of a kernel matrix.

    Attributes
    ----------
    K : kernel matrix
        On the distinct rows of the ``span``, and then on each compound point.
    point, factor : array
        Each piece's place in K, and the multiple of that point's score in its row.
    origin : array
        The values of the variables about which the box dual is posed.
    """

    def __init__(self, pieces: Pieces, space: Space, span: Span, origin: Array, unit: float):
        self.pieces, self.problem, self.space, self.span = pieces, pieces.problem, space, span
        self.origin, self.unit, self.count = origin, unit, len(span.first)
        self.K: Matrices = span.K
        places, self.lengths = span.group, np.ones(len(span.group))
        if pieces.compound is not None:
            self.K, lengths = self._extended()
            places = np.r_[places, self.count + np.arange(len(lengths))]
            self.lengths = np.r_[self.lengths, lengths]
        self.point, self.factor = places[pieces.point], pieces.factor * self.lengths[pieces.point]

    def _extended(self) -> tuple[Matrices, Array]:
        """K with the compound points, each divided by a length that makes it like the others."""
        compound, K, scores = self.pieces.compound, self.span.K, self.problem.scores
        assert compound is not None
        require_room(int(np.prod(compound.shape)), "The table of the rows on the whole")

        def lengths_from(squares: Array) -> Array:
            return np.where(squares > 0, np.sqrt(np.abs(squares) / (K.diagonal.mean() or 1)), 1)

        if isinstance(self.space, Columns):
            points = dense(self.space.pulled(compound[:, :scores])) + dense(compound[:, scores:])
            lengths = lengths_from(squared_norms(points))
            self._slopes = points.T / lengths
            parts = [K.A, self._slopes.T]
            rows = (
                sp.vstack([*map(sp.csr_array, parts)], "csr")
                if sp.issparse(K.A)
                else np.vstack(parts)
            )
            return KernelMatrix(K.kernel, rows, rows), lengths
        slopes = self.span.merged(dense(compound[:, : scores - 1]).T)
        columns = _products(self.span, slopes)
        lengths = lengths_from(np.vecdot(slopes.T, columns.T))
        self._slopes, columns = slopes / lengths, columns / lengths
        return Extended(K, np.r_[columns, self._slopes.T @ columns]), lengths

    def dual(self, c: Array) -> BoxDual:
        """The box dual for the costs c, on the points of K."""
        dual = box_dual(self.pieces, c, self.origin, self.unit, self.factor)
        self._piece = dual.point[0].copy()
        dual.point[0] = self.point[self._piece]
        if not linear_term(self.problem).any():
            return dual
        # The objective's own term in w is the last point, and has a multiplier of 1.
        dual = dual.among(np.r_[: dual.size, 0][None], 0 * dual.target)
        dual.point[0, -1], dual.softness[0, -1] = len(self.K.diagonal) - 1, 0
        dual.lower[0, -1] = dual.upper[0, -1] = self.lengths[-1] / -self.problem.ridge
        dual.pushes[0, :, -1] = 0
        return dual

    def proposal(self, c: Array, a: Array, shared: Array, by_point: Array, method: str) -> Proposal:
        """The values and multipliers for the coefficients a of the last dual, with their sums."""
        pieces, problem = self.pieces, self.problem
        x, z = np.zeros(len(c)), np.zeros(len(problem.b))
        totals = np.bincount(self._piece, a[: len(self._piece)], len(pieces.row))
        x[pieces.shared], z[pieces.row] = shared, totals * -problem.ridge / self.factor
        slope, more = by_point[: self.count], by_point[self.count :]
        if isinstance(self.space, Columns):
            slope = slope @ self.span.K.A
        if more.size:
            slope = slope + self._slopes @ more
        point = Proposal(x, z, method, self.origin, space=self.space, slope=slope[:, None])
        return with_private(pieces, with_scores(problem, point), c)


def _products(span: Span, slopes: Array) -> Array:
    """K times each column. The two rows of an absolute value differ only in sign, and share one."""
    signs = np.sign(slopes[np.abs(slopes).argmax(axis=0), np.arange(slopes.shape[1])])
    found: dict[bytes, Array] = {}
    columns = (slopes * signs + 0.0).T
    for column in columns:
        if column.tobytes() not in found:
            found[column.tobytes()] = span.K.times(column)
    return np.column_stack([found[column.tobytes()] for column in columns]) * signs
