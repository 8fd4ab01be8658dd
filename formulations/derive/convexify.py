"""From the printed program to a convex one, by one substitution in the expression tree.

A program is *printed* if it maximises one variable M beside a row that fixes a norm of the slope,
whatever they are called. Every printed row but the norm keeps its meaning when (β, β₀, M) is
scaled by a positive number, so the scale can be fixed by M = 1 instead: β = w/t, β₀ = b/t and
M = 1/t, where t = ‖w‖. A node has *degree* d if that scaling multiplies it by t^d. Terms can be
added or compared only at one degree, so a constant beside a term of degree 1 is multiplied by t.
"""

from dataclasses import dataclass, replace
from itertools import islice, product
from math import isclose
from typing import TypeVar, cast

import cvxpy as cp
import numpy as np

from formulations.core.cvxpy_api import (
    AffAtom,
    DivExpression,
    Equality,
    Inequality,
    MulExpression,
    Pnorm,
    Power,
    QuadForm,
    multiply,
)
from formulations.core.model import Primal
from formulations.core.rows import Row, Statement
from formulations.core.symbols import counted, nonzeros
from formulations.core.trees import (
    N,
    Node,
    arguments,
    attribute_rows,
    bare,
    euclidean,
    fresh,
    mentions,
    rebuild,
    terms,
)
from formulations.errors import NotConvex, UnboundedMargin

S = TypeVar("S", bound=Statement)

# Operations g with g(t·x) = t·g(x) for t > 0, in all their arguments together.
HOMOGENEOUS = (
    *(AffAtom, Pnorm, cp.norm1, cp.norm_inf, cp.abs, cp.sum_largest),
    *(cp.max, cp.min, cp.maximum, cp.minimum),
    *(Equality, Inequality, cp.NonNeg, cp.Zero, cp.SOC, cp.PSD),
)
# The user's own variables may scale with β or not; this many combinations are tried.
MAX_GUESSES = 256


class _NoDegree(Exception):
    """The node changes its meaning under scaling."""


@dataclass
class _Substitution:
    """β → w, β₀ → b, M → 1. ``scaled`` maps each variable of degree 1 to its image."""

    scaled: dict[cp.Variable, cp.Expression]
    M: cp.Variable
    t: cp.Variable

    def __call__(self, node: N) -> tuple[N, float]:
        """The image of a node, and its degree."""
        if isinstance(node, cp.Variable) and node in self.scaled:
            return cast(N, self.scaled[node]), 1
        if not arguments(node):
            return node, 0
        args, degrees = map(list, zip(*map(self, arguments(node)), strict=True))
        if not any(degrees) or isinstance(node, nonzeros):
            return rebuild(node, args), 0
        if isinstance(node, multiply):
            for one, other in ((0, 1), (1, 0)):
                if bare(node.args[one]) is self.M and args[other].shape == node.shape:
                    return args[other], sum(degrees)
        if (degree := _product_degree(node, degrees)) is not None:
            return rebuild(node, args), degree
        if not isinstance(node, HOMOGENEOUS):
            raise _NoDegree
        degree = max(degrees)
        args = [self._raised(*pair, degree) for pair in zip(args, degrees, strict=True)]
        return rebuild(node, args), degree

    def _raised(self, term: cp.Expression, degree: float, wanted: float) -> cp.Expression:
        if degree == wanted or (term.is_constant() and not term.parameters() and term.is_zero()):
            return term
        if (degree, wanted) == (0, 1) and term.is_constant():
            return term * self.t
        raise _NoDegree


def _product_degree(node: Node, degrees: list[float]) -> float | None:
    if isinstance(node, MulExpression | cp.kron | cp.convolve):
        return sum(degrees)
    if isinstance(node, DivExpression):
        return degrees[0] - degrees[1]
    if isinstance(node, cp.quad_over_lin):
        return 2 * degrees[0] - degrees[1]
    if isinstance(node, QuadForm):
        return 2 * degrees[0] + degrees[1]
    if isinstance(node, Power):
        return float(node.p.value) * degrees[0]
    return None


@dataclass(frozen=True)
class Scaling:
    """The way back: each printed variable is its image times the margin ``M``."""

    M: cp.Variable
    images: dict[cp.Variable, cp.Expression]
    norm: Row | None
    degree: float
    level: float

    def margin(self, objective: float) -> float:
        """M at a value of the convex objective, which is level·t^degree / degree."""
        size = self.degree * objective / self.level
        return float(size ** (-1 / self.degree)) if size > 0 else np.inf


@dataclass(frozen=True)
class Norm:
    """A row that reads ``gauge`` = ``level``, or with ≤ or ≥. The gauge is convex."""

    row: Row
    gauge: cp.Expression
    level: float
    caps: bool
    floors: bool

    @property
    def radius(self) -> float:
        """The bound on ‖x‖, if the gauge is a power of that."""
        return self.level ** (1 / self.of[1]) if self.of else np.nan

    @property
    def of(self) -> tuple[cp.Expression, int] | None:
        return euclidean(self.gauge)

    def repeats(self, other: "Norm") -> bool:
        """Whether both rows hold one gauge at one level."""
        if self.of and other.of:
            return self.of[0] is other.of[0] and isclose(self.radius, other.radius, rel_tol=1e-14)
        return self.level == other.level and self.gauge.name() == other.gauge.name()


def maximised(program: Statement) -> cp.Variable | None:
    """The variable M, if the objective only maximises one scalar that is not the intercept."""
    model = program.model
    if not isinstance(model, Primal) or len(used := program.goal.variables()) != 1:
        return None
    if used[0].shape or used[0] is model.intercept:
        return None
    found = terms(program.goal.expr)[0]
    simple = all(node is used[0] for _, node in found)
    return used[0] if simple and program.sense * sum(factor for factor, _ in found) < 0 else None


def convex_form(program: S) -> tuple[S, Scaling | None]:
    """The convex equivalent of a printed program, row for row. Any other is returned as it is."""
    M, model = maximised(program), program.model
    if not isinstance(model, Primal):
        return program, None
    if M is None:
        if any(norm.floors and norm.caps for norm in norm_rows(program)):
            raise _refusal((program.penalty_rows or program.rows)[0], "does not simply maximise M")
        return program, None
    as_written = all(is_convex(row.item) for row in program.rows)
    try:
        convex, scaling = _first_guess_that_works(program, model, M)
    except NotConvex:
        if as_written:
            return program, None
        raise
    needs_cone = convex.uses(model.at_unit_margin.length)
    return (program, None) if as_written and needs_cone else (convex, scaling)


def norm_rows(program: Statement) -> list[Norm]:
    """The rows that hold a norm of the slope against a number, the likeliest scale first."""
    assert isinstance(program.model, Primal)
    slope = program.model.slope
    found = [norm for row in program.constraint_rows if (norm := _as_norm(row, slope))]

    def rank(norm: Norm) -> tuple[bool, ...]:
        is_euclidean = norm.of is not None and norm.of[0] is slope
        return not norm.caps, not norm.floors, not is_euclidean

    return sorted(found, key=rank)


def _as_norm(row: Row, slope: cp.Variable) -> Norm | None:
    item = row.item
    if not isinstance(item, Equality | Inequality) or item.size != 1 or item.expr.is_affine():
        return None
    if [variable.id for variable in item.variables()] != [slope.id]:
        return None
    parts, constant = terms(item.expr)
    first = parts[0][0]
    if not first or not -constant / first > 0:
        return None
    gauge = sum((factor / first * node for factor, node in parts[1:]), parts[0][1])
    if not (gauge.is_convex() and gauge.is_nonneg()):
        return None
    is_equation = isinstance(item, Equality)
    return Norm(row, gauge, -constant / first, is_equation or first > 0, is_equation or first < 0)


def _first_guess_that_works(program: S, model: Primal, M: cp.Variable) -> tuple[S, Scaling]:
    """Each further variable may scale with β or not. Slack, one for each row, seldom does."""
    unit = model.at_unit_margin
    t = unit.length
    assert t is not None
    own: dict[cp.Variable, cp.Expression] = {
        model.slope: unit.slope,
        model.intercept: unit.intercept,
    }
    own[M] = cp.Constant(1.0)
    free = [v for v in program.variables if v not in own and _is_continuous(v)]
    company = (row.item.variables() for row in program.rows)
    linked = {v for variables in company if len(variables) > 1 for v in variables}
    seldom = [v.size == program.data.n or v not in linked for v in free]
    choices = [(not is_seldom, is_seldom) for is_seldom in seldom]
    refusals = []
    for choice in islice(product(*choices), MAX_GUESSES):
        scaled = [v for v, scales in zip(free, choice, strict=True) if scales]
        # Bounds are constants in the book's units, so they become rows.
        bounded = [v for v in (*scaled, M) if v.attributes["bounds"]]
        bounds = [
            Row(f"bound {count} of {v.name()}", None, item)
            for v in bounded
            for count, item in enumerate(attribute_rows(v), 1)
        ]
        images = {v: fresh(v, {}) if v.attributes["bounds"] else v for v in scaled}
        try:
            return _substitute(program, bounds, _Substitution(own | images, M, t), unit)
        except NotConvex as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _is_continuous(variable: cp.Variable) -> bool:
    return not (variable.attributes["boolean"] or variable.attributes["integer"])


def _substitute(
    program: S, bounds: list[Row], substitution: _Substitution, model: Primal
) -> tuple[S, Scaling]:
    t, norms = substitution.t, norm_rows(program)
    scale = norms[0] if norms and norms[0].caps else None
    same = [norm for norm in norms if scale and norm.repeats(scale)]
    roots = {norm.row: norm for norm in norms if norm.caps and not norm.floors and norm.of}
    rows = []
    for row in [*program.constraint_rows, *bounds]:
        if any(row is norm.row for norm in same):
            continue
        item = row.item
        if row in roots and (squared := roots[row].of):  # Σβ² ≤ c has degree 1 as a norm.
            item = _length(squared[0]) <= roots[row].radius
        try:
            rows.append(replace(row, item=substitution(item)[0]))
        except _NoDegree:
            raise _refusal(row, "changes its meaning when β, β₀ and M are rescaled") from None
        if not is_convex(rows[-1].item):
            raise _refusal(row, "is not convex, even with M fixed at 1")
    holds_constants = any(mentions(row.item, t) for row in rows)
    if scale is None and not holds_constants:
        raise UnboundedMargin(
            "Without a row such as 'norm', scaling β up makes M as large as you like. Replace "
            "the row with another norm instead of dropping it.",
            [substitution.M.name()],
        )
    gauge, degree, level = _gauge(scale, substitution) if scale else (t, 1, 1.0)
    if scale and holds_constants:
        size = _root(gauge, degree, scale.row)
        relaxed = size <= (t if level == 1 else level ** (1 / degree) * t)
        rows.insert(0, replace(scale.row, item=relaxed, tight=any(n.floors for n in same)))
        gauge = t**degree if level == 1 else level * t**degree
    objective = cp.Minimize(gauge / 2 if degree == 2 else gauge)
    edited = bool(scale and scale.row.edited)
    rows.insert(0, replace(program.rows[0], item=objective, edited=edited))
    kept = {name: s for name, s in program.symbols.items() if s not in substitution.scaled}
    convex = replace(program, model=model, symbols=kept | model.declared).with_rows(rows)
    return convex, Scaling(
        substitution.M, substitution.scaled, scale.row if scale else None, degree, level
    )


def _gauge(norm: Norm, substitution: _Substitution) -> tuple[cp.Expression, float, float]:
    """g(w), its degree and c, for a norm row g(β) = c or g(β) ≤ c."""
    # Squared, the Euclidean norm keeps the link between budget and cost.
    gauge, level = (cp.sum_squares(norm.of[0]), norm.radius**2) if norm.of else (norm.gauge, 0.0)
    try:
        image, degree = substitution(gauge)
    except _NoDegree:
        degree = 0
    if degree not in (1, 2) or mentions(image, substitution.t):
        raise _refusal(norm.row, "changes its meaning when β, β₀ and M are rescaled")
    return image, degree, level or norm.level


def _root(gauge: cp.Expression, degree: float, norm: Row) -> cp.Expression:
    """The gauge brought to degree 1."""
    if degree == 1:
        return gauge
    if squares := euclidean(gauge):
        return _length(squares[0])
    raise _refusal(norm, "must be a norm or a sum of squares when another row holds a constant")


def _length(x: cp.Expression) -> cp.Expression:
    return cp.norm(x, "fro" if x.ndim == 2 else 2)


def is_convex(item: Node) -> bool:
    """Whether a solver can take the item: it is DCP, or a count of non-zero entries."""
    if isinstance(item, cp.Expression):  # A penalty.
        return item.is_convex()
    return item.is_dcp() or counted(item) is not None  # type: ignore[union-attr]


def _refusal(row: Row, reason: str) -> NotConvex:
    return NotConvex(
        f"The row {row.title} {reason}, so the program has no convex equivalent in the book's "
        "units. Make this edit on convex() instead, in terms of w, b and eps."
    )
