"""The standard form: a program's rows as numbers, with no trace of how they were spelt."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array
from formulations.derive.cones import Cones

# A short sum is known only to this share of the total size of its terms.
ROUNDING = 4 * np.finfo(float).eps
# A long sum can lose that share again for every so many terms.
TERMS_PER_ROUNDING = 32
# A row with more entries than this is neither a bound nor a hinge.
LONG_SUM = 32
# What a standard form works out from A alone.
OF_THE_MATRIX = ("sizes", "row_counts", "column_counts", "row_rounding", "column_rounding")


def no_columns() -> Array:
    return np.arange(0)


def sparse(values: Array, rows: Array, columns: Array, shape: tuple[int, int]) -> sp.coo_array:
    """The matrix with these entries. SciPy's constructor would check every index again."""
    matrix = object.__new__(sp.coo_array)
    matrix.__dict__.update(vars(_EMPTY), data=values, coords=(rows, columns), _shape=shape)
    return matrix


_EMPTY = sp.coo_array((1, 1))
_EMPTY.has_canonical_format = False


class Block(NamedTuple):
    """Some entries of a sparse matrix."""

    values: Array
    rows: Array
    columns: Array


def joined(blocks: list[Block], shape: tuple[int, int]) -> sp.coo_array:
    """The matrix with the entries of all the blocks, apart from zeros."""
    values, rows, columns = map(np.concatenate, zip(*blocks, strict=True))
    if not values.all():
        kept = np.flatnonzero(values)
        values, rows, columns = values[kept], rows[kept], columns[kept]
    return sparse(values, rows, columns, shape)


def snapped(values: Array, rounding: Array | float) -> Array:
    """The values, with those that are no more than their rounding error taken as zero."""
    return np.where(np.abs(values) > rounding, values, 0.0)


class Bounds(NamedTuple):
    """The tightest bound on one side of each variable: its row (or -1), coefficient and value."""

    row: Array
    coefficient: Array
    value: Array


@dataclass(frozen=True, eq=False)
class Standard:
    """Minimise ½xᵀPx + cᵀx + offset subject to Ax + s = b, with s in the cones.

    The data table is not written into A. Instead the first ``scores`` entries of x are tied to the
    slope: they are its products with the observations, then with any further points, and last with
    the centre of the data. With several classes, each of those has ``outputs`` entries in a run.

    Attributes
    ----------
    slope : array
        The columns of w. If ``only_norm`` is set, there is one, and it holds ‖w‖.
    intercept : array
        The columns of f at the centre of the data. There are none if no row has an intercept.
    norm : array
        The columns whose squares in the objective measure w: the slope, or a bound on its length.
    spread : array
        Once the data are written into A, the typical size of each column that the slope multiplies.
    integers, counts
        The columns that must be whole numbers, and for each row ``nonzeros(x) <= k`` its columns
        (a row of them for each thing counted) and k. Nothing else in the form says so.
    """

    P: sp.coo_array
    c: Array
    A: sp.coo_array
    b: Array
    cones: Cones
    offset: float = 0.0
    scores: int = 0
    outputs: int = 1
    slope: Array = field(default_factory=no_columns)
    only_norm: bool = False
    intercept: Array = field(default_factory=no_columns)
    norm: Array = field(default_factory=no_columns)
    spread: Array = field(default_factory=no_columns)
    integers: Array = field(default_factory=no_columns)
    counts: tuple[tuple[Array, int], ...] = ()

    @property
    def discrete(self) -> Array:
        """The columns that are whole numbers or are counted."""
        return np.concatenate([self.integers, *(columns.ravel() for columns, _ in self.counts)])

    @property
    def is_quadratic_program(self) -> bool:
        return self.cones.linear == len(self.b)

    @cached_property
    def is_separable(self) -> bool:
        """Whether P is diagonal."""
        return bool((self.P.row == self.P.col).all())

    @cached_property
    def curvature(self) -> Array:
        """Pⱼⱼ for each variable that P couples to no other, and zero for the rest."""
        diagonal = np.bincount(self.P.row, self.P.data, len(self.c)).astype(float, copy=False)
        diagonal[self.P.row[self.P.row != self.P.col]] = 0
        return diagonal

    @cached_property
    def ridge(self) -> float:
        """κ if the squares of w in the objective are ½κ‖w‖², and otherwise zero."""
        each = self.curvature[self.norm]
        return float(each[0]) if each.size and np.ptp(each) <= ROUNDING * each[0] else 0.0

    @cached_property
    def is_isotropic(self) -> bool:
        """Whether w enters only through the scores and ½κ‖w‖², so that it may be rotated."""
        is_plain = not (self.column_counts[self.slope].any() or self.c[self.slope].any())
        return is_plain and self.ridge > 0 and np.array_equal(self.norm, self.slope)

    @cached_property
    def row_counts(self) -> Array:
        return np.bincount(self.A.row, minlength=len(self.b))

    @cached_property
    def column_counts(self) -> Array:
        return np.bincount(self.A.col, minlength=len(self.c))

    @cached_property
    def row_rounding(self) -> Array:
        """The share of its terms to which each entry of Ax is known."""
        return self.row_counts * (ROUNDING / TERMS_PER_ROUNDING) + ROUNDING

    @cached_property
    def column_rounding(self) -> Array:
        """The share of its terms to which each entry of Aᵀz is known."""
        return self.column_counts * (ROUNDING / TERMS_PER_ROUNDING) + ROUNDING

    @cached_property
    def sizes(self) -> sp.coo_array:
        """|A|, whose products give the total size of each sum's terms."""
        return sparse(np.abs(self.A.data), self.A.row, self.A.col, self.A.shape)

    @cached_property
    def bounds(self) -> tuple[Bounds, Bounds]:
        """The lower and the upper bounds that the inequalities with a single entry set."""
        A, single = self.A, self.row_counts == 1
        single[: self.cones.zero] = single[self.cones.linear :] = False
        entries = np.flatnonzero(single[A.row])
        found = []
        for side in (-1, 1):
            chosen = entries[side * A.data[entries] > 0]
            rows, columns, coefficients = A.row[chosen], A.col[chosen], A.data[chosen]
            values, width = self.b[rows] / coefficients, len(self.c)
            none = (np.broadcast_to(absent, width) for absent in (-1, 0.0, side * np.inf))
            if not rows.size:
                found.append(Bounds(*none))
                continue
            bounds = Bounds(*map(np.array, none))
            bounds.row[columns] = rows
            order: Array | slice = slice(None)
            if (bounds.row[columns] != rows).any():  # Of several, the last one written stays.
                order = np.argsort(-side * values, kind="stable")
            for target, source in zip(bounds, (rows, coefficients, values), strict=True):
                target[columns[order]] = source[order]
            found.append(bounds)
        return found[0], found[1]

    def objective(self, x: Array) -> float:
        return float(x @ self.curving(x) / 2 + self.c @ x + self.offset)

    def size(self, x: Array) -> float:
        """What the objective's two terms add up to when they do not cancel."""
        return float(abs(x @ self.curving(x)) / 2 + abs(self.c @ x))

    def adjoint(self, z: Array, of_sizes: bool = False) -> Array:
        """Aᵀz, or |A|ᵀz."""
        A = self.sizes if of_sizes else self.A
        return np.atleast_1d(sparse(A.data, A.col, A.row, A.shape[::-1]) @ z)

    def times(self, x: Array, of_sizes: bool = False) -> Array:
        """Ax, or |A|x."""
        return np.atleast_1d((self.sizes if of_sizes else self.A) @ x)

    def rows_holding(self, columns: Array) -> Array:
        """Marks the rows that hold any of these columns, given by position or marked."""
        is_among, marked = np.zeros(len(self.c), bool), np.zeros(len(self.b), bool)
        is_among[columns] = True
        marked[self.A.row[is_among[self.A.col]]] = True
        return marked

    def lines(self, rows: Array) -> Array:
        """A few rows of A, written out in full."""
        A, table = self.A, np.zeros((len(rows), len(self.c)))
        if len(rows):
            position = np.full(len(self.b), -1)
            position[rows] = np.arange(len(rows))
            entries = np.flatnonzero(position[A.row] >= 0)
            table[position[A.row[entries]], A.col[entries]] = A.data[entries]
        return table

    def curving(self, x: Array) -> Array:
        """Px."""
        return np.atleast_1d(self.P @ x)

    def about(self, origin: Array | None) -> Standard:
        """The same problem in x - origin. A row that holds there to rounding is taken to hold."""
        if origin is None:
            return self
        terms = self.times(np.abs(origin), of_sizes=True) + np.abs(self.b)
        b = snapped(self.b - self.times(origin), self.row_rounding * terms)
        moved = replace(self, c=self.c + self.curving(origin), b=b, offset=self.objective(origin))
        moved.adopt(self, "curvature", "is_separable", *OF_THE_MATRIX)
        return moved

    def adopt(self, other: Standard, *names: str) -> None:
        """Take over what another problem has already worked out, where that holds here too."""
        vars(self).update({name: vars(other)[name] for name in names if name in vars(other)})

    def has_rows_like(self, other: Standard) -> bool:
        """Whether the two differ only in the size of costs, and in the limits on long sums."""
        pairs = [(self.A.data, other.A.data), *zip(self.A.coords, other.A.coords, strict=True)]
        pairs += [(self.c > 0, other.c > 0), (self.P.row, other.P.row)]
        if self.cones != other.cones or not all(np.array_equal(*pair) for pair in pairs):
            return False
        return bool((other.row_counts[self.b != other.b] > LONG_SUM).all())

    def with_rows(self, rows: Array, cones: Cones) -> Standard:
        """The problem with only these rows, in this order."""
        position = np.full(len(self.b), -1)
        position[rows] = np.arange(len(rows))
        kept = np.flatnonzero((moved := position[self.A.row]) >= 0)
        A = sparse(self.A.data[kept], moved[kept], self.A.col[kept], (len(rows), len(self.c)))
        return replace(self, A=A, b=self.b[rows], cones=cones)

    def only(self, kept: Array) -> Standard:
        """The problem with only the rows marked ``kept``."""
        return self.with_rows(np.flatnonzero(kept), self.cones.among(kept))

    def inserting(self, at: int, rows: sp.coo_array, b: Array, cones: Cones) -> Standard:
        """The problem with more rows before row ``at``. ``cones`` describes the result."""
        A, count = self.A, len(b)
        every = sparse(
            np.concatenate([A.data, rows.data]),
            np.concatenate([A.row + count * (A.row >= at), rows.row + at]),
            np.concatenate([A.col, rows.col]),
            (len(self.b) + count, len(self.c)),
        )
        return replace(self, A=every, b=np.concatenate([self.b[:at], b, self.b[at:]]), cones=cones)

    def fixing(self, columns: Array, values: Array) -> Standard:
        """The problem with some variables held at given values, by equations that come first."""
        count = len(columns)
        rows = sparse(np.ones(count), np.arange(count), columns, (count, len(self.c)))
        return self.inserting(0, rows, values, replace(self.cones, zero=self.cones.zero + count))

    def minimising(self, c: Array | None = None, squares: Array | None = None) -> Standard:
        """The same rows with the objective cᵀx plus half the squares of the given columns."""
        columns, width = no_columns() if squares is None else squares, len(self.c)
        P = sparse(np.ones(len(columns)), columns, columns, (width, width))
        return replace(self, P=P, c=np.zeros(width) if c is None else c, offset=0.0)

    def about_the_centre(self) -> Standard:
        """Rows that were written for raw scores and f(0), in centred scores and f at the centre.

        With m the score of the centre, each score gains m and the intercept loses it. The two
        cancel exactly wherever a row holds f, so that a large offset in the data does no harm.
        """
        problem, K = self, self.outputs
        for output, intercept in enumerate(self.intercept):
            move, centre = np.zeros(len(self.c)), self.scores - K + output
            move[output:centre:K], move[intercept] = 1, -1
            left, costs = self.times(move), np.append(self.c[output:centre:K], -self.c[intercept])
            cost = snapped(costs.sum(), ROUNDING * np.log2(len(costs)) * np.abs(costs).sum())
            if (rows := np.flatnonzero(left != 0)).size:
                rounding = self.row_rounding * self.times(np.abs(move), of_sizes=True)
                rows = rows[np.abs(left[rows]) > rounding[rows]]
            if rows.size or cost:
                A, columns, c = problem.A, np.full(len(rows), centre), problem.c.copy()
                c[centre] = cost
                entries = np.r_[A.data, left[rows]], np.r_[A.row, rows], np.r_[A.col, columns]
                problem = replace(problem, A=sparse(*entries, A.shape), c=c)
        return problem
