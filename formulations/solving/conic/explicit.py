"""A standard form with the data written into its rows, as a solver needs it."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.limits import require_room
from formulations.derive.standard import Standard, sparse
from formulations.kernels.spaces import Columns


class Explicit:
    """``problem`` has no scores. Its variables are the slope in ``space``, then the others.

    Only the marked ``rows`` and ``columns`` of the source are taken, if any are marked. Where the
    source holds only the norm of its slope, or the space has other coordinates, the squares of that
    slope pass to the new one. A norm that rows hold stays, and bounds the new slope by a cone.
    """

    def __init__(
        self,
        source: Standard,
        space: Columns,
        rows: Array | None = None,
        columns: Array | None = None,
    ) -> None:
        self.source, self.space = source, space
        whole = source if rows is None else source.only(rows)
        self.rows = np.arange(len(source.b)) if rows is None else np.flatnonzero(rows)
        kept = np.ones(len(source.c), bool) if columns is None else columns.copy()
        slope = np.arange(space.width * source.outputs)
        is_bound = source.only_norm and bool(
            whole.column_counts[source.slope[0]] or source.c[source.slope[0]]
        )
        is_same = not source.only_norm and len(source.slope) == len(slope)
        kept[: source.scores], kept[source.slope] = False, is_bound
        self.columns = np.flatnonzero(kept)
        self.position = position = np.full(len(kept), -1)
        position[self.columns] = len(slope) + np.arange(len(self.columns))
        if is_same:
            position[source.slope] = slope
        width = len(slope) + len(self.columns)

        A, P = whole.A, source.P
        in_A, in_P = position[A.col] >= 0, position[P.row] >= 0
        parts = [(A.data[in_A], A.row[in_A], position[A.col[in_A]])]
        c = np.zeros(width)
        c[position[position >= 0]] = source.c[position >= 0]
        for output in range(source.outputs):
            parts.append(self._written(A, output))
            if (costs := source.c[output : source.scores : source.outputs]).any():
                c[output * space.width : (output + 1) * space.width] += space.pulled(costs)
        squares = P.data[in_P], position[P.row[in_P]], position[P.col[in_P]]
        norm = position[source.norm]
        if not (is_same or is_bound):
            ridge = slope[: len(slope) * bool(source.curvature[source.slope[0]])]
            passed = np.full(len(ridge), source.curvature[source.slope[0]]), ridge, ridge
            squares, norm = tuple(map(np.concatenate, zip(squares, passed, strict=True))), slope
        matrix = sparse(*map(np.concatenate, zip(*parts, strict=True)), (len(whole.b), width))
        if is_same and len(A.data[in_A]) and source.column_counts[source.slope].any():
            matrix.sum_duplicates()
        self.problem = Standard(
            *(sparse(*squares, (width, width)), c, matrix, whole.b, whole.cones, source.offset),
            outputs=source.outputs,
            slope=slope,
            intercept=position[source.intercept][position[source.intercept] >= 0],
            norm=norm,
            spread=np.tile(space.spread, source.outputs),
            integers=position[source.integers][position[source.integers] >= 0],
            counts=tuple((position[at], most) for at, most in source.counts),
        )
        self._cone = slice(0)
        if is_bound:
            cones, inside = whole.cones, np.r_[position[source.slope], slope]
            cone = sparse(
                -np.ones(len(inside)), np.arange(len(inside)), inside, (len(inside), width)
            )
            wider = replace(cones, soc=(len(inside), *cones.soc))
            self.problem = self.problem.inserting(cones.linear, cone, np.zeros(len(inside)), wider)
            self._cone = slice(cones.linear, cones.linear + len(inside))

    def _written(self, A: sp.coo_array, output: int) -> tuple[Array, Array, Array]:
        """The entries for one output's slope that take the place of its scores."""
        source, space = self.source, self.space
        scored = np.flatnonzero(A.col < source.scores)
        scored = scored[A.col[scored] % source.outputs == output]
        (rows, at), points = (
            np.unique(A.row[scored], return_inverse=True),
            A.col[scored] // source.outputs,
        )
        per_row = space.X.nnz / space.X.shape[0] if sp.issparse(space.X) else space.width
        require_room(round(len(rows) * per_row) * source.outputs, "The whole program")
        if (
            len(rows) == len(scored)
            and points.max(initial=0) < space.X.shape[0]
            and not sp.issparse(space.X)
        ):
            block, rows = space.X[points] * A.data[scored, None], A.row[scored]
        else:
            shape = len(rows), source.scores // source.outputs
            block = space.pulled(sp.csr_array((A.data[scored], (at, points)), shape))
        if sp.issparse(block):
            block = block.tocoo()
            values, within, columns = block.data, block.row, block.col
        else:
            within, columns = np.nonzero(block)
            values = block[within, columns]
        return values, rows[within], columns + np.intp(output * space.width)

    def row_of(self, rows: Array) -> Array:
        """Where these rows of the source are in the problem."""
        return np.delete(np.arange(len(self.problem.b)), self._cone)[
            np.searchsorted(self.rows, rows)
        ]

    def restore(self, point: Proposal) -> Proposal:
        """A point of the problem as one of the source, with zero for all that was left out."""
        source, count = self.source, len(self.problem.slope)

        def values(found: Array) -> Array:
            x = np.zeros(len(source.c))
            x[self.columns] = found[count:]
            return x

        def multipliers(found: Array) -> Array:
            z = np.zeros(len(source.b))
            z[self.rows] = np.delete(found, self._cone)
            return z

        fixed = point.fixed
        return replace(
            point,
            x=values(point.x),
            z=multipliers(point.z),
            origin=None if point.origin is None else values(point.origin),
            held=None if point.held is None else multipliers(point.held),
            space=self.space,
            slope=point.x[:count].reshape(source.outputs, -1).T,
            fixed=None if fixed is None else self.columns[fixed - count],
        )
