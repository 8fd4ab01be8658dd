"""A standard form with the data written into its rows, as a solver needs it."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from formulations.certificate.results import Proposal
from formulations.core.inputs import Array
from formulations.core.limits import require_room
from formulations.derive.standard import ROUNDING, Block, Standard, joined, snapped, sparse
from formulations.kernels.features import Factor
from formulations.kernels.spaces import Columns

# A column of a factor of K is measured in at least this share of its largest entry.
LEAST_SHARE = 1e-6


def _spread(space: Columns) -> Array:
    """The typical size of each column. A narrow kernel's factor is all but zero in most rows."""
    if not isinstance(space.features, Factor):
        return space.spread
    return np.maximum(space.spread, LEAST_SHARE * np.abs(space.X).max(axis=0))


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
        old, slope = source.slope, np.arange(space.width * source.outputs)
        is_same = not source.only_norm and len(old) == len(slope)
        is_bound = source.only_norm and bool(whole.column_counts[old[0]] or source.c[old[0]])

        kept = np.ones(len(source.c), bool) if columns is None else columns.copy()
        kept[: source.scores], kept[old] = False, is_bound
        self.columns = np.flatnonzero(kept)
        self.position = position = np.full(len(kept), -1)
        position[self.columns] = len(slope) + np.arange(len(self.columns))
        if is_same:
            position[old] = slope
        width = len(slope) + len(self.columns)

        A, P = whole.A, source.P
        in_A, in_P = position[A.col] >= 0, position[P.row] >= 0
        entries = [Block(A.data[in_A], A.row[in_A], position[A.col[in_A]])]
        entries += [self._written(A, output) for output in range(source.outputs)]
        matrix = joined(entries, (len(whole.b), width))
        if is_same and whole.column_counts[old].any():
            matrix.sum_duplicates()
        squares = [Block(P.data[in_P], position[P.row[in_P]], position[P.col[in_P]])]
        if not (is_same or is_bound):
            squares.append(Block(np.full(len(slope), source.curvature[old[0]]), slope, slope))
        c = np.concatenate([np.zeros(len(slope)), source.c[self.columns]])
        c[slope] += source.c[old] if is_same else 0
        if (costs := source.c[: source.scores]).any():
            c[slope] += space.pulled(costs.reshape(-1, source.outputs).T).ravel()

        def moved(some: Array) -> Array:
            return position[some][position[some] >= 0]

        self.problem = Standard(
            *(joined(squares, (width, width)), c, matrix, whole.b, whole.cones, source.offset),
            outputs=source.outputs,
            slope=slope,
            intercept=moved(source.intercept),
            norm=position[source.norm] if is_same or is_bound else slope,
            spread=np.tile(_spread(space), source.outputs),
            integers=moved(source.integers),
            counts=tuple((position[at], most) for at, most in source.counts),
        )
        self._cone = slice(0)
        if is_bound:
            self._bound_the_slope(position[old[0]])

    def _bound_the_slope(self, norm: int) -> None:
        """Add the cone ‖slope‖ ≤ x[norm]."""
        problem, cones = self.problem, self.problem.cones
        inside = np.append(norm, problem.slope)
        count = len(inside)
        cone = sparse(-np.ones(count), np.arange(count), inside, (count, len(problem.c)))
        wider = replace(cones, soc=(count, *cones.soc))
        self.problem = problem.inserting(cones.linear, cone, np.zeros(count), wider)
        self._cone = slice(cones.linear, cones.linear + count)

    def _written(self, A: sp.coo_array, output: int) -> Block:
        """The entries for one output's slope that take the place of its scores."""
        source, space, n = self.source, self.space, self.space.X.shape[0]
        scored = np.flatnonzero(A.col < source.scores)
        scored = scored[A.col[scored] % source.outputs == output]
        rows, at = np.unique(A.row[scored], return_inverse=True)
        points = A.col[scored] // source.outputs
        # The size of a sparse table is the count of its stored entries.
        require_room(round(len(rows) * space.X.size / n) * source.outputs, "The whole program")
        if len(rows) == len(scored) and points.max(initial=0) < n and not sp.issparse(space.X):
            block, rows = space.X[points] * A.data[scored, None], A.row[scored]
        else:
            shape = len(rows), source.scores // source.outputs
            block = space.pulled(sp.csr_array((A.data[scored], (at, points)), shape))
            if not sp.issparse(block):  # A sum that has cancelled would set the scale of its row.
                terms = np.bincount(at, np.abs(A.data[scored]) * (points < n), len(rows))
                block = snapped(block, ROUNDING * np.outer(terms, space.spread))
        within, columns = block.nonzero()
        values = block[within, columns] if len(within) else np.zeros(0)
        return Block(values, rows[within], columns + np.intp(output * space.width))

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
