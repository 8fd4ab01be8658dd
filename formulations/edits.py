"""Stock edits. Each is a callable from `Program` to `Program`, written with the public verbs only.

Any function of a program is an edit too. These are frozen dataclasses so that they clone, pickle
and tune. A bound "in margins" is in units of f scaled to put the margin at ±1. A regressor and a
detector have no margin, and there it is in the units of f.

Examples
--------
>>> import formulations as fm
>>> program = fm.svc([[1, -1], [-1, 1]], [1, -1], cost=10)
>>> Sign({1: +1})(program).solve().w.round(6)
array([1., 0.])
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd

from formulations.core.constants import among
from formulations.core.cvxpy_api import given_name
from formulations.core.inputs import Array, read_number
from formulations.core.model import Primal
from formulations.core.symbols import nonzeros
from formulations.core.targets import Kind
from formulations.core.trees import (
    Node,
    euclidean,
    is_sum_of_sizes,
    mentions,
    rewrite,
    swapping,
    terms,
    walk,
)
from formulations.derive.convexify import maximised, norm_rows
from formulations.errors import NotApplicable
from formulations.margins.rows import is_plain_margin, margin_rows, shares_of
from formulations.program import Program
from formulations.slack import class_slack, one_margin

__all__ = [
    "L1",
    "ClassBudgets",
    "ElasticNet",
    "Fairness",
    "MaxFeatures",
    "NeymanPearson",
    "Ordered",
    "Require",
    "Robust",
    "Sign",
]


# Why an edit may have no meaning for a kind of target.
ONLY_DIFFERENCES: dict[Kind, str] = {
    "several classes": "with a function for each class, only differences between them matter"
}
NO_CLASSES: dict[Kind, str] = {
    "number": "a regressor has no classes",
    "none": "a detector's observations have no classes",
}


def _refuse(program: Program, edit: object, reasons: Mapping[Kind, str]) -> None:
    if reason := reasons.get(program.data.target.kind):
        raise NotApplicable(f"{type(edit).__name__} has no meaning here: {reason}.")


def _linear(program: Program, edit: object) -> Program:
    """The primal of a program whose coefficients belong to its columns."""
    if program.model.X.kernel:
        raise NotApplicable(
            f"{type(edit).__name__} is about the coefficients of the columns, and a model "
            "with a nonlinear kernel has none. Expand the columns and use the linear kernel."
        )
    return program.primal()


def _slope(program: Program) -> cp.Variable:
    assert isinstance(program.model, Primal)
    return program.model.slope


def _with_slack(program: Program) -> Program:
    """The program with a loss such as 9.25's max(0, 1 - y·f) written as slack and two rows."""
    is_taken = "eps" in program.symbols or "margin" in program or "slack" in program
    if is_taken or program.data.target.kind != "two classes":
        return program
    eps = cp.Variable(program.data.n, "eps")
    for loss in program.nodes:
        if isinstance(loss, cp.maximum) and loss.shape == eps.shape and len(loss.args) == 2:
            floor, shortfall = sorted(loss.args, key=lambda arg: not arg.is_constant())
            if floor.is_constant() and floor.is_zero() and shortfall.is_affine():
                p = program
                for row in (row for row in program.rows if mentions(row.item, loss)):
                    p = p.replace(row.name, rewrite(row.item, swapping([(loss, eps)])))
                p = p.add("margin", shortfall <= eps).add("slack", eps >= 0)
                if is_plain_margin(p, "margin"):
                    return p.replace("margin", cp.multiply(p.y, p.f) >= 1 - eps)
    return program


def _with_regulariser(program: Program, regulariser: cp.Expression) -> Program:
    """The program with another regulariser in its objective, where ½‖w‖² or ‖w‖₁ was."""
    w, row = _slope(program), program.rows[0]

    def weight(factor: float, node: cp.Expression) -> float | None:
        squares = euclidean(node)
        if squares and squares[0] is w and squares[1] == 2:
            return 2 * factor
        return factor if is_sum_of_sizes(node, w) else None

    def rule(node: Node) -> cp.Expression | None:
        if not (isinstance(node, cp.Expression) and node.is_scalar() and not node.is_constant()):
            return None
        if any(isinstance(k, cp.Parameter) or given_name(k) for k in among(walk([node]))):
            return None  # A factor such as λ stays a symbol.
        parts, constant = terms(node)
        weights = [weight(*part) for part in parts]
        if constant or None in weights:
            return None
        total = sum(filter(None, weights))
        return regulariser if np.isclose(total, 1) else total * regulariser

    objective = rewrite(row.item, rule)
    if objective is row.item:
        raise NotApplicable(f"The row {row.title} holds no ½‖w‖² to replace.")
    return program.replace(row.name, objective)


def _add(program: Program, name: str, constraint: cp.Constraint) -> Program:
    """``program.add``, numbering the name if the same edit was made before."""
    names = (name if count == 1 else f"{name} {count}" for count in range(1, len(program.rows) + 2))
    return program.add(next(name for name in names if name not in program), constraint)


@dataclass(frozen=True)
class Sign:
    """sⱼ βⱼ ≥ 0, for ``signs`` = {column: sⱼ} with sⱼ = ±1.

    With +1, a larger value in the column can only move a prediction towards the larger label.
    """

    signs: Mapping[Any, int]

    def __call__(self, program: Program) -> Program:
        _refuse(program, self, ONLY_DIFFERENCES)
        p = _linear(program, self)
        for column, sign in self.signs.items():
            if sign not in (1, -1):
                raise ValueError(f"The sign of {column!r} must be +1 or -1, but is {sign!r}.")
            p = _add(
                p, f"sign of {column}", p.coef(column) >= 0 if sign > 0 else p.coef(column) <= 0
            )
        return p


@dataclass(frozen=True)
class Ordered:
    """βⱼ ≤ βₖ whenever column j comes before column k in ``columns``, in the columns' own units."""

    columns: Sequence[Any]

    def __call__(self, program: Program) -> Program:
        _refuse(program, self, ONLY_DIFFERENCES)
        p = _linear(program, self)
        for lower, higher in pairwise(self.columns):
            p = _add(p, f"{lower} below {higher}", p.coef(lower) <= p.coef(higher))
        return p


@dataclass(frozen=True)
class ElasticNet:
    """r ‖w‖₁ + (1 - r) ½‖w‖² in place of ½‖w‖², where r = ``l1_ratio`` lies in [0, 1].

    The two terms scale differently, so this has no form in the book's units: a printed program
    becomes its convex one.
    """

    l1_ratio: float = 0.5

    def __call__(self, program: Program) -> Program:
        p, r = _linear(program, self).convex(), read_number(self.l1_ratio, "l1_ratio", zero=True)
        if r > 1:
            raise ValueError(f"l1_ratio must lie between 0 and 1, but is {r}.")
        if p.uses(getattr(p.model, "length", None)):
            raise NotApplicable("Rows with constants in the book's units need the objective ½‖w‖².")
        if r == 1 and (shares := shares_of(p)) and shares.is_scale_free:
            raise NotApplicable(
                "With ‖w‖₁ alone, every term of a ν program grows in proportion to w, so its "
                "optimum is zero or has no end. Use ElasticNet, or a program with a cost."
            )
        w = _slope(p)
        parts = [r * cp.norm1(w)] if r else []
        parts += [(1 - r) / 2 * cp.sum_squares(w)] if r < 1 else []
        return _with_regulariser(p, sum(parts[1:], parts[0]))


@dataclass(frozen=True)
class L1:
    """‖β‖₁ = 1 in place of Σβⱼ² = 1, or ‖w‖₁ in place of ½‖w‖². It favours few columns.

    In a printed program, M then measures the largest change in any one column that the margin
    absorbs.
    """

    def __call__(self, program: Program) -> Program:
        p = _linear(program, self)
        if maximised(p) is None:
            return ElasticNet(1)(p)
        if not (norms := norm_rows(p)):
            raise NotApplicable("No row fixes a norm of β, so there is none to replace.")
        for repeat in (norm for norm in norms[1:] if norm.repeats(norms[0])):
            p = p.drop(repeat.row.name)
        return p.replace(norms[0].row.name, cp.norm1(_slope(p)) == 1)


@dataclass(frozen=True)
class ClassBudgets:
    """Σ εᵢ ≤ Cₖ over the rows of class k, for ``budgets`` = {k: Cₖ}, in margins like the book's C.

    The program's own budget or cost still applies.
    """

    budgets: Mapping[Any, float]

    def __call__(self, program: Program) -> Program:
        _refuse(program, self, NO_CLASSES)
        p = _with_slack(program.primal())
        totals, margin = class_slack(p, self.budgets)
        for label, budget in self.budgets.items():
            most = read_number(budget, f"The budget of class {label!r}", zero=True)
            p = _add(p, f"budget of {label}", totals[label] <= most * margin)
        return p


@dataclass(frozen=True)
class NeymanPearson:
    """The mean of εᵢ over the class ``label`` is at most ``bound``, a share between 0 and 1.

    A misclassified row has εᵢ ≥ 1, so that class's training error rate is at most the bound.
    """

    label: Any
    bound: float

    def __call__(self, program: Program) -> Program:
        _refuse(program, self, NO_CLASSES)
        p, rate = _with_slack(program.primal()), read_number(self.bound, "bound", zero=True)
        totals, margin = class_slack(p, [self.label])
        mean = totals[self.label] / p.weights[p.data.target.members(self.label)].sum()
        return _add(p, f"error rate of {self.label}", mean <= rate * margin)


@dataclass(frozen=True)
class Fairness:
    """|Cov(z, f(x))| ≤ ``bound``, in margins times the units of z.

    This is the constraint of Zafar, Valera, Gomez Rodriguez and Gummadi (2017). The ``attribute``
    z is a column of ``side`` or else of X. One with two values that are not numbers is coded 0, 1.
    With a function for each class, the bound holds for each.
    """

    attribute: Any
    bound: float = 0.0

    def __call__(self, program: Program) -> Program:
        p, bound = program.primal(), read_number(self.bound, "bound", zero=True)
        z, shares = self._numbers(p.column(self.attribute)), p.weights / p.weights.sum()
        covariance = cp.Constant(shares * (z - shares @ z), f"centred {self.attribute}") @ p.f
        return _add(p, f"fair to {self.attribute}", cp.abs(covariance) <= bound * one_margin(p))

    def _numbers(self, z: pd.Series) -> Array:
        if z.isna().any():
            raise ValueError(f"{self.attribute!r} is missing in row {z.isna().argmax()}.")
        if z.dtype.kind in "biuf":
            return z.to_numpy(float)
        if z.nunique() > 2:
            raise ValueError(f"{self.attribute!r} has over two groups. Give each a 0/1 column.")
        return pd.factorize(z)[0]


@dataclass(frozen=True)
class Robust:
    """yᵢ f(xᵢ + δ) clears the margin for every δ with ‖δ‖ ≤ ``radius``, in the columns' units.

    That is yᵢ f(xᵢ) - radius·‖β‖* ≥ M(1 - εᵢ), with ‖·‖* the dual of ``norm`` (1, 2 or inf).
    In regression, f(xᵢ + δ) stays in the tube in the same way.
    """

    radius: float
    norm: float = 2

    def __call__(self, program: Program) -> Program:
        _refuse(
            program, self, ONLY_DIFFERENCES | {"none": "a detector's b would absorb the radius"}
        )
        p = _with_slack(_linear(program, self))
        duals: dict[float, int | str] = {1: "inf", 2: 2, np.inf: 1}
        if self.norm not in duals:
            raise ValueError(f"norm must be 1, 2 or numpy.inf, but is {self.norm!r}.")
        loss = read_number(self.radius, "radius", zero=True) * cp.norm(_slope(p), duals[self.norm])
        for name, scale in margin_rows(p).items():
            needed, achieved = p[name].args
            lost = loss if np.all(scale == 1) else scale * loss
            is_tube = p.data.target.kind == "number"
            p = p.replace(name, needed + lost <= achieved if is_tube else achieved - lost >= needed)
        return p


@dataclass(frozen=True)
class MaxFeatures:
    """‖β‖₀ ≤ ``k``: at most k columns are used. The best k are found exactly."""

    k: int

    def __call__(self, program: Program) -> Program:
        p = _linear(program, self)
        if read_number(self.k, "k") % 1:
            raise ValueError(f"k must be a whole number, but is {self.k!r}.")
        w = _slope(p)  # A column is used if any class has a coefficient for it.
        return _add(p, "features", nonzeros(w if w.ndim == 1 else cp.max(cp.abs(w), 1)) <= self.k)


@dataclass(frozen=True, eq=False)
class Require:
    """yₖ f(zₖ) ≥ ``margin``, in margins: the ``points`` zₖ must be given the ``labels`` yₖ.

    With a function for each class, that of the label must beat each of the others by as much.
    """

    points: Any
    labels: Any
    margin: float = 1.0

    def __call__(self, program: Program) -> Program:
        _refuse(program, self, {"number": NO_CLASSES["number"]})
        p, least = program.primal(), read_number(self.margin, "margin")
        f, target = p.at(self.points), p.data.target
        classes = np.array([target.position_of(k) for k in np.atleast_1d(self.labels).tolist()])
        if f.shape[0] != classes.size:
            raise ValueError(
                f"Lengths differ: there are {f.shape[0]} points and {classes.size} labels."
            )
        if f.ndim == 1:
            signs = cp.Constant(2.0 * classes - 1, "label")
            return _add(p, "required", cp.multiply(signs, f) >= least * one_margin(p))
        indicator = cp.Constant(np.eye(f.shape[1])[classes], "label")
        own = cp.sum(cp.multiply(indicator, f), axis=1, keepdims=True)
        return _add(p, "required", own - f >= least * (1 - indicator))
