"""From the printed program to a convex one, by one substitution in the expression tree.

Every printed row but the norm keeps its meaning when (β, β₀, M) is scaled by a positive number,
so the scale can be fixed by M = 1 instead: β = w/t, β₀ = b/t and M = 1/t, where t = ‖w‖. A node has
*degree* d if that scaling multiplies it by t^d. Terms can be added or compared only at one degree,
so a constant beside a term of degree 1 is multiplied by t.
"""

from dataclasses import dataclass, replace
from itertools import islice, product
from typing import TypeVar

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression, multiply
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints import Equality, Inequality

from formulations.errors import NotConvex, UnboundedMargin
from formulations.rows import Row, Statement
from formulations.symbols import counted, nonzeros
from formulations.trees import Node, bare, mentions, rebuild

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

    scaled: dict[Node, Node]
    M: cp.Variable
    t: cp.Variable

    def __call__(self, node: Node) -> tuple[Node, float]:
        """The image of a node, and its degree."""
        if not node.args:
            return (self.scaled[node], 1) if node in self.scaled else (node, 0)
        args, degrees = map(list, zip(*map(self, node.args), strict=True))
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

    def _raised(self, term: Node, degree: float, wanted: float) -> Node:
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
    """The way back: each printed variable is its image times M."""

    images: dict[Node, Node]
    degree: float
    level: float

    def margin(self, objective: float) -> float:
        """M at a value of the convex objective, which is level·t^degree / degree."""
        size = self.degree * objective / self.level
        return float(size ** (-1 / self.degree)) if size > 0 else np.inf


def convexify(program: S) -> tuple[S, Scaling]:
    """The convex equivalent of a printed program, row for row."""
    symbols = program.symbols
    if program.penalty_rows or not _maximises(program.rows[0].item, symbols["M"]):
        raise _refusal((program.penalty_rows or program.rows)[0], "does not simply maximise M")
    if program.row("norm") is None:
        raise UnboundedMargin(
            "Without the row 'norm', scaling β up makes M as large as you like. Replace the row "
            "with another norm instead of dropping it."
        )
    own = {symbols["beta"]: symbols["_w"], symbols["beta0"]: symbols["_b"]}
    own[symbols["M"]] = cp.Constant(1.0)
    free = [v for v in program.variables if v.name() not in symbols and _is_scalable(v)]
    refusals = []
    for choice in islice(product((True, False), repeat=len(free)), MAX_GUESSES):
        scaled = own | {v: v for v, scales in zip(free, choice, strict=True) if scales}
        try:
            return _substitute(program, _Substitution(scaled, symbols["M"], symbols["_t"]))
        except NotConvex as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _maximises(objective: Node, M: cp.Variable) -> bool:
    return isinstance(objective, cp.Maximize) and objective.expr is M


def _is_scalable(variable: cp.Variable) -> bool:
    return not any(variable.attributes[name] for name in ("boolean", "integer", "bounds"))


def _substitute(program: S, substitution: _Substitution) -> tuple[S, Scaling]:
    t, rows = substitution.t, []
    for row in program.constraint_rows:
        try:
            if row.name == "norm":
                norm, (gauge, degree, level) = row, _gauge(row.item, substitution)
                continue
            image = replace(row, item=substitution(row.item)[0])
        except _NoDegree:
            raise _refusal(row, "changes its meaning when β, β₀ and M are rescaled") from None
        if row.edited and not is_convex(image.item):
            raise _refusal(row, "is not convex, even with M fixed at 1")
        rows.append(image)
    symbols = {name: s for name, s in program.symbols.items() if name in ("X", "y", "eps", "C")}
    symbols |= {"w": program.symbols["_w"], "b": program.symbols["_b"]}
    symbols["f"] = substitution(program.symbols["f"])[0]
    if any(mentions(row.item, t) for row in rows):
        size = _root(gauge, degree, norm)
        relaxed = size <= (t if level == 1 else level ** (1 / degree) * t)
        rows.insert(0, replace(norm, item=relaxed, tight=isinstance(norm.item, Equality)))
        gauge, symbols["t"] = t**degree if level == 1 else level * t**degree, t
    objective = cp.Minimize(gauge / 2 if degree == 2 else gauge)
    rows.insert(0, replace(program.rows[0], item=objective, edited=norm.edited))
    convex = replace(program, rows=tuple(rows), symbols=symbols)
    return convex, Scaling(substitution.scaled, degree, level)


def _gauge(norm: Node, substitution: _Substitution) -> tuple[Node, float, float]:
    """g(w), its degree and c, for a norm row g(β) = c or g(β) ≤ c."""
    if not isinstance(norm, Equality | Inequality):
        raise _NoDegree
    size, level = norm.args
    if isinstance(norm, Equality) and size.is_constant():
        size, level = level, size
    gauge, degree = substitution(size)
    if (
        degree not in (1, 2)
        or not (gauge.is_scalar() and gauge.is_convex() and gauge.is_nonneg())
        or not (isinstance(level, cp.Constant) and level.value > 0)
        or mentions(gauge, substitution.t)
    ):
        raise _NoDegree
    if isinstance(gauge, Pnorm) and gauge.p == 2:  # Squared, it keeps the link to the cost.
        return cp.sum_squares(gauge.args[0]), 2, float(level.value) ** 2
    return gauge, degree, float(level.value)


def _root(gauge: Node, degree: float, norm: Row) -> Node:
    """The gauge brought to degree 1."""
    if degree == 1:
        return gauge
    if isinstance(gauge, cp.quad_over_lin) and gauge.args[1].value == 1:
        return cp.norm(gauge.args[0])
    raise _refusal(norm, "must be a norm or a sum of squares when another row holds a constant")


def is_convex(item: Node) -> bool:
    """Whether a solver can take the item: it is DCP, or a count of non-zero entries."""
    if isinstance(item, cp.Expression):  # A penalty.
        return item.is_convex()
    return item.is_dcp() or counted(item) is not None


def _refusal(row: Row, reason: str) -> NotConvex:
    return NotConvex(
        f"The row {row.title} {reason}, so the program has no convex equivalent in the book's "
        "units. Make this edit on convex() instead, in terms of w, b and eps."
    )
