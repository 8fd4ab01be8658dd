"""A standard form as ½κ‖w‖² plus a piecewise linear-quadratic loss of each of its rows.

A row that reads w is a *piece*. The variables that only it holds, such as its slack, decide what
its multiplier z may be: a linear cost confines z to an interval, and a square makes z pay a square
of its own. So the dual is a quadratic over a box, with one equation for each variable that the
pieces share. Hinges, squares, tubes, Huber and pinball losses, and hard rows all take this form.

Rows that do not fit are left out, and a variable that serves two rows is counted in each. Both are
exact if those rows do not bind together, and the certificate finds out whether they do.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from formulations.core.inputs import Array
from formulations.derive.hinges import MAX_SHARED
from formulations.derive.standard import LONG_SUM, Standard

# At most this many rows may read several decision values, or entries of the slope.
MAX_COMPOUND = 200
# At most this many rows may add up the variables of several pieces, as a budget does.
MAX_TOTALS = 8


class Entries(NamedTuple):
    """Where the private variables stand: in which piece and column, and with what coefficient."""

    piece: Array
    column: Array
    push: Array


class Losses(NamedTuple):
    """For each multiplier: its piece, its interval, and its row's right side less what rests there.

    The row may be exceeded by ``softness`` times the multiplier.
    """

    piece: Array
    lower: Array
    upper: Array
    room: Array
    softness: Array


@dataclass(frozen=True, eq=False)
class Pieces:
    """Piece k is the row  factorₖ·(its point)·w + pushesₖ·x[shared] + its private terms ≤ b.

    Attributes
    ----------
    row : array
        The row of the standard form, which may also be an equation.
    point : array
        The score that the piece reads. Numbers beyond the scores are rows of ``compound``.
    compound : sparse matrix
        Combinations of the scores and then the slope's entries. The last is the objective's own,
        if that has a linear term in them.
    totals : array
        The rows that hold the private variables of several pieces.
    """

    problem: Standard
    row: Array
    point: Array
    factor: Array
    compound: sp.csr_array | None
    shared: Array
    pushes: Array
    private: Entries
    totals: Array

    @classmethod
    def find(cls, problem: Standard) -> Pieces | None:
        """The pieces, if the objective has the squares of w and every cost belongs to a piece."""
        is_plain = problem.ridge and problem.is_separable and problem.outputs == 1
        if not is_plain or problem.discrete.size or not np.array_equal(problem.norm, problem.slope):
            return None
        A, height, points = problem.A, len(problem.b), problem.scores - 1
        end = problem.scores + len(problem.slope)  # The scores come first, and then the slope.
        is_linear = np.arange(height) < problem.cones.linear
        if problem.only_norm:
            is_linear &= ~problem.rows_holding(problem.slope)
        if problem.curvature[: problem.scores].any() or (problem.only_norm and problem.c[end - 1]):
            return None
        reads, singles = (np.bincount(A.row, A.col < last, height) for last in (end, points))
        is_single, is_piece = (reads == 1) & (singles == 1), is_linear & (reads > 0)
        if np.count_nonzero(is_piece & ~is_single) > MAX_COMPOUND:
            is_piece &= is_single
        point, factor = np.arange(height) + end, np.ones(height)
        at = np.flatnonzero(is_single[A.row] & (A.col < points))
        point[A.row[at]], factor[A.row[at]] = A.col[at], A.data[at]

        # A variable is private if all the pieces that hold it are at one point.
        at = np.flatnonzero(is_piece[A.row] & (A.col >= end))
        owner, columns, whose = np.full(len(problem.c), -1), A.col[at], point[A.row[at]]
        owner[columns] = whose
        is_shared = np.zeros(len(problem.c), bool)
        is_shared[columns[owner[columns] != whose]] = is_shared[problem.intercept] = True
        shared, is_private = np.flatnonzero(is_shared), (owner >= 0) & ~is_shared
        at = at[is_private[columns]]
        is_piece[_repeated(problem, at, factor)] = False
        at = at[is_piece[A.row[at]]]

        rest, strays = (
            np.flatnonzero(is_linear & (reads == 0) & (problem.row_counts > 0)),
            owner < 0,
        )
        strays[:end] = strays[shared] = False
        if len(shared) > MAX_SHARED or problem.c[strays].any() or not is_piece.any():
            return None
        totals, on_shared = _other_rows(problem, rest, is_shared, is_private)
        is_piece[on_shared] = True
        row, piece_of = np.flatnonzero(is_piece), np.cumsum(is_piece) - 1
        pushes = np.zeros((len(shared), len(row)))
        common = np.flatnonzero(is_piece[A.row] & is_shared[A.col])
        pushes[np.searchsorted(shared, A.col[common]), piece_of[A.row[common]]] = A.data[common]
        several = row[~is_single[row]]
        point[several] = points + np.arange(len(several))
        private = Entries(piece_of[A.row[at]], A.col[at], A.data[at])
        compound = _compound(problem, several)
        return cls(problem, row, point[row], factor[row], compound, shared, pushes, private, totals)

    @cached_property
    def is_equation(self) -> Array:
        return self.row < self.problem.cones.zero

    @cached_property
    def mirrored(self) -> Array:
        """For a free variable above two opposite rows, as |u| is, the weights that add them up.

        That sum is a bound on the variable, which the rows imply but do not state.
        """
        piece, column, push = self.private
        (lower, upper), factor = self.problem.bounds, self.factor[piece]
        is_free = (lower.row[column] < 0) & (upper.row[column] < 0) & ~self.is_equation[piece]
        if not is_free.any():
            return np.zeros(len(piece))
        is_free &= (self.problem.curvature[column] == 0) & (np.bincount(column)[column] == 2)
        is_free &= np.bincount(column, np.sign(push))[column] != 0
        return is_free * (np.bincount(column, np.sign(factor))[column] == 0) / np.abs(factor)

    def resting(self, c: Array) -> tuple[Array, Array]:
        """Where each entry's variable lies if its row asks nothing of it, given the costs c.

        With that comes the side to which it can then move: +1 from a lower bound, -1 from an upper
        one, and 0 if it lies at neither.
        """
        piece, column, push = self.private
        lower, upper = (bounds.value[column] for bounds in self.problem.bounds)
        cost, curvature = c[column], self.problem.curvature[column]
        side = np.sign(np.where(cost != 0, cost, -push))
        rest = np.where(side > 0, lower, upper)
        if (is_squared := curvature > 0).any():
            least = -cost / np.where(is_squared, curvature, np.inf)
            rest = np.where(is_squared, np.clip(least, lower, upper), rest)
            at_bound = (rest == lower) * 1.0 - (rest == upper)
            # A row that pushes a variable off a bound where it has no cost leaves that bound idle.
            is_idle = (cost == 0) & (at_bound * push < 0) & ~self.is_equation[piece]
            side = np.where(is_squared, at_bound * ~is_idle, side)
        if (is_free := np.isinf(rest)).any():
            other = np.where(side > 0, upper, lower)
            is_held = is_free & np.isfinite(other)
            rest, side = (
                np.where(is_held, other, np.where(is_free, 0, rest)),
                side * ~is_free - side * is_held,
            )
        if (weights := self.mirrored).any():
            pairs = np.flatnonzero(weights)
            sums = (
                np.bincount(column, weights * v)[column[pairs]]
                for v in (self.problem.b[self.row[piece]], push)
            )
            right, total = sums
            rest[pairs], side[pairs] = right / total, -np.sign(total)
        return rest, side

    def losses(self, c: Array) -> Losses:
        """The multipliers that the pieces need, given the costs c of the variables."""
        (piece, column, push), count = self.private, len(self.row)
        (rest, side), curvature = self.resting(c), self.problem.curvature[column]
        lower, upper = np.where(self.is_equation, -np.inf, 0), np.full(count, np.inf)
        is_smooth = (curvature > 0) & (side == 0)
        limit = -(c[column] + curvature * rest) / push
        for bounds, extreme, binds in (
            (upper, np.minimum, side * push <= 0),
            (lower, np.maximum, side * push >= 0),
        ):
            extreme.at(bounds, piece[binds & ~is_smooth], limit[binds & ~is_smooth])
        room = self.problem.b[self.row] - np.bincount(piece, push * rest, count)
        give = push**2 / np.where(curvature > 0, curvature, np.inf)
        found = np.arange(count), lower, upper, room, np.bincount(piece, give * is_smooth, count)
        # A square that starts at a bound is a kink and then a curve, which is two multipliers.
        kinked = np.flatnonzero((curvature > 0) & (side * push < 0))
        if not kinked.size:
            return Losses(*found)
        more = (
            piece[kinked],
            0 * give[kinked],
            np.inf * give[kinked],
            room[piece[kinked]],
            give[kinked],
        )
        return Losses(*map(np.concatenate, zip(found, more, strict=True)))


def _repeated(problem: Standard, entries: Array, factor: Array) -> Array:
    """The rows that hold a private variable from the same side as a row that asks more of it."""
    A = problem.A
    rows, push = A.row[entries], A.data[entries]
    keys = 4 * A.col[entries] + 2 * (factor[rows] > 0) + (push > 0)
    if np.bincount(keys).max(initial=0) <= 1:
        return np.arange(0)
    order = np.argsort(problem.b[rows] / np.abs(push), kind="stable")
    return np.delete(rows[order], np.unique(keys[order], return_index=True)[1])


def _other_rows(
    problem: Standard, rows: Array, is_shared: Array, is_private: Array
) -> tuple[Array, Array]:
    """Of some rows that do not read w, the totals, and those on shared variables alone."""
    A, counts, height = problem.A, problem.row_counts[rows], len(problem.b)
    shared = np.bincount(A.row, is_shared[A.col], height)[rows]
    private = np.bincount(A.row, is_private[A.col], height)[rows]
    is_total = (counts > 1) & (private > 0) & (shared + private == counts)
    if np.count_nonzero(is_total) > MAX_TOTALS:
        is_total &= counts > LONG_SUM
    return rows[is_total][:MAX_TOTALS], rows[shared == counts][:MAX_COMPOUND]


def linear_term(problem: Standard) -> Array:
    """The costs of the scores and the slope. A kernel's space has no centre, so that has none."""
    return (
        problem.c[: problem.scores + len(problem.slope)]
        * np.r_[np.ones(problem.scores - 1), np.full(1 + len(problem.slope), not problem.only_norm)]
    )


def _compound(problem: Standard, rows: Array) -> sp.csr_array | None:
    """These rows, and any linear term of the objective, in the scores and the slope."""
    term = linear_term(problem)
    parts = [problem.A.tocsr()[rows][:, : len(term)]] if rows.size else []
    parts += [sp.csr_array(term[None])] if term.any() else []
    return sp.vstack(parts, "csr") if parts else None
