"""The forms that a program takes on its way to a method, and the way back through them."""

from copy import copy
from dataclasses import replace
from functools import cached_property

import cvxpy as cp
import numpy as np

from formulations.core.cvxpy_api import HuberAtom, given_name
from formulations.core.inputs import Array
from formulations.core.rows import Statement
from formulations.core.trees import Node, rewrite
from formulations.derive.compiled import CompiledDual, compiled
from formulations.derive.conic_dual import ConicDual
from formulations.derive.convexify import convex_form, is_convex
from formulations.derive.hinges import ALIKE, Hinges, multiple_of
from formulations.derive.pieces import Pieces
from formulations.derive.separable import Separable
from formulations.derive.standard import OF_THE_MATRIX, Standard, no_columns, sparse
from formulations.derive.substitution import Substitution
from formulations.errors import NotConvex


class Parameters(dict[cp.Parameter, cp.Constant]):
    """A rule that turns each parameter into a constant, at the value that it had when first met."""

    def __call__(self, node: Node) -> cp.Expression | None:
        if type(node) is HuberAtom and node.M.parameters():
            return cp.huber(rewrite(node.args[0], self), rewrite(node.M, self).value)
        if not isinstance(node, cp.Parameter):
            return None
        if node not in self:
            if node.value is None:
                raise ValueError(f"The parameter {node.name()!r} has no value.")
            self[node] = cp.Constant(node.value, given_name(node))
        return self[node]


class Forms:
    """A program as it was stated, its convex form, and the standard form of its primal.

    The methods and the certificate see only ``problem``. A dual is brought to that form too, so
    that they need not know which side was stated.

    Attributes
    ----------
    crossing : Crossing or None
        How ``problem`` came from a dual.
    """

    def __init__(self, stated: Statement) -> None:
        self.stated, self.data = stated, stated.data
        self.convex, self.scaling = convex_form(stated)
        for row in self.convex.rows:
            if not is_convex(row.item):
                raise NotConvex(
                    f"The row {row.title} is not convex by CVXPY's rules (DCP). Restate it with "
                    "convex terms on the small side of an inequality, and affine ones in an "
                    "equation."
                )
        self.compiled = compiled(self.convex)
        self._substitution = Substitution(self.compiled.problem, self.compiled.tie_rows)
        self.crossing = None
        if isinstance(self.compiled, CompiledDual) and self.compiled.expansion is not None:
            self.crossing = Crossing(self.compiled, self._substitution.problem)
        self.problem = (self.crossing or self._substitution).problem.about_the_centre()

    @cached_property
    def hinges(self) -> Hinges | None:
        return Hinges.find(self.problem, self.data.n)

    @cached_property
    def separable(self) -> Separable | None:
        return Separable.find(self.hinges) if self.hinges else None

    @cached_property
    def pieces(self) -> Pieces | None:
        return Pieces.find(self.problem)

    @cached_property
    def reads_f(self) -> Array:
        """Marks the rows of ``problem`` that hold decision values of observations."""
        return self.problem.rows_holding(np.arange(min(self.data.y.size, self.problem.scores)))

    def follow(self, earlier: "Forms") -> None:
        """Reuse the analysis of the step before on a path, if the rows have the same structure."""
        if self.problem.has_rows_like(earlier.problem):
            self.problem.adopt(earlier.problem, "bounds", *OF_THE_MATRIX)
            self.reads_f = earlier.reads_f
            self.hinges = earlier.hinges and replace(earlier.hinges, problem=self.problem)

    def with_problem(self, problem: Standard) -> "Forms":
        """The forms of a variant of the problem, which is posed to learn why the program fails."""
        variant = copy(self)
        variant.problem = problem
        for name in ("hinges", "separable", "pieces", "reads_f"):
            vars(variant).pop(name, None)
        return variant

    @property
    def sense(self) -> int:
        """+1 if the convex form's objective is that of ``problem``, and -1 if it is negated."""
        return self.convex.sense * (-1 if self.crossing else 1)

    def as_compiled(self, x: Array, z: Array) -> tuple[Array, Array]:
        """A point of ``problem`` as one of the convex form's own standard form."""
        problem, x = self.problem, x.copy()
        if problem.intercept.size:  # Undo the centring.
            scores = x[: problem.scores].reshape(-1, problem.outputs)
            x[problem.intercept] -= scores[-1]
            if scores[-1].any():
                scores[:-1] += scores[-1]
        return self._substitution.restore(
            *(self.crossing.restore(x, z) if self.crossing else (x, z))
        )


class Crossing:
    """The primal of a compiled dual. Its intercept is the multiplier of the balance Σa = 0.

    A row that acts along Σa is a balance whatever its sign and scale. Several that together say
    Σa = 0 are merged, and the first is scaled so that its multiplier is the intercept itself.

    Attributes
    ----------
    tilt : float
        The multiple of Σa among the linear terms of the objective, which adds to the intercept.
    """

    def __init__(self, dual: CompiledDual, stated: Standard) -> None:
        assert dual.expansion is not None
        self.stated = stated
        K, A, cones = dual.outputs, stated.A, stated.cones
        scores = dual.expansion.size + K
        self._merged: list[tuple[Array, Array]] = []
        self.tilt = 0.0
        kept, factors, balances = np.ones(len(stated.b), bool), np.ones(len(stated.b)), []
        in_expansion = np.bincount(A.col[A.row < scores], minlength=len(stated.c)) > 0
        lengths = np.bincount(A.row, A.data**2 * in_expansion[A.col], len(stated.b))
        holds_more = stated.rows_holding(~in_expansion)
        for output in range(K):
            ones = np.zeros(len(stated.b))
            ones[output:scores:K] = 1
            total = stated.adjoint(ones)
            multiples = stated.times(total) / (total @ total or 1.0)
            along = np.abs(lengths - multiples**2 * (total @ total)) < ALIKE * lengths
            along[:scores] = along[cones.linear :] = False
            rows = np.flatnonzero(along)
            pure = rows[~holds_more[rows] & (stated.b[rows] == 0)]
            if (pure < cones.zero).any() or len(set(np.sign(multiples[pure]))) == 2:
                self._merged.append((pure, multiples[pure]))
                kept[pure[1:]], factors[pure[0]] = False, 1 / multiples[pure[0]]
                balances.append(pure[0])
            if K == 1:
                for term in dual.linear_terms:
                    slope = np.bincount(term.entries.columns, term.entries.values, len(total))
                    self.tilt += multiple_of(slope, total) or 0.0

        is_equation = np.arange(len(stated.b)) < cones.zero
        is_equation[balances] = True
        self._rows = np.r_[np.flatnonzero(kept & is_equation), np.flatnonzero(kept & ~is_equation)]
        zero, linear = int((kept & is_equation).sum()), int(kept[: cones.linear].sum())
        scaled = replace(stated, A=sparse(A.data * factors[A.row], A.row, A.col, A.shape))
        if not np.array_equal(self._rows, np.arange(len(stated.b))) or zero != cones.zero:
            scaled = scaled.with_rows(self._rows, replace(cones, zero=zero, nonneg=linear - zero))
        self._dual = ConicDual(scaled, linear_rows=scores)
        slope = scores + np.arange(len(dual.slope))
        self.problem: Standard = replace(
            self._dual.problem,
            scores=scores,
            outputs=K,
            slope=slope,
            norm=slope,
            only_norm=dual.model.X.kernel is not None,
            intercept=np.searchsorted(self._rows[:zero], balances)
            if len(balances) == K
            else no_columns(),
        )

    def rows_of(self, columns: Array) -> Array:
        """Marks the dual's rows whose multipliers are among these variables of the primal."""
        return np.isin(np.arange(len(self.stated.b)), self._rows[self._dual.rows_of(columns)])

    def restore(self, x: Array, z: Array) -> tuple[Array, Array]:
        """The dual's variables and multipliers, from a point of its primal."""
        values, some = self._dual.restore(x, z)
        multipliers = np.zeros(len(self.stated.b))
        multipliers[self._rows] = some
        for rows, multiples in self._merged:
            shares, multipliers[rows] = multipliers[rows[0]] / multiples, 0
            able = np.flatnonzero((rows < self.stated.cones.zero) | (shares >= 0))[0]
            multipliers[rows[able]] = shares[able]
        return values, multipliers
